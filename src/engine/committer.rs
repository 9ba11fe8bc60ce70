//! Commits the changes of all runs together, and then shows them to readers.
//!
//! Waking a driver costs about as much as all its work on a delta. So a driver hands a commit over
//! and goes back to its upstream, and asks for the outcome only when it has the next one ready.

use std::{mem, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep_until},
};
use tracing::Instrument;

use super::{driver::write_alone, line::Call};
use crate::{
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

struct Errand {
    call: Call,
    began: Instant,
}

impl Committer {
    pub fn new(store: Arc<dyn Store>) -> Self {
        let (next, (doorbell, rings)) = (Arc::default(), mpsc::channel(1));
        tokio::spawn(commit_in_batches(store, Arc::clone(&next), rings));
        Self { next, doorbell }
    }

    pub fn send(&self, commit: Commit, call: Call) {
        let began = Instant::now();
        let errand = Errand { call, began };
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
        for ((commit, mut errand), outcome) in asked.zip(outcomes) {
            match outcome {
                Ok(()) => {
                    times.record(now - errand.began);
                    errand.call.succeed(commit.entries);
                }
                Err(StoreError::Backend(_) | StoreError::Full) => errand.go_alone(commit),
                Err(error) => errand.call.fail(error),
            }
        }
        if is_streaming && began.elapsed() < COMMIT_PERIOD {
            sleep_until(began + COMMIT_PERIOD).await;
        }
    }
}

impl Errand {
    fn go_alone(self, commit: Commit) {
        let Self { mut call, began } = self;
        let log = call.line.caller.log.clone();
        let writing = async move {
            match write_alone(&call.line.caller.registration.engine, commit).await {
                Ok(entries) => {
                    telemetry::commit_times().record(began.elapsed());
                    call.succeed(entries);
                }
                Err(error) => call.fail(error),
            }
        };
        tokio::spawn(writing.instrument(log));
    }
}
