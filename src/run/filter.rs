//! Which runs to list.

use std::collections::BTreeMap;

use super::{
    id::RunId,
    record::{Record, RunState},
};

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
            is_unanswered: false,
        }
    }
}
