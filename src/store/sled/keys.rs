//! The layout of the key space.
//!
//! A key is a tag byte and fields of fixed length, with numbers in big-endian order. Names that
//! users choose are hashed, so that no key is the prefix of another.

use std::collections::BTreeMap;

use crate::{
    run::{Filter, RunId, session::HistoryId},
    store::{
        Blob,
        terms::{Term, digest, terms},
    },
    time::Timestamp,
};

pub type Key = Vec<u8>;

/// Writes that are not yet in the tree. `None` removes a key.
pub type Writes = BTreeMap<Key, Option<Vec<u8>>>;

/// → the format version.
pub const FORMAT: &[u8] = b"#format";
/// → bytes that deletions freed inside sled's file and that writes have not yet used again.
pub const REUSABLE: &[u8] = b"#reusable";
/// → the first segment of the [log](super::log) that may have writes which sled has not.
pub const CHECKPOINT: &[u8] = b"#checkpoint";
/// The prefix of every [`record`].
pub const RECORDS: &[u8] = b"r";
/// The prefix of every [`session`].
pub const SESSIONS: &[u8] = b"s";
/// Then a run id → nothing. The runs that need an owner.
pub const UNFINISHED: &[u8] = b"u";
/// Then a time and a run id → nothing.
pub const EXPIRY: &[u8] = b"x";
/// Then a prefix → nothing. Everything under that prefix is still to be removed.
pub const TRASH: &[u8] = b"t";

/// → the record, in JSON.
pub fn record(run: RunId) -> Key {
    [RECORDS, &run.0].concat()
}

/// → the run's id.
pub fn request_id(tenant: &str, request_id: &str) -> Key {
    [b"q", &digest(&[tenant, request_id])[..]].concat()
}

pub fn unfinished(run: RunId) -> Key {
    [UNFINISHED, &run.0].concat()
}

pub fn expiry(time: Timestamp, run: RunId) -> Key {
    [EXPIRY, &time.0.to_be_bytes(), &run.0].concat()
}

pub fn trash(prefix: &[u8]) -> Key {
    [TRASH, prefix].concat()
}

/// The prefix of a run's request, journal and blobs.
pub fn contents(run: RunId) -> Key {
    [b"c", &run.0[..]].concat()
}

/// The prefix of a run's entries.
pub fn journal(run: RunId) -> Key {
    [&contents(run)[..], b"j"].concat()
}

/// → entries in protobuf, each after its length. Keyed by their last sequence, so that a resume is
/// one forward scan.
pub fn entries(run: RunId, last: u64) -> Key {
    [&journal(run)[..], &last.to_be_bytes()].concat()
}

/// → the session, in JSON.
pub fn session(tenant: &str, id: &str) -> Key {
    [SESSIONS, &digest(&[tenant, id])].concat()
}

/// The prefix of a session's items.
pub fn history(history: HistoryId) -> Key {
    [b"h", &history.0[..]].concat()
}

/// → the blob's bytes.
pub fn blob(blob: Blob) -> Key {
    match blob {
        Blob::Request(run) => [&contents(run)[..], b"a"].concat(),
        Blob::Output(id) => {
            let (sequence, mark) = (
                id.update.sequence.to_be_bytes(),
                id.update.mark.to_be_bytes(),
            );
            [
                &contents(id.update.run)[..],
                b"b",
                &sequence,
                &mark,
                &[id.part],
            ]
            .concat()
        }
        Blob::History(id, index) => [&history(id)[..], &index.to_be_bytes()].concat(),
    }
}

/// The prefix of one index for each condition of `filter`. Then a run id → nothing.
pub fn indexes(filter: &Filter) -> Vec<Key> {
    let index = |term: Term| [b"i", &term[..]].concat();
    terms(filter).into_iter().map(index).collect()
}

pub fn indexed(index: &[u8], run: RunId) -> Key {
    [index, &run.0].concat()
}

/// The run id that a key ends in.
pub fn last_run_id(key: &[u8]) -> Option<RunId> {
    key.last_chunk().copied().map(RunId)
}
