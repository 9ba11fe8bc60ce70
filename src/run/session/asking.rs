//! What a session keeps of the run whose calls it waits on, for the run that will answer them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::input::Given;
use crate::{
    limits,
    responses::Usage,
    run::{id::RunId, record::Record},
};

/// A run that has settled as needing input, and has not been answered yet.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Asking {
    /// The run.
    pub run: RunId,
    /// Its labels.
    pub labels: BTreeMap<String, String>,
    /// The usage of all rounds so far, and of the answers that have failed.
    pub usage: Option<Usage>,
    /// How many attempts those answers have used.
    pub attempts: u32,
    /// The calls whose answers were added to the history without a run.
    pub saved: Vec<String>,
}

impl Asking {
    /// What is kept of `run`.
    pub fn of(run: &Record) -> Self {
        Self {
            run: run.id,
            labels: run.labels.clone(),
            usage: run.total_usage(),
            attempts: 0,
            saved: Vec::new(),
        }
    }

    /// Whether `given` answers a call that has a saved answer, which then stands.
    pub fn has_saved(&self, given: &Given) -> bool {
        given
            .answered_id()
            .is_some_and(|id| self.saved.contains(&id))
    }

    /// Makes a new run the answer. Its own labels go first.
    pub fn pass_on_to(self, answer: &mut Record) {
        (answer.answers, answer.earlier_usage) = (Some(self.run), self.usage);
        for (key, value) in self.labels {
            if answer.labels.len() < limits::LABELS {
                answer.labels.entry(key).or_insert(value);
            }
        }
    }

    /// Takes note of an answer that has settled and added no turn.
    pub fn count_failure(&mut self, answer: &Record) {
        self.usage = answer.total_usage();
        self.attempts = self.attempts.saturating_add(answer.paid_attempts().max(1));
    }
}
