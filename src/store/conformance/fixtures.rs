//! Runs and writes for the cases to use.

use std::ops::Range;

use bytes::Bytes;
use rand::{Rng, SeedableRng, rngs::SmallRng};

use crate::{
    run::{
        Outcome, Record, RunId, Settlement, State, Token,
        journal::{BlobId, Delta, EncodedEntry, Entry, Kind, Settled},
        session::{Chain, HistoryId, NewTurn, Session, Turn, TurnId},
    },
    store::{Blob, Commit, ItemReader, NewRun, Removal, SessionChange, Slice, Store},
    time::Timestamp,
};

pub const MARK: u32 = 0xfeed_beef;
pub const EXPIRY: Timestamp = Timestamp(5_000_000);

/// Asserts that a store operation fails with this [`StoreError`](crate::store::StoreError).
macro_rules! assert_refused {
    ($result:expr, $error:ident) => {
        match $result {
            Err($crate::store::StoreError::$error) => {}
            other => panic!("expected {}, got {other:?}", stringify!($error)),
        }
    };
}
pub(crate) use assert_refused;

/// Bytes that differ with their number and position, and do not compress.
pub fn noise(len: usize) -> Bytes {
    let mut bytes = vec![0; len];
    SmallRng::seed_from_u64(len as u64).fill_bytes(&mut bytes);
    bytes.into()
}

pub fn new_run(record: &Record) -> NewRun {
    NewRun {
        record: record.clone(),
        request: Bytes::from_static(b"{}"),
        session: None,
        is_undelivered: false,
    }
}

pub async fn insert(store: &dyn Store, record: Record) -> Record {
    store.insert(new_run(&record)).await.unwrap();
    record
}

pub fn new_session(id: &str) -> Session {
    Session::new("", id, HistoryId(RunId::generate().0), Timestamp(1))
}

pub fn filled(mut turn: Turn, items: &[Bytes]) -> NewTurn {
    turn.summary.item_count += items.len() as u64;
    let items = items.to_vec();
    NewTurn { turn, items }
}

/// Adds the turn of `run` to a session.
pub fn with_turn(mut session: Session, run: RunId, items: &[Bytes]) -> SessionChange {
    let turn = filled(session.next_turn(TurnId::of(run)), items);
    let turns = session.add(turn, None, Timestamp(2));
    SessionChange {
        turns,
        ..session.into()
    }
}

/// The start of each of those items of a history, which has to have them all.
pub async fn items(
    store: &dyn Store,
    chain: &Chain,
    indexes: Range<u64>,
    len: usize,
) -> Vec<Slice> {
    let (mut reader, mut items) = (ItemReader::new(store, chain, indexes, len), Vec::new());
    while let Some((_, item)) = reader.next().await.unwrap() {
        items.push(item);
    }
    assert!(reader.is_done());
    items
}

/// Whether the store has a turn, which it has to have with its first item or not at all.
pub async fn has_turn(store: &dyn Store, turn: &Turn) -> bool {
    let first = store
        .read(Blob::History(turn.id, turn.first_index), 0, 1)
        .await;
    let stored = store.turn(turn.id).await.unwrap();
    assert_eq!(first.unwrap().is_some(), stored.is_some());
    stored.is_some()
}

pub async fn expire(store: &dyn Store, run: RunId) {
    let outcomes = store.delete_each(&[run], Removal::Expiry).await;
    assert!(matches!(outcomes[..], [Ok(())]));
    prune(store).await;
}

pub async fn prune(store: &dyn Store) {
    while store.prune_turns(2).await.unwrap() {}
}

pub fn entry(first: u64, kinds: impl IntoIterator<Item = Kind>) -> EncodedEntry {
    EncodedEntry::from(&Entry {
        first,
        mark: MARK,
        attempt: 1,
        cursor: Some(first * 2),
        updates: kinds.into_iter().map(Into::into).collect(),
    })
}

pub fn deltas(first: u64, texts: &[&str]) -> EncodedEntry {
    let delta = |text: &&str| Delta {
        text: (*text).to_owned(),
        ..Delta::default()
    };
    entry(first, texts.iter().map(delta).map(Kind::Delta))
}

pub fn blob_id(run: RunId, sequence: u64) -> BlobId {
    let mark = MARK;
    let update = Token {
        run,
        sequence,
        mark,
    };
    BlobId { update, part: 0 }
}

pub fn append(record: &Record, entries: impl Into<Vec<EncodedEntry>>) -> Commit {
    Commit {
        entries: entries.into().into(),
        ..Commit::new(record)
    }
}

/// Stores `record` as it now stands.
pub fn rewrite(record: &Record) -> Commit {
    let mut commit = append(record, []);
    commit.record = Some(record.clone().into());
    commit
}

/// Settles `record`, and returns the commit that says so in the update `sequence`.
pub fn settle(record: &mut Record, sequence: u64, outcome: Outcome, expiry: Timestamp) -> Commit {
    record.state = State::Settled(Settlement {
        outcome,
        time: Timestamp(2_000),
        expiry,
    });
    let mut commit = rewrite(record);
    let settled = Kind::Settled(Box::new(Settled::new(record, None)));
    commit.entries = [entry(sequence, [settled])].into();
    commit
}

pub fn complete(record: &mut Record, sequence: u64) -> Commit {
    settle(record, sequence, Outcome::Completed, EXPIRY)
}

pub async fn journal(store: &(dyn Store + 'static), run: RunId) -> Vec<EncodedEntry> {
    let mut entries = Vec::new();
    loop {
        let after = entries.last().map_or(0, |entry: &EncodedEntry| entry.last);
        let next = store.next_entries(run, after).await.unwrap();
        if next.is_empty() {
            return entries;
        }
        entries.extend(next);
    }
}
