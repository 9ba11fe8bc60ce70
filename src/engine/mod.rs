//! Carries out the decisions of [`run`](crate::run), and offers one set of operations to every API.
//!
//! Each live run has one task, its driver, which alone writes its journal. Readers only read the
//! store and what the committer has published, so none of them can slow a run or cause an upstream call.

mod answers;
mod approved_calls;
mod batcher;
mod blobs;
mod branches;
mod callers;
mod catalog;
mod committer;
mod delivery;
mod describe;
mod driver;
mod effects;
mod error;
mod expiry;
mod host;
mod inserter;
mod item_pages;
mod lifecycle;
mod listing;
mod live;
mod manage;
mod outage;
mod overrides;
mod pacer;
mod past;
mod payload;
mod read;
mod reader;
mod references;
mod released;
mod request;
mod request_locks;
mod resolve;
mod rest;
mod session_changes;
mod session_edits;
mod session_queue;
mod sessions;
mod settings;
mod shared;
mod slots;
mod sources;
mod start;
mod tasks;
mod toolbox;
mod transcript;
mod tuning;
mod upstream_ids;
mod usage;

use std::{collections::BTreeMap, sync::Arc};

pub use self::{
    answers::AnswerState,
    blobs::BlobReader,
    callers::{Caller, Purpose},
    catalog::UpstreamStatus,
    committer::COMMIT_PERIOD,
    delivery::Creator,
    describe::Description,
    error::{Error, Result},
    host::Host,
    item_pages::{ItemPage, ItemQuery},
    lifecycle::Fatal,
    listing::RunPage,
    payload::Payload,
    read::Polled,
    reader::Updates,
    request::{After, Continues, IfBusy, Start},
    session_edits::NewSession,
    sessions::{Origin, SessionList, SessionPage},
    tuning::{Tuning, duration},
    usage::{Dimension, UsageQuery, UsageReport},
};
use self::{callers::Callers, request_locks::RequestLocks, shared::Shared};
use crate::{
    config::{Config, Proof},
    store::Store,
    time::Timestamp,
    upstream::Upstream,
};

/// The service, less its transport.
pub struct Engine {
    shared: Arc<Shared>,
    config: Config,
    callers: Callers,
    request_locks: RequestLocks,
}

impl Engine {
    /// An engine that drives nothing until it has [recovered](Self::recover). `upstreams` has
    /// those that `config` names.
    pub fn new(
        store: Arc<dyn Store>,
        upstreams: BTreeMap<String, Arc<dyn Upstream>>,
        config: Config,
        tuning: Tuning,
        host: Host,
    ) -> Arc<Self> {
        let shared = Arc::new(Shared::new(store, upstreams, &config, tuning, host));
        Arc::new(Self {
            callers: Callers::default(),
            request_locks: RequestLocks::new(shared.host.random()),
            shared,
            config,
        })
    }

    /// The upstreams, agents and tenants.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The caller who presents `proofs`, of which the first valid one counts. An operator sees
    /// only the `tenant` that it names, if it names one.
    pub fn authenticate(
        &self,
        proofs: impl IntoIterator<Item = Proof>,
        tenant: Option<&str>,
    ) -> Result<Caller> {
        (self.callers).authenticate(&self.config, proofs, tenant, self.now())
    }

    /// The time by the engine's clock.
    pub fn now(&self) -> Timestamp {
        self.shared.host.now()
    }

    fn store(&self) -> &(dyn Store + 'static) {
        &*self.shared.store
    }
}
