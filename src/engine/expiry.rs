//! Deleting runs as their retention ends, with their turns and the upstream's copies, and sessions that are idle.

use std::{convert::Infallible, mem, time::Duration};

use tokio::time::sleep;

use super::{Engine, tuning::Tuning};
use crate::{
    responses::Options,
    run::{Record, Request, RunId, session::Session},
    store::{Action, Blob, Effect, Removal, StoreError},
    time::Timestamp,
};

/// Few enough at once that live runs' commits are not held up behind them.
const BATCH: usize = 32;

impl Engine {
    pub(super) async fn expire(&self) -> Infallible {
        let Tuning {
            retention,
            session_retention,
            ..
        } = self.shared.tuning;
        let period = retention.min(session_retention.unwrap_or(retention)) / 4;
        let period = period.clamp(Duration::from_millis(50), Duration::from_secs(60));
        // A damaged run cannot be deleted, and would keep its place at the head of every batch.
        let mut damaged = 0;
        loop {
            match self.expire_some(BATCH + damaged).await {
                Ok((tried, now_damaged)) if tried > damaged => {
                    damaged = now_damaged;
                    continue;
                }
                Ok((_, 0)) => {}
                Ok((_, runs)) => {
                    tracing::warn!(runs, "damaged runs have expired, and cannot be deleted")
                }
                Err(error) => tracing::warn!(%error, "expired runs could not be deleted"),
            }
            damaged = 0;
            if let Some(retention) = session_retention
                && let Err(error) = self.expire_sessions(retention).await
            {
                tracing::warn!(%error, "idle sessions could not be deleted");
            }
            if let Err(error) = self.prune_turns().await {
                tracing::warn!(%error, "the turns of expired runs could not be deleted");
            }
            sleep(period).await;
        }
    }

    /// Returns how many runs it has tried to delete, and how many of those are damaged.
    async fn expire_some(&self, limit: usize) -> Result<(usize, usize), StoreError> {
        let (expired, mut damaged) = (self.store().expired(self.now(), limit).await?, 0);
        if !expired.is_empty() {
            self.schedule_deletes(&expired).await?;
            for deleted in self.store().delete_each(&expired, Removal::Expiry).await {
                match deleted {
                    Err(StoreError::Damaged(_)) => damaged += 1,
                    deleted => deleted?,
                }
            }
        }
        Ok((expired.len(), damaged))
    }

    async fn expire_sessions(&self, retention: Duration) -> Result<(), StoreError> {
        let time = self.now() - retention;
        let mut has_changed = true;
        while mem::take(&mut has_changed) {
            for session in self.store().idle_sessions(time, BATCH).await? {
                match self.expire_session(&session, time).await {
                    Err(StoreError::Conflict) => {}
                    expired => has_changed = expired.map(|()| true)?,
                }
            }
        }
        Ok(())
    }

    /// Deletes a session that has been idle since `time`. One that a run waits for counts as used instead.
    async fn expire_session(&self, session: &Session, time: Timestamp) -> Result<(), StoreError> {
        let Session { tenant, id, .. } = session;
        if self.shared.enqueued(tenant, id).await?.is_empty() {
            return self.store().delete_idle_session(tenant, id, time).await;
        }
        self.shared.free_session(session).await
    }

    async fn prune_turns(&self) -> Result<(), StoreError> {
        while self.store().prune_turns(BATCH).await? {}
        Ok(())
    }

    /// Has the copies deleted that upstreams keep of these runs only because the service asked
    /// them to. This comes before the runs go, since nothing else names the copies.
    pub(super) async fn schedule_deletes(&self, runs: &[RunId]) -> Result<(), StoreError> {
        let (mut effects, now) = (Vec::new(), self.now());
        for run in runs {
            let record = match self.store().run(*run).await {
                Ok(Some(record)) if self.leaves_store_open(&record).await? => record,
                Ok(_) | Err(StoreError::Damaged(_)) => continue,
                Err(error) => return Err(error),
            };
            let stores = |name: &String| {
                let upstream = self.config.upstreams.get(name);
                record.is_released || upstream.is_none_or(|it| it.conduct.store)
            };
            let copies = record.responses().filter(|(upstream, _)| stores(upstream));
            let deletes = copies.map(|(upstream, id)| Action::Delete {
                upstream: upstream.clone(),
                response_id: id.clone(),
            });
            effects.extend(deletes.map(|action| Effect::new(action, now)));
        }
        if !effects.is_empty() {
            self.store().put_effects(&effects).await?;
        }
        Ok(())
    }

    /// Whether the run's request says nothing of `store`.
    async fn leaves_store_open(&self, run: &Record) -> Result<bool, StoreError> {
        if !run.is_released {
            return Ok(!run.asked.sets_store);
        }
        let request = match self.store().read_whole(Blob::Request(run.id)).await {
            Err(StoreError::Damaged(_)) => return Ok(false),
            request => request?,
        };
        let options = Request::decode(&request).map(|it| Options::parse(&it.settings.options_json));
        Ok(matches!(options, Ok(Ok(options)) if !options.sets_store()))
    }
}
