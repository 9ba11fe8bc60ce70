//! Who may generate now, and who is next.
//!
//! A run needs a slot at its upstream, within the limits of its tenant and its agent. At each
//! upstream tenants take turns, and of a tenant's runs the oldest that has room goes first.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{id::RunId, record::Record};

/// How many runs may generate at once, and how many may wait.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Limits {
    /// The slots of each upstream. One that is not listed has none.
    pub upstreams: BTreeMap<String, usize>,
    /// The places in each upstream's queue.
    pub queues: BTreeMap<String, usize>,
    /// The slots that each tenant may hold.
    pub tenants: BTreeMap<String, usize>,
    /// The slots that an agent's runs may hold, whoever started them.
    pub agents: BTreeMap<String, usize>,
}

impl Limits {
    /// The places in an upstream's queue.
    pub fn max_queued(&self, upstream: &str) -> usize {
        self.queues.get(upstream).copied().unwrap_or(0)
    }

    /// A tenant with fewer runs than this in a queue gets in even when others have filled it.
    pub fn queue_share(&self, upstream: &str) -> usize {
        self.max_queued(upstream)
            .div_ceil(self.tenants.len().max(1))
    }
}

/// What becomes of a new run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admitted {
    /// It may start.
    WithSlot,
    /// It waits for a slot.
    Queued,
    /// The queue is full, and nothing is stored.
    Refused,
}

/// How many of a tenant's runs have a slot at an upstream, and how many wait for one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Load {
    pub upstream: String,
    pub tenant: String,
    pub held: usize,
    pub queued: usize,
}

/// The runs that have a slot or wait for one. PostgreSQL keeps the same rule in its own functions.
#[derive(Default)]
pub struct Admission {
    lanes: BTreeMap<RunId, Lane>,
    held: Held,
    /// For each upstream, the tenants that have runs waiting.
    queues: BTreeMap<String, Vec<Queue>>,
    last_turn: u64,
}

/// All that the limits ask about a run.
struct Lane {
    upstream: String,
    tenant: String,
    agent: String,
}

/// How many slots are held, by each name.
#[derive(Default)]
struct Held {
    upstreams: BTreeMap<String, usize>,
    tenants: BTreeMap<String, usize>,
    agents: BTreeMap<String, usize>,
}

struct Queue {
    tenant: String,
    /// The lowest goes first, across upstreams too, since those share a tenant's limit.
    turn: u64,
    by_agent: BTreeMap<String, BTreeSet<RunId>>,
}

impl Admission {
    /// What a new run would get.
    pub fn decide(&self, run: &Record, limits: &Limits) -> Admitted {
        let upstream = run.slot_upstream();
        let queues = self.queues.get(upstream).into_iter().flatten();
        let own = queues.clone().filter(|it| it.tenant == run.tenant);
        if self
            .held
            .has_room([upstream, &run.tenant, &run.agent], limits)
        {
            Admitted::WithSlot
        } else if queues.map(Queue::len).sum::<usize>() < limits.max_queued(upstream)
            || own.map(Queue::len).sum::<usize>() < limits.queue_share(upstream)
        {
            Admitted::Queued
        } else {
            Admitted::Refused
        }
    }

    /// Gives a run a slot, or else a place in the queue, whatever the limits are.
    pub fn enter(&mut self, run: &Record, has_slot: bool) {
        let lane = Lane {
            upstream: run.slot_upstream().to_owned(),
            tenant: run.tenant.clone(),
            agent: run.agent.clone(),
        };
        if has_slot {
            self.held.counts(&lane).for_each(|count| *count += 1);
        } else {
            self.last_turn += 1;
            let queues = self.queues.entry(lane.upstream.clone()).or_default();
            match queues.iter_mut().find(|it| it.tenant == run.tenant) {
                Some(own) => {
                    let runs = own.by_agent.entry(run.agent.clone()).or_default();
                    runs.insert(run.id);
                }
                None => queues.push(Queue {
                    tenant: run.tenant.clone(),
                    turn: self.last_turn,
                    by_agent: [(run.agent.clone(), [run.id].into())].into(),
                }),
            }
        }
        self.lanes.insert(run.id, lane);
    }

