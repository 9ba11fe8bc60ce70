//! An enqueued run's wait for its session.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, timeout};

use super::{Driver, Interrupt};
use crate::{
    engine::{session_queue::WAITING_FOR_SESSION, shared::Shared},
    run::{Failure, Input, Keep, Reason, Record, RunId, session::Session},
    store::{SessionChange, StoreError},
};

const CALLS_ARE_OPEN: &str = "waiting for the session's open calls to be answered or dismissed";
/// Between two looks for what another replica has done. The pause grows with the wait.
const MIN_PAUSE: Duration = Duration::from_millis(50);
const MAX_PAUSE: Duration = Duration::from_secs(1);

/// What a look at the session has found.
enum Look {
    /// The run has the session. With whether a later one has asked for it to be cancelled.
    Begins(Box<Session>, bool),
    /// With the enqueued run that is just before it, if there is one.
    Waits(&'static str, Option<RunId>),
    SessionDeleted,
}

impl Driver {
    /// Waits until the run has its session to itself.
    pub(super) async fn await_turn(&mut self) -> Result<(), Interrupt> {
        let (shared, run) = (Arc::clone(&self.shared), self.machine.record().clone());
        let mut changes = shared.session_changes.watch(&run.tenant, &run.session_id);
        let (began, mut ahead) = (Instant::now(), None);
        loop {
            let looking = shared.outages.outlast(|| look(&shared, &run, ahead));
            match self.wait_or_leave(looking).await?? {
                Look::Begins(session, is_interrupted) => {
                    let size = session.summary.size as usize;
                    self.apply(Input::TurnBegan(session.last_turn(), size));
                    if is_interrupted {
                        self.apply(Input::Cancel(Keep::Question));
                    }
                    return Ok(());
                }
                Look::Waits(reason, before) => {
                    self.apply(Input::Waiting(reason.to_owned()));
                    ahead = before;
                }
                Look::SessionDeleted => {
                    let message = "the session was deleted before the run's turn came";
                    self.apply(Input::Fail(Failure::new(Reason::HistoryDeleted, message)));
                    return Ok(());
                }
            }
            let pause = (began.elapsed() / 10).clamp(MIN_PAUSE, MAX_PAUSE);
            drop(
                self.wait_or_leave(timeout(pause, changes.changed()))
                    .await?,
            );
        }
    }
}

/// Takes the session for `run` if its turn has come. `ahead` spares reading the whole queue.
async fn look(shared: &Shared, run: &Record, ahead: Option<RunId>) -> Result<Look, StoreError> {
    let interrupts = |run: &Record| run.queue_place.is_some_and(|it| it.interrupts);
    loop {
        let Some(session) = shared.checked_session(&run.tenant, &run.session_id).await? else {
            return Ok(Look::SessionDeleted);
        };
        let other = session.live_run.filter(|it| *it != run.id);
        if let Some(live) = other.filter(|_| interrupts(run)) {
            shared.ask_to_cancel(live, Keep::Question).await?;
        }
        if let Some(ahead) = ahead
            && (shared.store.run(ahead).await?).is_some_and(|it| it.is_enqueued())
        {
            return Ok(Look::Waits(WAITING_FOR_SESSION, Some(ahead)));
        }
        let queue = shared.enqueued(&run.tenant, &run.session_id).await?;
        let place = queue.iter().position(|it| it.id == run.id);
        let (before, rest) = queue.split_at(place.unwrap_or(0));
        let is_interrupted = rest.iter().skip(1).any(interrupts);
        if session.live_run == Some(run.id) {
            return Ok(Look::Begins(session.into(), is_interrupted));
        } else if other.is_some() || !before.is_empty() || place.is_none() {
            return Ok(Look::Waits(
                WAITING_FOR_SESSION,
                before.last().map(|it| it.id),
            ));
        } else if let Some(asking) = &session.asking
            && !rest.iter().any(interrupts)
            // Once that run is gone, nobody could find its calls to dismiss them.
            && shared.store.run(asking.run).await?.is_some()
        {
            return Ok(Look::Waits(CALLS_ARE_OPEN, None));
        }

        let (mut change, now) = (SessionChange::from(session.clone()), shared.host.now());
        let closing = shared.host.new_turn_id();
        change.turns = change.session.close_calls(closing, now);
        change.session.give_to(run.id, now);
        match shared.store.change_session(Some(&session), &change).await {
            Err(StoreError::Conflict) => {}
            changed => {
                return changed.map(|()| Look::Begins(change.session.into(), is_interrupted));
            }
        }
    }
}
