//! What is written to a store, and the blobs that are read back.

use std::sync::Arc;

use bytes::Bytes;

use super::effects::Effect;
use crate::run::{
    Record, RunId, Total,
    journal::{BlobId, EncodedEntry},
    session::{NewTurn, Session, Span, Turn, TurnId},
};

/// A run to be stored.
pub struct NewRun {
    /// Its first record.
    pub record: Record,
    /// Its encoded [`Request`](crate::run::Request).
    pub request: Bytes,
    /// Its session, if it has one.
    pub session: Option<SessionClaim>,
    /// Whether a repeat of its request may [take it over](super::Deliveries).
    pub is_undelivered: bool,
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
    /// What falls due with it.
    pub effects: Vec<Effect>,
    /// What it adds to the totals.
    pub total: Option<Box<Total>>,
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
            effects: Vec::new(),
            total: None,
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

/// A session as it is to be.
pub struct SessionChange {
    /// The new session.
    pub session: Session,
    /// The turns that it has gained.
    pub turns: Vec<NewTurn>,
    /// The item of its history that is to be emptied. A run removes none.
    pub removed: Option<Blob>,
}

impl From<Session> for SessionChange {
    fn from(session: Session) -> Self {
        Self {
            session,
            turns: Vec::new(),
            removed: None,
        }
    }
}

impl SessionChange {
    /// Its session and its turns, for a store that writes their items beforehand.
    pub(super) fn without_items(&self) -> (Session, Vec<Turn>) {
        let turns = self.turns.iter().map(|new| new.turn.clone());
        (self.session.clone(), turns.collect())
    }

    /// The items of its turns, with their names.
    pub fn blobs(&self) -> impl Iterator<Item = (Blob, &Bytes)> {
        self.turns.iter().flat_map(items_of)
    }
}

/// The items of a turn, with their names.
pub fn items_of(NewTurn { turn, items }: &NewTurn) -> impl Iterator<Item = (Blob, &Bytes)> {
    let first = turn.summary.item_count.saturating_sub(items.len() as u64);
    (first..)
        .map(|index| Blob::History(turn.id, index))
        .zip(items)
}

/// A value that may be too large to read at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Blob {
    /// A run's request.
    Request(RunId),
    /// A payload of a run's output.
    Output(BlobId),
    /// An item of a turn, by its index in the history.
    History(TurnId, u64),
}

impl Blob {
    /// The items of a span.
    pub(super) fn all_in(span: &Span) -> impl Iterator<Item = Self> {
        (span.indexes.clone()).map(|index| Self::History(span.turn, index))
    }
}

/// Part of a blob.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slice {
    /// The bytes that were asked for.
    pub data: Bytes,
    /// The size of the whole blob.
    pub size: u64,
}
