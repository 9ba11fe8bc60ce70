//! Where runs and sessions are kept.
//!
//! The comments on [`Store`] are its specification, and one conformance suite checks each
//! implementation against them.

pub mod archive;
mod filter;
mod location;
mod postgres;
mod replicas;
mod sled;

#[cfg(test)]
mod conformance;

use std::{error::Error, ops::Range};

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::join_all;
use serde::de::DeserializeOwned;

pub use self::{
    filter::{Filter, Term},
    location::Location,
    postgres::{ConnectError, IfAbsent, PostgresStore},
    replicas::{Admitted, Limits, News, Replicas},
    sled::{OpenError, SledStore},
};
use crate::{
    run::{BlobId, Changes, EncodedEntries, Entry, Record, RunId},
    session::{HistoryId, Session},
    time::Timestamp,
};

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
#[async_trait]
pub trait Store: Inventory + Send + Sync + 'static {
    /// Stores a new run, whose owner is the caller.
    ///
    /// Fails with [`StoreError::Conflict`] if its request id is taken or its session is not as
    /// expected, and with [`StoreError::Full`] while space is left only for live runs.
    async fn insert(&self, run: NewRun) -> Result<()>;

    /// Adds to a run.
    ///
    /// Fails with [`StoreError::Fenced`] unless `epoch` is the run's, the run is not finished, and
    /// the entries continue an unsealed journal. After any other error it is safe to try again.
    async fn commit(&self, commit: &Commit) -> Result<()>;

    /// Like a [`commit`](Self::commit) of each, all at once. A store may do that at less cost.
    async fn commit_each(&self, commits: &[Commit]) -> Vec<Result<()>> {
        join_all(commits.iter().map(|commit| self.commit(commit))).await
    }

    /// Makes the caller the owner, under a higher epoch, of unfinished runs whose owner is gone.
    /// Oldest first. A shared store gives only some at a time.
    async fn claim(&self) -> Result<Vec<Record>>;

    /// A run's record.
    async fn run(&self, id: RunId) -> Result<Option<Record>>;

    /// The run that holds a request id.
    async fn run_by_request(&self, tenant: &str, request_id: &str) -> Result<Option<Record>>;

    /// The entry that holds the update just after `after`, and those that follow until they
    /// [weigh](Entry::weight) `weight`. Lighter only at the end of the journal.
    async fn entries(&self, run: RunId, after: u64, weight: usize) -> Result<Vec<Entry>>;

    /// Resolves once another replica may have taken the journal past `after`, or sealed it. It can
    /// resolve for no reason.
    async fn grown(&self, run: RunId, after: u64);

    /// Part of a blob: at most `len` bytes from `offset`, and none from past its end.
    async fn read(&self, blob: Blob, offset: u64, len: usize) -> Result<Option<Slice>>;

    /// The start, at most `len` bytes, of each item of a history in `indexes`. It may stop early
    /// to bound its result, but not before the first item.
    async fn history(
        &self,
        history: HistoryId,
        indexes: Range<u64>,
        len: usize,
    ) -> Result<Vec<Slice>>;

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

    /// Removes a settled run with its request id, journal and blobs, and a session that was
    /// [made for it](Session::made_for). An absent run is no error; a live one is a conflict.
    async fn delete(&self, run: RunId) -> Result<()>;

    /// A session.
    async fn session(&self, tenant: &str, id: &str) -> Result<Option<Session>>;

    /// Removes a session and its history. An absent one is no error; one with a live run is a conflict.
    async fn delete_session(&self, tenant: &str, id: &str) -> Result<()>;

    /// Resolves, with the cause, if the store fails in a way that only reopening it can mend.
    async fn broken(&self) -> StoreError;

    /// The means to work with other replicas, if the store can have any.
    fn replicas(&self) -> Option<&dyn Replicas> {
        None
    }
}

/// What copying a store takes, beyond what serving from it does.
#[async_trait]
pub trait Inventory {
    /// Up to `limit` runs of any tenant, oldest first, from those newer than `after`.
    async fn runs(&self, after: Option<RunId>, limit: usize) -> Result<Vec<Record>>;

    /// Up to `limit` sessions of any tenant, from those that the store keeps behind `after`.
    async fn sessions(&self, after: Option<&Session>, limit: usize) -> Result<Vec<Session>>;

    /// Stores a session, or the next items of one that was stored so.
    async fn put_session(&self, change: &SessionChange) -> Result<()>;
}

/// The result of a store operation.
pub type Result<T, E = StoreError> = std::result::Result<T, E>;

