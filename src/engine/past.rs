//! Finding the history that a new run continues.

use super::{
    Engine,
    error::{Error, Result},
    request::{Continues, Start},
};
use crate::{
    run::{
        Record, Request, RunId, Settings,
        session::{Session, Summary, Turn, TurnId},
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
        let inherits = matches!(start.continues, Continues::Session(_));
        Ok(Past {
            last_turn: session.last_turn(),
            summary: session.summary.clone(),
            asked_with: session.asked_with.as_ref().filter(|_| inherits).cloned(),
        })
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
        let is_made_session = record.session_id == record.id.session_id();
        if record.is_transient {
            return Err(Error::RunNotFound);
        } else if record.is_released() && !record.session_id.is_empty() && !is_made_session {
            let problem = "is from an earlier release; continue its session instead";
            return Err(Error::invalid("previous_response_id", problem));
        }
        let outcome = &record.settlement().ok_or(Error::RunNotSettled)?.outcome;
        let parent = match record.parent {
            Some(parent) => Some((self.store().turn(parent).await?).ok_or(Error::HistoryDeleted)?),
            None => None,
        };
        let transcript = self.transcript(&record).await?;
        let output = turn_output(outcome, transcript.stream(), &record.asked);
        let request = self.blob_of(record.id, Blob::Request(record.id)).await?;
        let turn = Turn::new(TurnId::of(record.id), &record.tenant, parent);
        let turn = turn.with_run(&Request::decode(&request)?, &record.repairs, output);
        match self.store().add_turn(&turn).await {
            Err(StoreError::Conflict) => Err(Error::RunNotFound),
            added => Ok(added?),
        }
    }
}
