//! Finding the history that a new run continues.

use futures::future::OptionFuture;

use super::{
    Engine,
    error::{Error, Result},
    request::{Continues, IfBusy, Start},
};
use crate::{
    limits,
    run::{
        Filter, QueuePlace, Record, Request, RunId, Settings,
        session::{Asking, Chain, Given, NewTurn, Session, Summary, Turn, TurnId},
        turn_output,
    },
    store::{Blob, StoreError},
};

/// What a run has before its own input.
#[derive(Default)]
pub struct Past {
    pub last_turn: Option<TurnId>,
    pub summary: Summary,
    /// The run that made its open calls, and the settings that an answer to them inherits.
    pub asking: Option<Asking>,
    pub asked_with: Option<Settings>,
    /// Whether the run is that answer, whatever its input has.
    pub is_answered: bool,
    /// The input that it takes over from an answer that has failed.
    pub stored_input: Option<Vec<Given>>,
    /// Whether the last turn need not be that of the run's session.
    pub branches: bool,
    /// Set if other runs come between that turn and the run.
    pub queue_place: Option<QueuePlace>,
}

/// The last turn of the history that a run asks to go on from. None, for an empty history.
pub enum Base {
    /// It is in the run's session.
    Own(Option<Turn>),
    /// It is in another session, or in none.
    Foreign(Option<Turn>),
}

impl Engine {
    /// The past of a run whose session, if it names one, has been read as `session`. It has a
    /// `base` if it names a point to go on from.
    pub(super) async fn past(
        &self,
        start: &Start,
        session: Option<&Session>,
        base: Option<Base>,
    ) -> Result<Past> {
        let mut past = match (session, &start.continues) {
            (Some(session), _) => self.past_in(start, session, base).await?,
            (None, Continues::Run(run)) => self.past_through(&start.tenant, *run).await?,
            (None, Continues::Conversation(_)) => return Err(Error::SessionNotFound),
            (None, Continues::Session(id)) if RunId::is_in_session_id(id) => {
                return Err(Error::SessionNotFound);
            }
            (None, _) if start.answer_to.is_some() => return Err(Error::RunNotWaiting),
            (None, _) => Past::default(),
        };
        if !matches!(start.continues, Continues::Session(_)) {
            past.asked_with = None;
        }
        Ok(past)
    }

    async fn past_in(&self, start: &Start, session: &Session, base: Option<Base>) -> Result<Past> {
        if start.answer_to.is_some() && start.answer_to != session.waiting_run() {
            return Err(Error::RunNotWaiting);
        }
        let queue = self.shared.enqueued(&session.tenant, &session.id).await?;
        let queue_place = queue_place(start, session, &queue)?;
        self.ready_to_continue(session).await?;
        let mut past = Past {
            last_turn: session.last_turn(),
            summary: session.summary.clone(),
            queue_place,
            ..Past::default()
        };
        if session.head.is_none() && past.summary.item_count > 0 {
            self.recall_agent(session, &mut past.summary).await?;
        }
        if queue_place.is_some() {
            // They will have been answered or closed by the time of its turn.
            past.summary.open_calls.clear();
            let live = OptionFuture::from(session.live_run.map(|it| self.store().run(it)));
            let before = queue.last().cloned().or(live.await.transpose()?.flatten());
            before.inspect(|run| self.adopt_agent(run, &mut past.summary));
        } else {
            (past.asking, past.asked_with) = (session.asking.clone(), session.asked_with.clone());
            past.is_answered = start.answer_to.is_some();
        }
        if let Some(asker) = start.answer_to.filter(|_| start.input.is_empty()) {
            past.stored_input = self.failed_input(session, asker).await?;
        }
        match base {
            Some(base) => self.branch(session, base, past).await,
            None => Ok(past),
        }
    }

    /// Makes sure that all of a session's turns can be found by their ids.
    pub(super) async fn ready_to_continue(&self, session: &Session) -> Result<()> {
        self.store_released_turn(session).await?;
        // One that was made for a run begins with that run's history, which can be deleted.
        if RunId::is_in_session_id(&session.id) {
            self.chain_of(session).await?;
        }
        Ok(())
    }

    /// The same, for a caller who needs those turns.
    pub(super) async fn chain_to_continue(&self, session: &Session) -> Result<Chain> {
        self.store_released_turn(session).await?;
        self.chain_of(session).await
    }

    async fn store_released_turn(&self, session: &Session) -> Result<()> {
        if let Some(turn) = session.released_turn()
            && self.store().turn(turn.id).await?.is_none()
        {
            let items = Vec::new();
            self.store().put_turn(&NewTurn { turn, items }).await?;
        }
        Ok(())
    }

