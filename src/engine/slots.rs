//! Giving runs their slots, whoever does the counting.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::{sync::oneshot, time::Instant};

use super::{
    admission::{Admission, Reservation},
    batcher::Batcher,
    error::{Error, Result},
    inserter::{InsertRequest, Inserter, QUEUED},
    shared::Shared,
};
use crate::{
    config::Config,
    run::{Generation, Record, RunId},
    store::{Admitted, Limits, NewRun, StoreError},
};

/// A lone replica counts its slots in memory. Several have their store count, and wait for its news.
pub struct Slots {
    pub limits: Limits,
    /// Absent if the store counts.
    own_count: Option<Admission>,
    waiting: Mutex<HashMap<RunId, oneshot::Sender<()>>>,
    inserter: Batcher<Inserter>,
}

/// A run's slot, or its place in the queue for one.
pub struct Permit {
    turn: Option<oneshot::Receiver<()>>,
    /// Dropping it gives up either. A shared store takes them back when the run is finished.
    _reservation: Option<Reservation>,
}

impl Slots {
    pub fn new(config: &Config, shared: &Shared) -> Self {
        let mut limits = Limits::default();
        for (name, upstream) in &config.upstreams {
            limits
                .upstreams
                .insert(name.clone(), upstream.max_concurrent);
            limits.queues.insert(name.clone(), upstream.max_queued);
        }
        for (name, tenant) in &config.tenants {
            let limit = tenant.max_concurrent.unwrap_or(usize::MAX);
            limits.tenants.insert(name.clone(), limit);
        }
        let inserter = Inserter::new(Arc::clone(&shared.store), limits.clone());
        let is_lone = shared.store.replicas().is_none();
        Self {
            own_count: is_lone.then(|| Admission::new(&limits)),
            limits,
            waiting: Mutex::default(),
            inserter: Batcher::new(inserter, shared.tasks.clone()),
        }
    }

    /// Stores a new run with a slot or a place in the queue, unless that is full.
    pub async fn admit(&self, mut run: NewRun) -> Result<Permit> {
        let Some(own_count) = &self.own_count else {
            let id = run.record.id;
            return match self.insert(run).await? {
                Admitted::WithSlot => Ok(self.shared_permit(id, true)),
                Admitted::Queued => Ok(self.shared_permit(id, false)),
                Admitted::Refused => Err(Error::QueueFull),
            };
        };
        let permit = Permit::from(own_count.admit(&run.record).ok_or(Error::QueueFull)?);
        if permit.is_queued() {
            QUEUED.clone_into(&mut run.record.wait_reason);
        }
        self.insert(run).await?;
        Ok(permit)
    }

    /// A permit for a claimed run. One that is generating has its slot whatever the limits are now.
    pub fn readmit(&self, run: &Record) -> Permit {
        let is_generating = run.generation != Generation::None;
        match &self.own_count {
            Some(own_count) => own_count.readmit(run, is_generating).into(),
            None => self.shared_permit(run.id, is_generating),
        }
    }

    /// Whether any run waits for the shared store to give it a slot.
    pub fn has_waiting(&self) -> bool {
        let mut waiting = self.waiting.lock();
        waiting.retain(|_, grant| !grant.is_closed());
        !waiting.is_empty()
    }

    /// Tells a run that the shared store has given it a slot.
    pub fn grant(&self, run: RunId) {
        if let Some(grant) = self.waiting.lock().remove(&run) {
            let _ = grant.send(());
        }
    }

    async fn insert(&self, run: NewRun) -> Result<Admitted, StoreError> {
        let (acknowledge, acknowledged) = oneshot::channel();
        self.inserter.submit(InsertRequest {
            run,
            acknowledge,
            asked_at: Instant::now(),
        });
        let unanswered = |_| StoreError::Backend("it failed the write before this one".into());
        acknowledged.await.map_err(unanswered)?
    }

    fn shared_permit(&self, run: RunId, has_slot: bool) -> Permit {
        let turn = (!has_slot).then(|| {
            let (grant, turn) = oneshot::channel();
            self.waiting.lock().insert(run, grant);
            turn
        });
        Permit {
            turn,
            _reservation: None,
        }
    }
}

impl From<Reservation> for Permit {
    fn from(mut reservation: Reservation) -> Self {
        Self {
            turn: reservation.turn.take(),
            _reservation: Some(reservation),
        }
    }
}

impl Permit {
    /// Whether the run had to queue, and has yet to be [granted](Self::granted) its slot.
    pub fn is_queued(&self) -> bool {
        self.turn.is_some()
    }

    /// Resolves once the run has a slot.
    pub async fn granted(&mut self) {
        if let Some(turn) = &mut self.turn {
            if turn.await.is_err() {
                // A newer driver of this run has its place, and this one is about to be stopped.
                return std::future::pending().await;
            }
            self.turn = None;
        }
    }
}
