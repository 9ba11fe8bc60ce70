//! What a run that settles does to its session, in the same commit.

use std::collections::BTreeMap;

use crate::{
    budget::without_blocking,
    engine::shared::Shared,
    run::{
        Record, Request, RunState,
        journal::BlobId,
        session::{Asking, HistoryId, Session, Turn, TurnId, TurnOutput},
    },
    store::{Blob, ItemReader, SessionChange, Store, StoreError},
};

/// The session as the run leaves it: free, and with the run's input and `output` if it adds a turn.
///
/// The input and the items in `blobs` are copied from the store, so that no live run has to hold them in memory.
pub async fn end(
    shared: &Shared,
    run: &Record,
    output: Option<TurnOutput>,
    blobs: &BTreeMap<u32, (BlobId, usize)>,
) -> Result<Option<Box<SessionChange>>, StoreError> {
    let Shared {
        store,
        outages,
        host,
        ..
    } = shared;
    let stored = outages.outlast(|| store.session(&run.tenant, &run.session_id));
    let stored = match stored.await {
        // A run that fails over a damaged session has to settle all the same.
        Err(StoreError::Damaged(_)) if output.is_none() => return Ok(None),
        stored => stored?,
    };
    let mut session = match stored {
        Some(session) if session.live_run == Some(run.id) => session,
        None if run.session_id == run.id.session_id() => made_for(shared, run).await?,
        // It has ended in the queue.
        _ => return Ok(None),
    };
    session.free(host.now());
    if output.is_some() {
        session.asking = (run.run_state() == RunState::InputRequired).then(|| Asking::of(run));
    } else if let Some(asking) = session
        .asking
        .as_mut()
        .filter(|it| run.answers == Some(it.run))
    {
        asking.count_failure(run);
    }
    if output.is_some() && run.branches {
        let base = outages.outlast(|| recounted(&**store, run.parent)).await?;
        session.rewind(base, HistoryId(host.random()));
    }

    let mut turns = Vec::new();
    if let Some(mut output) = output {
        for (index, json) in &mut output.items {
            if let Some((blob, _)) = blobs.get(index) {
                let stored = outages.outlast(|| store.read_whole(Blob::Output(*blob)));
                *json =
                    String::from_utf8(stored.await?).map_err(|_| StoreError::Damaged("blob"))?;
            }
        }
        let request = outages.outlast(|| store.read_whole(Blob::Request(run.id)));
        let request = request.await?;
        turns = without_blocking(request.len(), || {
            let request = Request::decode(&request)?;
            let turn = session.next_turn(TurnId::of(run.id));
            let turn = turn.with_run(&request, &run.repairs, run.fallback(), output);
            Ok::<_, StoreError>(session.add(turn, Some(request.settings), host.now()))
        })?;
    }
    Ok(Some(Box::new(SessionChange {
        turns,
        ..session.into()
    })))
}

/// A turn whose summary also counts the items that have been removed since it was made.
async fn recounted(store: &dyn Store, turn: Option<TurnId>) -> Result<Option<Turn>, StoreError> {
    let Some(turn) = turn else { return Ok(None) };
    let Some(chain) = store.chain(turn).await? else {
        // It was another session's, and has been deleted. So this history is broken off in any case.
        return Ok(Some(Turn::new(turn, "", None)));
    };
    let (mut items, mut removed, mut size) = (ItemReader::new(store, &chain, 0..u64::MAX, 0), 0, 0);
    while let Some((_, item)) = items.next().await? {
        removed += u64::from(item.size == 0);
        size += item.size;
    }
    Ok(chain.last().cloned().map(|mut turn| {
        (turn.summary.removed_count, turn.summary.size) = (removed, size);
        turn
    }))
}

/// The session in which a run that has none can be answered. It begins with the run's own history.
async fn made_for(shared: &Shared, run: &Record) -> Result<Session, StoreError> {
    let parent = match run.parent {
        Some(parent) => shared.outages.outlast(|| shared.store.turn(parent)).await?,
        None => None,
    };
    let (history, now) = (HistoryId(shared.host.random()), shared.host.now());
    Ok(Session {
        made_for: Some(run.id),
        head: run.parent,
        summary: parent.map(|turn| turn.summary).unwrap_or_default(),
        ..Session::new(&run.tenant, &run.session_id, history, now)
    })
}
