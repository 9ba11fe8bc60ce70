//! What is written to a store.

use std::sync::Arc;

use bytes::Bytes;

use crate::run::{
    Record, RunId,
    journal::{BlobId, EncodedEntry},
    session::{HistoryId, Session},
};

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
    pub entries: Arc<[EncodedEntry]>,
    /// The blobs that those entries refer to.
    pub payloads: Vec<(BlobId, Bytes)>,
    /// What changes in its session, in the commit that settles it.
    pub session: Option<Box<SessionChange>>,
}

impl Commit {
    /// A commit with nothing in it yet, by the owner that holds `run`.
    pub fn new(run: &Record) -> Self {
        Self {
            run: run.id,
            epoch: run.epoch,
            record: None,
            entries: Arc::default(),
            payloads: Vec::new(),
            session: None,
        }
    }

    /// About how many bytes it writes.
    pub fn weight(&self) -> usize {
        let blobs = self.blobs().map(|(_, bytes)| bytes.len());
        self.entries
            .iter()
            .map(EncodedEntry::weight)
            .chain(blobs)
            .sum()
    }

    /// Whether it seals the journal.
    pub fn settles(&self) -> bool {
        self.entries.last().is_some_and(|entry| entry.settles)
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Blob {
    /// A run's request.
    Request(RunId),
    /// A payload of a run's output.
    Output(BlobId),
    /// An item of a session's history, by index.
    History(HistoryId, u64),
}
