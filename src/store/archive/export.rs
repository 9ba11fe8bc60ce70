//! From a store to a file.

use std::{mem, path::Path};

use anyhow::{Context, ensure};
use bytes::Bytes;
use tempfile::NamedTempFile;
use tokio::{fs::File, io::AsyncWrite};

use super::{
    Count, ensure_stopped,
    file::{Frame, NamedBlob, RunPart, SessionPart, TurnPart, Writer},
};
use crate::{
    run::{
        Record,
        session::{Session, Span, Turn},
    },
    store::{Blob, Place, Store, StoreError},
    time::Timestamp,
};

const PAGE: usize = 256;
/// About how much of a run one frame holds.
const PART_SIZE: usize = 1 << 20;

/// Has `write` fill a new file, which only its owner can read and which appears only whole.
pub async fn to_new_file<T>(
    path: &Path,
    write: impl AsyncFnOnce(&mut File) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    ensure!(!path.exists(), "it exists already");
    let path = std::path::absolute(path)?;
    let folder = path.parent().context("it is not a file")?;
    let draft = NamedTempFile::with_prefix_in(".continuo-export-", folder)?;
    let mut file = File::from(draft.reopen()?);
    let written = write(&mut file).await?;
    file.sync_all().await?;
    draft.persist_noclobber(&path)?;
    File::open(folder).await?.sync_all().await?;
    Ok(written)
}

/// Writes all of `store` to a stream. What a failure leaves there cannot be imported.
pub async fn export(store: &dyn Store, to: impl AsyncWrite + Unpin) -> anyhow::Result<Count> {
    ensure_stopped(store).await?;
    let mut file = Writer::begin(to).await?;
    let mut count = Count::default();

    let mut runs = store.runs(None, PAGE).await?;
    while let Some(last) = runs.last() {
        for record in &runs {
            (write_run(store, record, &mut file).await)
                .with_context(|| format!("cannot copy {}", record.id))?;
            count.runs += 1;
        }
        runs = store.runs(Some(last.id), PAGE).await?;
    }
    let mut turns = store.turns(None, PAGE).await?;
    while let Some(last) = turns.last() {
        for turn in &turns {
            write_turn(store, turn, &mut file).await?;
        }
        turns = store.turns(Some(last.id), PAGE).await?;
    }
    let mut sessions = store.sessions(None, PAGE).await?;
    while let Some(last) = sessions.last() {
        for session in &sessions {
            write_session(store, session, &mut file).await?;
            count.sessions += 1;
        }
        sessions = store.sessions(Some(last), PAGE).await?;
    }

    write_effects(store, &mut file).await?;
    write_totals(store, &mut file).await?;

    ensure_stopped(store).await?;
    file.finish().await?;
    Ok(count)
}

pub(super) async fn write_run(
    store: &dyn Store,
    record: &Record,
    file: &mut Writer<impl AsyncWrite + Unpin>,
) -> anyhow::Result<()> {
    let empty = RunPart {
        record: serde_json::to_string(record)?,
        ..RunPart::default()
    };
    let request = store.read_whole(Blob::Request(record.id)).await?;
    let (mut size, mut after, mut is_sealed) = (request.len(), 0, false);
    let mut part = RunPart {
        request: Some(request.into()),
        ..empty.clone()
    };
    loop {
        let entries = store.entries(record.id, after, PART_SIZE).await?;
        if entries.is_empty() {
            ensure!(
                is_sealed == record.is_settled(),
                StoreError::Damaged("journal")
            );
            part.is_last = true;
            return file.write(Frame::Run(part)).await;
        }
        for entry in entries {
            ensure!(entry.first == after + 1, StoreError::Damaged("journal"));
            is_sealed = entry.settles;
            // Each of its blobs in turn, and then the entry itself.
            let blobs: Vec<_> = entry.decode()?.blobs(record.id).collect();
            for blob in blobs.into_iter().map(Some).chain([None]) {
                if size >= PART_SIZE {
                    let full = mem::replace(&mut part, empty.clone());
                    file.write(Frame::Run(full)).await?;
                    size = 0;
                }
                if let Some(id) = blob {
                    let data = store.read_whole(Blob::Output(id)).await?;
                    size += data.len();
                    let (id, data) = (id.to_string(), data.into());
                    part.blobs.push(NamedBlob { id, data });
                }
            }
            (size, after) = (size + entry.weight(), entry.last);
            part.entries.push(Bytes::copy_from_slice(entry.bytes()));
        }
    }
}

pub(super) async fn write_session(
    store: &dyn Store,
    session: &Session,
    file: &mut Writer<impl AsyncWrite + Unpin>,
) -> anyhow::Result<()> {
    if let Some(turn) = session.released_turn()
        && store.turn(turn.id).await?.is_none()
    {
        write_turn(store, &turn, file).await?;
    }
    let (session, items) = (serde_json::to_string(session)?, Vec::new());
    file.write(Frame::Session(SessionPart { session, items }))
        .await
}

pub(super) async fn write_turn(
    store: &dyn Store,
    whole: &Turn,
    file: &mut Writer<impl AsyncWrite + Unpin>,
) -> anyhow::Result<()> {
    let (mut so_far, mut rest) = (whole.clone(), whole.indexes());
    loop {
        let (turn, indexes) = (whole.id, rest.clone());
        let items = store.items(&[Span { turn, indexes }], usize::MAX).await?;
        let items: Vec<_> = items.into_iter().map(|item| item.data).collect();
        ensure!(
            rest.is_empty() || !items.is_empty(),
            StoreError::Damaged("history")
        );
        rest.start += items.len() as u64;
        so_far.summary.item_count = rest.start;
        let turn = serde_json::to_string(&so_far)?;
        file.write(Frame::Turn(TurnPart { turn, items })).await?;
        if rest.is_empty() {
            return Ok(());
        }
    }
}

pub(super) async fn write_effects(
    store: &dyn Store,
    file: &mut Writer<impl AsyncWrite + Unpin>,
) -> anyhow::Result<()> {
    let mut effects = store.effects(None, PAGE).await?;
    while let Some(last) = effects.last() {
        for effect in &effects {
            file.write(Frame::Effect(serde_json::to_string(effect)?))
                .await?;
        }
        effects = store.effects(Some(last.id()), PAGE).await?;
    }
    Ok(())
}

pub(super) async fn write_totals(
    store: &dyn Store,
    file: &mut Writer<impl AsyncWrite + Unpin>,
) -> anyhow::Result<()> {
    let mut totals = store.totals(Place::before(Timestamp(0)), PAGE).await?;
    while let Some(last) = totals.last() {
        file.write(Frame::Totals(serde_json::to_string(&totals)?))
            .await?;
        totals = store.totals((&last.bucket).into(), PAGE).await?;
    }
    Ok(())
}
