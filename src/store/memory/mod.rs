//! A store in memory, for tests. It has no threads or clock of its own, so a seed replays it exactly.

mod deliveries;
mod effects;
mod histories;
mod replicas;
mod tables;
mod totals;

#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use self::tables::{ReplicaId, Tables};
use super::{
    Blob, Claimed, Commit, Inventory, NewRun, Removal, Replicas, Result, Slice, Store, StoreError,
    Survey,
};
use crate::{
    run::{
        Filter, Record, RunId,
        journal::EncodedEntry,
        session::{NewTurn, Session, Turn, TurnId},
    },
    time::Timestamp,
};

/// What outlasts the processes that use it. Clones are the same database.
#[derive(Clone, Default)]
pub struct Database {
    tables: Arc<Mutex<Tables>>,
    changed: Arc<Notify>,
}

/// The way from one process to its database, on which a test can delay or lose anything.
#[async_trait]
pub trait Link: Send + Sync + 'static {
    /// Carries the request for the [`Store`] method `operation`. If this fails, nothing happens.
    async fn request(&self, operation: &'static str) -> Result<()>;

    /// Carries the answer. If this fails, the operation has happened all the same.
    async fn answer(&self) -> Result<()>;
}

/// One process's connection to a [`Database`].
pub struct MemoryStore {
    database: Database,
    link: Box<dyn Link>,
    replica: ReplicaId,
    /// Absent for a process that has the database to itself.
    lease: Option<Duration>,
    contact: watch::Sender<bool>,
}

impl Database {
    /// Connects a replica that holds a `lease`, which each of its calls renews. Without one, the
    /// process has the database to itself, as with a folder, and the one before it is gone.
    pub fn connect(&self, link: impl Link, lease: Option<Duration>) -> MemoryStore {
        MemoryStore {
            database: self.clone(),
            link: Box::new(link),
            replica: self.tables.lock().add_replica(lease.is_none()),
            lease,
            contact: watch::Sender::new(true),
        }
    }

    /// Removes the blobs that `is_lost` picks, as damage would.
    pub fn lose_blobs(&self, is_lost: impl Fn(Blob) -> bool) {
        self.tables.lock().blobs.retain(|blob, _| !is_lost(*blob));
    }
}

impl MemoryStore {
    async fn call<T>(
        &self,
        name: &'static str,
        operation: impl FnOnce(&mut Tables) -> Result<T>,
    ) -> Result<T> {
        let carried = self.link.request(name).await;
        self.contact.send_replace(carried.is_ok());
        carried?;
        let outcome = {
            let mut tables = self.database.tables.lock();
            if let Some(lease) = self.lease {
                tables.renew_lease(self.replica, lease);
            }
            operation(&mut tables)
        };
        self.link.answer().await?;
        outcome
    }

