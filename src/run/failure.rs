//! Why a run failed or stopped short.

use serde::{Deserialize, Serialize};

use crate::responses::ApiError;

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
    ContentFiltered,
    Refused,
    MaxOutputTokens,
    StoppedEarly,
    OutputDiverged,
    OutputTooLarge,
    TimedOut,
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
}

impl Failure {
    /// A failure that is as retryable as its reason usually is.
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        use Reason::{TimedOut, UpstreamError, UpstreamLost, UpstreamRateLimited};
        Self {
            reason,
            message: message.into(),
            retryable: matches!(
                reason,
                UpstreamRateLimited | UpstreamError | UpstreamLost | TimedOut
            ),
            upstream_code: String::new(),
        }
    }

    /// A create was sent, and `what_happened` instead of an answer.
    pub fn outcome_unknown(what_happened: impl std::fmt::Display) -> Self {
        let message =
            format!("{what_happened}; the upstream may be running, and billing, the request");
        Self::new(Reason::UpstreamOutcomeUnknown, message)
    }

    /// Classifies an error that ended a generation.
    pub fn of_generation(error: &ApiError) -> Self {
        let blames_request = error.code.starts_with("invalid_")
            || error.code.contains("image")
            || error.is_any(&[
                "invalid_request_error",
                "context_length_exceeded",
                "exceed_context_size_error",
                "data_residency_mismatch",
            ]);
        let otherwise = if blames_request {
            Reason::UpstreamRejected
        } else {
            Reason::UpstreamError
        };
        Self::of_upstream(error, otherwise)
    }

    /// Classifies an error by its code, or as `otherwise` if the code says nothing.
    pub fn of_upstream(error: &ApiError, otherwise: Reason) -> Self {
        let reason = if error.is_billing() {
            Reason::UpstreamQuota
        } else if error.is_any(&["rate_limit_exceeded", "slow_down", "too_many_requests"]) {
            Reason::UpstreamRateLimited
        } else if error.code == "content_filter" || error.code.contains("_policy") {
            Reason::ContentFiltered
        } else {
            otherwise
        };
        let message = match error.message.as_str() {
            "" => "the upstream failed and gave no cause",
            message => message,
        };
        Self {
            upstream_code: error.code.clone(),
            ..Self::new(reason, message)
        }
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