    /// Release 0.1.0 kept a session's agent and model only in its runs, which may have expired.
    async fn recall_agent(&self, session: &Session, summary: &mut Summary) -> Result<()> {
        const RECENT_RUNS: usize = 100;
        let filter = Filter {
            tenant: session.tenant.clone(),
            session_id: session.id.clone(),
            ..Filter::default()
        };
        let runs = self.store().list(&filter, None, RECENT_RUNS).await?;
        let is_of_history = |run: &Record| run.upstream == summary.upstream;
        if let Some(run) = runs
            .into_iter()
            .find(|run| run.adds_turn() && is_of_history(run))
        {
            self.adopt_agent(&run, summary);
        }
        Ok(())
    }

    /// Has the next run keep the agent and the model of `run`, as it would after that run's turn.
    fn adopt_agent(&self, run: &Record, summary: &mut Summary) {
        let route = run.all_routes().swap_remove(0);
        let agent = self.config.agents.get(&run.agent);
        summary.is_model_named = agent.is_none_or(|it| self.model_of(it) != route.model);
        (summary.agent, summary.first_choice) = (run.agent.clone(), Some(route));
    }

    /// The history that ends with the turn of `run`.
    pub(super) async fn past_through(&self, tenant: &str, run: RunId) -> Result<Past> {
        let chain = async {
            let record = self.run_of(tenant, run).await?;
            if self.store().turn(TurnId::of(run)).await?.is_none() {
                self.make_turn(record).await?;
            }
            Ok(self.store().chain(TurnId::of(run)).await?)
        };
        let chain = match chain.await {
            Err(Error::RunNotFound) => return Err(Error::PreviousRunNotFound(run.response_id())),
            chain => chain?.unwrap_or_default(),
        };
        let last = chain.last().ok_or(Error::HistoryDeleted)?;
        Ok(Past {
            last_turn: Some(last.id),
            summary: last.summary.clone(),
            ..Past::default()
        })
    }

    /// Most runs are never continued, so one without a session gets its turn only once it is.
    async fn make_turn(&self, record: Record) -> Result<()> {
        if record.is_transient {
            return Err(Error::RunNotFound);
        } else if record.is_released && !is_alone(&record) {
            let problem = "is from an earlier release; continue its conversation instead";
            return Err(Error::invalid("previous_response_id", problem));
        } else if record.adds_turn() && !record.is_released {
            // It had a turn, which went with its session.
            return Err(Error::HistoryDeleted);
        }
        let outcome = &record.settlement().ok_or(Error::RunNotSettled)?.outcome;
        let parent = match record.parent {
            Some(parent) => Some((self.store().turn(parent).await?).ok_or(Error::HistoryDeleted)?),
            None => None,
        };
        let size = record.request_size + record.output_size;
        let _reservation = self.reserve_read(size).await;
        let transcript = self.transcript(&record).await?;
        let output = turn_output(outcome, transcript.stream(), &record.asked);
        let request = self
            .shared
            .blob_of(record.id, Blob::Request(record.id))
            .await?;
        let turn = Turn::new(TurnId::of(record.id), &record.tenant, parent);
        let request = Request::decode(&request)?;
        let turn = turn.with_run(&request, &record.repairs, record.fallback(), output);
        match self.store().add_turn(&turn).await {
            Err(StoreError::Conflict) => Err(Error::RunNotFound),
            added => Ok(added?),
        }
    }
}

/// Whether a run has no session, other than one that the service has made for it.
pub fn is_alone(run: &Record) -> bool {
    run.session_id.is_empty() || run.session_id == run.id.session_id()
}

/// Where a run has to wait for its session, if it cannot have that at once.
fn queue_place(start: &Start, session: &Session, queue: &[Record]) -> Result<Option<QueuePlace>> {
    let has_calls = !session.summary.open_calls.is_empty();
    let has_answers = has_calls && start.input.iter().any(|it| it.answered_id().is_some());
    let is_answer = has_answers || (start.input.is_empty() && session.asking.is_some());
    // An answer goes before those that wait for it.
    let first_waiting = queue.first().map(|it| it.id).filter(|_| !is_answer);
    let waits_for_answer = session.asking.is_some() && !is_answer && start.after.is_none();
    match (start.if_busy, session.live_run.or(first_waiting)) {
        (IfBusy::Refuse, Some(run)) => Err(Error::SessionBusy(run)),
        (IfBusy::Refuse | IfBusy::Interrupt, None) => Ok(None),
        (IfBusy::Enqueue, None) if !waits_for_answer => Ok(None),
        (IfBusy::Enqueue, _) if queue.len() >= limits::SESSION_QUEUE => Err(Error::QueueFull),
        (if_busy, _) => Ok(Some(QueuePlace {
            number: (queue.last().and_then(|it| it.queue_place)).map_or(0, |it| it.number + 1),
            interrupts: if_busy == IfBusy::Interrupt,
        })),
    }
}