    /// Takes back a run's slot or its place, if it has either.
    pub fn leave(&mut self, run: RunId) {
        let Some(lane) = self.lanes.remove(&run) else {
            return;
        };
        let queues = self.queues.entry(lane.upstream.clone()).or_default();
        let own = queues.iter_mut().find(|it| it.tenant == lane.tenant);
        if own.is_some_and(|queue| queue.remove(&lane.agent, run)) {
            queues.retain(|queue| !queue.by_agent.is_empty());
        } else {
            self.held.counts(&lane).for_each(|count| *count -= 1);
        }
    }

    /// The load of each tenant that has runs at an upstream.
    pub fn loads(&self) -> Vec<Load> {
        let mut runs = BTreeMap::<_, usize>::new();
        for lane in self.lanes.values() {
            *runs.entry((&lane.upstream, &lane.tenant)).or_default() += 1;
        }
        let load = |((upstream, tenant), runs): ((&String, &String), usize)| {
            let queues = self.queues.get(upstream).into_iter().flatten();
            let queued = (queues.filter(|it| it.tenant == *tenant).map(Queue::len)).sum();
            Load {
                upstream: upstream.clone(),
                tenant: tenant.clone(),
                held: runs - queued,
                queued,
            }
        };
        runs.into_iter().map(load).collect()
    }

    /// Gives a free slot to the run whose turn it is, if there are both.
    pub fn grant_next(&mut self, limits: &Limits) -> Option<RunId> {
        let oldest_with_room = |upstream: &str, queue: &Queue| {
            let has_room =
                |agent: &str| self.held.has_room([upstream, &queue.tenant, agent], limits);
            let open = queue.by_agent.iter().filter(|(agent, _)| has_room(agent));
            let oldest = open.filter_map(|(_, runs)| runs.first().copied()).min()?;
            Some((queue.turn, oldest))
        };
        let candidates = self.queues.iter().flat_map(|(upstream, queues)| {
            queues
                .iter()
                .filter_map(|it| oldest_with_room(upstream, it))
        });
        let (turn, run) = candidates.min()?;
        let lane = self.lanes.get(&run)?;
        let queues = self.queues.get_mut(&lane.upstream)?;
        let queue = queues.iter_mut().find(|it| it.turn == turn)?;
        queue.remove(&lane.agent, run);
        self.last_turn += 1;
        queue.turn = self.last_turn;
        queues.retain(|it| !it.by_agent.is_empty());
        self.held.counts(lane).for_each(|count| *count += 1);
        Some(run)
    }
}

impl Held {
    fn has_room(&self, [upstream, tenant, agent]: [&str; 3], limits: &Limits) -> bool {
        let is_below = |held: &BTreeMap<String, _>, name: &str, limit: &usize| {
            held.get(name).unwrap_or(&0) < limit
        };
        (limits.upstreams.get(upstream)).is_some_and(|it| is_below(&self.upstreams, upstream, it))
            && (limits.tenants.get(tenant)).is_none_or(|it| is_below(&self.tenants, tenant, it))
            && (limits.agents.get(agent)).is_none_or(|it| is_below(&self.agents, agent, it))
    }

    fn counts(&mut self, lane: &Lane) -> impl Iterator<Item = &mut usize> {
        let counts = [
            self.upstreams.entry(lane.upstream.clone()),
            self.tenants.entry(lane.tenant.clone()),
            self.agents.entry(lane.agent.clone()),
        ];
        counts.into_iter().map(|count| count.or_default())
    }
}

impl Queue {
    fn len(&self) -> usize {
        self.by_agent.values().map(BTreeSet::len).sum()
    }

    /// Says whether the run was there.
    fn remove(&mut self, agent: &str, run: RunId) -> bool {
        let was_there = self
            .by_agent
            .get_mut(agent)
            .is_some_and(|it| it.remove(&run));
        self.by_agent.retain(|_, runs| !runs.is_empty());
        was_there
    }
}
