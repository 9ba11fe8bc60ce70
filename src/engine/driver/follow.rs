//! Seeing a generation to its end, or stopping it.

use std::sync::Arc;

use tokio::time::{Instant, sleep};

use super::{Driver, Interrupt, follower::Follower};
use crate::{
    engine::shared::PacedUpstream,
    run::{Attachment, Generation, Input, Observation, Step},
    upstream::Body,
};

impl Driver {
    /// Tells the run what its generation says, until that ends.
    pub(super) async fn follow(&mut self, mut follower: Box<Follower>) -> Result<(), Interrupt> {
        while self.machine.step() == Step::Follow {
            if follower.recovery.can_hand_over(&self.machine) {
                return Err(Interrupt::Leave);
            }
            follower.update_calls(&self.machine);
            let awaits_id =
                self.machine.record().generation == Generation::Requested { background: true };
            let observation = if self.is_draining && !follower.recovery.is_draining() {
                Observation::Draining
            } else if let Some(observation) = self.select(follower.next()).await? {
                observation
            } else {
                if awaits_id
                    && let Some(events) = follower
                        .stream
                        .take_if(|_| self.machine.record().is_settled())
                {
                    self.abandon(async move { Ok(Body::Stream(events)) });
                }
                continue;
            };
            let now = Instant::now().into_std();
            if let Some(note) = follower.recovery.note(&observation, now) {
                self.apply(Input::Noted(note));
            }
            if let Some(input) = follower.recovery.observe(observation, &self.machine, now) {
                self.report(input, &follower.upstream).await?;
            }
        }
        Ok(())
    }

    pub(super) fn follower(
        &self,
        upstream: Arc<PacedUpstream>,
        attachment: Attachment,
    ) -> Follower {
        let patience = self.shared.patience(&upstream, self.jitter);
        Follower::new(upstream, patience, attachment)
    }

    /// The way to follow a generation that an earlier owner started.
    pub(super) async fn reattach(&mut self) -> Result<Option<Box<Follower>>, Interrupt> {
        let upstream = self.upstream().await?;
        Ok(Some(self.follower(upstream, Attachment::Detached).into()))
    }

    /// Collects an answer that was finished while nobody listened, before the deadline can end the run.
    pub(super) async fn collect_before_deadline(&mut self) -> Result<(), Interrupt> {
        let record = self.machine.record();
        let Generation::Live { id, .. } = record.generation.clone() else {
            return Ok(());
        };
        let upstream = self.shared.upstreams.get(&record.upstream);
        let Some(upstream) = upstream.filter(|_| !record.is_settled()).cloned() else {
            return Ok(());
        };
        let (include, time_left) = (record.asked.include.clone(), self.time_left());
        let (patience, began) = (self.shared.patience(&upstream, self.jitter), Instant::now());
        let Some(overtime) = patience.overtime(time_left) else {
            return Ok(());
        };
        self.deadline.as_mut().reset(began + overtime);
        for failures in 0.. {
            match self.wait_or_leave(upstream.api.poll(&id, &include)).await? {
                Ok(snapshot) => {
                    self.apply(Input::Polled(Box::new(snapshot)));
                    break;
                }
                Err(_) if patience.polls_again(time_left, began.elapsed()) => {
                    self.wait_or_leave(sleep(self.jitter.short_backoff(failures)))
                        .await?;
                }
                Err(_) => break,
            }
        }
        self.reset_deadline();
        Ok(())
    }

    /// Stops the generation of a settled run.
    pub(super) async fn cancel_upstream(&mut self) -> Result<(), Interrupt> {
        // Only an owner may stop a generation, and only the store knows who that is.
        self.commit_all().await?;
        let mut usage = None;
        if let Generation::Live {
            id,
            background: true,
        } = self.machine.record().generation.clone()
        {
            let (upstream, began) = (self.upstream().await?, Instant::now());
            let patience = self.shared.patience(&upstream, self.jitter);
            for failures in 0.. {
                let cancelled = self.wait_for(upstream.api.cancel(&id)).await?;
                // A cancel that is slow to get through must not hold up the queue.
                self.permit = None;
                usage = cancelled.as_ref().ok().copied().flatten();
                let Err(error) = cancelled else { break };
                if patience.ends_cancel(&error, began.elapsed()) {
                    break;
                }
                tracing::warn!(%error, "the cancel has not reached the upstream");
                self.wait_or_leave(sleep(self.jitter.backoff(failures)))
                    .await?;
            }
        }
        self.apply(Input::Released(usage));
        Ok(())
    }
}
