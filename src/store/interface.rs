//! What the engine needs of a store.

use std::{collections::BTreeSet, mem, slice};

use async_trait::async_trait;

use super::{
    deliveries::Deliveries,
    effects::Effects,
    error::{Result, StoreError},
    histories::Histories,
    replicas::Replicas,
    totals::Totals,
    writes::{Blob, Commit, NewRun, Slice},
};
use crate::{
    run::{
        Filter, Record, RunId,
        journal::EncodedEntry,
        session::{NewTurn, Session, Turn, TurnId},
    },
    time::Timestamp,
};

/// What the [next entries](Store#method.next_entries) of a journal weigh, unless they are its last.
pub const JOURNAL_PAGE: usize = 1 << 20;

/// Durable storage for runs and sessions.
///
/// Each write is atomic, and has survived a power cut by the time it returns. No read ever sees a
/// write before then, so whatever a reader is told can be named in a token.
///
/// A run's journal is a gapless series of updates, written by one owner at a time:
///
/// ```text
///   sequence   1   2   3 │ 4 │ 5   6 │ 7
///              └─entry───┴───┴───────┴─▲─ the next commit has to start here
/// ```
///
/// The update that settles the run seals the journal.
///
/// A store does no batching of its own. It takes many writes at once, gives them one sync or one
/// statement, and returns an outcome for each, in their order.
#[async_trait]
pub trait Store:
    Histories + Deliveries + Effects + Totals + Inventory + Send + Sync + 'static
{
    /// Stores new runs, whose owner is the caller.
    ///
    /// One fails with [`StoreError::Conflict`] if its request id is taken or its session is not as
    /// expected, and with [`StoreError::Full`] while space is left only for live runs.
    async fn insert_each(&self, runs: Vec<NewRun>) -> Vec<Result<()>>;

    /// Adds to runs.
    ///
    /// A commit fails with [`StoreError::Fenced`] unless `epoch` is its run's, the run is not finished,
    /// and the entries continue an unsealed journal. After any other error it is safe to try again.
    async fn commit_each(&self, commits: &[Commit]) -> Vec<Result<()>>;

    /// Makes the caller the owner, under a higher epoch, of unfinished runs whose owner is gone.
    /// Oldest first. A shared store gives only some at a time. A run whose record cannot be read is
    /// logged and left out.
    async fn claim(&self) -> Result<Vec<Claimed>>;

    /// A run's record.
    async fn run(&self, id: RunId) -> Result<Option<Record>>;

    /// The run that holds a request id.
    async fn run_by_request(&self, tenant: &str, request_id: &str) -> Result<Option<Record>>;

    /// The entry that holds the update just after `after`, and those that follow until they
    /// [weigh](EncodedEntry::weight) `weight`. Lighter only at the end of the journal.
    async fn entries(&self, run: RunId, after: u64, weight: usize) -> Result<Vec<EncodedEntry>>;

    /// Resolves once another replica may have taken the journal past `after`, or sealed it. It can
    /// resolve for no reason.
    async fn grown(&self, run: RunId, after: u64);

    /// Part of a blob: at most `len` bytes from `offset`, and none from past its end.
    async fn read(&self, blob: Blob, offset: u64, len: usize) -> Result<Option<Slice>>;

    /// Up to `limit` runs that match, newest first, from those older than `before`. The time this
    /// takes does not grow with the runs that match no part of the filter.
    async fn list(
        &self,
        filter: &Filter,
        before: Option<RunId>,
        limit: usize,
    ) -> Result<Vec<Record>>;

    /// Up to `limit` runs whose retention has ended by `now`.
    async fn expired(&self, now: Timestamp, limit: usize) -> Result<Vec<RunId>>;

    /// Removes settled runs, each with its request id, journal and blobs, and a session that was
    /// [made for it](Session::made_for). An absent run is no error; a live one is a conflict.
    async fn delete_each(&self, runs: &[RunId], removal: Removal) -> Vec<Result<()>>;

    /// Resolves, with the cause, if the store fails in a way that only reopening it can mend.
    async fn broken(&self) -> StoreError;

    /// The means to work with other replicas, if the store can have any.
    fn replicas(&self) -> Option<&dyn Replicas> {
        None
    }

    /// [Inserts](Self::insert_each) one run.
    #[cfg(test)]
    async fn insert(&self, run: NewRun) -> Result<()> {
        self.insert_each(vec![run]).await.into_iter().collect()
    }

    /// [Commits](Self::commit_each) to one run.
    async fn commit(&self, commit: &Commit) -> Result<()> {
        self.commit_each(slice::from_ref(commit))
            .await
            .into_iter()
            .collect()
    }

    /// [Deletes](Self::delete_each) one run.
    #[cfg(test)]
    async fn delete(&self, run: RunId) -> Result<()> {
        self.delete_each(&[run], Removal::Deletion)
            .await
            .into_iter()
            .collect()
    }
}

