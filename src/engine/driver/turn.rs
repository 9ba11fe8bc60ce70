//! What a run that settles does to its session, in the same commit.

use crate::{
    engine::shared::Shared,
    run::{
        Record, Request,
        session::{HistoryId, Session, TurnOutput},
    },
    store::{Blob, SessionChange, StoreError},
};

/// The session as the run leaves it: free, and with the run's input and `output` if it adds a turn.
///
/// The input is copied from the stored request, so that no live run has to hold it in memory.
pub async fn end(
    shared: &Shared,
    run: &Record,
    output: Option<TurnOutput>,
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
    let history = HistoryId(host.random());
    let mut session = stored.unwrap_or_else(|| Session {
        made_for: Some(run.id),
        ..Session::new(&run.tenant, &run.session_id, history, host.now())
    });
    session.live_run = None;

    let mut items = Vec::new();
    if let Some(output) = output {
        let request = outages.outlast(|| store.read_whole(Blob::Request(run.id)));
        let request = request.await?;
        items = session.add_turn(Request::decode(&request)?, &run.repairs, output, host.now());
    }
    Ok(Some(Box::new(SessionChange { session, items })))
}
