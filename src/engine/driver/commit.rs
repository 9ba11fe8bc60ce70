//! Making a run's changes durable, with its session's turn among the last of them.

use super::super::{Engine, pace::backoff};
use crate::{
    pb::{self, payload::Content},
    responses::Item,
    run::{BlobId, EncodedEntries, Output, Record, Request, RunId},
    session::Session,
    store::{Blob, Commit, SessionChange, Store, StoreError},
    telemetry,
    time::Timestamp,
};

/// Commits through any outage, and hands the entries back for the readers.
pub async fn write_alone(
    engine: &Engine,
    mut commit: Commit,
) -> Result<EncodedEntries, StoreError> {
    if let Some(record) = commit.ends_turn() {
        let ending = persist(engine, || end_turn(&*engine.store, record, &commit));
        commit.session = Some(Box::new(ending.await?));
    }
    persist(engine, || engine.store.commit(&commit)).await?;
    Ok(commit.entries)
}

/// Repeats a store operation through an outage, which pauses a run and must not end it.
pub async fn persist<T, F>(engine: &Engine, operation: impl Fn() -> F) -> Result<T, StoreError>
where
    F: Future<Output = Result<T, StoreError>>,
{
    let mut failures = 0;
    loop {
        match operation().await {
            Err(error @ (StoreError::Backend(_) | StoreError::Full))
                if !engine.halted.is_cancelled() =>
            {
                telemetry::store_failed();
                if failures == 0 {
                    tracing::warn!(%error, "waiting for the store");
                }
                tokio::time::sleep(backoff(failures.min(3))).await;
                failures += 1;
            }
            outcome => return outcome,
        }
    }
}

/// The session as the settled run leaves it.
async fn end_turn(
    store: &dyn Store,
    record: &Record,
    last: &Commit,
) -> Result<SessionChange, StoreError> {
    let now = Timestamp::now();
    let mut session = store
        .session(&record.tenant, &record.session_id)
        .await?
        .unwrap_or_else(|| Session {
            made_for: Some(record.id),
            ..Session::new(&record.tenant, &record.session_id, now)
        });
    session.live_run = None;

    let mut items = Vec::new();
    if record
        .settlement()
        .is_some_and(|settlement| Session::remembers(&settlement.outcome))
    {
        let request = store.read_whole(Blob::Request(record.id)).await?;
        let request: Request =
            serde_json::from_slice(&request).map_err(|_| StoreError::Damaged("request"))?;
        items = session.add_turn(request, output_items(store, record.id, last).await?, now);
    }
    Ok(SessionChange { session, items })
}

/// The run's items, from its journal and from the `last` commit, which is not in there yet.
async fn output_items(
    store: &dyn Store,
    run: RunId,
    last: &Commit,
) -> Result<Vec<Item>, StoreError> {
    let mut output = Output::default();
    let add = |entry: &_| {
        output.add_items(entry);
        true
    };
    store.scan(run, add).await?;
    last.entries
        .iter()
        .for_each(|entry| output.add_items(&entry.decode()));

    let mut items = Vec::new();
    for content in pb::Output::from(output)
        .items
        .into_iter()
        .filter_map(|item| item.payload?.content)
    {
        let json = match content {
            Content::Json(json) => json.into_bytes(),
            Content::Blob(blob) => {
                let id: BlobId = blob
                    .id
                    .parse()
                    .map_err(|_| StoreError::Damaged("blob id"))?;
                match last.payloads.iter().find(|(pending, _)| *pending == id) {
                    Some((_, bytes)) => bytes.to_vec(),
                    None => store.read_whole(Blob::Output(id)).await?,
                }
            }
        };
        items.push(parse_item(&json)?);
    }
    Ok(items)
}

/// Parses an item that was whole when it was stored.
pub fn parse_item(json: &[u8]) -> Result<Item, StoreError> {
    let item = str::from_utf8(json)
        .ok()
        .and_then(|json| Item::parse(json).ok());
    item.ok_or(StoreError::Damaged("item"))
}
