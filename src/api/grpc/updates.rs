//! The messages of `StreamRun`: a run's updates, and heartbeats between them.

use std::time::Duration;

use tokio_stream::{Stream, StreamExt};
use tonic::Status;

use super::view;
use crate::{
    api::heartbeat::with_heartbeats,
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
    with_heartbeats(updates, caller, FIRST_MESSAGE, heartbeat).map(|next| match next? {
        Some(updates) => Ok(message(updates)?),
        None => Ok(StreamRunResponse::default()),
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
