//! Cancelling, listing and deleting runs.

use std::{sync::Arc, time::Duration};

use tokio::time::{sleep, timeout};

use super::{
    Engine,
    error::{Error, Result},
};
use crate::{
    run::{Filter, Keep, Record, RunId},
    store::Removal,
};

/// How long a delete waits for an earlier cancel to reach the upstream.
const CANCEL_PATIENCE: Duration = Duration::from_secs(5);
const CANCEL_CHECK: Duration = Duration::from_millis(25);

/// One page of a list of runs.
pub struct RunPage {
    /// Newest first.
    pub runs: Vec<Record>,
    /// The run before which the next page begins, if there is one.
    pub next: Option<RunId>,
}

impl Engine {
    /// Settles a run as cancelled, unless it settles otherwise first. The upstream is told afterwards.
    pub async fn cancel(&self, record: Record, keep: Keep) -> Result<Record> {
        if record.is_settled() {
            return Ok(record);
        }
        self.shared.ask_to_cancel(record.id, keep).await?;
        self.outcome(record.id).await
    }

    /// Up to `size` runs that match, from those older than `before`.
    pub async fn list(
        &self,
        filter: &Filter,
        before: Option<RunId>,
        size: usize,
    ) -> Result<RunPage> {
        let mut runs = self.store().list(filter, before, size + 1).await?;
        let has_more = runs.len() > size;
        runs.truncate(size);
        let next = runs.last().filter(|_| has_more).map(|run| run.id);
        let now = self.now();
        runs.retain(|run| !run.is_expired(now));
        Ok(RunPage { runs, next })
    }

    /// Removes a settled run. The upstream's copies go first, since only the record names them.
    pub async fn delete(&self, record: Record) -> Result<()> {
        if !record.is_settled() {
            return Err(Error::RunNotSettled);
        }
        let record = match self.shared.upstreams.contains_key(&record.upstream) {
            true => self.finished(record.id).await?,
            false => record,
        };
        for (upstream, id) in record.responses() {
            match self.shared.upstreams.get(upstream) {
                Some(it) => (it.api.delete(id).await).map_err(Error::UpstreamUnavailable)?,
                None => {
                    tracing::warn!(run_id = %record.id, upstream, "the upstream is no longer configured, and keeps its copy")
                }
            }
        }
        self.erase(record.id, Removal::Deletion).await
    }

    /// Removes a settled run from the store, in a task, so that a caller who hangs up leaves no half of it behind.
    pub(super) async fn erase(&self, run: RunId, removal: Removal) -> Result<()> {
        let store = Arc::clone(&self.shared.store);
        let delete = tokio::spawn(async move { store.delete_each(&[run], removal).await });
        Ok(delete.await?.into_iter().try_for_each(|it| it)?)
    }

    /// A settled run, once any cancel has reached its upstream.
    pub(super) async fn finished(&self, run: RunId) -> Result<Record> {
        let finished = timeout(CANCEL_PATIENCE, async {
            loop {
                let record = self.shared.record(run).await?;
                if record.is_finished() {
                    return Ok(record);
                }
                sleep(CANCEL_CHECK).await;
            }
        });
        finished.await.map_err(|_| Error::CancelPending)?
    }
}