    async fn call_each<I, T>(
        &self,
        name: &'static str,
        inputs: impl IntoIterator<Item = I, IntoIter: ExactSizeIterator>,
        mut operation: impl FnMut(&mut Tables, I) -> Result<T>,
    ) -> Vec<Result<T>> {
        let inputs = inputs.into_iter();
        let count = inputs.len();
        let outcomes = self.call(name, |tables| {
            let outcomes = inputs.map(|input| operation(tables, input)).collect();
            self.database.changed.notify_waiters();
            Ok(outcomes)
        });
        outcomes.await.unwrap_or_else(|error| error.for_each(count))
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn insert_each(&self, runs: Vec<NewRun>) -> Vec<Result<()>> {
        self.call_each("insert", runs, |tables, run| {
            tables.insert(run, self.replica, false)
        })
        .await
    }

    async fn commit_each(&self, commits: &[Commit]) -> Vec<Result<()>> {
        self.call_each("commit", commits, Tables::commit).await
    }

    async fn claim(&self) -> Result<Vec<Claimed>> {
        self.call("claim", |tables| Ok(tables.claim(self.replica)))
            .await
    }

    async fn run(&self, id: RunId) -> Result<Option<Record>> {
        self.call("run", |tables| Ok(tables.records.get(&id).cloned()))
            .await
    }

    async fn run_by_request(&self, tenant: &str, request_id: &str) -> Result<Option<Record>> {
        self.call("run_by_request", |tables| {
            Ok(tables.by_request(tenant, request_id).cloned())
        })
        .await
    }

    async fn entries(&self, run: RunId, after: u64, weight: usize) -> Result<Vec<EncodedEntry>> {
        self.call("entries", |tables| Ok(tables.entries(run, after, weight)))
            .await
    }

    async fn grown(&self, run: RunId, after: u64) {
        loop {
            let changed = self.database.changed.notified();
            let has_grown = {
                let tables = self.database.tables.lock();
                tables.is_sealed(run) || tables.journal_end(run) > after
            };
            if has_grown && self.lease.is_some() {
                return;
            }
            changed.await;
        }
    }

    async fn read(&self, blob: Blob, offset: u64, len: usize) -> Result<Option<Slice>> {
        self.call("read", |tables| Ok(tables.slice(blob, offset, len)))
            .await
    }

    async fn list(
        &self,
        filter: &Filter,
        before: Option<RunId>,
        limit: usize,
    ) -> Result<Vec<Record>> {
        self.call("list", |tables| Ok(tables.list(filter, before, limit)))
            .await
    }

    async fn expired(&self, now: Timestamp, limit: usize) -> Result<Vec<RunId>> {
        let find = |tables: &mut Tables| {
            let expired = tables.records.values().filter(|it| it.is_expired(now));
            Ok(expired.map(|record| record.id).take(limit).collect())
        };
        self.call("expired", find).await
    }

    async fn delete_each(&self, runs: &[RunId], removal: Removal) -> Vec<Result<()>> {
        self.call_each("delete", runs, |tables, run| tables.delete(*run, removal))
            .await
    }

    async fn broken(&self) -> StoreError {
        std::future::pending().await
    }

    fn replicas(&self) -> Option<&dyn Replicas> {
        self.lease.map(|_| self as _)
    }
}

#[async_trait]
impl Inventory for MemoryStore {
    async fn runs(&self, after: Option<RunId>, limit: usize) -> Result<Vec<Record>> {
        let page = |tables: &mut Tables| {
            let newer = tables.records.values().filter(|it| Some(it.id) > after);
            Ok(newer.take(limit).cloned().collect())
        };
        self.call("runs", page).await
    }

    async fn sessions(&self, after: Option<&Session>, limit: usize) -> Result<Vec<Session>> {
        let after = after.map(|it| (&it.tenant, &it.id));
        let page = |tables: &mut Tables| {
            let later = tables
                .sessions
                .values()
                .filter(|it| Some((&it.tenant, &it.id)) > after);
            Ok(later.take(limit).cloned().collect())
        };
        self.call("sessions", page).await
    }

    async fn turns(&self, after: Option<TurnId>, limit: usize) -> Result<Vec<Turn>> {
        let page = |tables: &mut Tables| {
            let later = tables.turns.values().filter(|it| Some(it.id) > after);
            Ok(later.take(limit).cloned().collect())
        };
        self.call("turns", page).await
    }

    async fn survey(&self) -> Result<Survey> {
        let survey = |tables: &mut Tables| {
            Ok(Survey {
                runs: tables.records.keys().copied().collect(),
                turns: tables.turns.keys().copied().collect(),
                sessions: tables.sessions.values().cloned().collect(),
                has_gaps: false,
            })
        };
        self.call("survey", survey).await
    }

    async fn put_turn(&self, new: &NewTurn) -> Result<()> {
        let put = |tables: &mut Tables| {
            tables.put_turn(new);
            tables.turns_to_check.insert(new.turn.id);
            Ok(())
        };
        self.call("put_turn", put).await
    }
}
