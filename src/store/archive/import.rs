//! From a file to a store.

use std::{path::Path, sync::Arc};

use anyhow::ensure;
use prost::Message;
use tokio::{fs::File, io::AsyncRead, task::JoinSet};

use super::{
    Count, IMPORTING, ensure_stopped,
    file::{Frame, Reader, RunPart, SessionPart},
};
use crate::{
    run::{Changes, Record, State},
    session::Session,
    store::{Commit, NewRun, SessionChange, Store},
    time::Timestamp,
};

/// Small runs are stored this many at a time, so that they share syncs.
const AT_ONCE: usize = 64;
const SMALL: usize = 1 << 20;

/// Fills an empty store from a file. Nothing is stored unless all of the file is sound.
pub async fn import_file(store: &Arc<dyn Store>, path: &Path) -> anyhow::Result<Count> {
    // A pipe can be read only once.
    if path.is_file() {
        let mut file = Reader::begin(File::open(path).await?).await?;
        while !matches!(file.next().await?, Frame::End(())) {}
    }
    import(store, File::open(path).await?).await
}

/// Fills an empty store from a stream. What a failure leaves there cannot be served.
pub async fn import(store: &Arc<dyn Store>, from: impl AsyncRead + Unpin) -> anyhow::Result<Count> {
    ensure_stopped(&**store).await?;
    let is_empty =
        store.runs(None, 1).await?.is_empty() && store.sessions(None, 1).await?.is_empty();
    ensure!(is_empty, "the store is not empty; name a new one");
    let file = Reader::begin(from).await?;

    let marker = SessionChange {
        session: Session::new(IMPORTING.0, IMPORTING.1, Timestamp::now()),
        items: Vec::new(),
    };
    store.put_session(&marker).await?;
    let count = copy(store, file).await?;
    store.delete_session(IMPORTING.0, IMPORTING.1).await?;
    Ok(count)
}

async fn copy(
    store: &Arc<dyn Store>,
    mut file: Reader<impl AsyncRead + Unpin>,
) -> anyhow::Result<Count> {
    let (mut count, mut storing) = (Count::default(), JoinSet::new());
    loop {
        match file.next().await? {
            Frame::Run(part) => {
                count.runs += u64::from(part.is_last);
                if part.request.is_some() && part.is_last && part.encoded_len() < SMALL {
                    storing.spawn(store_run(Arc::clone(store), part));
                } else {
                    store_run(Arc::clone(store), part).await?;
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
        if storing.len() >= AT_ONCE
            && let Some(stored) = storing.join_next().await
        {
            stored??;
        }
    }
    storing.join_all().await.into_iter().try_for_each(|it| it)?;
    Ok(count)
}

/// Writes a run the way its driver did: live until its last part.
async fn store_run(store: Arc<dyn Store>, part: RunPart) -> anyhow::Result<()> {
    let record: Record = serde_json::from_str(&part.record)?;
    if let Some(request) = part.request {
        let record = Record {
            state: State::Queued,
            ..record.clone()
        };
        let session = None;
        let run = NewRun {
            record,
            request,
            session,
        };
        store.insert(run).await?;
    }
    let blobs = part.blobs.into_iter();
    let blobs = blobs.map(|blob| Ok((blob.id.parse()?, blob.data)));
    let changes = Changes {
        blobs: blobs.collect::<anyhow::Result<_>>()?,
        entries: part.entries,
        record: part.is_last.then(|| record.clone().into()),
    };
    let commit = Commit::new(&record, &changes);
    Ok(store.commit(&commit).await?)
}
