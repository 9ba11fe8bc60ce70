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
use reqwest::RequestBuilder;
use sse_stream::{Sse, SseByteStream};
use tokio::time::timeout;

use super::{allowance::Allowance, interface::Events, llama_server};
use crate::{
    budget::{LARGE, without_blocking},
    responses::{Event, Malformed, Position, Received, Secrets, Sequencer, Status},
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
    /// Whether its headers are those of llama-server.
    pub is_llama_server: bool,
    /// Asks llama-server for the size of its context.
    pub props: Option<Box<RequestBuilder>>,
}

impl Source {
    /// Takes the secrets out of what was `received`, and adds what its body does not say.
    async fn annotate(&mut self, received: &mut Received) {
        received.redact(&self.secrets);
        if let Some(error) = received.error_mut() {
            error.request_id.clone_from(&self.request_id);
        }
        // Behind a proxy, llama-server still shows by not numbering its events.
        let is_unnumbered = matches!(
            received,
            Received::Next(Event {
                position: Position::Unnumbered,
                ..
            })
        );
        if let Some(snapshot) = received.snapshot_mut()
            && snapshot.status == Status::Completed
            && let Some(props) = self
                .props
                .take_if(|_| self.is_llama_server || is_unnumbered)
        {
            snapshot.context_size = Box::pin(llama_server::context_size(*props)).await;
        }
    }
}

/// The events in `body`, of which none may be larger than `max_size` bytes.
pub fn read_events(
    body: impl Stream<Item = Result<Bytes, CallError>> + Send + 'static,
    mut sequencer: Sequencer,
    max_size: usize,
    mut source: Source,
) -> Events {
    Box::pin(stream! {
        let mut records = pin!(records(body, max_size));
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
            source.annotate(&mut received).await;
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
    records: &mut (impl Stream<Item = Result<Sse, CallError>> + Unpin),
    sequencer: &mut Sequencer,
) -> Result<Received, CallError> {
    while let Some(record) = records.next().await {
        let data = record?.data.unwrap_or_default();
        if let Some(received) = without_blocking(data.len(), || sequencer.receive(&data)) {
            return Ok(received);
        }
    }
    Err(CallError::doubtful(
        "the upstream ended its stream before the response was over",
    ))
}

/// The parser sets no limit of its own, so this counts the bytes since its last whole record.
fn records(
    body: impl Stream<Item = Result<Bytes, CallError>>,
    max_size: usize,
) -> impl Stream<Item = Result<Sse, CallError>> {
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
        record.map_err(|error| match error {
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
