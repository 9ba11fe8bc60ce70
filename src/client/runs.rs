//! Starting a run and polling it.

use std::{collections::BTreeMap, time::Duration};

use futures::TryStreamExt;
use prost::Message;
use tokio::time::{Instant, sleep};
use uuid::Uuid;

use super::{
    Client, Error, Result, Snapshot, Target, connection::Stub, retry::Retry, snapshot::has_failed,
};
use crate::pb::{self, poll_run_request, update::Kind};

const MAX_REQUEST_BYTES: usize = 128 << 20;
/// The slowest upload that is not taken for a dead connection.
const UPLOAD_BYTES_PER_SECOND: usize = 128 << 10;
/// How long the server is asked to hold a call: within a load balancer's usual 60 idle seconds.
const HOLD: Duration = Duration::from_secs(30);
/// The server ends any hold after this long.
const LONGEST_HOLD: Duration = Duration::from_secs(50);
const SHORTEST_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// A run that the server has stored.
#[derive(Debug, Clone, PartialEq)]
pub struct Started {
    /// The run as it was then.
    pub run: pb::Run,
    /// Names the beginning of the run.
    pub resume_token: String,
}

fn unless_failed(snapshot: Snapshot) -> Result<Snapshot> {
    if has_failed(&snapshot.run) {
        return Err(Error::RunFailed(Box::new(snapshot)));
    }
    Ok(snapshot)
}

pub(super) fn required(run: Option<pb::Run>) -> Result<pb::Run> {
    run.ok_or(Error::Protocol("a reply without a run"))
}

impl Client {
    /// Starts a run and waits until it settles, as [`wait`](Self::wait) does.
    pub async fn run(&self, request: impl Into<pb::StartRunRequest>) -> Result<Snapshot> {
        let mut request = request.into();
        request.wait = request.wait.or(HOLD.try_into().ok());
        let response = self.start_run(request).await?;
        match response.output {
            Some(output) => unless_failed(Snapshot::settled(required(response.run)?, output)),
            None => self.wait(response.resume_token).await,
        }
    }

    /// Starts a run and returns once it is stored, whatever the request's `wait` says.
    ///
    /// A request without a `request_id` gets a random one, so that no retry starts a second run.
    pub async fn start(&self, request: impl Into<pb::StartRunRequest>) -> Result<Started> {
        let request = pb::StartRunRequest {
            wait: None,
            ..request.into()
        };
        let response = self.start_run(request).await?;
        Ok(Started {
            run: required(response.run)?,
            resume_token: response.resume_token,
        })
    }

    /// Returns a run as it stands, even a failed one.
    ///
    /// Output too large for one message is streamed instead, which lasts until the run settles.
    pub async fn poll(&self, target: impl Into<Target>) -> Result<Snapshot> {
        self.poll_run(&target.into(), None).await
    }

    /// Waits until a run has settled as COMPLETED or INPUT_REQUIRED. Any other end is
    /// [`Error::RunFailed`].
    pub async fn wait(&self, target: impl Into<Target>) -> Result<Snapshot> {
        let target = target.into();
        loop {
            let asked = Instant::now();
            let snapshot = self.poll_run(&target, Some(HOLD)).await?;
            if snapshot.resume_token.is_none() {
                return unless_failed(snapshot);
            }
            // The time for which the server held the call counts toward the pause.
            let interval = snapshot.retry_after.max(SHORTEST_POLL_INTERVAL);
            sleep(interval.saturating_sub(asked.elapsed())).await;
        }
    }

    async fn start_run(&self, mut request: pb::StartRunRequest) -> Result<pb::StartRunResponse> {
        if request.request_id.is_empty() {
            request.request_id = Uuid::new_v4().to_string();
        }
        let size = request.encoded_len();
        if size > MAX_REQUEST_BYTES {
            return Err(Error::Invalid(format!(
                "the request has {size} bytes, and the limit is {} MiB",
                MAX_REQUEST_BYTES >> 20
            )));
        }
        self.make_contact().await?;

        let upload = Duration::from_secs((size / UPLOAD_BYTES_PER_SECOND) as u64);
        let hold = duration(request.wait).min(LONGEST_HOLD);
        let request = &request;
        let mut retry = Retry::new(self);
        let response = retry.call(upload + hold, |mut stub| async move {
            stub.start_run(request.clone()).await
        });
        match response.await {
            Err(error) if retry.in_doubt() => Err(Error::StartUnconfirmed {
                request_id: request.request_id.clone(),
                source: Box::new(error),
            }),
            response => response,
        }
    }

    /// Makes sure that a server is there. A start that broke off needs long patience and a wrong
    /// address needs none, but to a client's very first call the two can look alike.
    async fn make_contact(&self) -> Result<()> {
        if self.connection.has_answered() {
            return Ok(());
        }
        match self.agents().await {
            Ok(_) | Err(Error::Refused { .. }) => Ok(()),
            Err(error) => Err(error),
        }
    }

    async fn poll_run(&self, target: &Target, hold: Option<Duration>) -> Result<Snapshot> {
        use poll_run_request::Target::{ResumeToken, RunId};
        let call = |mut stub: Stub| async move {
            let request = pb::PollRunRequest {
                target: target.encode(ResumeToken, RunId),
                wait: hold.and_then(|hold| hold.try_into().ok()),
            };
            stub.poll_run(request).await
        };
        let extra = hold.unwrap_or_default();
        match Retry::new(self).about(target).call(extra, call).await {
            Ok(response) => Ok(Snapshot {
                run: required(response.run)?,
                output: response.output.unwrap_or_default(),
                resume_token: Some(response.resume_token).filter(|token| !token.is_empty()),
                retry_after: duration(response.retry_after),
            }),
            Err(error) if error.reason() == Some("OUTPUT_TOO_LARGE") => self.gather(target).await,
            Err(error) => Err(error),
        }
    }

    /// Builds a run's whole output from its stream.
    async fn gather(&self, target: &Target) -> Result<Snapshot> {
        let (snapshot, is_whole) = self.gather_after(target.clone()).await?;
        if is_whole {
            return Ok(snapshot);
        }
        // The token was from the middle. Only the last update reveals the id that names the start.
        let (snapshot, _) = self.gather_after(snapshot.run.id.into()).await?;
        Ok(snapshot)
    }

    /// The output after `target`, and whether that is all of it.
    async fn gather_after(&self, target: Target) -> Result<(Snapshot, bool)> {
        let mut updates = std::pin::pin!(self.updates(target));
        let mut is_whole = false;
        let mut text = String::new();
        let mut items = BTreeMap::new();
        while let Some(update) = updates.try_next().await? {
            is_whole |= update.sequence == 1;
            text.push_str(update.text());
            match update.kind {
                Some(Kind::Item(item)) => {
                    items.insert(item.output_index, *item);
                }
                Some(Kind::Settled(run)) => {
                    let items = items.into_values().collect();
                    let output = pb::Output { text, items };
                    return Ok((Snapshot::settled(*run, output), is_whole));
                }
                _ => {}
            }
        }
        Err(Error::Protocol("a stream without an end"))
    }
}

/// Zero if unset or negative.
fn duration(value: Option<prost_types::Duration>) -> Duration {
    let value = value.and_then(|value| value.try_into().ok());
    value.unwrap_or_default()
}
