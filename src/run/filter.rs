//! Which runs to list.

use std::collections::BTreeMap;

use super::record::{Record, RunState};

/// Which of a tenant's runs to list. Empty fields match everything.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct Filter {
    pub tenant: String,
    pub state: Option<RunState>,
    pub agent: String,
    pub session_id: String,
    pub labels: BTreeMap<String, String>,
}

impl From<&Record> for Filter {
    /// The narrowest filter that a run matches.
    fn from(record: &Record) -> Self {
        Self {
            tenant: record.tenant.clone(),
            state: Some(record.run_state()),
            agent: record.agent.clone(),
            session_id: record.session_id.clone(),
            labels: record.labels.clone(),
        }
    }
}
