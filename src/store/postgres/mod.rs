//! The store for several replicas: PostgreSQL. `migrations/` describes its tables.

mod address;
mod append;
mod columns;
mod database;
mod deliveries;
mod effects;
mod histories;
mod insert;
mod inventory;
mod lease;
mod migrate;
mod pool;
mod replicas;
mod rows;
mod tails;
mod task;
mod totals;

#[cfg(test)]
mod tests;

use std::{collections::HashSet, time::Duration};

use async_trait::async_trait;
use futures::future::join_all;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use sqlx::query;

pub use self::database::ConnectError;
use self::{
    append::Appender,
    database::Database,
    insert::{Inserter, Prepared},
    lease::Lease,
    pool::{Pool, Statement},
    rows::{bigint, extent},
    tails::Tails,
};
use super::{
    Blob, Claimed, Commit, IfAbsent, NewRun, Removal, Replicas, Result, Slice, Store, StoreError,
    error::from_json, terms::terms,
};
use crate::{
    run::{Filter, Limits, Record, RunId, journal::EncodedEntry, session::TurnId},
    time::Timestamp,
};

/// Long enough to move the largest blob.
const PATIENCE: Duration = Duration::from_secs(60);

/// One replica's hold on a [`Store`] that several share.
pub struct PostgresStore {
    pool: Pool,
    inserter: Inserter,
    appender: Appender,
    tails: Tails,
    lease: Lease,
    /// The runs that this replica has claimed and cannot read.
    unreadable: Mutex<HashSet<RunId>>,
}

impl PostgresStore {
    /// Brings the database's schema up to date, and joins its replicas. Should this one go silent,
    /// the others take over its runs after `lease`.
    pub async fn connect(
        url: &str,
        lease: Duration,
        if_absent: IfAbsent,
    ) -> Result<Self, ConnectError> {
        let database = Database::prepare(url, if_absent, lease).await?;
        let lease = Lease::take(&database).await;
        let blame = |error: StoreError| ConnectError::at(&database.primary().address, error.into());
        let lease = lease.map_err(blame)?;
        // Each has its own connections, so that no crowd of readers or starts can hold up a run.
        let pool = Pool::new(&database, 6, PATIENCE);
        Ok(Self {
            inserter: Inserter {
                pool: Pool::new(&database, 2, PATIENCE),
                owner: lease.holder,
            },
            unreadable: Mutex::default(),
            appender: Appender::new(Pool::new(&database, 3, PATIENCE), lease.holder),
            lease,
            tails: Tails::new(pool.clone()),
            pool,
        })
    }

    async fn records(&self, select: Statement) -> Result<Vec<Record>> {
        let found = self.pool.all(select).await?;
        found.into_iter().map(rows::record).collect()
    }

    /// Parses each selected `body`, which is a damaged `what` if that fails.
    async fn bodies<T: DeserializeOwned>(
        &self,
        select: Statement,
        what: &'static str,
    ) -> Result<Vec<T>> {
        let found = self.pool.all::<(String,)>(select).await?;
        let parse = |(json,): &(String,)| from_json(json.as_bytes(), what);
        found.iter().map(parse).collect()
    }

    async fn slices(&self, select: Statement) -> Result<Vec<Slice>> {
        let slice = |(data, size): (Vec<u8>, i32)| Slice {
            data: data.into(),
            size: size.unsigned_abs().into(),
        };
        Ok(self
            .pool
            .all(select)
            .await?
            .into_iter()
            .map(slice)
            .collect())
    }

    /// Runs a write that selects whether something was in its way.
    async fn write_unless_blocked(&self, write: Statement) -> Result<()> {
        match self.pool.ask(write).await? {
            true => Err(StoreError::Conflict),
            false => Ok(()),
        }
    }
}

#[async_trait]
impl Store for PostgresStore {
    async fn insert_each(&self, runs: Vec<NewRun>) -> Vec<Result<()>> {
        let prepare = |run: NewRun| {
            let wait_reason = run.record.wait_reason.clone();
            Prepared::new(run, wait_reason, None)
        };
        let outcomes = self
            .inserter
            .insert_each(runs, &Limits::default(), prepare)
            .await;
        outcomes.into_iter().map(|it| it.map(drop)).collect()
    }

    async fn commit_each(&self, commits: &[Commit]) -> Vec<Result<()>> {
        self.appender.commit_each(commits).await
    }

    async fn claim(&self) -> Result<Vec<Claimed>> {
        self.claim_orphans().await
    }

    async fn run(&self, id: RunId) -> Result<Option<Record>> {
        let select = query("SELECT record, epoch FROM run_records WHERE id = $1");
        Ok(self.records(select.bind(id.0)).await?.pop())
    }