/// What copying a store takes, beyond what serving from it does.
#[async_trait]
pub trait Inventory {
    /// Up to `limit` runs of any tenant, oldest first, from those newer than `after`.
    async fn runs(&self, after: Option<RunId>, limit: usize) -> Result<Vec<Record>>;

    /// Up to `limit` sessions of any tenant, from those that the store keeps behind `after`.
    async fn sessions(&self, after: Option<&Session>, limit: usize) -> Result<Vec<Session>>;

    /// Up to `limit` turns of any tenant, in the order of their ids, from those behind `after`.
    async fn turns(&self, after: Option<TurnId>, limit: usize) -> Result<Vec<Turn>>;

    /// All that the store still has a name for, however damaged it is.
    async fn survey(&self) -> Result<Survey>;

    /// Stores a turn, or the next items of one that was stored so. Pruning will look at it.
    async fn put_turn(&self, turn: &NewTurn) -> Result<()>;
}

/// What a damaged store may still hold.
#[derive(Default)]
#[allow(missing_docs)]
pub struct Survey {
    pub runs: BTreeSet<RunId>,
    pub turns: BTreeSet<TurnId>,
    pub sessions: Vec<Session>,
    /// Whether something could not even be named.
    pub has_gaps: bool,
}

/// What to do about a store that does not exist yet.
#[derive(Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum IfAbsent {
    Create,
    Fail,
}

/// A run that has a new owner.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claimed {
    /// Its record, with the new epoch.
    pub record: Record,
    /// The sequence at which its journal ends.
    pub end: u64,
}

/// Why runs are removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Removal {
    /// Someone asked for it, so a turn that no session has goes too.
    Deletion,
    /// Their time is up, and their turns stay for as long as they are in use.
    Expiry,
}

impl dyn Store {
    /// Lets other replicas take over at once. If they cannot be told, they wait for the lease.
    pub async fn close(&self) {
        if let Some(replicas) = self.replicas()
            && let Err(error) = replicas.leave().await
        {
            tracing::warn!(%error, "the lease is left to run out");
        }
    }

    /// All of a blob that has to exist.
    pub async fn read_whole(&self, blob: Blob) -> Result<Vec<u8>> {
        // In pieces, so that no single read holds up the store for long.
        const PIECE: usize = 2 << 20;
        let mut whole = Vec::new();
        loop {
            let slice = self.read(blob, whole.len() as u64, PIECE).await?;
            let slice = slice.ok_or(StoreError::Damaged("blob"))?;
            whole.reserve_exact((slice.size as usize).saturating_sub(whole.len()));
            whole.extend_from_slice(&slice.data);
            if slice.data.is_empty() || whole.len() as u64 >= slice.size {
                return Ok(whole);
            }
        }
    }

    /// The next entries of a journal, from the one that begins just after `after`. Empty at its
    /// end, and at a gap, which is a delete under way.
    pub async fn next_entries(&self, run: RunId, after: u64) -> Result<Vec<EncodedEntry>> {
        let (mut end, entries) = (after, self.entries(run, after, JOURNAL_PAGE).await?);
        let continues =
            |entry: &EncodedEntry| mem::replace(&mut end, entry.last) + 1 == entry.first;
        Ok(entries.into_iter().take_while(continues).collect())
    }
}
