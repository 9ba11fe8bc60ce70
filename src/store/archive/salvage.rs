//! From a damaged store to a file: all that is sound, and a list of the rest.

use std::collections::BTreeSet;

use anyhow::{Context, ensure};
use tokio::io::{AsyncWrite, Sink, sink};

use super::{
    Count, ensure_stopped,
    export::{write_effects, write_run, write_session, write_totals, write_turn},
    file::Writer,
};
use crate::{
    run::{
        Generation, Record, RunId,
        session::{Session, TurnId},
    },
    store::{Store, StoreError},
};

/// Like [`export`](super::export()), but it tells `report` of what is damaged, and leaves that out.
/// A store that `may_be_stale` has lost writes, and so may show a run as it was earlier.
pub async fn salvage(
    store: &dyn Store,
    may_be_stale: bool,
    to: impl AsyncWrite + Unpin,
    mut report: impl FnMut(String),
) -> anyhow::Result<Count> {
    ensure_stopped(store).await?;
    let survey = store.survey().await?;
    let (mut file, mut count) = (Writer::begin(to).await?, Count::default());
    // Each thing is read through once first, since half of one would spoil the file.
    let trial = &mut Writer::begin(sink()).await?;

    let mut runs = BTreeSet::new();
    for id in survey.runs {
        match sound_run(store, id, may_be_stale, trial).await {
            Ok(record) => {
                write_run(store, &record, &mut file).await?;
                runs.insert(id);
                count.runs += 1;
            }
            Err(error) => report(format!("{id}: {}", damage(error)?)),
        }
    }
    let mut turns = BTreeSet::new();
    for id in survey.turns {
        let sound = async {
            let turn = store.turn(id).await?.context(StoreError::Damaged("turn"))?;
            write_turn(store, &turn, trial).await.map(|()| turn)
        };
        match sound.await {
            Ok(turn) => {
                write_turn(store, &turn, &mut file).await?;
                turns.insert(id);
            }
            Err(error) => report(format!("the turn of {}: {}", id.run(), damage(error)?)),
        }
    }
    for mut session in survey.sessions {
        session.live_run.take_if(|run| !runs.contains(run));
        session.made_for.take_if(|run| !runs.contains(run));
        match check_session(store, &session, &turns, trial).await {
            Ok(()) => {
                write_session(store, &session, &mut file).await?;
                count.sessions += 1;
            }
            Err(error) => {
                let Session { id, tenant, .. } = session;
                report(format!(
                    "session {id:?} of tenant {tenant:?}: {}",
                    damage(error)?
                ));
            }
        }
    }
    if let Err(error) = write_effects(store, &mut file).await {
        report(format!(
            "webhooks, approvals and upstream deletes that are still due: {}",
            damage(error)?
        ));
    }
    if let Err(error) = write_totals(store, &mut file).await {
        report(format!("totals of usage: {}", damage(error)?));
    }
    if survey.has_gaps || may_be_stale {
        report("whatever the store has lost every trace of".into());
    }
    file.finish().await?;
    Ok(count)
}

async fn sound_run(
    store: &dyn Store,
    id: RunId,
    may_be_stale: bool,
    trial: &mut Writer<Sink>,
) -> anyhow::Result<Record> {
    let record = store.run(id).await?.context(StoreError::Damaged("run"))?;
    // It may have been started since, and would then be paid for twice.
    let is_unstarted = !record.is_settled() && record.generation == Generation::None;
    ensure!(
        !(may_be_stale && is_unstarted),
        StoreError::Damaged("queue")
    );
    write_run(store, &record, trial).await.map(|()| record)
}

async fn check_session(
    store: &dyn Store,
    session: &Session,
    sound_turns: &BTreeSet<TurnId>,
    trial: &mut Writer<Sink>,
) -> anyhow::Result<()> {
    let mut next = session.head;
    while let Some(id) = next {
        let turn = store.turn(id).await?.filter(|_| sound_turns.contains(&id));
        next = turn.context(StoreError::Damaged("history"))?.parent;
    }
    write_session(store, session, trial).await
}

/// Any other error, such as a database that is out of reach, ends the salvage.
fn damage(error: anyhow::Error) -> anyhow::Result<anyhow::Error> {
    let is_damage = matches!(error.downcast_ref(), Some(StoreError::Damaged(_)))
        || error.is::<crate::run::Damaged>();
    if is_damage { Ok(error) } else { Err(error) }
}
