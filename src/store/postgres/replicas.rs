//! What replicas tell each other through the database: owners, slots and cancels.

use std::{sync::atomic::Ordering, time::Duration};

use async_trait::async_trait;
use sqlx::{query, types::Json};
use tokio::sync::watch;

use super::{
    PostgresStore,
    insert::Prepared,
    rows::{self, Id, bigint},
};
use crate::{
    run::{Admitted, Keep, Limits, Load, Record, RunId},
    store::{Claimed, NewRun, News, Replicas, Result, StoreError, error::log_unreadable},
};

/// Few enough that the runs of a replica which has gone are spread over the others.
const CLAIMS: i64 = 256;

#[async_trait]
impl Replicas for PostgresStore {
    async fn admit_each(
        &self,
        runs: Vec<NewRun>,
        limits: &Limits,
        wait_reason: &str,
    ) -> Vec<Result<Admitted>> {
        let prepare = |run: NewRun| {
            let upstream = run.record.slot_upstream();
            let queue = (limits.max_queued(upstream), limits.queue_share(upstream));
            let own = Some(run.record.wait_reason.clone()).filter(|it| !it.is_empty());
            Prepared::new(
                run,
                own.unwrap_or_else(|| wait_reason.to_owned()),
                Some(queue),
            )
        };
        self.inserter.insert_each(runs, limits, prepare).await
    }

    async fn fill_slots(&self, limits: &Limits) -> Result<()> {
        let fill = query("SELECT fill_slots($1)").bind(Json(limits));
        self.pool.run(fill).await
    }

    async fn requeue(&self, run: &Record, limits: &Limits) -> Result<bool> {
        let requeue = query("SELECT requeue($1, $2, $3, $4)").bind(run.id.0);
        let requeue = requeue.bind(bigint(run.epoch)).bind(&run.upstream);
        let has_slot = self.pool.one::<(Option<bool>,)>(requeue.bind(Json(limits)));
        (has_slot.await?.and_then(|it| it.0)).ok_or(StoreError::Fenced)
    }

    async fn loads(&self) -> Result<Vec<Load>> {
        // A lane still counts the slots that have been freed since the last `fill_slots`.
        let select = query(
            "SELECT upstream, tenant, sum(held)::bigint, sum(queued)::bigint FROM (
                SELECT upstream, tenant, held, queued FROM lanes UNION ALL
                SELECT upstream, tenant, -granted::int, -(NOT granted)::int FROM slots
                WHERE held_until < 'infinity' AND held_until <= now()
            ) _ GROUP BY upstream, tenant HAVING sum(held + queued) > 0 ORDER BY upstream, tenant",
        );
        let load = |(upstream, tenant, held, queued): (_, _, i64, i64)| Load {
            upstream,
            tenant,
            held: held.try_into().unwrap_or(0),
            queued: queued.try_into().unwrap_or(0),
        };
        Ok(self.pool.all(select).await?.into_iter().map(load).collect())
    }

    async fn ask_to_cancel(&self, run: RunId, keep: Keep) -> Result<()> {
        let ask =
            query("UPDATE heads SET cancelled = true, keep = $2 WHERE run = $1 AND NOT cancelled");
        self.pool.run(ask.bind(run.0).bind(keep as i16)).await
    }

    async fn news(&self) -> Result<News> {
        let news = query(
            "SELECT
                ARRAY(SELECT run FROM slots JOIN heads USING (run)
                      WHERE granted AND NOT generating AND owner = $1),
                ARRAY(SELECT run FROM heads WHERE cancelled AND NOT sealed AND owner = $1 ORDER BY run),
                ARRAY(SELECT keep FROM heads WHERE cancelled AND NOT sealed AND owner = $1 ORDER BY run),
                EXISTS(SELECT FROM heads WHERE owner IS NULL)",
        );
        let news = self.pool.one(news.bind(self.lease.holder)).await?;
        let (granted, cancelled, keeps, has_orphans): (Vec<Id>, Vec<Id>, Vec<i16>, bool) =
            news.unwrap_or_default();
        let keeps = keeps
            .into_iter()
            .map(|it| Keep::from_repr(it).unwrap_or(Keep::Answer));
        Ok(News {
            granted: granted.into_iter().map(RunId).collect(),
            cancelled: cancelled.into_iter().map(RunId).zip(keeps).collect(),
            has_orphans,
        })
    }

    async fn owned(&self) -> Result<Vec<RunId>> {
        let owned = query("SELECT run FROM heads WHERE owner = $1").bind(self.lease.holder);
        let mut owned = rows::run_ids(self.pool.all(owned).await?);
        let unreadable = self.unreadable.lock();
        owned.retain(|run| !unreadable.contains(run));
        Ok(owned)
    }

    async fn release(&self, runs: &[RunId]) -> Result<()> {
        let release = query("UPDATE heads SET owner = NULL WHERE run = ANY($1) AND owner = $2");
        let release = release.bind(rows::ids(runs)).bind(self.lease.holder);
        self.pool.run(release).await
    }

    async fn leave(&self) -> Result<()> {
        self.lease.give_up().await
    }

    async fn has_others(&self) -> Result<bool> {
        let others =
            query("SELECT EXISTS(SELECT FROM replicas WHERE id <> $1 AND lease_end > now())");
        self.pool.ask(others.bind(self.lease.holder)).await
    }

    fn count(&self) -> u32 {
        self.lease.holders.load(Ordering::Relaxed)
    }

    fn lease(&self) -> Duration {
        self.lease.length
    }

    fn contact(&self) -> watch::Receiver<bool> {
        self.lease.is_held.clone()
    }
}

impl PostgresStore {
    pub(super) async fn claim_orphans(&self) -> Result<Vec<Claimed>> {
        // The answer is short: one that filled a frozen replica's socket would keep the rows locked.
        let claim = query(
            "WITH orphans AS MATERIALIZED (
                SELECT run FROM heads WHERE owner IS NULL ORDER BY run LIMIT $2 FOR UPDATE SKIP LOCKED
            )
            UPDATE heads SET owner = $1, epoch = epoch + 1, batch = 0 FROM orphans
            WHERE heads.run = orphans.run RETURNING heads.run",
        );
        let claim = claim.bind(self.lease.holder).bind(CLAIMS);
        let claimed = rows::run_ids(self.pool.all(claim).await?);
        // The owner is checked again, or a replica that froze here would read its successor's epoch.
        let read = query(
            "SELECT id, record, epoch, last FROM runs JOIN heads ON run = id
             WHERE id = ANY($1) AND owner = $2 ORDER BY id",
        );
        let read = read.bind(rows::ids(&claimed)).bind(self.lease.holder);
        let mut readable = Vec::new();
        for (id, json, epoch, last) in self.pool.all::<(Id, String, i64, i64)>(read).await? {
            match rows::record((json, Some(epoch))) {
                Ok(record) => readable.push(Claimed {
                    record,
                    end: last.unsigned_abs(),
                }),
                Err(error) => {
                    log_unreadable(RunId(id), &error);
                    self.set_aside(RunId(id)).await;
                }
            }
        }
        Ok(readable)
    }

    /// Keeps an unreadable run, so that it is not claimed over and over, and frees its slot.
    async fn set_aside(&self, run: RunId) {
        self.unreadable.lock().insert(run);
        let free = query("UPDATE slots SET held_until = now() WHERE run = $1").bind(run.0);
        if let Err(error) = self.pool.run(free).await {
            tracing::warn!(run_id = %run, %error, "the run keeps its slot");
        }
    }
}
