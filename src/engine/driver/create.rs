//! Starting a generation.

use std::sync::Arc;

use tokio::time::{Instant, sleep};

use super::{Driver, Interrupt, follower::Follower, prompt};
use crate::{
    budget::{Reservation, without_blocking},
    engine::{inserter::QUEUED, live::Command, pacer::Pacer, shared::PacedUpstream},
    run::{
        Attachment, CallError, Failure, Input, Reason, Settings,
        session::{Conversation, Repair},
    },
    upstream::{Accepted, Create},
};

const RATE_LIMITED: &str = "waiting for a turn: the upstream is limiting the rate of requests";

impl Driver {
    /// Sends one create. Returns the way to follow its generation, if that has started.
    pub(super) async fn create(&mut self) -> Result<Option<Box<Follower>>, Interrupt> {
        let upstream = self.upstream().await?;
        self.wait_for_slot().await?;
        let pause = self
            .creates
            .retry
            .take_pause(self.machine.record().paid_attempts());
        if !pause.is_zero() {
            self.wait_or_leave(sleep(pause)).await?;
        }
        let pacer = upstream.pacers.of(&self.creates.model);
        self.wait_for_pacer(&pacer).await?;

        let (stored, reservation) = self.load_request().await?;
        let record = self.machine.record();
        let build = || prompt::build(record, stored, &self.creates.retry, reservation);
        let (prompt, repairs) = without_blocking(record.request_size + record.history_size, build)?;
        let answer = match self.wait_or_leave(upstream.api.prepare(prompt)).await? {
            Ok(create) => self.send(create, repairs).await?,
            Err(error) => Err(error),
        };
        let error = match answer {
            Ok(accepted) => {
                pacer.speed_up();
                return Ok(Some(self.accept(accepted, upstream).await?.into()));
            }
            Err(error) => error,
        };

        tracing::info!(%error, "the create failed");
        if error.leaves_doubt() {
            self.apply(Input::Lost(*error.failure));
            return Ok(None);
        }
        self.on_refusal(error, &upstream).await?;
        Ok(None)
    }

    /// Read anew each time, so that a run which waits holds no copy of a large input.
    pub(super) async fn load_request(
        &mut self,
    ) -> Result<((Settings, Conversation), Reservation), Interrupt> {
        let (shared, record) = (Arc::clone(&self.shared), self.machine.record().clone());
        let reserving = shared
            .creates
            .reserve(record.request_size + record.history_size);
        let reservation = self.wait_or_leave(reserving).await?;
        let loading = shared
            .outages
            .outlast(|| prompt::load(&*shared.store, &record));
        let loaded = self.wait_or_leave(loading).await??;
        loaded.zip(Some(reservation)).ok_or_else(|| {
            let message =
                "an earlier turn of the run's history was deleted before it could be sent";
            self.apply(Input::Fail(Failure::new(Reason::HistoryDeleted, message)));
            Interrupt::Superseded
        })
    }

    async fn wait_for_slot(&mut self) -> Result<(), Interrupt> {
        if let Some(mut permit) = self.permit.take_if(|permit| permit.is_queued()) {
            self.apply(Input::Waiting(QUEUED.to_owned()));
            self.wait_or_leave(permit.granted()).await?;
            self.permit = Some(permit);
        }
        Ok(())
    }

    async fn wait_for_pacer(&mut self, pacer: &Pacer) -> Result<(), Interrupt> {
        // A refusal of the run's own says more.
        if pacer.is_holding() && matches!(&*self.machine.record().wait_reason, "" | QUEUED) {
            self.apply(Input::Waiting(RATE_LIMITED.to_owned()));
        }
        self.wait_or_leave(pacer.turn()).await
    }

    /// Sends one create, once the intent to do so is durable.
    async fn send(
        &mut self,
        mut create: Create,
        repairs: Vec<Repair>,
    ) -> Result<Result<Accepted, CallError>, Interrupt> {
        self.apply(Input::Sending {
            background: create.background,
            repairs,
        });
        self.commit_all().await?;
        self.withdraw_if_moot()?;

        self.creates.sent = Instant::now();
        let answer = self.wait_for(&mut create.send).await;
        if create.background && matches!(answer, Err(Interrupt::Superseded)) {
            self.abandon(create.send);
        }
        answer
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

    async fn accept(
        &mut self,
        accepted: Accepted,
        upstream: Arc<PacedUpstream>,
    ) -> Result<Follower, Interrupt> {
        Ok(match accepted {
            Accepted::Stream {
                events,
                retry_after,
            } => {
                self.creates.retry_after = retry_after;
                self.follower(upstream, Attachment::Streaming)
                    .with_stream(events)
            }
            Accepted::Whole {
                snapshot,
                retry_after,
            } => {
                self.creates.retry_after = retry_after;
                self.report(Input::Polled(snapshot), &upstream).await?;
                self.follower(upstream, Attachment::PollOnly)
            }
        })
    }
}
