//! What keeps a quiet stream open, and ends one whose caller has been dismissed.

use std::{mem, pin::pin, time::Duration};

use async_stream::try_stream;
use tokio::time::{Instant, sleep};
use tokio_stream::{Stream, StreamExt};

use crate::engine::{Caller, Result};

/// `items`, with a `None` before they have been quiet for longer than `period`, or at the start for `first`.
pub fn with_heartbeats<T>(
    items: impl Stream<Item = Result<T>>,
    caller: Caller,
    first: Duration,
    period: Duration,
) -> impl Stream<Item = Result<Option<T>>> {
    try_stream! {
        let mut items = pin!(items);
        let mut timer = pin!(sleep(first.min(period / 2)));
        let mut dismissed = pin!(caller.dismissed());
        let mut has_sent = false;
        loop {
            let next = tokio::select! {
                biased;
                error = &mut dismissed => Some(Err(error)),
                next = items.next() => next.map(|item| item.map(Some)),
                () = &mut timer => {
                    // Twice in each period, so that no silence is longer than one.
                    timer.as_mut().reset(Instant::now() + period / 2);
                    if mem::take(&mut has_sent) {
                        continue;
                    }
                    Some(Ok(None))
                }
            };
            let Some(next) = next else { break };
            has_sent = true;
            yield next?;
        }
    }
}
