//! Giving runs their slots, whoever does the counting.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::{sync::oneshot, time::Instant};

use super::{
    batcher::Batcher,
    error::{Error, Result},
    inserter::{InsertRequest, Inserter, QUEUED},
    shared::Shared,
};
use crate::{
    config::Config,
    run::{Admission, Admitted, Generation, Limits, Record, RunId},
    store::{NewRun, StoreError},
};

/// A lone replica counts its slots in memory. Several have their store count, and wait for its news.
pub struct Slots {
    pub limits: Arc<Limits>,
    state: Arc<Mutex<State>>,
    inserter: Batcher<Inserter>,
}

struct State {
    /// Absent if the store counts.
    own_count: Option<Admission>,
    waiting: HashMap<RunId, oneshot::Sender<()>>,
}

/// A run's slot, or its place in the queue for one. Dropping it gives up either, except that a
/// shared store takes them back when the run is finished.
pub struct Permit {
    run: RunId,
    turn: Option<oneshot::Receiver<()>>,
    limits: Arc<Limits>,
    state: Arc<Mutex<State>>,
}

impl Slots {
    pub fn new(config: &Config, shared: &Shared) -> Self {
        let limits = limits_of(config);
        let inserter = Inserter::new(Arc::clone(&shared.store), limits.clone());
        let state = State {
            own_count: shared.store.replicas().is_none().then(Admission::default),
            waiting: HashMap::new(),
        };
        Self {
            limits: limits.into(),
            state: Arc::new(state.into()),
            inserter: Batcher::new(inserter, shared.tasks.clone()),
        }
    }

    /// Stores a new run with a slot or a place in the queue, unless that is full.
    pub async fn admit(&self, mut run: NewRun) -> Result<Permit> {
        let id = run.record.id;
        if let Some(permit) = self.admit_here(&run.record).transpose()? {
            if permit.is_queued() {
                QUEUED.clone_into(&mut run.record.wait_reason);
            }
            return Ok(self.insert(run).await.map(|_| permit)?);
        }
        let has_slot = has_slot(self.insert(run).await?)?;
        Ok(self.permit(&mut self.state.lock(), id, has_slot))
    }

    /// Nothing, if it is the store that counts.
    fn admit_here(&self, run: &Record) -> Option<Result<Permit>> {
        let mut state = self.state.lock();
        let own_count = state.own_count.as_mut()?;
        let admitted = has_slot(own_count.decide(run, &self.limits));
        let admitted = admitted.inspect(|has_slot| own_count.enter(run, *has_slot));
        Some(admitted.map(|has_slot| self.permit(&mut state, run.id, has_slot)))
    }

    /// A permit for a claimed run. One that is generating has its slot whatever the limits are now.
    pub fn readmit(&self, run: &Record) -> Permit {
        let (mut state, mut has_slot) = (self.state.lock(), run.generation != Generation::None);
        if let Some(own_count) = &mut state.own_count {
            has_slot |= own_count.decide(run, &self.limits) == Admitted::WithSlot;
            own_count.enter(run, has_slot);
        }
        self.permit(&mut state, run.id, has_slot)
    }

    /// Whether any run waits for a slot.
    pub fn has_waiting(&self) -> bool {
        !self.state.lock().waiting.is_empty()
    }

    /// Tells a run that the shared store has given it a slot.
    pub fn grant(&self, run: RunId) {
        self.state.lock().grant(run);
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

    fn permit(&self, state: &mut State, run: RunId, has_slot: bool) -> Permit {
        let turn = (!has_slot).then(|| {
            let (grant, turn) = oneshot::channel();
            state.waiting.insert(run, grant);
            turn
        });
        Permit {
            run,
            turn,
            limits: Arc::clone(&self.limits),
            state: Arc::clone(&self.state),
        }
    }
}

fn has_slot(admitted: Admitted) -> Result<bool> {
    match admitted {
        Admitted::WithSlot => Ok(true),
        Admitted::Queued => Ok(false),
        Admitted::Refused => Err(Error::QueueFull),
    }
}

fn limits_of(config: &Config) -> Limits {
    let mut limits = Limits::default();
    for (name, upstream) in &config.upstreams {
        (limits.upstreams).insert(name.clone(), upstream.max_concurrent);
        limits.queues.insert(name.clone(), upstream.max_queued);
    }
    for (name, tenant) in &config.tenants {
        let limit = tenant.max_concurrent.unwrap_or(usize::MAX);
        limits.tenants.insert(name.clone(), limit);
    }
    for (name, agent) in &config.agents {
        (limits.agents).extend(agent.max_concurrent.map(|limit| (name.clone(), limit)));
    }
    limits
}

impl State {
    fn grant(&mut self, run: RunId) {
        if let Some(grant) = self.waiting.remove(&run) {
            let _ = grant.send(());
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

impl Drop for Permit {
    fn drop(&mut self) {
        self.turn = None;
        let mut state = self.state.lock();
        // The place may be that of a newer driver.
        if state
            .waiting
            .get(&self.run)
            .is_some_and(|it| it.is_closed())
        {
            state.waiting.remove(&self.run);
        }
        state.own_count.iter_mut().for_each(|it| it.leave(self.run));
        while let Some(run) = (state.own_count.as_mut()).and_then(|it| it.grant_next(&self.limits))
        {
            state.grant(run);
        }
    }
}
