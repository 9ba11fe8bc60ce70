//! Commits the changes of all runs together, and then shows them to readers.
//!
//! Waking a driver costs about as much as all its work on a delta. So a driver hands a commit over
//! and goes back to its upstream, and asks for the outcome only when it has the next one ready.

use std::{
    future::poll_fn,
    sync::Arc,
    task::{Poll, Waker},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep_until},
};
use tracing::{Instrument, Span};

use super::driver::{Registration, write_alone};
use crate::{
    run::EncodedEntries,
    store::{Commit, Store, StoreError},
    telemetry,
};

/// While runs are streaming, their commits are synced no more often than this. It is the most that
/// an update waits for others to share its sync, which costs far more than the update does.
pub const COMMIT_PERIOD: Duration = Duration::from_millis(5);
const BATCH_COMMITS: usize = 2_000;
/// A heavier commit goes alone, so that it holds up no other run.
const SHARED_WEIGHT: usize = 32 << 10;

/// Unbounded, since a run has at most one commit in flight.
pub struct Committer(mpsc::UnboundedSender<(Commit, Errand)>);

/// A driver's line to the committer, for one commit at a time.
pub struct Line {
    /// The run stays registered until its last commit is through.
    pub registration: Registration,
    log: Span,
    answer: Mutex<Answer>,
}

#[derive(Default)]
struct Answer {
    outcome: Option<Result<(), StoreError>>,
    /// The driver, if it is waiting.
    asker: Option<Waker>,
}

struct Errand {
    line: Arc<Line>,
    began: Instant,
}

impl Committer {
    pub fn new(store: Arc<dyn Store>) -> Self {
        let (queue, waiting) = mpsc::unbounded_channel();
        tokio::spawn(commit_in_batches(store, waiting));
        Self(queue)
    }
}

impl Line {
    pub fn new(registration: Registration, log: Span) -> Arc<Self> {
        Arc::new(Self {
            registration,
            log,
            answer: Mutex::default(),
        })
    }

    pub fn send(self: &Arc<Self>, commit: Commit, weight: usize) {
        let errand = Errand {
            line: Arc::clone(self),
            began: Instant::now(),
        };
        if weight > SHARED_WEIGHT || commit.ends_turn().is_some() {
            errand.go_alone(commit);
        } else {
            drop(self.registration.engine.committer.0.send((commit, errand)));
        }
    }

    /// Resolves once the commit is durable and readers have been told, or it has failed for good.
    pub async fn outcome(&self) -> Result<(), StoreError> {
        poll_fn(|task| {
            let mut answer = self.answer.lock();
            answer.asker = answer.outcome.is_none().then(|| task.waker().clone());
            answer.outcome.take().map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    fn answer(&self, outcome: Result<(), StoreError>) {
        let mut answer = self.answer.lock();
        answer.outcome = Some(outcome);
        if let Some(asker) = answer.asker.take() {
            drop(answer);
            asker.wake();
        }
    }
}

async fn commit_in_batches(
    store: Arc<dyn Store>,
    mut waiting: mpsc::UnboundedReceiver<(Commit, Errand)>,
) {
    let mut batch = Vec::new();
    while waiting.recv_many(&mut batch, BATCH_COMMITS).await > 0 {
        let began = Instant::now();
        let (commits, errands): (Vec<_>, Vec<_>) = batch.drain(..).unzip();
        let is_streaming = commits.iter().any(|commit| commit.record.is_none());
        let outcomes = store.commit_each(&commits).await;

        let (now, times) = (Instant::now(), telemetry::commit_times());
        for ((commit, errand), outcome) in commits.into_iter().zip(errands).zip(outcomes) {
            match outcome {
                Ok(()) => {
                    times.record(now - errand.began);
                    errand.succeed(commit.entries);
                }
                Err(StoreError::Backend(_) | StoreError::Full) => errand.go_alone(commit),
                Err(error) => errand.fail(error),
            }
        }
        if is_streaming && began.elapsed() < COMMIT_PERIOD {
            sleep_until(began + COMMIT_PERIOD).await;
        }
    }
}

impl Errand {
    fn go_alone(self, commit: Commit) {
        let log = self.line.log.clone();
        let writing = async move {
            match write_alone(&self.line.registration.engine, commit).await {
                Ok(entries) => {
                    telemetry::commit_times().record(self.began.elapsed());
                    self.succeed(entries);
                }
                Err(error) => self.fail(error),
            }
        };
        tokio::spawn(writing.instrument(log));
    }

    /// Readers hear of nothing that is not yet committed.
    fn succeed(self, entries: EncodedEntries) {
        self.line.registration.handle.tail.extend(entries);
        self.line.answer(Ok(()));
    }

    fn fail(self, error: StoreError) {
        self.line.answer(Err(error));
        // The driver may not be asking.
        self.line.registration.handle.halt.cancel();
    }
}
