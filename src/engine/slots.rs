//! Giving runs their slots, whoever does the counting.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use parking_lot::Mutex;
use tokio::{sync::oneshot, time::Instant};

use super::{
    batcher::Batcher,
    error::{Error, Result},
    inserter::{InsertRequest, Inserter, WAITING_FOR_SLOT},
    outage::Outages,
    tasks::Tasks,
};
use crate::{
    config::Config,
    limits,
    run::{Admission, Admitted, Generation, Limits, Load, Record, RunId},
    store::{NewRun, Store, StoreError},
};

/// A lone replica counts its slots in memory. Several have their store count, and wait for its news.
pub struct Slots {
    state: Arc<Mutex<State>>,
    store: Arc<dyn Store>,
    inserter: Batcher<Inserter>,
    /// The upstreams whose limit the operator has left open.
    unlimited: BTreeSet<String>,
}

struct State {
    limits: Arc<Limits>,
    /// Absent if the store counts.
    own_count: Option<Admission>,
    /// With the number of each one's place.
    waiting: HashMap<RunId, (u64, oneshot::Sender<()>)>,
    places_so_far: u64,
}

/// A run's slot, or its place in the queue for one. Dropping it gives up either, except that a
/// shared store takes them back when the run is finished.
pub struct Permit {
    run: RunId,
    turn: Option<oneshot::Receiver<()>>,
    /// Absent if the store may have the run's slot at another upstream.
    issue: Option<Issue>,
    state: Arc<Mutex<State>>,
}

/// The upstream that a permit was issued for, and that one's limit at the time.
struct Issue {
    upstream: String,
    limit: Option<usize>,
}

impl Slots {
    pub fn new(config: &Config, store: &Arc<dyn Store>, tasks: &Tasks) -> Self {
        let state = State {
            limits: limits_of(config).into(),
            own_count: store.replicas().is_none().then(Admission::default),
            waiting: HashMap::new(),
            places_so_far: 0,
        };
        let upstreams = config.upstreams.iter();
        let unlimited = upstreams.filter(|(_, it)| it.max_concurrent.is_none());
        Self {
            state: Arc::new(state.into()),
            store: Arc::clone(store),
            inserter: Batcher::new(Inserter::new(Arc::clone(store)), tasks.clone()),
            unlimited: unlimited.map(|(name, _)| name.clone()).collect(),
        }
    }

    pub fn limits(&self) -> Arc<Limits> {
        Arc::clone(&self.state.lock().limits)
    }

    /// Takes the number of `slots` that an upstream says it has as its limit, unless the operator has set one.
    pub fn adopt_limit(&self, upstream: &str, slots: usize) {
        let mut state = self.state.lock();
        if self.unlimited.contains(upstream) && state.limits.upstreams.get(upstream) != Some(&slots)
        {
            tracing::info!(upstream, slots, "the upstream's slots are its limit");
            (Arc::make_mut(&mut state.limits).upstreams).insert(upstream.to_owned(), slots);
            state.fill_slots();
        }
    }

    /// Stores a new run with a slot or a place in the queue, unless that is full.
    pub async fn admit(&self, mut run: NewRun) -> Result<Permit> {
        if let Some(permit) = self.admit_here(&run.record).transpose()? {
            if permit.is_queued() && !run.record.is_enqueued() {
                WAITING_FOR_SLOT.clone_into(&mut run.record.wait_reason);
            }
            return Ok(self.insert(run).await.map(|_| permit)?);
        }
        let (id, issue) = (run.record.id, Issue::to(&run.record, &self.limits()));
        let has_slot = has_slot(self.insert(run).await?)?;
        Ok(self.permit(&mut self.state.lock(), id, has_slot, Some(issue)))
    }

    /// Nothing, if it is the store that counts.
    fn admit_here(&self, run: &Record) -> Option<Result<Permit>> {
        let state = &mut *self.state.lock();
        let own_count = state.own_count.as_mut()?;
        let admitted = has_slot(own_count.decide(run, &state.limits));
        let admitted = admitted.inspect(|has_slot| own_count.enter(run, *has_slot));
        let issue = Some(Issue::to(run, &state.limits));
        Some(admitted.map(|has_slot| self.permit(state, run.id, has_slot, issue)))
    }

    /// A permit for a claimed run. One that is generating has its slot whatever the limits are now.
    pub fn readmit(&self, run: &Record) -> Permit {
        let (state, is_generating) = (&mut *self.state.lock(), run.generation != Generation::None);
        let mut has_slot = is_generating;
        if let Some(own_count) = &mut state.own_count {
            has_slot |= own_count.decide(run, &state.limits) == Admitted::WithSlot;
            own_count.enter(run, has_slot);
        }
        // Its last owner may have changed its record and not yet its slot, or the other way round.
        let may_have_moved = !(run.routes.is_empty() && run.session_id.is_empty());
        let is_known = state.own_count.is_some() || is_generating || !may_have_moved;
        let issue = is_known.then(|| Issue::to(run, &state.limits));
        self.permit(state, run.id, has_slot, issue)
    }