/// Why a store operation did not happen.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum StoreError {
    #[error("the run has another owner, or is gone")]
    Fenced,
    #[error("another write came first")]
    Conflict,
    #[error("the store's disk is nearly full")]
    Full,
    #[error("the store holds a damaged {0}")]
    Damaged(&'static str),
    #[error("the store failed: {0}")]
    Backend(Box<dyn Error + Send + Sync>),
}

/// Parses a stored value, which is a damaged `what` if that fails.
fn from_json<T: DeserializeOwned>(json: &[u8], what: &'static str) -> Result<T> {
    serde_json::from_slice(json).map_err(|_| StoreError::Damaged(what))
}

/// A run to be stored.
pub struct NewRun {
    /// Its first record.
    pub record: Record,
    /// Its encoded [`Request`](crate::run::Request).
    pub request: Bytes,
    /// Its session, if it has one.
    pub session: Option<SessionClaim>,
}

/// Replaces a session, provided that nobody else has.
pub struct SessionClaim {
    /// The session as the caller read it.
    pub expected: Option<Session>,
    /// The session with its new live run.
    pub claimed: Session,
}

/// One atomic addition to a run.
pub struct Commit {
    /// The run.
    pub run: RunId,
    /// The epoch under which the caller owns it.
    pub epoch: u64,
    /// The record, if it changed.
    pub record: Option<Box<Record>>,
    /// The next entries of the journal.
    pub entries: EncodedEntries,
    /// The blobs that those entries refer to.
    pub payloads: Vec<(BlobId, Bytes)>,
    /// What changes in its session, in the commit that settles it.
    pub session: Option<Box<SessionChange>>,
}

impl Commit {
    /// The commit of `changes` by the owner that holds `run`.
    pub fn new(run: &Record, changes: &Changes) -> Self {
        Self {
            run: run.id,
            epoch: run.epoch,
            record: changes.record.clone(),
            entries: changes.entries.iter().map(Into::into).collect(),
            payloads: changes.blobs.clone(),
            session: None,
        }
    }

    /// About how many bytes it adds to the journal, with its payloads.
    pub fn weight(&self) -> usize {
        let payloads = self.payloads.iter().map(|(_, bytes)| bytes.len());
        let entries = self.entries.iter().map(|entry| entry.weight());
        entries.chain(payloads).sum()
    }

    /// Whether it seals the journal.
    pub fn settles(&self) -> bool {
        self.entries.last().is_some_and(|entry| entry.settles)
    }

    /// The run's record, if this settles a run that has a session.
    pub fn ends_turn(&self) -> Option<&Record> {
        let record = self.record.as_deref();
        record.filter(|record| self.settles() && !record.session_id.is_empty())
    }

    /// Every blob that it writes: the run's payloads and the session's items.
    pub fn blobs(&self) -> impl Iterator<Item = (Blob, &Bytes)> {
        let payloads = self
            .payloads
            .iter()
            .map(|(id, bytes)| (Blob::Output(*id), bytes));
        payloads.chain(self.session.iter().flat_map(|change| change.blobs()))
    }
}

/// A session at the end of a run.
pub struct SessionChange {
    /// The new session. Its `item_count` includes `items`.
    pub session: Session,
    /// The items at the end of its history.
    pub items: Vec<Bytes>,
}

impl SessionChange {
    /// Where in the history its items begin.
    pub fn first_index(&self) -> u64 {
        self.session.item_count - self.items.len() as u64
    }

    /// Its items, with their names.
    pub fn blobs(&self) -> impl Iterator<Item = (Blob, &Bytes)> {
        let names = (self.first_index()..).map(|index| Blob::History(self.session.history, index));
        names.zip(&self.items)
    }
}

/// A value that may be too large to read at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blob {
    /// A run's request.
    Request(RunId),
    /// A payload of a run's output.
    Output(BlobId),
    /// An item of a session's history, by index.
    History(HistoryId, u64),
}

/// Part of a blob.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slice {
    /// The bytes that were asked for.
    pub data: Bytes,
    /// The size of the whole blob.
    pub size: u64,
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

    /// Shows `visit` each entry of a journal in turn, until it ends or `visit` returns false.
    pub async fn scan(&self, run: RunId, mut visit: impl FnMut(&Entry) -> bool) -> Result<()> {
        const PAGE: usize = 1 << 20;
        let mut after = 0;
        loop {
            let mut weight = 0;
            for entry in self.entries(run, after, PAGE).await? {
                // A gap is a delete under way.
                if entry.first != after + 1 || !visit(&entry) {
                    return Ok(());
                }
                weight += entry.weight();
                after = entry.last();
            }
            if weight < PAGE {
                return Ok(());
            }
        }
    }
}
