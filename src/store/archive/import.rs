//! From a file to a store.

use std::{mem, path::Path};

use anyhow::ensure;
use prost::Message;
use tokio::{fs::File, io::AsyncRead};

use super::{
    Count, IMPORTING, ensure_stopped,
    file::{Frame, Reader, RunPart, SessionPart},
};
use crate::{
    run::{
        Record, State,
        journal::EncodedEntry,
        session::{HistoryId, Session},
    },
    store::{Commit, NewRun, SessionChange, Store},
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
    let is_empty =
        store.runs(None, 1).await?.is_empty() && store.sessions(None, 1).await?.is_empty();
    ensure!(is_empty, "the store is not empty; name a new one");
    let file = Reader::begin(from).await?;

    let marker = SessionChange {
        session: Session::new(
            IMPORTING.0,
            IMPORTING.1,
            HistoryId([0; 16]),
            Timestamp::now(),
        ),
        items: Vec::new(),
    };
    store.put_session(&marker).await?;
    let count = copy(store, file).await?;
    store.delete_session(IMPORTING.0, IMPORTING.1).await?;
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
            Frame::Session(SessionPart { session, items }) => {
                let session: Session = serde_json::from_str(&session)?;
                ensure!(items.len() as u64 <= session.item_count, "it is damaged");
                let change = SessionChange { session, items };
                count.sessions += u64::from(change.first_index() == 0);
                store.put_session(&change).await?;
            }
            Frame::End(()) => break,
        }
    }
    store_runs(store, batch).await?;
    Ok(count)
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
