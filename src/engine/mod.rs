//! Drives runs, and answers questions about them.
//!
//! Each live run has one task, its driver, which alone writes its journal. Readers only read the
//! store and the journal's tail, so none of them can slow a run or cause an upstream call.

mod admission;
mod committer;
mod driver;
mod error;
mod ladder;
mod line;
mod manage;
mod pace;
mod read;
mod reader;
mod replica;
mod resolve;
mod sessions;
mod slots;
mod start;
mod tail;
mod tuning;
mod upstream_ids;

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub use self::{
    committer::COMMIT_PERIOD,
    error::{Error, Result},
    read::{BlobReader, Polled},
    reader::Reader,
    start::Start,
    tuning::{Tuning, duration},
};
use self::{committer::Committer, driver::Handle, pace::Pace, slots::Slots, start::RequestLocks};
use crate::{
    config::Config,
    run::RunId,
    store::{Store, StoreError},
    time::Timestamp,
    upstream::Client,
};

/// The service, less its transport.
pub struct Engine {
    store: Arc<dyn Store>,
    config: Config,
    tuning: Tuning,
    lanes: HashMap<String, Arc<Lane>>,
    slots: Slots,
    committer: Committer,
    request_locks: RequestLocks,
    /// The runs that are driven here.
    live: Mutex<HashMap<RunId, Handle>>,
    /// Drivers, and starts that are about to make one.
    tasks: TaskTracker,
    /// No new work is taken on.
    draining: CancellationToken,
    /// The grace period is over.
    halted: CancellationToken,
    /// No driver is left, so readers have had all that they will get here.
    closed: CancellationToken,
}

/// One upstream.
struct Lane {
    client: Client,
    pace: Pace,
}

impl Engine {
    /// An engine that drives nothing until it has [recovered](Self::recover).
    pub fn new(
        store: Arc<dyn Store>,
        config: Config,
        tuning: Tuning,
    ) -> reqwest::Result<Arc<Self>> {
        let max_event_size = usize::try_from(tuning.max_event_size.0).unwrap_or(usize::MAX);
        let lanes = config.upstreams.iter().map(|(name, upstream)| {
            let client = Client::new(upstream.endpoint.clone(), max_event_size)?;
            Ok((
                name.clone(),
                Arc::new(Lane {
                    client,
                    pace: Pace::new(),
                }),
            ))
        });
        Ok(Arc::new(Self {
            lanes: lanes.collect::<reqwest::Result<_>>()?,
            slots: Slots::new(&config),
            committer: Committer::new(Arc::clone(&store)),
            request_locks: RequestLocks::default(),
            live: Mutex::default(),
            tasks: TaskTracker::new(),
            draining: CancellationToken::new(),
            halted: CancellationToken::new(),
            closed: CancellationToken::new(),
            store,
            config,
            tuning,
        }))
    }

    /// The upstreams, agents and tenants.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Deletes runs as their retention ends. It never returns.
    pub async fn expire(&self) -> ! {
        let period =
            (self.tuning.retention / 4).clamp(Duration::from_millis(50), Duration::from_secs(60));
        loop {
            match self.expire_some().await {
                Ok(0) => {}
                Ok(_) => continue,
                Err(error) => tracing::warn!(%error, "expired runs could not be deleted"),
            }
            tokio::time::sleep(period).await;
        }
    }

    async fn expire_some(&self) -> Result<usize, StoreError> {
        // Few enough at once that live runs' commits are not held up behind them.
        const BATCH: usize = 32;
        let expired = self.store.expired(Timestamp::now(), BATCH).await?;
        let deletes = expired.into_iter().map(|run| self.store.delete(run));
        Ok(futures::future::try_join_all(deletes).await?.len())
    }

    /// Lets go of every run, each as soon as that loses nothing, and then ends all reads.
    pub async fn drain(&self) {
        self.draining.cancel();
        self.tasks.close();
        if tokio::time::timeout(self.tuning.drain_grace, self.tasks.wait())
            .await
            .is_err()
        {
            tracing::warn!(
                runs = self.live.lock().len(),
                "the grace period ended before these runs did"
            );
            self.halted.cancel();
            self.tasks.wait().await;
        }
        self.closed.cancel();
    }

    fn handle(&self, run: RunId) -> Option<Handle> {
        self.live.lock().get(&run).cloned()
    }
}
