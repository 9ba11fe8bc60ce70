//! The messages of `StreamRun`: a run's updates, and heartbeats between them.

use std::time::Duration;

use tokio::time::{Instant, MissedTickBehavior, interval_at};
use tokio_stream::{Stream, StreamExt};
use tonic::Status;

use super::view;
use crate::{
    engine::{Error, Updates},
    pb::StreamRunResponse,
};

/// Clients take the first message as proof that a stream works, so it does not wait for a heartbeat.
const FIRST_MESSAGE: Duration = Duration::from_millis(20);

/// Sends an empty message whenever `updates` has been quiet for `heartbeat`.
pub fn messages(
    updates: impl Stream<Item = Result<Updates, Error>>,
    heartbeat: Duration,
) -> impl Stream<Item = Result<StreamRunResponse, Status>> {
    let mut beats = interval_at(Instant::now() + FIRST_MESSAGE.min(heartbeat), heartbeat);
    beats.set_missed_tick_behavior(MissedTickBehavior::Delay);
    updates.timeout_repeating(beats).map(|next| match next {
        Ok(updates) => Ok(message(updates?)?),
        Err(_quiet) => Ok(StreamRunResponse::default()),
    })
}

fn message(updates: Updates) -> Result<StreamRunResponse, Error> {
    let updates = updates
        .positioned()
        .map(|(position, it)| view::update(position, it));
    Ok(StreamRunResponse {
        updates: updates.collect::<Result<_, _>>()?,
    })
}
