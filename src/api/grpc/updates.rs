//! The messages of `StreamRun`: a run's updates, and heartbeats between them.

use std::{pin::pin, time::Duration};

use async_stream::try_stream;
use tokio::time::{Instant, sleep};
use tokio_stream::{Stream, StreamExt};
use tonic::Status;

use super::view;
use crate::{
    engine::{Caller, Error, Updates},
    pb::StreamRunResponse,
};

/// Clients take the first message as proof that a stream works, so it does not wait for a heartbeat.
const FIRST_MESSAGE: Duration = Duration::from_millis(20);

/// Sends an empty message before `updates` has been quiet for longer than `heartbeat`.
pub fn messages(
    updates: impl Stream<Item = Result<Updates, Error>>,
    caller: Caller,
    heartbeat: Duration,
) -> impl Stream<Item = Result<StreamRunResponse, Status>> {
    try_stream! {
        let mut updates = pin!(updates);
        let mut timer = pin!(sleep(FIRST_MESSAGE.min(heartbeat)));
        let mut dismissed = pin!(caller.dismissed());
        let mut has_sent = false;
        loop {
            let next = tokio::select! {
                biased;
                error = &mut dismissed => Some(Err(error)),
                next = updates.next() => next.map(|updates| message(updates?)),
                () = &mut timer => {
                    // Twice in each period, so that no silence is longer than one.
                    timer.as_mut().reset(Instant::now() + heartbeat / 2);
                    if std::mem::take(&mut has_sent) {
                        continue;
                    }
                    Some(Ok(StreamRunResponse::default()))
                }
            };
            let Some(message) = next else { break };
            has_sent = true;
            yield message?;
        }
    }
}

fn message(updates: Updates) -> Result<StreamRunResponse, Error> {
    let updates = updates
        .positioned()
        .map(|(position, it)| view::update(position, it));
    Ok(StreamRunResponse {
        updates: updates.collect::<Result<_, _>>()?,
    })
}
