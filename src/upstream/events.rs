//! One connection's events: each once, in order, and with none after a hole.

use std::{
    future::poll_fn,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll, ready},
    time::Duration,
};

use futures::{FutureExt, StreamExt, stream::BoxStream};
use reqwest::Response;
use sse_stream::{Sse, SseByteStream};
use tokio::time::{Sleep, sleep};

use super::{Error, error::retry_after};
use crate::responses::{ApiError, Cursor, Event, EventKind, Malformed, Position, Snapshot, Status};

/// Azure sends the cause of a failure after the event that ends the response.
const LATE_ERROR_WAIT: Duration = Duration::from_secs(2);

/// A stream of a generation's events.
pub struct Events {
    records: BoxStream<'static, Result<Sse, sse_stream::Error>>,
    /// The bytes received since the last whole record. The parser sets no limit of its own.
    unparsed: Arc<AtomicUsize>,
    cursor: Cursor,
    footing: Footing,
    error: Option<Box<ApiError>>,
    /// A failure that names no cause, and how long the event that does is waited for.
    unexplained: Option<(Box<Event>, Pin<Box<Sleep>>)>,
    retry_after: Option<Duration>,
}

/// Whether the next event is known to continue those before it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Footing {
    Sure,
    /// A replay has not yet got past the cursor. Some servers start over, whatever they are asked.
    Seeking,
    /// A record was unreadable, and may have been a delta.
    Lost,
}

/// What a stream had to say.
pub enum Heard {
    /// The event that comes next.
    Next(Event),
    /// The state of the generation, with events missing before it.
    State(Box<Snapshot>),
}

impl Events {
    pub(super) fn first(response: Response, limit: usize) -> Self {
        let retry_after = retry_after(response.headers());
        let unparsed = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&unparsed);
        let chunks = response.bytes_stream().map(move |chunk| {
            let chunk = chunk?;
            if counter.fetch_add(chunk.len(), Relaxed) > limit {
                return Err(Error::TooLarge(limit));
            }
            Ok(chunk)
        });
        Self {
            records: SseByteStream::new(chunks).boxed(),
            unparsed,
            cursor: Cursor::START,
            footing: Footing::Sure,
            error: None,
            unexplained: None,
            retry_after,
        }
    }

    pub(super) fn replayed(response: Response, limit: usize, cursor: Cursor) -> Self {
        Self {
            cursor,
            footing: Footing::Seeking,
            ..Self::first(response, limit)
        }
    }

    /// The last `error` event. On its own, it does not show that the generation is over.
    pub fn error(&self) -> Option<&ApiError> {
        self.error.as_deref()
    }

    /// The hint for a rate limit that is reported in the stream. Azure puts it on the 200.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }

    /// Waits for news. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Result<Heard, Error> {
        poll_fn(|task| self.poll_next(task)).await
    }

    /// The news, if there is any.
    pub fn poll_next(&mut self, task: &mut Context<'_>) -> Poll<Result<Heard, Error>> {
        loop {
            let event = ready!(self.poll_explained(task))?;
            if self.cursor.has_passed(&event) {
                continue;
            }
            let follows = match (self.footing, event.position) {
                (Footing::Sure, _) | (Footing::Seeking, Position::At(_)) => true,
                (Footing::Seeking, _) => false,
                (Footing::Lost, _) => self.cursor.is_just_before(&event),
            };
            if follows {
                self.footing = Footing::Sure;
                self.cursor.advance(&event);
                return Poll::Ready(Ok(Heard::Next(event)));
            }
            if let EventKind::Lifecycle(snapshot) = event.kind {
                return Poll::Ready(Ok(Heard::State(snapshot)));
            }
        }
    }

    /// The next event but `error`. A failed response that names no cause gets the one before or after it.
    fn poll_explained(&mut self, task: &mut Context<'_>) -> Poll<Result<Event, Error>> {
        loop {
            let polled = self.poll_event(task);
            if let Some((_, patience)) = &mut self.unexplained
                && polled.is_pending()
            {
                ready!(patience.poll_unpin(task));
            }
            if let Some((mut failed, _)) = self.unexplained.take() {
                if let Poll::Ready(Ok(late)) = polled
                    && let (EventKind::Lifecycle(snapshot), EventKind::Error(error)) =
                        (&mut failed.kind, late.kind)
                {
                    snapshot.error = Some(*error);
                }
                return Poll::Ready(Ok(*failed));
            }

            let mut event = ready!(polled)?;
            match event.kind {
                EventKind::Error(error) => self.error = Some(error),
                EventKind::Lifecycle(ref mut snapshot)
                    if snapshot.status == Status::Failed && snapshot.error.is_none() =>
                {
                    snapshot.error = self.error.take().map(|error| *error);
                    if snapshot.error.is_some() {
                        return Poll::Ready(Ok(event));
                    }
                    self.unexplained = Some((event.into(), Box::pin(sleep(LATE_ERROR_WAIT))));
                }
                _ => return Poll::Ready(Ok(event)),
            }
        }
    }

    fn poll_event(&mut self, task: &mut Context<'_>) -> Poll<Result<Event, Error>> {
        loop {
            let record = ready!(self.records.poll_next_unpin(task)).ok_or(Error::Ended)?;
            let record = record.map_err(|error| match error {
                sse_stream::Error::Body(error) => {
                    error.downcast().map_or(Error::Ended, |error| *error)
                }
                _ => Malformed.into(),
            })?;
            self.unparsed.store(0, Relaxed);
            match Event::parse(record.data.as_deref().unwrap_or_default()) {
                Ok(Some(event)) => return Poll::Ready(Ok(event)),
                Ok(None) => {}
                Err(Malformed) => self.footing = Footing::Lost,
            }
        }
    }
}
