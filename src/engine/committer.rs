//! Commits the changes of all runs together, and then publishes them to readers.
//!
//! A driver does not publish its own, because waking it for that would cost a tenth of the
//! throughput. It looks at the acknowledgement only when it has the next commit ready.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;
use tracing::Instrument;

use super::{
    batcher::BatchWriter,
    live::{Command, LiveRun},
    outage::Outages,
    tasks::Tasks,
};
use crate::{
    store::{Commit, Store, StoreError},
    telemetry,
};

/// The words of streaming runs are synced no more often than this. On one replica it is the most that
/// a word waits for others to share its sync. Without the wait, throughput falls by about 7%.
pub const COMMIT_PERIOD: Duration = Duration::from_millis(5);

/// However many replicas there are, an update waits for no more periods than this.
const MAX_PERIODS: u32 = 4;

pub struct Committer {
    pub store: Arc<dyn Store>,
    pub outages: Outages,
    pub tasks: Tasks,
}

/// Who asked for a commit, and when.
pub struct Requester {
    pub run: Arc<LiveRun>,
    pub asked_at: Instant,
}

impl BatchWriter for Committer {
    type Request = (Commit, Requester);

    const MAX_REQUESTS: usize = 1_000;

    fn weight((commit, _): &Self::Request) -> usize {
        commit.weight()
    }

    /// Replicas share the database's time, so together they commit as often as one would.
    fn period(&self, batch: &[Self::Request]) -> Duration {
        if batch.iter().all(|(commit, _)| commit.record.is_some()) {
            return Duration::ZERO;
        }
        let replicas = self.store.replicas().map_or(1, |it| it.count());
        COMMIT_PERIOD * replicas.clamp(1, MAX_PERIODS)
    }

    /// A caller waits for these in turn: the intent to create, the generation's id, and the first token.
    fn is_urgent((commit, _): &Self::Request) -> bool {
        commit.record.as_ref().is_some_and(|it| !it.is_settled())
    }

    async fn write(&self, batch: Vec<Self::Request>) {
        let (commits, requesters): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
        let outcomes = self.store.commit_each(&commits).await;
        let (now, times) = (Instant::now(), telemetry::commit_times());
        for ((commit, requester), outcome) in commits.into_iter().zip(requesters).zip(outcomes) {
            if outcome.as_ref().is_err_and(StoreError::may_pass) {
                self.retry_alone(commit, requester);
            } else {
                times.record(now - requester.asked_at);
                requester.answer(commit, outcome);
            }
        }
    }
}

impl Committer {
    /// Alone, so that a commit which keeps failing takes no other with it.
    fn retry_alone(&self, commit: Commit, requester: Requester) {
        let (store, outages) = (Arc::clone(&self.store), self.outages.clone());
        let log = telemetry::log_span(commit.run);
        let retry = async move {
            let outcome = outages.outlast(|| store.commit(&commit)).await;
            telemetry::commit_times().record(requester.asked_at.elapsed());
            requester.answer(commit, outcome);
        };
        self.tasks.spawn_service(retry.instrument(log));
    }
}

impl Requester {
    fn answer(self, commit: Commit, outcome: Result<(), StoreError>) {
        let has_failed = outcome.is_err();
        if !has_failed {
            self.run.publish(commit.entries);
        }
        self.run.acknowledge(outcome);
        if has_failed {
            // The driver may not be looking.
            self.run.send(Command::Stop);
        }
    }
}
