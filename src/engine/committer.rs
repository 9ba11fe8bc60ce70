//! Commits the changes of all runs together, and then shows them to readers.
//!
//! Waking a driver costs about as much as all its work on a delta. So a driver hands a commit over
//! and goes back to its upstream, and asks for the outcome only when it has the next one ready.

use std::{
    mem,
    sync::Arc,
    task::{Context, Poll, Waker},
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
/// The most that the store is given at once, which bounds how long it locks readers out.
const STORE_COMMITS: usize = 2_000;
/// A heavier commit goes alone, so that it holds up no other run.
const SHARED_WEIGHT: usize = 32 << 10;
/// So does any commit once the next batch weighs this much.
const BATCH_WEIGHT: usize = 2 << 20;

pub type Committed = Result<(), StoreError>;

pub struct Committer {
    next: Arc<Mutex<Batch>>,
    /// Rung for the first commit of a batch. Dropping it ends the task.
    doorbell: mpsc::Sender<()>,
}

#[derive(Default)]
struct Batch {
    commits: Vec<Commit>,
    errands: Vec<Errand>,
    weight: usize,
}

/// A driver's line to the committer, for one commit at a time.
pub struct Line {
    /// The run stays registered until its last commit is through.
    pub registration: Registration,
    log: Span,
    answer: Mutex<Answer>,
}

#[derive(Default)]
struct Answer {
    outcome: Option<Committed>,
    /// The driver, if it is waiting.
    asker: Option<Waker>,
}

/// Answers when it is dropped, so that not even a panic leaves a driver waiting.
struct Errand {
    line: Arc<Line>,
    began: Instant,
    outcome: Option<Committed>,
}

impl Committer {
    pub fn new(store: Arc<dyn Store>) -> Self {
        let (next, (doorbell, rings)) = (Arc::default(), mpsc::channel(1));
        tokio::spawn(commit_in_batches(store, Arc::clone(&next), rings));
        Self { next, doorbell }
    }

    fn send(&self, commit: Commit, errand: Errand) {
        let weight = commit.weight();
        if weight > SHARED_WEIGHT || commit.ends_turn().is_some() {
            return errand.go_alone(commit);
        }
        let mut batch = self.next.lock();
        if batch.weight > BATCH_WEIGHT {
            drop(batch);
            return errand.go_alone(commit);
        }
        batch.weight += weight;
        batch.commits.push(commit);
        batch.errands.push(errand);
        if batch.commits.len() == 1 {
            // If this fails, it is ringing already.
            let _ = self.doorbell.try_send(());
        }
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

    pub fn send(self: &Arc<Self>, commit: Commit) {
        let errand = Errand {
            line: Arc::clone(self),
            began: Instant::now(),
            outcome: None,
        };
        self.registration.engine.committer.send(commit, errand);
    }

    /// Ready once the commit is durable and readers have been told, or it has failed for good.
    pub fn poll_outcome(&self, task: &Context<'_>) -> Poll<Committed> {
        let mut answer = self.answer.lock();
        answer.asker = answer.outcome.is_none().then(|| task.waker().clone());
        answer.outcome.take().map_or(Poll::Pending, Poll::Ready)
    }
}

async fn commit_in_batches(
    store: Arc<dyn Store>,
    next: Arc<Mutex<Batch>>,
    mut rings: mpsc::Receiver<()>,
) {
    let mut batch = Batch::default();
    while rings.recv().await.is_some() {
        let began = Instant::now();
        batch.weight = 0;
        mem::swap(&mut batch, &mut next.lock());
        let is_streaming = batch.commits.iter().any(|commit| commit.record.is_none());
        let mut outcomes = Vec::new();
        for commits in batch.commits.chunks(STORE_COMMITS) {
            outcomes.extend(store.commit_each(commits).await);
        }

        let (now, times) = (Instant::now(), telemetry::commit_times());
        let asked = batch.commits.drain(..).zip(batch.errands.drain(..));
        for ((commit, errand), outcome) in asked.zip(outcomes) {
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
    fn succeed(mut self, entries: EncodedEntries) {
        self.line.registration.handle.tail.extend(entries);
        self.outcome = Some(Ok(()));
    }

    fn fail(mut self, error: StoreError) {
        self.outcome = Some(Err(error));
    }
}

impl Drop for Errand {
    fn drop(&mut self) {
        let abandoned = || Err(StoreError::Backend("a commit was abandoned".into()));
        let outcome = self.outcome.take().unwrap_or_else(abandoned);
        let has_failed = outcome.is_err();
        let answer = Answer {
            outcome: Some(outcome),
            asker: None,
        };
        let asked = mem::replace(&mut *self.line.answer.lock(), answer);
        if let Some(driver) = asked.asker {
            driver.wake();
        }
        // The driver may not be asking.
        if has_failed {
            self.line.registration.handle.halt.cancel();
        }
    }
}
