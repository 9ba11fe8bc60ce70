//! Which runs to list.

use std::{collections::BTreeMap, ops::Range};

use super::{
    id::RunId,
    record::{Record, RunState},
};
use crate::time::Timestamp;

/// Which of a tenant's runs to list. Empty fields match everything.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct Filter {
    pub tenant: String,
    pub state: Option<RunState>,
    pub agent: String,
    pub session_id: String,
    pub labels: BTreeMap<String, String>,
    /// Only those that wait for their turn in that session.
    pub is_enqueued: bool,
    /// Only those that answer this run.
    pub answers: Option<RunId>,
    /// Only those that a session [waits on](super::session::Session::waiting_run).
    pub is_unanswered: bool,
    /// Only those that were stored at this time or later.
    pub since: Option<Timestamp>,
    /// Only those that were stored before this time.
    pub until: Option<Timestamp>,
}

impl Filter {
    /// The ids that its runs can have, if they are to be older than `before` too.
    pub fn ids(&self, before: Option<RunId>) -> Range<RunId> {
        let ends = before.into_iter().chain(self.until.map(RunId::first_at));
        let first = RunId::first_at(self.since.unwrap_or(Timestamp(0)));
        first..ends.min().unwrap_or(RunId([0xff; 16]))
    }
}

impl From<&Record> for Filter {
    /// The narrowest filter that a run matches, as far as its record shows.
    fn from(record: &Record) -> Self {
        Self {
            tenant: record.tenant.clone(),
            state: Some(record.run_state()),
            agent: record.agent.clone(),
            session_id: record.session_id.clone(),
            labels: record.labels.clone(),
            is_enqueued: record.is_enqueued(),
            answers: record.answers,
            ..Self::default()
        }
    }
}
