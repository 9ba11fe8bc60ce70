//! A run that waits for input: finding its answer, saving a part of one, and dismissing its calls.

use super::{
    Engine,
    error::{Error, Result},
};
use crate::{
    responses::Item,
    run::{
        Filter, Record, RunId,
        session::{Asking, Given, Session, TurnInput},
    },
    store::{SessionChange, StoreError},
};

/// How a run that needed input stands.
#[derive(Default)]
pub struct AnswerState {
    /// Whether it can be answered now.
    pub is_waiting: bool,
    /// While it waits, the calls to which no answer is stored.
    pub pending_calls: Vec<String>,
    /// The latest run that answers it.
    pub answer: Option<Record>,
    /// While it waits, the attempts that its failed answers have used.
    pub attempts: u32,
}

impl Engine {
    /// Whether `run` waits, and what has answered it.
    pub async fn answer_state(&self, run: &Record) -> Result<AnswerState> {
        loop {
            let session = self.store().session(&run.tenant, &run.session_id).await?;
            let answer = self.latest_answer(&run.tenant, run.id).await?;
            let settled = answer.as_ref().filter(|it| it.is_settled()).map(|it| it.id);
            if settled.is_some() && settled == session.as_ref().and_then(|it| it.live_run) {
                // It has settled between the two reads.
                self.shared
                    .checked_session(&run.tenant, &run.session_id)
                    .await?;
                continue;
            }
            let mut state = AnswerState::default();
            if let Some(session) = session.filter(|it| it.waiting_run() == Some(run.id)) {
                let open = session.summary.open_calls.into_iter().map(|it| it.id);
                state.pending_calls = open.filter(|_| answer.is_none()).collect();
                state.attempts = session.asking.map_or(0, |it| it.attempts);
                state.is_waiting = true;
            }
            return Ok(AnswerState { answer, ..state });
        }
    }

    /// Adds to the history the answers to some of the calls of `run`, which goes on waiting.
    pub async fn save_answers(&self, run: &Record, answers: &[Given]) -> Result<()> {
        if let Some(position) = answers.iter().position(|it| it.answered_id().is_none()) {
            return Err(Error::invalid(
                format!("answers[{position}]"),
                "answers no call",
            ));
        }
        let save = |mut session: Session| async move {
            let asking = session.asking.as_mut().filter(|it| it.run == run.id);
            let asking = asking.ok_or(Error::RunNotWaiting)?;
            let new = Vec::from_iter(answers.iter().filter(|it| !asking.has_saved(it)).cloned());
            let (items, ids) = TurnInput::matching(&session.summary.open_calls, &new)
                .map_err(|error| Error::invalid("answers", error))?;
            asking.saved.extend(ids.iter().cloned());
            let items = items
                .into_iter()
                .filter_map(|it| Item::from_string(it).ok());
            let items: Vec<_> = items.map(Given::from).collect();
            // An answer of a new kind is known only by the call that it was matched with.
            session
                .summary
                .open_calls
                .retain(|it| !ids.contains(&it.id));
            let mut change = self.with_items(session, &items).await?;
            if let Some(new) = change.turns.last_mut() {
                new.turn.asker = Some(run.id);
            }
            Ok(change)
        };
        match self
            .change_idle_session(&run.tenant, &run.session_id, save)
            .await
        {
            Err(Error::SessionBusy(_) | Error::SessionNotFound) => Err(Error::RunNotWaiting),
            saved => saved.map(drop),
        }
    }

    /// Closes the calls of `run` as unanswered, if it waits.
    pub async fn dismiss_calls(&self, run: &Record) -> Result<()> {
        let is_asking =
            |session: &Session| session.asking.as_ref().is_some_and(|it| it.run == run.id);
        let session = self.store().session(&run.tenant, &run.session_id).await?;
        if !run.is_settled() {
            return Err(Error::RunNotSettled);
        } else if !session.is_some_and(|it| is_asking(&it)) {
            return Ok(());
        }
        let close = |mut session: Session| async move {
            let id = self.shared.host.new_turn_id();
            let turns = is_asking(&session).then(|| session.close_calls(id, self.now()));
            Ok(SessionChange {
                turns: turns.unwrap_or_default(),
                ..session.into()
            })
        };
        (self
            .change_idle_session(&run.tenant, &run.session_id, close)
            .await)
            .map(drop)
    }

    /// The input of the last answer to `asker`, if the session still needs it.
    pub(super) async fn failed_input(
        &self,
        session: &Session,
        asker: RunId,
    ) -> Result<Option<Vec<Given>>> {
        if session.summary.open_calls.is_empty() {
            return Ok(None);
        }
        let Some(failed) = self.latest_answer(&session.tenant, asker).await? else {
            return Ok(None);
        };
        let _reservation = self.reserve_read(failed.request_size).await;
        let input = self.input_of(&failed).await?.into_iter();
        Ok(Some(input.map(Given::from).collect()))
    }

    /// A run that has no session of its caller's waits no longer once another goes on from it.
    pub(super) async fn note_continued(&self, tenant: &str, run: RunId) -> Result<(), StoreError> {
        let session = self.store().session(tenant, &run.session_id()).await?;
        match session.filter(|it| it.waiting_run() == Some(run)) {
            Some(session) => self.set_asking(&session, None).await,
            None => Ok(()),
        }
    }

    /// Does nothing if the session has changed since it was read.
    pub(super) async fn set_asking(
        &self,
        session: &Session,
        asking: Option<Asking>,
    ) -> Result<(), StoreError> {
        let changed = Session {
            asking,
            revision: session.revision + 1,
            ..session.clone()
        };
        match self
            .store()
            .change_session(Some(session), &changed.into())
            .await
        {
            Err(StoreError::Conflict) => Ok(()),
            changed => changed,
        }
    }

    async fn latest_answer(&self, tenant: &str, asker: RunId) -> Result<Option<Record>> {
        let filter = Filter {
            tenant: tenant.to_owned(),
            answers: Some(asker),
            ..Filter::default()
        };
        let latest = self.store().list(&filter, None, 1).await?.pop();
        Ok(latest.filter(|it| !it.is_expired(self.now())))
    }
}
