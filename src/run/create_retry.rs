//! What to do about a create that was refused. A doubtful one is never sent again.

use std::time::{Duration, Instant};

use super::{
    backoff::Jitter,
    call_error::{CallError, CallErrorKind, Feature},
    session::RepairSearch,
};

/// How often a provider's own error is tried again. One that lasts is likely to be the request's doing.
const SERVER_ERROR_RETRIES: u32 = 2;

/// What a run has learnt from one upstream's refusals.
pub struct CreateRetry {
    /// What the upstream has refused, each with the words of that refusal.
    refused_features: Vec<(Feature, String)>,
    /// The words of a refusal that giving up features did not end.
    not_about_features: Option<String>,
    /// How the next create's history is edited.
    pub repairs: RepairSearch,
    /// For how long refusals are waited out.
    patience: Duration,
    jitter: Jitter,
    refusals: u32,
    server_errors: u32,
    first_refusal: Option<Instant>,
    not_before: Option<Instant>,
}

/// What follows a refused create.
#[derive(Debug, PartialEq, Eq)]
pub enum Retry {
    /// Another at once, which asks for less.
    Adapted,
    /// The same again, after a [pause](CreateRetry::pause).
    Later,
    /// Another at once, if [`RepairSearch`] finds something in the history to edit.
    Repaired,
    /// This upstream will not take it.
    GiveUp,
}

impl CreateRetry {
    /// Before the first create.
    pub fn new(patience: Duration, jitter: Jitter) -> Self {
        Self {
            refused_features: Vec::new(),
            not_about_features: None,
            repairs: RepairSearch::default(),
            patience,
            jitter,
            refusals: 0,
            server_errors: 0,
            first_refusal: None,
            not_before: None,
        }
    }

    /// What the next create leaves out.
    pub fn refused_features(&self) -> impl Iterator<Item = Feature> {
        self.refused_features.iter().map(|(feature, _)| *feature)
    }

    /// How long the next create has to wait.
    pub fn pause(&self, now: Instant) -> Duration {
        self.not_before.map_or(Duration::ZERO, |it| it - now)
    }

    /// Gives the next create the whole patience, after one that has been taken.
    pub fn renew(&mut self) {
        (self.refusals, self.server_errors, self.first_refusal) = (0, 0, None);
    }

    /// Notes a generation that has come to nothing, after `earlier` such. The next has the patience anew.
    pub fn lost(&mut self, earlier: u32, now: Instant) {
        self.renew();
        self.not_before = Some(now + self.jitter.backoff(earlier));
    }

    /// Takes the error of a create that is certain to have cost nothing.
    pub fn refused(&mut self, error: &CallError, now: Instant) -> Retry {
        let words = &error.failure.message;
        match error.kind {
            CallErrorKind::FeatureRefused(_) if self.not_about_features.as_ref() == Some(words) => {
                return Retry::Repaired;
            }
            CallErrorKind::FeatureRefused(feature)
                if self.refused_features().all(|it| it != feature) =>
            {
                self.refused_features.push((feature, words.clone()));
                return Retry::Adapted;
            }
            CallErrorKind::Invalid | CallErrorKind::InvalidInStream if !error.may_pass => {
                self.restore_features(words);
                return Retry::Repaired;
            }
            CallErrorKind::Untranslatable => return Retry::Repaired,
            CallErrorKind::ServerError
                if !error.may_pass || self.server_errors == SERVER_ERROR_RETRIES =>
            {
                return Retry::Repaired;
            }
            CallErrorKind::ServerError => self.server_errors += 1,
            _ => {}
        }
        let hint = error.retry_after.unwrap_or_default();
        let pause = hint.max(self.jitter.backoff(self.refusals));
        let refused_for = now - *self.first_refusal.get_or_insert(now);
        self.refusals += 1;
        if error.may_pass && refused_for.saturating_add(pause) <= self.patience {
            self.not_before = Some(now + pause);
            Retry::Later
        } else {
            Retry::GiveUp
        }
    }

    /// Asks again for the features that were given up over these very `words`, since that did not help.
    fn restore_features(&mut self, words: &str) {
        while let Some((_, words)) = self.refused_features.pop_if(|(_, it)| it == words) {
            self.not_about_features = Some(words);
        }
    }
}
