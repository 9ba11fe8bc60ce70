//! Counts of runs and tokens, which outlive the runs.

use std::{array, ops::AddAssign};

use serde::{Deserialize, Serialize};

use super::record::{Record, RunState};
use crate::time::Timestamp;

/// The runs that are counted together.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Bucket {
    /// The start of the hour in which they were stored.
    pub hour: Timestamp,
    pub tenant: String,
    pub agent: String,
    pub model: String,
    pub upstream: String,
    /// Whether release 0.1.0 settled them. Those are counted all at once, and so kept apart.
    pub is_backfill: bool,
}

/// What is counted. Stores keep the counts in this order.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum Measure {
    Runs(RunState),
    /// Settled runs that may have been billed, and whose upstream gave no figures.
    RunsWithoutUsage,
    InputTokens,
    CachedInputTokens,
    OutputTokens,
    ReasoningTokens,
}

/// A number for each [`Measure`]. They are signed, so that a change to a total is one too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts(pub [i64; 12]);

/// The counts of one bucket, or what is added to them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Total {
    pub bucket: Bucket,
    pub counts: Counts,
}

impl Measure {
    fn index(self) -> usize {
        match self {
            Self::RunsWithoutUsage => 0,
            Self::InputTokens => 1,
            Self::CachedInputTokens => 2,
            Self::OutputTokens => 3,
            Self::ReasoningTokens => 4,
            Self::Runs(state) => 5 + state as usize,
        }
    }
}

impl Counts {
    /// The number for one measure.
    pub fn get(&self, measure: Measure) -> u64 {
        self.0[measure.index()].max(0).unsigned_abs()
    }

    /// How many runs there are, in any state.
    pub fn runs(&self) -> u64 {
        let states = RunState::ALL.into_iter().map(Measure::Runs);
        states.map(|it| self.get(it)).sum()
    }

    /// What has to be added to `earlier` to get these.
    #[must_use]
    pub fn since(self, earlier: Self) -> Self {
        Self(array::from_fn(|it| {
            self.0[it].saturating_sub(earlier.0[it])
        }))
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.0 = array::from_fn(|it| self.0[it].saturating_add(other.0[it]));
    }
}

impl From<&Record> for Total {
    /// All that one run amounts to.
    fn from(run: &Record) -> Self {
        let mut usage = run.usage.unwrap_or_default();
        usage += run.late_usage.unwrap_or_default();
        let is_unknown = run.is_settled()
            && run.usage.or(run.late_usage).is_none()
            && run.attempts > run.refusals;
        let mut counts = Counts::default();
        for (measure, count) in [
            (Measure::Runs(run.run_state()), 1),
            (Measure::RunsWithoutUsage, is_unknown.into()),
            (Measure::InputTokens, usage.input_tokens),
            (Measure::CachedInputTokens, usage.cached_input_tokens),
            (Measure::OutputTokens, usage.output_tokens),
            (Measure::ReasoningTokens, usage.reasoning_tokens),
        ] {
            counts.0[measure.index()] = count.try_into().unwrap_or(i64::MAX);
        }
        let bucket = Bucket {
            hour: run.created.start_of_hour(),
            tenant: run.tenant.clone(),
            agent: run.agent.clone(),
            model: run.model.clone(),
            upstream: run.upstream.clone(),
            is_backfill: run.is_settled() && !run.is_counted,
        };
        Self { bucket, counts }
    }
}
