//! Usage as the contract's messages.

use crate::{
    engine::{Dimension, UsageReport},
    pb,
    run::{Counts, Measure, RunState},
};

pub fn response(group_by: &[Dimension], report: UsageReport) -> pb::GetUsageResponse {
    let group = |(values, counts): (Vec<String>, Counts)| pb::UsageGroup {
        key: group_by
            .iter()
            .map(ToString::to_string)
            .zip(values)
            .collect(),
        totals: Some(counts.into()),
    };
    pb::GetUsageResponse {
        total: Some(report.total.into()),
        groups: report.groups.into_iter().map(group).collect(),
    }
}

impl From<Counts> for pb::UsageTotals {
    fn from(counts: Counts) -> Self {
        let runs = |state| counts.get(Measure::Runs(state));
        Self {
            runs: counts.runs(),
            queued: runs(RunState::Queued),
            running: runs(RunState::Running),
            completed: runs(RunState::Completed),
            input_required: runs(RunState::InputRequired),
            incomplete: runs(RunState::Incomplete),
            failed: runs(RunState::Failed),
            cancelled: runs(RunState::Cancelled),
            runs_without_usage: counts.get(Measure::RunsWithoutUsage),
            usage: Some(pb::Usage {
                input_tokens: counts.get(Measure::InputTokens),
                cached_input_tokens: counts.get(Measure::CachedInputTokens),
                output_tokens: counts.get(Measure::OutputTokens),
                reasoning_tokens: counts.get(Measure::ReasoningTokens),
            }),
        }
    }
}
