//! An engine's life: taking runs over, keeping in step with other replicas, and the drain.

use std::{collections::HashSet, convert::Infallible, future::pending, sync::Arc, time::Duration};

use futures::future::{join_all, join3};
use tokio::time::{Instant, sleep, timeout};

use super::{Engine, driver::Driver, live::Command, shared::Shared};
use crate::{
    run::Generation,
    store::{Claimed, Replicas, StoreError},
};

/// The delay that a cancel, a free slot or a handover has on its way between replicas.
const NEWS_PERIOD: Duration = Duration::from_millis(100);
/// How often an upstream that has slots, or may have, is asked for their number.
const LIMITS_PERIOD: Duration = Duration::from_secs(5);
/// How long drivers get for their last commit, once the grace period is over.
const STOP_TIME: Duration = Duration::from_secs(5);

/// Why an engine cannot go on. A restart recovers its runs.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Fatal {
    #[error(transparent)]
    Store(StoreError),
    #[error("a task of the engine has failed")]
    Task,
}

impl Engine {
    /// Takes over runs that have no owner.
    pub async fn recover(&self) -> Result<(), StoreError> {
        let mut claimed = self.store().claim().await?;
        if !claimed.is_empty() {
            tracing::info!(runs = claimed.len(), "recovering");
        }
        // Those that are generating take their slots before the queue is let in.
        claimed.sort_by_key(|it| it.record.generation == Generation::None);
        for Claimed { record, end } in claimed {
            let registration = self.shared.live.register(record.id, end);
            let permit = self.shared.slots.readmit(&record);
            Driver::spawn(Arc::clone(&self.shared), registration, record, permit);
        }
        Ok(())
    }

    /// Does the engine's background work, through a drain too. It returns only if the engine cannot go on.
    pub async fn maintain(&self) -> Fatal {
        let Shared {
            draining, tasks, ..
        } = &*self.shared;
        let upkeep = async {
            let work = join3(
                async {
                    // First, since what has expired can no longer be counted.
                    self.adopt_released_runs().await;
                    self.expire().await
                },
                self.shared.deliver_effects(),
                self.follow_limits(),
            );
            draining.run_until_cancelled(work).await;
            pending().await
        };
        tokio::select! {
            biased;
            () = tasks.failed.cancelled() => Fatal::Task,
            error = self.store().broken() => Fatal::Store(error),
            never = self.keep_in_step() => match never {},
            never = self.callers.watch(&self.config, &self.shared.host, self.store().replicas()) => match never {},
            never = upkeep => never,
        }
    }

    /// Lets go of every run, each as soon as that loses nothing, and then ends all reads.
    ///
    /// Whatever the store does, this takes at most five seconds more than the grace period,
    /// which ends early if `cut_short` resolves.
    pub async fn drain(&self, cut_short: impl Future<Output = ()>) {
        let shared = &self.shared;
        shared.draining.cancel();
        shared.live.send_to_all(Command::Drain);
        shared.tasks.tracked.close();
        let end_within = async |time| timeout(time, shared.tasks.tracked.wait()).await.is_ok();
        let has_ended = tokio::select! {
            biased;
            has_ended = end_within(shared.tuning.drain_grace) => has_ended,
            () = cut_short => false,
        };
        if !has_ended {
            let runs = shared.live.all().len();
            tracing::warn!(runs, "the grace period ended before these runs did");
            shared.outages.halted.cancel();
            shared.live.send_to_all(Command::Stop);
            if !end_within(STOP_TIME).await {
                tracing::warn!("the store has not taken the last commits");
            }
        }
        shared.closed.cancel();
    }

    /// A replica gives out slots for upstreams that it has not called itself, so it has to ask them.
    async fn follow_limits(&self) {
        let following = self.shared.upstreams.iter().map(async |(name, upstream)| {
            loop {
                if let Some(slots) = upstream.api.slots().await {
                    self.shared.slots.adopt_limit(name, slots);
                }
                sleep(LIMITS_PERIOD).await;
            }
        });
        join_all(following).await;
    }

    /// Acts on what the other replicas do, if there can be any.
    async fn keep_in_step(&self) -> Infallible {
        let Some(replicas) = self.store().replicas() else {
            return pending().await;
        };
        let mut audited = Instant::now();
        loop {
            // Runs are handed over one by one, as their drivers let go.
            let is_due =
                self.shared.draining.is_cancelled() || audited.elapsed() > replicas.lease() / 5;
            match self.catch_up(replicas, is_due).await {
                Ok(()) if is_due => audited = Instant::now(),
                Ok(()) => {}
                // The lease reports the outage.
                Err(error) => tracing::debug!(%error, "no news from the store"),
            }
            sleep(NEWS_PERIOD).await;
        }
    }

    async fn catch_up(&self, replicas: &dyn Replicas, with_audit: bool) -> Result<(), StoreError> {
        if with_audit {
            self.audit(replicas).await?;
        }
        let slots = &self.shared.slots;
        if slots.has_waiting() {
            replicas.fill_slots(&slots.limits()).await?;
        }
        let asked = slots.places_so_far();
        let news = replicas.news().await?;
        // First, so that a cancelled run which gets a slot sends no create.
        for (run, keep) in news.cancelled {
            self.shared.live.send(run, Command::Cancel(keep));
        }
        for run in news.granted {
            slots.grant(run, asked);
        }
        if news.has_orphans && !self.shared.draining.is_cancelled() {
            self.recover().await?;
        }
        Ok(())
    }

    /// Makes the runs that are driven here and those that are owned here the same.
    ///
    /// They can differ when the lease runs out, and when the answer to an insert or a claim is lost.
    async fn audit(&self, replicas: &dyn Replicas) -> Result<(), StoreError> {
        let live = &self.shared.live;
        // Weak, or a store that is slow to answer would keep the readers of a finished driver waiting.
        let driven = live.all().into_iter().filter(|(_, run)| run.is_stored());
        let driven: Vec<_> = driven.map(|(id, run)| (id, Arc::downgrade(&run))).collect();
        let mut owned = replicas.owned().await?;

        let is_owned: HashSet<_> = owned.iter().copied().collect();
        let lost = driven.iter().filter(|(id, _)| !is_owned.contains(id));
        lost.flat_map(|(_, run)| run.upgrade())
            .for_each(|run| run.send(Command::Stop));

        owned.retain(|run| live.get(*run).is_none());
        match &owned[..] {
            [] => Ok(()),
            undriven => replicas.release(undriven).await,
        }
    }
}
