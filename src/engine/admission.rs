//! Who may generate now and who is next, on a lone replica.
//!
//! Each upstream has a number of slots and a queue behind them. Tenants take turns at the queue's
//! head, and a tenant's own runs go oldest first.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::{
    run::{Record, RunId},
    store::Limits,
};

/// The slots and queues of all upstreams.
#[derive(Clone)]
pub struct Admission(Arc<Mutex<State>>);

struct State {
    upstreams: BTreeMap<String, UpstreamSlots>,
    tenants: BTreeMap<String, Slots>,
}

#[derive(Clone, Copy)]
struct Slots {
    taken: usize,
    limit: usize,
}

#[derive(Default)]
struct UpstreamSlots {
    slots: Slots,
    max_queued: usize,
    queue_share: usize,
    /// The tenants that have runs waiting, in the order of their turns.
    queues: VecDeque<Queue>,
}

struct Queue {
    tenant: String,
    runs: BTreeMap<RunId, oneshot::Sender<()>>,
}

/// A run's slot, or its place in the queue for one. Dropping it gives up either.
pub struct Reservation {
    admission: Admission,
    upstream: String,
    tenant: String,
    run: RunId,
    /// Resolves when a run that had to queue gets its slot.
    pub turn: Option<oneshot::Receiver<()>>,
}

impl Admission {
    pub fn new(limits: &Limits) -> Self {
        let upstreams = limits.upstreams.iter().map(|(name, &limit)| {
            let upstream = UpstreamSlots {
                slots: Slots { taken: 0, limit },
                max_queued: limits.max_queued(name),
                queue_share: limits.queue_share(name),
                queues: VecDeque::new(),
            };
            (name.clone(), upstream)
        });
        let tenants = limits.tenants.iter();
        let tenants = tenants.map(|(name, &limit)| (name.clone(), Slots { taken: 0, limit }));
        Self(Arc::new(Mutex::new(State {
            upstreams: upstreams.collect(),
            tenants: tenants.collect(),
        })))
    }

    /// A reservation for a new run, unless it would have to wait in a full queue.
    pub fn admit(&self, run: &Record) -> Option<Reservation> {
        let mut state = self.0.lock();
        let (upstream, tenant) = state.of(&run.upstream, &run.tenant);
        let starts_now = upstream.slots.has_room() && tenant.has_room();
        (starts_now || upstream.has_room_for(&run.tenant))
            .then(|| self.issue(&mut state, run, starts_now))
    }

    /// A reservation for a stored run. One that `is_generating` has its slot whatever the limits are now.
    pub fn readmit(&self, run: &Record, is_generating: bool) -> Reservation {
        let mut state = self.0.lock();
        let (upstream, tenant) = state.of(&run.upstream, &run.tenant);
        let starts_now = is_generating || (upstream.slots.has_room() && tenant.has_room());
        self.issue(&mut state, run, starts_now)
    }

    fn issue(&self, state: &mut State, run: &Record, starts_now: bool) -> Reservation {
        let (upstream, tenant) = state.of(&run.upstream, &run.tenant);
        let turn = if starts_now {
            upstream.slots.taken += 1;
            tenant.taken += 1;
            None
        } else {
            Some(upstream.enqueue(&run.tenant, run.id))
        };
        Reservation {
            admission: self.clone(),
            upstream: run.upstream.clone(),
            tenant: run.tenant.clone(),
            run: run.id,
            turn,
        }
    }
}

impl State {
    /// A stored run can name an upstream or a tenant that is no longer configured.
    fn of(&mut self, upstream: &str, tenant: &str) -> (&mut UpstreamSlots, &mut Slots) {
        (
            self.upstreams.entry(upstream.to_owned()).or_default(),
            self.tenants.entry(tenant.to_owned()).or_default(),
        )
    }

    fn fill_free_slots(&mut self) {
        for upstream in self.upstreams.values_mut() {
            while upstream.slots.has_room() && upstream.grant_next(&mut self.tenants).is_some() {}
        }
    }
}

impl Default for Slots {
    fn default() -> Self {
        Self {
            taken: 0,
            limit: usize::MAX,
        }
    }
}

impl Slots {
    fn has_room(&self) -> bool {
        self.taken < self.limit
    }
}

impl UpstreamSlots {
    fn has_room_for(&self, tenant: &str) -> bool {
        let all: usize = self.queues.iter().map(|queue| queue.runs.len()).sum();
        let own = self
            .queues
            .iter()
            .find(|queue| queue.tenant == tenant)
            .map_or(0, |queue| queue.runs.len());
        all < self.max_queued || own < self.queue_share
    }

    fn enqueue(&mut self, tenant: &str, run: RunId) -> oneshot::Receiver<()> {
        let (grant, turn) = oneshot::channel();
        match self.queues.iter_mut().find(|queue| queue.tenant == tenant) {
            Some(queue) => drop(queue.runs.insert(run, grant)),
            None => self.queues.push_back(Queue {
                tenant: tenant.to_owned(),
                runs: [(run, grant)].into(),
            }),
        }
        turn
    }

    /// Takes a run out of the queue, and says whether it was there.
    fn withdraw(&mut self, run: RunId) -> bool {
        let was_queued = self
            .queues
            .iter_mut()
            .any(|queue| queue.runs.remove(&run).is_some());
        self.queues.retain(|queue| !queue.runs.is_empty());
        was_queued
    }

    fn grant_next(&mut self, tenants: &mut BTreeMap<String, Slots>) -> Option<()> {
        let may_start = |queue: &Queue| tenants.get(&queue.tenant).is_some_and(Slots::has_room);
        let mut queue = self
            .queues
            .remove(self.queues.iter().position(may_start)?)?;
        let (_, grant) = queue.runs.pop_first()?;
        self.slots.taken += 1;
        tenants.get_mut(&queue.tenant)?.taken += 1;
        let _ = grant.send(());
        if !queue.runs.is_empty() {
            self.queues.push_back(queue);
        }
        Some(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let mut state = self.admission.0.lock();
        let (upstream, tenant) = state.of(&self.upstream, &self.tenant);
        if !upstream.withdraw(self.run) {
            upstream.slots.taken -= 1;
            tenant.taken -= 1;
            state.fill_free_slots();
        }
    }
}
