//! What a store adds when several replicas share it.

use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::watch;

use super::{error::Result, writes::NewRun};
use crate::run::{Admitted, Keep, Limits, Load, Record, RunId};

/// How the replicas of one store divide its runs and slots, as one of them sees it.
///
/// Each answer describes the present rather than a change, so a lost one costs only time.
#[async_trait]
pub trait Replicas: Send + Sync {
    /// Like [`Store::insert_each`](super::Store::insert_each), within limits that count the runs of
    /// all replicas. A run that has to queue is stored with `wait_reason`, unless it has one.
    async fn admit_each(
        &self,
        runs: Vec<NewRun>,
        limits: &Limits,
        wait_reason: &str,
    ) -> Vec<Result<Admitted>>;

    /// Gives free slots to queued runs, whoever owns them. Tenants take turns.
    async fn fill_slots(&self, limits: &Limits) -> Result<()>;

    /// Takes back the slot or the place of a run that is this replica's, and queues it at the upstream
    /// that `run` names, whatever the limits are. Returns whether it has a slot there at once.
    async fn requeue(&self, run: &Record, limits: &Limits) -> Result<bool>;

    /// The load of each tenant that has runs at an upstream.
    async fn loads(&self) -> Result<Vec<Load>>;

    /// Asks a run's owner, present or future, to cancel it. The first such request counts.
    async fn ask_to_cancel(&self, run: RunId, keep: Keep) -> Result<()>;

    /// What this replica has to act on.
    async fn news(&self) -> Result<News>;

    /// The unfinished runs that this replica owns, and can read.
    async fn owned(&self) -> Result<Vec<RunId>>;

    /// Lets any replica [claim](super::Store::claim) these runs, if they are this one's.
    async fn release(&self, runs: &[RunId]) -> Result<()>;

    /// Ends this replica's lease for good, which releases all its runs.
    async fn leave(&self) -> Result<()>;

    /// Whether another replica holds a lease.
    async fn has_others(&self) -> Result<bool>;

    /// How many replicas held a lease when this one last renewed its own.
    fn count(&self) -> u32;

    /// How long a silent replica keeps its runs.
    fn lease(&self) -> Duration;

    /// Whether the store can be reached.
    fn contact(&self) -> watch::Receiver<bool>;
}

/// What a replica has to act on.
#[derive(Debug, Default)]
pub struct News {
    /// Its runs that have a slot and no generation yet.
    pub granted: Vec<RunId>,
    /// Its live runs that a caller has cancelled.
    pub cancelled: Vec<(RunId, Keep)>,
    /// Whether there are runs to be claimed.
    pub has_orphans: bool,
}
