//! What all drivers and readers share.

use std::{collections::BTreeMap, sync::Arc};

use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::{
    batcher::Batcher,
    committer::Committer,
    error::{Error, Result},
    host::Host,
    live::{Command, LiveRuns},
    outage::Outages,
    pacer::Pacers,
    rest::Rest,
    session_changes::SessionChanges,
    slots::Slots,
    tasks::Tasks,
    toolbox::Toolbox,
    tuning::Tuning,
};
use crate::{
    budget::Budget,
    config::Config,
    limits,
    run::{Jitter, Keep, Patience, Record, Route, RunId},
    store::{Store, StoreError},
    upstream::Upstream,
    webhook,
};

pub struct Shared {
    pub store: Arc<dyn Store>,
    pub upstreams: BTreeMap<String, Arc<PacedUpstream>>,
    /// By the name of each agent that has MCP servers.
    pub toolboxes: BTreeMap<String, Toolbox>,
    pub webhooks: BTreeMap<String, webhook::Endpoint>,
    /// Spares an effect that was stored here the wait for the next look.
    pub effects_due: Notify,
    pub tuning: Tuning,
    pub host: Host,
    pub committer: Batcher<Committer>,
    pub slots: Slots,
    pub outages: Outages,
    /// For requests and histories on their way to an upstream.
    pub creates: Budget,
    /// For requests on their way into a history. It is apart, so that no answer waits for an upstream.
    pub turns: Budget,
    /// For stored inputs and outputs that a call reads whole.
    pub reads: Budget,
    pub live: LiveRuns,
    pub session_changes: SessionChanges,
    pub tasks: Tasks,
    /// No new work is taken on.
    pub draining: CancellationToken,
    /// The drain is over, so readers have had all that they will get here.
    pub closed: CancellationToken,
}

/// An upstream, and the pace of the creates that it gets from here.
pub struct PacedUpstream {
    pub api: Arc<dyn Upstream>,
    pub pacers: Pacers,
    pub rest: Rest,
}

impl Shared {
    pub fn new(
        store: Arc<dyn Store>,
        upstreams: BTreeMap<String, Arc<dyn Upstream>>,
        config: &Config,
        tuning: Tuning,
        host: Host,
    ) -> Self {
        let paced = |(name, api)| {
            let (pacers, rest) = Default::default();
            (name, Arc::new(PacedUpstream { api, pacers, rest }))
        };
        let tasks = Tasks::default();
        let outages = Outages {
            halted: CancellationToken::new(),
            jitter: Jitter::new(host.random()),
        };
        let committer = Committer {
            store: Arc::clone(&store),
            outages: outages.clone(),
            tasks: tasks.clone(),
        };
        let webhooks = config.webhooks.iter();
        Self {
            slots: Slots::new(config, &store, &tasks),
            store,
            upstreams: upstreams.into_iter().map(paced).collect(),
            toolboxes: Toolbox::of_agents(config),
            webhooks: webhooks
                .map(|(name, it)| (name.clone(), webhook::Endpoint::new(it)))
                .collect(),
            effects_due: Notify::new(),
            tuning,
            host,
            committer: Batcher::new(committer, tasks.clone()),
            outages,
            creates: Budget::of_mebibytes(limits::CREATES_BUDGET),
            turns: Budget::of_mebibytes(limits::REQUESTS_BUDGET),
            reads: Budget::of_mebibytes(limits::REQUESTS_BUDGET),
            live: LiveRuns::default(),
            session_changes: SessionChanges::default(),
            tasks,
            draining: CancellationToken::new(),
            closed: CancellationToken::new(),
        }
    }

    /// How long `upstream` is given.
    pub fn patience(&self, upstream: &PacedUpstream, jitter: Jitter) -> Patience {
        Patience {
            silence: self.tuning.silence,
            lost_after: self.tuning.lost_after,
            has_read_lag: upstream.api.has_read_lag(),
            jitter,
        }
    }

    /// Whether a run that has another route should take that first.
    pub fn is_resting(&self, route: &Route) -> bool {
        let upstream = self.upstreams.get(&route.upstream);
        upstream.is_none_or(|it| it.rest.is_resting() || it.pacers.of(&route.model).is_holding())
    }

    /// Has a run's owner cancel it, wherever that is.
    pub async fn ask_to_cancel(&self, run: RunId, keep: Keep) -> Result<(), StoreError> {
        // Even if the run is driven here, it may be about to move.
        if let Some(replicas) = self.store.replicas() {
            replicas.ask_to_cancel(run, keep).await?;
        }
        self.live.send(run, Command::Cancel(keep));
        Ok(())
    }

    /// Why a part of a run is missing: it is being deleted, or else the store has lost that part.
    pub async fn cause_of_gap(&self, run: RunId) -> Error {
        let record = self.record(run).await;
        record.err().unwrap_or(Error::StoreDamaged("journal"))
    }

    /// A run's record, unless it is gone or has expired.
    pub async fn record(&self, run: RunId) -> Result<Record> {
        let record = self.store.run(run).await?;
        record
            .filter(|it| !it.is_expired(self.host.now()))
            .ok_or(Error::RunNotFound)
    }
}
