//! What to do about a create that failed. A refused one is tried again; a doubtful one is not.

use std::time::{Duration, Instant};

use super::{
    backoff::Jitter,
    call_error::{CallError, CallErrorKind, Feature},
    session::Fidelity,
};

/// One attempt's creates, up to the one that the upstream accepts.
pub struct CreateRetry {
    /// What the upstream has refused, and the next create leaves out.
    pub refused_features: Vec<Feature>,
    /// How much of the history the next create keeps.
    pub fidelity: Fidelity,
    /// For how long refusals are waited out.
    patience: Duration,
    jitter: Jitter,
    refusals: u32,
    first_refusal: Option<Instant>,
}

/// What follows a refused create.
#[derive(Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Retry {
    /// Another at once, which asks for less.
    Adapted,
    After(Duration),
    GiveUp,
}

impl CreateRetry {
    /// Before the first create.
    pub fn new(patience: Duration, jitter: Jitter) -> Self {
        Self {
            refused_features: Vec::new(),
            fidelity: Fidelity::Whole,
            patience,
            jitter,
            refusals: 0,
            first_refusal: None,
        }
    }

    /// Takes the error of a create that is certain not to have started anything.
    pub fn refused(&mut self, error: &CallError, has_history: bool, now: Instant) -> Retry {
        match (error.kind, self.fidelity.lower()) {
            (CallErrorKind::FeatureRefused(feature), _)
                if !self.refused_features.contains(&feature) =>
            {
                self.refused_features.push(feature);
                return Retry::Adapted;
            }
            (CallErrorKind::ItemsRefused, Some(lower)) if has_history => {
                self.fidelity = lower;
                return Retry::Adapted;
            }
            _ => {}
        }
        let hint = error.retry_after.unwrap_or_default();
        let pause = hint.max(self.jitter.backoff(self.refusals));
        let refused_for = now - *self.first_refusal.get_or_insert(now);
        self.refusals += 1;
        if error.may_pass && refused_for.saturating_add(pause) <= self.patience {
            Retry::After(pause)
        } else {
            Retry::GiveUp
        }
    }
}
