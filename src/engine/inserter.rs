//! Stores the new runs of all callers together.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::{sync::oneshot, time::Instant};

use super::batcher::BatchWriter;
use crate::{
    run::{Admitted, Limits},
    store::{NewRun, Store, StoreError},
};

/// The `wait_reason` of a run that has no slot yet.
pub const WAITING_FOR_SLOT: &str =
    "waiting for a turn: the upstream, the tenant or the agent is at its limit of concurrent runs";

pub struct Inserter {
    store: Arc<dyn Store>,
    /// When the store last failed to answer.
    failed_at: Mutex<Option<Instant>>,
}

pub struct InsertRequest {
    pub run: NewRun,
    pub limits: Arc<Limits>,
    /// Only a shared store counts slots. Any other admits every run.
    pub acknowledge: oneshot::Sender<Result<Admitted, StoreError>>,
    pub asked_at: Instant,
}

impl Inserter {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self {
            store,
            failed_at: Mutex::default(),
        }
    }

    async fn insert(
        &self,
        runs: Vec<NewRun>,
        limits: &Limits,
    ) -> Vec<Result<Admitted, StoreError>> {
        if let Some(replicas) = self.store.replicas() {
            return replicas.admit_each(runs, limits, WAITING_FOR_SLOT).await;
        }
        let outcomes = self.store.insert_each(runs).await.into_iter();
        outcomes.map(|it| it.map(|()| Admitted::WithSlot)).collect()
    }
}

impl BatchWriter for Inserter {
    type Request = InsertRequest;

    /// Few enough that other replicas do not wait long for the slots' lock.
    const MAX_REQUESTS: usize = 64;

    fn weight(request: &InsertRequest) -> usize {
        request.run.request.len()
    }

    async fn write(&self, mut batch: Vec<InsertRequest>) {
        // Those that were queued behind a failure share it, or each batch would wait for a timeout of its own.
        let failed_at = *self.failed_at.lock();
        batch.retain(|request| failed_at.is_none_or(|failed_at| request.asked_at >= failed_at));
        let Some(limits) = batch.last().map(|it| Arc::clone(&it.limits)) else {
            return;
        };
        let (runs, acknowledgements): (Vec<_>, Vec<_>) =
            batch.into_iter().map(|it| (it.run, it.acknowledge)).unzip();
        let outcomes = self.insert(runs, &limits).await;
        if outcomes
            .iter()
            .all(|it| matches!(it, Err(StoreError::Backend(_))))
        {
            *self.failed_at.lock() = Some(Instant::now());
        }
        for (acknowledge, outcome) in acknowledgements.into_iter().zip(outcomes) {
            drop(acknowledge.send(outcome));
        }
    }
}