    /// Whether `permit` is for the upstream that the run has now, under a limit that has not fallen since.
    pub fn is_valid(&self, permit: &Permit, run: &Record) -> bool {
        let limit = self.limits().upstreams.get(&run.upstream).copied();
        matches!(&permit.issue, Some(then) if then.upstream == run.upstream && then.limit <= limit)
    }

    /// Exchanges a `permit` that is not [valid](Self::is_valid) for one that is. A full queue does not refuse it.
    pub async fn requeue(
        &self,
        permit: &mut Permit,
        run: &Record,
        outages: &Outages,
    ) -> Result<(), StoreError> {
        let (limits, mut has_slot) = (self.limits(), false);
        if let Some(replicas) = self.store.replicas() {
            has_slot = outages.outlast(|| replicas.requeue(run, &limits)).await?;
        }
        let state = &mut *self.state.lock();
        if let Some(own_count) = &mut state.own_count {
            // In one step, so that a run which is older than those in the queue keeps its slot.
            own_count.leave(run.id);
            own_count.enter(run, false);
        }
        permit.issue = Some(Issue::to(run, &limits));
        permit.turn = Some(state.enqueue(run.id));
        state.fill_slots();
        if has_slot || !state.waiting.contains_key(&run.id) {
            state.waiting.remove(&run.id);
            permit.turn = None;
        }
        Ok(())
    }

    /// The load of each tenant that has runs at an upstream, on all replicas.
    pub async fn loads(&self) -> Result<Vec<Load>, StoreError> {
        match self.store.replicas() {
            Some(replicas) => replicas.loads().await,
            None => Ok(self
                .state
                .lock()
                .own_count
                .iter()
                .flat_map(Admission::loads)
                .collect()),
        }
    }

    /// Whether any run waits for a slot.
    pub fn has_waiting(&self) -> bool {
        !self.state.lock().waiting.is_empty()
    }

    /// Marks the moment before a shared store is asked which runs have a slot.
    pub fn places_so_far(&self) -> u64 {
        self.state.lock().places_so_far
    }

    /// Tells a run that the shared store has given it a slot, unless it has been requeued since that was `asked`.
    pub fn grant(&self, run: RunId, asked: u64) {
        let mut state = self.state.lock();
        if state.waiting.get(&run).is_some_and(|it| it.0 <= asked) {
            state.grant(run);
        }
    }

    async fn insert(&self, run: NewRun) -> Result<Admitted, StoreError> {
        let (acknowledge, acknowledged) = oneshot::channel();
        self.inserter.submit(InsertRequest {
            run,
            limits: self.limits(),
            acknowledge,
            asked_at: Instant::now(),
        });
        let unanswered = |_| StoreError::Backend("it failed the write before this one".into());
        acknowledged.await.map_err(unanswered)?
    }

    fn permit(
        &self,
        state: &mut State,
        run: RunId,
        has_slot: bool,
        issue: Option<Issue>,
    ) -> Permit {
        Permit {
            run,
            turn: (!has_slot).then(|| state.enqueue(run)),
            issue,
            state: Arc::clone(&self.state),
        }
    }
}

impl Issue {
    fn to(run: &Record, limits: &Limits) -> Self {
        let upstream = run.slot_upstream().to_owned();
        let limit = limits.upstreams.get(&upstream).copied();
        Self { upstream, limit }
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
    limits.queues.insert(String::new(), limits::ENQUEUED_RUNS);
    for (name, upstream) in &config.upstreams {
        (limits.upstreams).insert(name.clone(), upstream.limit());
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
    fn enqueue(&mut self, run: RunId) -> oneshot::Receiver<()> {
        let (grant, turn) = oneshot::channel();
        self.places_so_far += 1;
        self.waiting.insert(run, (self.places_so_far, grant));
        turn
    }

    fn grant(&mut self, run: RunId) {
        if let Some((_, grant)) = self.waiting.remove(&run) {
            let _ = grant.send(());
        }
    }

    fn fill_slots(&mut self) {
        while let Some(run) = (self.own_count.as_mut()).and_then(|it| it.grant_next(&self.limits)) {
            self.grant(run);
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
            .is_some_and(|it| it.1.is_closed())
        {
            state.waiting.remove(&self.run);
        }
        state.own_count.iter_mut().for_each(|it| it.leave(self.run));
        state.fill_slots();
    }
}
