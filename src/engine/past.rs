//! Finding the history that a new run continues.

use super::{
    Engine,
    error::{Error, Result},
    request::{Continues, Start},
};
use crate::{
    run::{
        Filter, Record, Request, RunId, Settings,
        session::{NewTurn, Session, Summary, Turn, TurnId},
        turn_output,
    },
    store::{Blob, StoreError},
};

/// What a run has before its own input.
#[derive(Default)]
pub struct Past {
    pub last_turn: Option<TurnId>,
    pub summary: Summary,
    /// The settings that an answer to its open calls inherits.
    pub asked_with: Option<Settings>,
}

impl Engine {
    /// The past of a run whose session, if it names one, has been read as `session`.
    pub(super) async fn past(&self, start: &Start, session: Option<&Session>) -> Result<Past> {
        let Some(session) = session else {
            return match &start.continues {
                Continues::Run(run) => self.past_through(&start.tenant, *run).await,
                Continues::Conversation(_) => Err(Error::SessionNotFound),
                Continues::Session(id) if RunId::is_in_session_id(id) => {
                    Err(Error::SessionNotFound)
                }
                Continues::Session(_) | Continues::Nothing => Ok(Past::default()),
            };
        };
        if let Some(run) = session.live_run {
            return Err(Error::SessionBusy(run));
        }
        self.ready_to_continue(session).await?;
        let mut summary = session.summary.clone();
        if session.head.is_none() && summary.item_count > 0 {
            self.recall_agent(session, &mut summary).await?;
        }
        let inherits = matches!(start.continues, Continues::Session(_));
        Ok(Past {
            last_turn: session.last_turn(),
            summary,
            asked_with: session.asked_with.as_ref().filter(|_| inherits).cloned(),
        })
    }

    /// Makes sure that all of a session's turns can be found by their ids.
    pub(super) async fn ready_to_continue(&self, session: &Session) -> Result<()> {
        if let Some(turn) = session.released_turn()
            && self.store().turn(turn.id).await?.is_none()
        {
            let items = Vec::new();
            self.store().put_turn(&NewTurn { turn, items }).await?;
        }
        // One that was made for a run begins with that run's history, which can be deleted.
        if RunId::is_in_session_id(&session.id) {
            self.chain_of(session).await?;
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
            let agent = self.config.agents.get(&run.agent);
            summary.is_model_named = agent.is_none_or(|it| self.model_of(it) != run.model);
            (summary.agent, summary.model) = (run.agent, run.model);
        }
        Ok(())
    }

    async fn past_through(&self, tenant: &str, run: RunId) -> Result<Past> {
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
            asked_with: None,
        })
    }

    /// Most runs are never continued, so one without a session gets its turn only once it is.
    async fn make_turn(&self, record: Record) -> Result<()> {
        let is_alone = record.session_id.is_empty() || record.session_id == record.id.session_id();
        if record.is_transient {
            return Err(Error::RunNotFound);
        } else if record.is_released && !is_alone {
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
        let request = self.blob_of(record.id, Blob::Request(record.id)).await?;
        let turn = Turn::new(TurnId::of(record.id), &record.tenant, parent);
        let request = Request::decode(&request)?;
        let turn = turn.with_run(&request, &record.repairs, record.fallback(), output);
        match self.store().add_turn(&turn).await {
            Err(StoreError::Conflict) => Err(Error::RunNotFound),
            added => Ok(added?),
        }
    }
}