    async fn run_by_request(&self, tenant: &str, request_id: &str) -> Result<Option<Record>> {
        let select =
            query("SELECT record, epoch FROM run_records WHERE tenant = $1 AND request_id = $2");
        let select = select.bind(tenant).bind(request_id);
        Ok(self.records(select).await?.pop())
    }

    async fn entries(&self, run: RunId, after: u64, weight: usize) -> Result<Vec<EncodedEntry>> {
        // One step for each entry, so that none is read beyond the weight.
        let select = query(
            "WITH RECURSIVE page AS (
                (SELECT last, body, weight FROM journals WHERE run = $1 AND last > $2 ORDER BY last LIMIT 1)
                UNION ALL
                SELECT next.last, next.body, page.weight + next.weight FROM page, LATERAL (
                    SELECT * FROM journals WHERE run = $1 AND last > page.last ORDER BY last LIMIT 1
                ) next WHERE page.weight < $3
            )
            SELECT body FROM page ORDER BY last",
        );
        let select = select.bind(run.0).bind(bigint(after)).bind(bigint(weight));
        let bodies = self.pool.all::<(Vec<u8>,)>(select).await?;
        let entries = bodies.iter().map(|(body,)| EncodedEntry::from_stored(body));
        Ok(entries.collect::<Result<_, _>>()?)
    }

    async fn grown(&self, run: RunId, after: u64) {
        self.tails.grown(run, after).await;
    }

    async fn read(&self, blob: Blob, offset: u64, len: usize) -> Result<Option<Slice>> {
        let (holder, place, part) = rows::blob_key(blob);
        let select = query(
            "SELECT substring(data FROM $4 + 1 FOR $5), length(data) FROM blobs
             WHERE holder = $1 AND place = $2 AND part = $3",
        );
        let select = select.bind(holder).bind(place).bind(part);
        let select = select.bind(extent(offset)).bind(extent(len));
        Ok(self.slices(select).await?.pop())
    }

    async fn list(
        &self,
        filter: &Filter,
        before: Option<RunId>,
        limit: usize,
    ) -> Result<Vec<Record>> {
        // Walks the runs of the narrowest term, or those that wait, and looks up the other terms for each.
        let of_waiting = query(
            "SELECT record, epoch FROM run_records JOIN (
                SELECT waiting_run AS run FROM sessions
                WHERE tenant = $5 AND waiting_run < $2 AND waiting_run >= $4
                    AND cardinality($1::bytea[]) = (SELECT count(*) FROM terms WHERE run = waiting_run AND term = ANY($1))
                ORDER BY waiting_run DESC LIMIT $3
            ) page ON run = id ORDER BY id DESC",
        );
        let of_terms = query(
            "SELECT record, epoch FROM run_records JOIN (
                SELECT run FROM terms narrowest
                WHERE term = $1[cardinality($1)] AND run < $2 AND run >= $4
                    AND cardinality($1) = (SELECT count(*) FROM terms WHERE run = narrowest.run AND term = ANY($1))
                ORDER BY run DESC LIMIT $3
            ) page ON run = id ORDER BY id DESC",
        );
        let ids = filter.ids(before);
        let bind = |select: Statement| {
            let select = select.bind(terms(filter)).bind(ids.end.0);
            select.bind(bigint(limit)).bind(ids.start.0)
        };
        let select = match filter.is_unanswered {
            true => bind(of_waiting).bind(&filter.tenant),
            false => bind(of_terms),
        };
        self.records(select).await
    }

    async fn expired(&self, now: Timestamp, limit: usize) -> Result<Vec<RunId>> {
        let select = query("SELECT id FROM runs WHERE expiry <= $1 ORDER BY expiry LIMIT $2");
        let select = select.bind(bigint(now.0)).bind(bigint(limit));
        self.pool.all(select).await.map(rows::run_ids)
    }

    async fn delete_each(&self, runs: &[RunId], removal: Removal) -> Vec<Result<()>> {
        let delete = |run: &RunId| {
            let delete = query("SELECT delete_run($1, $2, $3)").bind(run.0);
            let delete = delete.bind(TurnId::of(*run).0);
            self.write_unless_blocked(delete.bind(removal == Removal::Expiry))
        };
        join_all(runs.iter().map(delete)).await
    }

    async fn broken(&self) -> StoreError {
        // An outage is not that, since connections are made anew for as long as it takes.
        tokio::select! {
            error = self.lease.renewals.failure() => error,
            error = self.tails.polling.failure() => error,
        }
    }

    fn replicas(&self) -> Option<&dyn Replicas> {
        Some(self)
    }
}
