//! The layout of the key space.
//!
//! A key is a tag byte and fields of fixed length, with numbers in big-endian order. Names that
//! users choose are hashed, so that no key is the prefix of another.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    run::{
        Damaged, Filter, Record, RunId,
        session::{Session, TurnId},
    },
    store::{
        Blob, EffectId, Place,
        terms::{Term, digest, label_terms, terms},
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
/// → the oldest segment that the log has to have. Format 2 lacks it.
pub const LOG_START: &[u8] = b"#log_start";
/// → the [sum](super::census) over most other keys. Format 2 lacks it.
pub const CENSUS: &[u8] = b"#census";
/// The prefix of all [`contents`].
pub const CONTENTS: &[u8] = b"c";
/// The prefix of all [`items`].
pub const ITEMS: &[u8] = b"h";
/// The prefix of every [`record`].
pub const RECORDS: &[u8] = b"r";
/// The prefix of every [`session`].
pub const SESSIONS: &[u8] = b"s";
/// The prefix of every [`turn`].
pub const TURNS: &[u8] = b"n";
/// Then a turn's id → nothing. The turns that have lost a use.
pub const TURNS_TO_CHECK: &[u8] = b"k";
/// Then a run id → nothing. The runs that need an owner.
pub const UNFINISHED: &[u8] = b"u";
/// Then a time and a run id → nothing.
pub const EXPIRY: &[u8] = b"x";
/// The prefix of every [`effect`].
pub const EFFECTS: &[u8] = b"e";
/// Then a time and an effect's id → nothing.
pub const EFFECTS_DUE: &[u8] = b"w";
/// Then a [place](session_place) → nothing. The sessions that have no live run.
pub const IDLE_SESSIONS: &[u8] = b"o";
/// The prefix of every [`total`].
pub const TOTALS: &[u8] = b"g";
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
    [CONTENTS, &run.0].concat()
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

/// → the turn, in JSON.
pub fn turn(turn: TurnId) -> Key {
    [TURNS, &turn.0].concat()
}

/// The prefix of a turn's items.
pub fn items(turn: TurnId) -> Key {
    [ITEMS, &turn.0].concat()
}

/// The prefix of a session's turns. Then a turn's id → nothing.
pub fn turns_of(tenant: &str, session_id: &str) -> Key {
    [b"m", &digest(&[tenant, session_id])[..]].concat()
}

/// The prefix of what continues a turn. Then the id of a run or a turn → nothing.
pub fn children(parent: TurnId) -> Key {
    [b"p", &parent.0[..]].concat()
}

/// The prefix of the sessions that go on from an upstream's response. Then a history's id → nothing.
pub fn followers(response_id: &str) -> Key {
    [b"f", &digest(&[response_id])[..]].concat()
}

/// The prefix of a tenant's runs that wait for an answer. Then a run id → nothing.
fn unanswered(tenant: &str) -> Key {
    [b"a", &digest(&[tenant])[..]].concat()
}

/// The prefix of all a tenant's sessions, and then of those with each label. Then a [place](session_place) → nothing.
pub fn session_indexes(tenant: &str, labels: &BTreeMap<String, String>) -> Vec<Key> {
    let terms = [digest(&[tenant])]
        .into_iter()
        .chain(label_terms(tenant, labels));
    terms.map(|term| [b"l", &term[..]].concat()).collect()
}

/// When a session was last used, and what its key ends in.
pub fn session_place(tenant: &str, id: &str, used: Timestamp) -> Key {
    [&used.0.to_be_bytes()[..], &digest(&[tenant, id])].concat()
}

/// The session that a key which ends in a [place](session_place) is about.
pub fn session_at(key: &[u8]) -> Result<Key, Damaged> {
    let name: &Term = key.last_chunk().ok_or(Damaged("index"))?;
    Ok([SESSIONS, name].concat())
}

/// The empty keys by which a session is found.
pub fn session_markers(session: &Session) -> BTreeSet<Key> {
    let Session { tenant, id, .. } = session;
    let place = session_place(tenant, id, session.last_use());
    let idle = session.live_run.is_none().then(|| IDLE_SESSIONS.to_vec());
    let followed = session.summary.followed_response();
    (session_indexes(tenant, &session.labels)
        .into_iter()
        .chain(idle))
    .map(|prefix| [prefix, place.clone()].concat())
    .chain(followed.map(|id| under(&followers(&id), session.history.0)))
    .chain((session.waiting_run()).map(|run| under(&unanswered(tenant), run.0)))
    .collect()
}

/// → the effect, in JSON.
pub fn effect(id: EffectId) -> Key {
    [EFFECTS, &id].concat()
}

pub fn effect_due(time: Timestamp, id: EffectId) -> Key {
    [EFFECTS_DUE, &time.0.to_be_bytes(), &id].concat()
}

/// → the total, in JSON.
pub fn total(Place(hour, names): Place) -> Key {
    [TOTALS, &hour.0.to_be_bytes(), &names].concat()
}

/// The prefix of a request's undelivered runs. Then a run id → its last attachment, in JSON.
pub fn deliveries(tenant: &str, fingerprint: &str) -> Key {
    [b"d", &digest(&[tenant, fingerprint])[..]].concat()
}

pub fn delivery(run: &Record) -> Key {
    under(&deliveries(&run.tenant, &run.fingerprint), run.id.0)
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
        Blob::History(id, index) => [&items(id)[..], &index.to_be_bytes()].concat(),
    }
}

/// The prefix of one index for each condition of `filter`. Then a run id → nothing.
pub fn indexes(filter: &Filter) -> Vec<Key> {
    let index = |term: Term| [b"i", &term[..]].concat();
    let unanswered = filter.is_unanswered.then(|| unanswered(&filter.tenant));
    (terms(filter).into_iter().map(index).chain(unanswered)).collect()
}

/// The key for the id of a run or a turn under `prefix`.
pub fn under(prefix: &[u8], id: [u8; 16]) -> Key {
    [prefix, &id].concat()
}

/// The id of a run or a turn that a key ends in.
pub fn last_id(key: &[u8]) -> Result<[u8; 16], Damaged> {
    key.last_chunk().copied().ok_or(Damaged("id"))
}
