//! The messages of `StreamRun`: a reader's updates, and heartbeats between them.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use futures::{FutureExt, Stream, StreamExt};
use tokio::time::Instant;
use tonic::Status;

use crate::{dormant::Alarm, engine::Reader, pb::StreamRunResponse};

/// Clients take the first message as proof that a stream works, so it does not wait for a heartbeat.
const FIRST_MESSAGE: Duration = Duration::from_millis(20);

/// Sends an empty message whenever it has been quiet for `heartbeat`.
pub struct Updates {
    reader: Reader,
    heartbeat: Duration,
    due: Instant,
    /// Moved to `due` only when it rings, which is much cheaper than for each message.
    alarm: Alarm,
}

impl Updates {
    pub fn new(reader: Reader, heartbeat: Duration) -> Self {
        let first = FIRST_MESSAGE.min(heartbeat);
        Self {
            reader,
            heartbeat,
            due: Instant::now() + first,
            alarm: Alarm::after(first),
        }
    }

    fn poll_heartbeat(&mut self, task: &mut Context<'_>) -> Poll<()> {
        loop {
            ready!(self.alarm.poll_unpin(task));
            if self.due <= Instant::now() {
                return Poll::Ready(());
            }
            self.alarm.set(self.due);
        }
    }
}

impl Stream for Updates {
    type Item = Result<StreamRunResponse, Status>;

    fn poll_next(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let updates = match self.reader.poll_next_unpin(task)? {
            Poll::Ready(updates) => updates,
            Poll::Pending => {
                ready!(self.poll_heartbeat(task));
                Some(Vec::new())
            }
        };
        self.due = Instant::now() + self.heartbeat;
        Poll::Ready(updates.map(|updates| Ok(StreamRunResponse { updates })))
    }
}
