//! From the bytes of a server-sent event stream to a generation's events.

use std::{
    mem,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use async_stream::stream;
use bytes::Bytes;
use bytesize::ByteSize;
use futures::{
    Stream, StreamExt, TryStreamExt,
    future::{Either, ready},
};
use parking_lot::Mutex;
use sse_stream::SseByteStream;
use tokio::time::timeout;

use super::{allowance::Allowance, interface::Events};
use crate::{
    budget::{LARGE, without_blocking},
    responses::{Malformed, Received, Secrets, Sequencer},
    run::{CallError, CallErrorKind, Failure, Reason},
};

/// How long a failure that names no cause waits for the event that does.
const LATE_ERROR_WAIT: Duration = Duration::from_secs(2);

/// What is known of an answer beside its body.
#[derive(Default)]
pub struct Source {
    /// What signed the request, and no error may quote.
    pub secrets: Secrets,
    /// The upstream's id for the request.
    pub request_id: String,
    /// How many tokens the server's context holds, if it does not say when that is full.
    pub context_size: Option<u64>,
}

impl Source {
    /// Takes the secrets out of what was `received`, and adds what its body does not say.
    fn annotate(&self, received: &mut Received) {
        received.redact(&self.secrets);
        if let Some(error) = received.error_mut() {
            error.request_id.clone_from(&self.request_id);
        }
        if let Some(snapshot) = received.snapshot_mut() {
            snapshot.context_size = self.context_size;
        }
    }
}

/// The events in `body`, of which none may be larger than `max_size` bytes.
pub fn read_events(
    body: impl Stream<Item = Result<Bytes, CallError>> + Send + 'static,
    sequencer: Sequencer,
    max_size: usize,
    source: Source,
) -> Events {
    events_of(records(body, max_size), sequencer, source)
}

/// The events whose `data` are these `records`.
pub fn events_of(
    records: impl Stream<Item = Result<String, CallError>> + Send + 'static,
    mut sequencer: Sequencer,
    source: Source,
) -> Events {
    Box::pin(stream! {
        let mut records = pin!(records);
        loop {
            let mut received = match next(&mut records, &mut sequencer).await {
                Ok(received) => received,
                Err(error) => break yield Err(error),
            };
            if let Some(failed) = received.unexplained_failure() {
                let late = Box::pin(timeout(LATE_ERROR_WAIT, next(&mut records, &mut sequencer)));
                if let Ok(Ok(Received::Error(cause))) = late.await {
                    failed.error = Some(*cause);
                }
            }
            source.annotate(&mut received);
            yield Ok(received);
        }
    })
}

/// The error for an event, or a whole Response, of more than `limit` bytes.
pub fn too_large(limit: usize) -> CallError {
    let limit = ByteSize(limit as u64);
    let message = format!("the upstream sent an event larger than the limit of {limit}");
    CallError::new(
        CallErrorKind::TooLarge,
        Failure::new(Reason::OutputTooLarge, message),
    )
}

async fn next(
    records: &mut (impl Stream<Item = Result<String, CallError>> + Unpin),
    sequencer: &mut Sequencer,
) -> Result<Received, CallError> {
    while let Some(record) = records.next().await {
        let data = record?;
        if let Some(received) = without_blocking(data.len(), || sequencer.receive(&data)) {
            return Ok(received);
        }
    }
    Err(CallError::doubtful(
        "the upstream ended its stream before the response was over",
    ))
}

/// The `data` of each record. The parser sets no limit of its own, so this counts the bytes since the last.
pub fn records(
    body: impl Stream<Item = Result<Bytes, CallError>>,
    max_size: usize,
) -> impl Stream<Item = Result<String, CallError>> {
    let unparsed = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&unparsed);
    let allowance = Arc::new(Mutex::new(Allowance::default()));
    let held = Arc::clone(&allowance);
    let chunks = body.and_then(move |chunk| match counter.fetch_add(chunk.len(), Relaxed) {
        size if size > max_size => Either::Left(ready(Err(too_large(max_size)))),
        ..LARGE => Either::Left(ready(Ok(chunk))),
        size => Either::Right(Box::pin(admit(Arc::clone(&allowance), size, chunk))),
    });
    SseByteStream::new(chunks).map(move |record| {
        if unparsed.swap(0, Relaxed) >= LARGE {
            mem::take(&mut *held.lock());
        }
        record
            .map(|it| it.data.unwrap_or_default())
            .map_err(|error| match error {
                sse_stream::Error::Body(ref cause)
                    if let Some(ours) = cause.downcast_ref::<CallError>() =>
                {
                    ours.clone()
                }
                _ => CallError::doubtful(Malformed),
            })
    })
}

/// Passes on a chunk once its record may have `size` bytes.
async fn admit(
    allowance: Arc<Mutex<Allowance>>,
    size: usize,
    chunk: Bytes,
) -> Result<Bytes, CallError> {
    let mut grown = mem::take(&mut *allowance.lock());
    grown.grow_to(size).await;
    *allowance.lock() = grown;
    Ok(chunk)
}
