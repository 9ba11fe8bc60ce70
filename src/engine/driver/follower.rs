//! The calls that are under way for one generation, as its [`Recovery`] wants them.

use std::{future::pending, pin::Pin, sync::Arc, time::Duration};

use futures::{StreamExt, future::BoxFuture};
use tokio::time::{Instant, Sleep, sleep_until, timeout};

use crate::{
    engine::shared::PacedUpstream,
    responses::{Cursor, Received, Snapshot},
    run::{Attachment, CallError, Generation, Machine, Observation, Patience, Recovery},
    telemetry,
    upstream::Events,
};

/// A replay, with the first thing that it had to say.
type Replayed = Result<(Events, Received), CallError>;

pub struct Follower {
    pub recovery: Recovery,
    pub upstream: Arc<PacedUpstream>,
    replay_timeout: Duration,
    pub stream: Option<Events>,
    replay: Option<BoxFuture<'static, Replayed>>,
    poll: Option<BoxFuture<'static, Result<Snapshot, CallError>>>,
    next_check: Pin<Box<Sleep>>,
}

impl Follower {
    pub fn new(upstream: Arc<PacedUpstream>, patience: Patience, attachment: Attachment) -> Self {
        let recovery = Recovery::new(patience, attachment, Instant::now().into_std());
        Self {
            next_check: Box::pin(sleep_until(recovery.next_check().into())),
            recovery,
            upstream,
            replay_timeout: patience.replay_timeout(),
            stream: None,
            replay: None,
            poll: None,
        }
    }

    pub fn with_stream(self, events: Events) -> Self {
        Self {
            stream: Some(events),
            ..self
        }
    }

    /// Starts the calls that the policy wants, and drops those that it no longer does.
    pub fn update_calls(&mut self, run: &Machine) {
        let next_check = self.recovery.next_check().into();
        if self.next_check.deadline() != next_check {
            self.next_check.as_mut().reset(next_check);
        }
        let Generation::Live { id, .. } = &run.record().generation else {
            return;
        };
        let include = &run.record().asked.include;
        if !self.recovery.wants_replay() {
            self.replay = None;
        } else if self.replay.is_none() {
            self.replay = Some(self.start_replay(id.clone(), include.clone(), run.cursor()));
        }
        if !self.recovery.wants_poll() {
            self.poll = None;
        } else if self.poll.is_none() {
            let (api, id, include) = (Arc::clone(&self.upstream.api), id.clone(), include.clone());
            self.poll = Some(Box::pin(async move { api.poll(&id, &include).await }));
        }
    }

    /// Waits for one of those calls, or for the next check. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Observation {
        tokio::select! {
            biased;
            polled = or_never(self.poll.as_mut()) => {
                self.poll = None;
                Observation::Polled(polled.map(Box::new))
            }
            received = or_never(self.stream.as_mut().map(next_of)) => {
                if let Err(error) = &received {
                    tracing::debug!(%error, "the stream has broken");
                    telemetry::stream_broke();
                    self.stream = None;
                }
                Observation::Streamed(received)
            }
            replayed = or_never(self.replay.as_mut()) => {
                self.replay = None;
                Observation::Replayed(self.adopt(replayed))
            }
            () = &mut self.next_check => Observation::CheckDue,
        }
    }

    fn start_replay(
        &self,
        id: String,
        include: Vec<String>,
        cursor: Cursor,
    ) -> BoxFuture<'static, Replayed> {
        let api = Arc::clone(&self.upstream.api);
        let first_news = async move {
            let mut events = api.replay(&id, &include, cursor).await?;
            loop {
                match next_of(&mut events).await? {
                    Received::Error(_) => {}
                    news => return Ok((events, news)),
                }
            }
        };
        let limited = timeout(self.replay_timeout, first_news);
        Box::pin(async { limited.await.map_err(CallError::doubtful)? })
    }

    /// A replay that brings the next event becomes the open stream.
    fn adopt(&mut self, replayed: Replayed) -> Result<Received, CallError> {
        let (events, news) =
            replayed.inspect_err(|error| tracing::debug!(%error, "no replay, so polling"))?;
        if matches!(news, Received::Next(_)) {
            self.stream = Some(events);
        }
        Ok(news)
    }
}

async fn next_of(events: &mut Events) -> Result<Received, CallError> {
    let next = events.next().await;
    next.unwrap_or_else(|| Err(CallError::doubtful("the stream has ended")))
}

async fn or_never<F: Future>(call: Option<F>) -> F::Output {
    match call {
        Some(call) => call.await,
        None => pending().await,
    }
}
