//! Starting a generation.

use std::sync::Arc;

use tokio::time::{Instant, sleep};

use super::{Driver, Interrupt, follower::Follower, prompt};
use crate::{
    engine::{inserter::QUEUED, live::Command, shared::PacedUpstream},
    run::{Attachment, CallError, CallErrorKind, CreateRetry, Input, Retry},
    upstream::{Accepted, Create},
};

const RATE_LIMITED: &str = "waiting for a turn: the upstream is limiting the rate of requests";

impl Driver {
    /// Returns the way to follow the generation, or nothing if the attempt is already over.
    pub(super) async fn create(&mut self) -> Result<Option<Box<Follower>>, Interrupt> {
        let upstream = self.upstream().await?;
        self.wait_for_slot().await?;
        if let Some(earlier) = self.machine.record().attempts.checked_sub(1) {
            self.wait_or_leave(sleep(self.jitter.backoff(earlier)))
                .await?;
        }

        let mut retry = CreateRetry::new(self.shared.tuning.create_retry, self.jitter);
        loop {
            self.wait_for_pacer(&upstream).await?;
            // Read anew each time, so that a run which waits holds no copy of a large input.
            let (shared, record) = (Arc::clone(&self.shared), self.machine.record().clone());
            let loading = shared
                .outages
                .outlast(|| prompt::load(&*shared.store, &record, &retry));
            let (prompt, has_history) = self.wait_or_leave(loading).await??;
            let answer = match self.wait_or_leave(upstream.api.prepare(prompt)).await? {
                Ok(create) => self.send(create, &upstream).await?,
                Err(error) => Err(error),
            };
            let error = match answer {
                Ok(accepted) => return Ok(Some(self.accept(accepted, upstream).into())),
                Err(error) => error,
            };

            tracing::info!(%error, "the create failed");
            if error.leaves_doubt() {
                self.apply(Input::Lost(*error.failure));
                return Ok(None);
            }
            self.telemetry.create_refused();
            self.apply(Input::NotStarted);
            if self.machine.record().is_settled() {
                return Ok(None);
            }
            match retry.refused(&error, has_history, Instant::now().into_std()) {
                Retry::Adapted => {}
                Retry::After(pause) => {
                    self.apply(Input::Waiting(format!("{error}; trying again")));
                    self.wait_or_leave(sleep(pause)).await?;
                }
                Retry::GiveUp => {
                    self.apply(Input::Fail(*error.failure));
                    return Ok(None);
                }
            }
        }
    }

    async fn wait_for_slot(&mut self) -> Result<(), Interrupt> {
        if let Some(mut permit) = self.permit.take_if(|permit| permit.is_queued()) {
            self.apply(Input::Waiting(QUEUED.to_owned()));
            self.wait_or_leave(permit.granted()).await?;
            self.permit = Some(permit);
        }
        Ok(())
    }

    async fn wait_for_pacer(&mut self, upstream: &PacedUpstream) -> Result<(), Interrupt> {
        // A refusal of the run's own says more.
        if upstream.pacer.is_holding() && matches!(&*self.machine.record().wait_reason, "" | QUEUED)
        {
            self.apply(Input::Waiting(RATE_LIMITED.to_owned()));
        }
        self.wait_or_leave(upstream.pacer.turn()).await
    }

    /// Sends one create, once the intent to do so is durable.
    async fn send(
        &mut self,
        create: Create,
        upstream: &PacedUpstream,
    ) -> Result<Result<Accepted, CallError>, Interrupt> {
        self.apply(Input::Sending {
            background: create.background,
        });
        self.commit_all().await?;
        self.withdraw_if_moot()?;

        let sent = Instant::now();
        // A cancelled run waits too: only the answer says what to cancel upstream.
        let answer = self.wait_for(create.send).await?;
        match &answer {
            Ok(_) => upstream.pacer.speed_up(),
            Err(error) if error.kind == CallErrorKind::RateLimited => {
                upstream.pacer.slow_down(sent, error.retry_after);
            }
            Err(_) => {}
        }
        Ok(answer)
    }

    /// The intent can be long in committing, and this is the last moment at which stopping costs nothing.
    fn withdraw_if_moot(&mut self) -> Result<(), Interrupt> {
        while let Ok(command) = self.registration.commands.try_recv() {
            if command != Command::Drain {
                self.apply(Input::NotStarted);
            }
            self.obey(command)?;
        }
        if self.time_left().is_zero() {
            self.apply(Input::NotStarted);
            self.apply(Input::TimeOut);
        }
        match self.machine.record().is_settled() {
            true => Err(Interrupt::Superseded),
            false => Ok(()),
        }
    }

    fn accept(&mut self, accepted: Accepted, upstream: Arc<PacedUpstream>) -> Follower {
        match accepted {
            Accepted::Stream {
                events,
                retry_after,
            } => self
                .follower(upstream, Attachment::Streaming)
                .with_stream(events, retry_after),
            Accepted::Whole(snapshot) => {
                self.apply(Input::Polled(snapshot));
                self.follower(upstream, Attachment::PollOnly)
            }
        }
    }
}
