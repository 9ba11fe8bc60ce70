//! A run and its output at one moment.

use std::{fmt, time::Duration};

use crate::pb::{self, RunState};

/// A run and all its output at one moment.
#[derive(Debug, Clone, PartialEq)]
pub struct Snapshot {
    /// The run's state and details.
    pub run: pb::Run,
    /// What the model has produced so far.
    pub output: pb::Output,
    /// Names the position just after `output`; `None` once the run has settled.
    pub resume_token: Option<String>,
    /// The pause that the server suggests before the next poll.
    pub retry_after: Duration,
}

impl Snapshot {
    pub(super) fn settled(run: pb::Run, output: pb::Output) -> Self {
        Self {
            run,
            output,
            resume_token: None,
            retry_after: Duration::ZERO,
        }
    }

    /// The answer so far.
    pub fn text(&self) -> &str {
        &self.output.text
    }

    /// What the run has used, together with the earlier rounds of its tool loop.
    pub fn usage(&self) -> Option<pb::Usage> {
        self.run.total_usage.or(self.run.usage)
    }

    /// The calls that an INPUT_REQUIRED run waits on.
    pub fn pending(&self) -> impl Iterator<Item = &pb::Item> {
        let indexes = &self.run.pending_output_indexes;
        let items = self.output.items.iter();
        items.filter(|item| indexes.contains(&item.output_index))
    }
}

/// Says how the run stands, without its output.
impl fmt::Display for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = self.run.state().as_str_name();
        let state = state.trim_start_matches("RUN_STATE_");
        write!(f, "run {} is {state}", self.run.id)?;
        match &self.run.failure {
            Some(failure) => write!(f, ": {} ({})", failure.message, failure.reason),
            None => Ok(()),
        }
    }
}

pub(super) fn has_failed(run: &pb::Run) -> bool {
    use RunState::{Cancelled, Failed, Incomplete};
    matches!(run.state(), Failed | Incomplete | Cancelled)
}
