//! Adding what release 0.1.0 did not store about its settled runs. Doing that again changes nothing.

use std::collections::BTreeMap;

use super::Engine;
use crate::{
    run::{
        Counts, Record, RunState, Total,
        session::{Asking, Session},
    },
    store::StoreError,
};

const PAGE: usize = 256;

impl Engine {
    pub(super) async fn adopt_released_runs(&self) {
        if let Err(error) = self
            .shared
            .outages
            .outlast(|| self.go_through_released())
            .await
        {
            tracing::warn!(%error, "runs of release 0.1.0 may be missing from usage, and from lists of those that wait");
        }
    }

    /// They are the oldest in a store.
    async fn go_through_released(&self) -> Result<(), StoreError> {
        let (mut after, mut totals) = (None, BTreeMap::<_, Counts>::new());
        loop {
            let mut runs = self.store().runs(after, PAGE).await?;
            runs.retain(|run| run.is_released);
            let Some(last) = runs.last() else { break };
            after = Some(last.id);
            for run in &runs {
                let Total { bucket, counts } = run.into();
                if bucket.is_backfill {
                    *totals.entry(bucket).or_default() += counts;
                }
                if run.run_state() == RunState::InputRequired {
                    self.note_asker(run).await?;
                }
            }
        }
        let totals = totals.into_iter();
        let totals = Vec::from_iter(totals.map(|(bucket, counts)| Total { bucket, counts }));
        for page in totals.chunks(PAGE) {
            self.store().put_totals(page).await?;
        }
        Ok(())
    }

    /// A session of that release does not say which run made its open calls.
    async fn note_asker(&self, run: &Record) -> Result<(), StoreError> {
        let may_be_its = |it: &Session| {
            let is_as_released = it.head.is_none() && it.live_run.is_none();
            is_as_released && !it.summary.open_calls.is_empty() && it.waiting_run() < Some(run.id)
        };
        let session = self.store().session(&run.tenant, &run.session_id).await?;
        match session.filter(may_be_its) {
            Some(session) => self.set_asking(&session, Some(Asking::of(run))).await,
            None => Ok(()),
        }
    }
}
