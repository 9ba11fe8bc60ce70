//! Why a run failed or stopped short.

use serde::{Deserialize, Serialize};

/// The cause of a failure. `docs/reference/runs.md` explains each; the names are part of the API.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[cfg_attr(test, derive(strum::EnumIter))]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
#[allow(missing_docs)]
pub enum Reason {
    UpstreamAuth,
    UpstreamQuota,
    UpstreamRateLimited,
    UpstreamRejected,
    UpstreamError,
    UpstreamLost,
    UpstreamOutcomeUnknown,
    ContextFull,
    ContentFiltered,
    Refused,
    MaxOutputTokens,
    StoppedEarly,
    OutputDiverged,
    OutputTooLarge,
    TooManyRounds,
    ToolsUnavailable,
    TimedOut,
    HistoryDeleted,
    StoreDamaged,
    Internal,
}

/// A typed failure.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    /// The cause.
    pub reason: Reason,
    /// For the run's owner. It may quote the request, so it stays out of logs.
    pub message: String,
    /// Whether starting again is safe and may succeed.
    pub retryable: bool,
    /// The upstream's own code, or empty.
    pub upstream_code: String,
    /// The request field that the upstream blames, or empty.
    #[serde(default)]
    pub upstream_param: String,
    /// The upstream's id for the HTTP request, or empty.
    #[serde(default)]
    pub upstream_request_id: String,
}

impl Failure {
    /// A failure that is as retryable as its reason usually is.
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        use Reason::{
            TimedOut, ToolsUnavailable, UpstreamError, UpstreamLost, UpstreamRateLimited,
        };
        Self {
            reason,
            message: message.into(),
            retryable: matches!(
                reason,
                UpstreamRateLimited | UpstreamError | UpstreamLost | ToolsUnavailable | TimedOut
            ),
            upstream_code: String::new(),
            upstream_param: String::new(),
            upstream_request_id: String::new(),
        }
    }

    /// A create was sent, and `what_happened` instead of an answer.
    pub fn outcome_unknown(what_happened: impl std::fmt::Display) -> Self {
        let message =
            format!("{what_happened}; the upstream may be running, and billing, the request");
        Self::new(Reason::UpstreamOutcomeUnknown, message)
    }

    /// Classifies the `reason` of an incomplete response.
    pub fn of_incomplete(reason: &str) -> Self {
        let failure = match reason {
            "max_output_tokens" => Self::new(
                Reason::MaxOutputTokens,
                "the model reached its output token limit",
            ),
            "content_filter" => Self::new(
                Reason::ContentFiltered,
                "a content filter stopped the answer",
            ),
            _ => Self::new(
                Reason::StoppedEarly,
                "the model stopped before the end of its answer",
            ),
        };
        Self {
            upstream_code: reason.to_owned(),
            ..failure
        }
    }
}

#[cfg(test)]
mod tests {
    use strum::IntoEnumIterator;

    use super::*;

    #[test]
    fn the_manual_lists_each_reason_as_retryable_or_not() {
        let manual = include_str!("../../docs/reference/runs.md");
        for reason in Reason::iter() {
            let name = format!("| `{}` |", <&str>::from(reason));
            let row = manual.lines().find(|row| row.starts_with(&name));
            let says_yes = row.map(|row| row.contains("| Yes |"));
            assert_eq!(says_yes, Some(Failure::new(reason, "").retryable), "{name}");
        }
    }
}
