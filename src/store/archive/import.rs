//! From a file to a store.

use std::{mem, path::Path};

use anyhow::ensure;
use bytes::Bytes;
use prost::Message;
use tokio::{fs::File, io::AsyncRead};

use super::{
    Count, IMPORTING, ensure_stopped,
    file::{Frame, Reader, RunPart, SessionPart, TurnPart},
};
use crate::{
    run::{
        Record, State,
        journal::EncodedEntry,
        session::{HistoryId, NewTurn, Session, Turn},
    },
    store::{Commit, NewRun, Place, Store},
    time::Timestamp,
};

/// Runs are stored together, so that they share syncs, until there are this many or this many bytes.
const BATCH_RUNS: usize = 64;
const BATCH_SIZE: usize = 1 << 20;

/// Fills an empty store from a file. Nothing is stored unless all of the file is sound.
pub async fn import_file(store: &dyn Store, path: &Path) -> anyhow::Result<Count> {
    // A pipe can be read only once.
    if path.is_file() {
        let mut file = Reader::begin(File::open(path).await?).await?;
        while !matches!(file.next().await?, Frame::End(())) {}
    }
    import(store, File::open(path).await?).await
}

/// Fills an empty store from a stream. What a failure leaves there cannot be served.
pub async fn import(store: &dyn Store, from: impl AsyncRead + Unpin) -> anyhow::Result<Count> {
    ensure_stopped(store).await?;
    let is_empty = store.runs(None, 1).await?.is_empty()
        && store.sessions(None, 1).await?.is_empty()
        && (store.totals(Place::before(Timestamp(0)), 1).await?).is_empty();
    ensure!(is_empty, "the store is not empty; name a new one");
    let file = Reader::begin(from).await?;

    let (tenant, id) = IMPORTING;
    let marker = Session::new(tenant, id, HistoryId([0; 16]), Timestamp::now());
    store.change_session(None, &marker.into()).await?;
    let count = copy(store, file).await?;
    store.delete_session(tenant, id).await?;
    Ok(count)
}

async fn copy(
    store: &dyn Store,
    mut file: Reader<impl AsyncRead + Unpin>,
) -> anyhow::Result<Count> {
    let (mut count, mut batch, mut size) = (Count::default(), Vec::new(), 0);
    loop {
        match file.next().await? {
            Frame::Run(part) => {
                count.runs += u64::from(part.is_last);
                size += part.encoded_len();
                // A run's next part has to wait for this one.
                let is_due = !part.is_last || size >= BATCH_SIZE || batch.len() + 1 == BATCH_RUNS;
                batch.push(part);
                if is_due {
                    store_runs(store, mem::take(&mut batch)).await?;
                    size = 0;
                }
            }
            Frame::Turn(TurnPart { turn, items }) => {
                store_turn(store, serde_json::from_str(&turn)?, items).await?;
            }
            Frame::Session(SessionPart { session, items }) => {
                let session: Session = serde_json::from_str(&session)?;
                if let Some(turn) = session.released_turn().filter(|_| !items.is_empty()) {
                    store_turn(store, turn, items).await?;
                }
                let so_far = store.session(&session.tenant, &session.id).await?;
                count.sessions += u64::from(so_far.is_none());
                store
                    .change_session(so_far.as_ref(), &session.into())
                    .await?;
            }
            Frame::Effect(json) => store.put_effects(&[serde_json::from_str(&json)?]).await?,
            Frame::Totals(json) => {
                store
                    .put_totals(&serde_json::from_str::<Vec<_>>(&json)?)
                    .await?
            }
            Frame::End(()) => break,
        }
    }
    store_runs(store, batch).await?;
    Ok(count)
}

async fn store_turn(store: &dyn Store, turn: Turn, items: Vec<Bytes>) -> anyhow::Result<()> {
    ensure!(
        items.len() as u64 <= turn.summary.item_count,
        "it is damaged"
    );
    Ok(store.put_turn(&NewTurn { turn, items }).await?)
}

/// Writes runs the way their drivers did: each is live until its last part.
async fn store_runs(store: &dyn Store, parts: Vec<RunPart>) -> anyhow::Result<()> {
    let (mut runs, mut commits) = (Vec::new(), Vec::new());
    for part in parts {
        let record: Record = serde_json::from_str(&part.record)?;
        runs.extend(part.request.map(|request| NewRun {
            record: Record {
                state: State::Queued,
                ..record.clone()
            },
            request,
            session: None,
            is_undelivered: false,
        }));
        let entries = part.entries.iter().map(|it| EncodedEntry::from_stored(it));
        let blobs = part
            .blobs
            .into_iter()
            .map(|blob| Ok((blob.id.parse()?, blob.data)));
        commits.push(Commit {
            entries: entries.collect::<Result<_, _>>()?,
            payloads: blobs.collect::<anyhow::Result<_>>()?,
            record: part.is_last.then(|| record.clone().into()),
            ..Commit::new(&record)
        });
    }
    store
        .insert_each(runs)
        .await
        .into_iter()
        .try_for_each(|it| it)?;
    Ok(store
        .commit_each(&commits)
        .await
        .into_iter()
        .try_for_each(|it| it)?)
}
