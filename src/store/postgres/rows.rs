//! How values become columns, and back.

use serde::Serialize;
use serde_json::json;

use crate::{
    run::{
        Record, RunId, Total,
        session::{NewTurn, Session},
    },
    store::{
        Blob, Place, Result, StoreError,
        error::from_json,
        terms::{digest, label_terms},
    },
};

/// An id in a `bytea` column.
pub type Id = [u8; 16];

/// The `record` and `epoch` of the view `run_records`.
type RecordRow = (String, Option<i64>);

pub fn record((json, epoch): RecordRow) -> Result<Record> {
    let record: Record = from_json(json.as_bytes(), "run")?;
    // A claim raises the epoch without rewriting the record.
    let epoch = epoch.map_or(record.epoch, i64::unsigned_abs);
    Ok(Record { epoch, ..record })
}

pub fn expiry(record: &Record) -> Option<i64> {
    let settlement = record.settlement()?;
    Some(bigint(settlement.expiry.0))
}

/// A row of `sessions`, for `json_populate_record`.
pub fn session(session: &Session) -> Result<String> {
    to_json(&json!({
        "tenant": session.tenant,
        "id": session.id,
        "history": bytea(session.history.0),
        "revision": session.revision,
        "live_run": session.live_run.map(|run| bytea(run.0)),
        "made_for": session.made_for.map(|run| bytea(run.0)),
        "used": bigint(session.last_use().0),
        "terms": Vec::from_iter(label_terms(&session.tenant, &session.labels).into_iter().map(bytea)),
        "waiting_run": session.waiting_run().map(|run| bytea(run.0)),
        "body": to_json(session)?,
    }))
}

/// Rows of `turns`, likewise.
pub fn turns(turns: &[NewTurn]) -> Result<Vec<String>> {
    let row = |NewTurn { turn, .. }: &NewTurn| {
        to_json(&json!({
            "id": bytea(turn.id.0),
            "parent": turn.parent.map(|parent| bytea(parent.0)),
            "run": bytea(turn.id.run().0),
            "tenant": turn.tenant,
            "session_id": Some(&turn.session_id).filter(|id| !id.is_empty()),
            "body": to_json(turn)?,
        }))
    };
    turns.iter().map(row).collect()
}

/// A row of `totals`, likewise.
pub fn total(Total { bucket, counts }: &Total, writer: Id) -> Result<String> {
    let Place(hour, names) = bucket.into();
    to_json(&json!({
        "hour": bigint(hour.0),
        "names": bytea(names),
        "writer": bytea(writer),
        "bucket": to_json(bucket)?,
        "counts": counts,
    }))
}

fn bytea(id: impl AsRef<[u8]>) -> String {
    format!("\\x{}", hex::encode(id))
}

pub fn delivery_key(tenant: &str, fingerprint: &str) -> [u8; 20] {
    digest(&[tenant, fingerprint])
}

/// A blob's `holder`, `place` and `part`.
pub fn blob_key(blob: Blob) -> (Id, i64, i64) {
    match blob {
        Blob::Request(run) => (run.0, 0, 0),
        Blob::Output(id) => (
            id.update.run.0,
            bigint(id.update.sequence),
            // Above zero, which is the request's.
            (i64::from(id.update.mark) << 8 | i64::from(id.part)) + 1,
        ),
        Blob::History(turn, index) => (turn.0, bigint(index), 0),
    }
}

pub fn ids(runs: &[RunId]) -> Vec<Id> {
    runs.iter().map(|run| run.0).collect()
}

pub fn run_ids(rows: Vec<(Id,)>) -> Vec<RunId> {
    rows.into_iter().map(|(id,)| RunId(id)).collect()
}

/// Saturates: only bounds and positions that nothing stored has reached are ever larger.
pub fn bigint(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

/// An offset or a length within a `bytea`, which is below 1 GiB.
pub fn extent(number: impl TryInto<i64>) -> i32 {
    bigint(number).min((1 << 30) - 1) as i32
}

pub fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(|error| StoreError::Backend(error.into()))
}
