//! Cancelling and deleting runs.

use std::{collections::BTreeMap, mem, pin::pin, sync::Arc, time::Duration};

use futures::{TryStreamExt, future::try_join_all};
use tokio::time::{sleep, timeout};

use super::{
    Engine,
    callers::{Caller, Purpose},
    error::{Error, Result},
};
use crate::{
    run::{Filter, Keep, Record, RunId, RunState},
    store::Removal,
};

/// How long a delete waits for an earlier cancel to reach the upstream.
const CANCEL_PATIENCE: Duration = Duration::from_secs(5);
const CANCEL_CHECK: Duration = Duration::from_millis(25);

impl Engine {
    /// Settles a run as cancelled, unless it settles otherwise first. The upstream is told afterwards.
    pub async fn cancel(&self, record: Record, keep: Keep) -> Result<Record> {
        if record.is_settled() {
            return Ok(record);
        }
        self.shared.ask_to_cancel(record.id, keep).await?;
        self.outcome(record.id).await
    }

    /// Cancels the caller's runs that have all `labels` and were stored before this call. Returns how many that has stopped.
    pub async fn cancel_all(
        &self,
        caller: &Caller,
        labels: BTreeMap<String, String>,
    ) -> Result<u64> {
        let until = Some(self.now() + Duration::from_millis(1));
        let (mut cancelled, mut has_found_any) = (0, true);
        // A run can change its state between two looks.
        while mem::take(&mut has_found_any) {
            // The queued go first, or they would start in the slots that the others free.
            for state in RunState::LIVE.map(Some) {
                let labels = labels.clone();
                let filter = Filter {
                    state,
                    labels,
                    until,
                    ..Filter::default()
                };
                let mut pages = pin!(self.pages(caller, filter));
                while let Some(runs) = pages.try_next().await? {
                    has_found_any |= !runs.is_empty();
                    let cancels = runs.into_iter().map(|run| self.cancel_listed(caller, run));
                    cancelled += try_join_all(cancels).await?.into_iter().sum::<u64>();
                }
            }
        }
        Ok(cancelled)
    }

    async fn cancel_listed(&self, caller: &Caller, run: Record) -> Result<u64> {
        caller.check_access(&run, Purpose::Cancel)?;
        match self.cancel(run, Keep::Answer).await {
            // It has settled and been erased meanwhile.
            Err(Error::RunNotFound) => Ok(0),
            settled => Ok((settled?.run_state() == RunState::Cancelled).into()),
        }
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
