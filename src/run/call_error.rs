//! A failed call to an upstream, by what it means for the run.

use std::{fmt, time::Duration};

use super::failure::{Failure, Reason};

/// The codes of an upstream that has turned a request away, as opposed to having failed at it.
const OVERLOADED: [&str; 4] = ["503", "529", "overloaded_error", "server_is_overloaded"];

/// A failed call. Its `Display` holds nothing that the upstream wrote, and so is fit for logs.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{summary}")]
pub struct CallError {
    /// What it means.
    pub kind: CallErrorKind,
    /// What happened.
    pub summary: String,
    /// Whether the same call may succeed later.
    pub may_pass: bool,
    /// How long the upstream asked to be left alone.
    pub retry_after: Option<Duration>,
    /// How a run fails that gets no further.
    pub failure: Box<Failure>,
}

/// What a failed call means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallErrorKind {
    /// No answer came back, so the upstream may have acted on the call.
    Doubtful,
    /// The answer is larger than the service accepts.
    TooLarge,
    /// The call was refused or never left, for no cause that is named below.
    Refused,
    /// The upstream wants fewer requests.
    RateLimited,
    /// The upstream does not know the generation. It may yet, if its reads lag.
    UnknownId,
    /// The upstream has no such call for the generation.
    Unsupported,
    /// A create was refused over something that the service added of its own accord.
    FeatureRefused(Feature),
    /// A create was refused as invalid, so its history may be at fault.
    Invalid,
    /// The same, after it was accepted. Only a history that the error points to is edited.
    InvalidInStream,
    /// A create was not sent, because an item has no form in the upstream's API.
    Untranslatable,
    /// The provider itself failed before it began. The request may be what makes it fail.
    ServerError,
}

/// What a create asks for unless the upstream refuses it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    /// That the generation outlive its connection.
    Background,
    /// That the upstream keep the response.
    Store,
    /// Reasoning in a form that outlasts the upstream's copy.
    EncryptedReasoning,
    /// That a Chat Completions stream end with its usage.
    StreamedUsage,
    /// The older name of the token limit in Chat Completions, which more servers know.
    MaxTokens,
}

impl CallError {
    /// The call may have arrived, and `what_happened` instead of an answer.
    pub fn doubtful(what_happened: impl fmt::Display) -> Self {
        Self {
            kind: CallErrorKind::Doubtful,
            summary: what_happened.to_string(),
            may_pass: true,
            retry_after: None,
            failure: Box::new(Failure::outcome_unknown(what_happened)),
        }
    }

    /// An error that the message of `failure` describes, and that may pass if that is retryable.
    pub fn new(kind: CallErrorKind, failure: Failure) -> Self {
        Self {
            kind,
            summary: failure.message.clone(),
            may_pass: failure.retryable,
            retry_after: None,
            failure: Box::new(failure),
        }
    }

    /// The refusal that a generation amounts to if it fails so, with no output and no usage.
    pub fn refusal_in_stream(failure: Failure, retry_after: Option<Duration>) -> Option<Self> {
        let (kind, summary) = match failure.reason {
            Reason::UpstreamRateLimited if failure.retryable => (
                CallErrorKind::RateLimited,
                "the upstream reported a rate limit",
            ),
            Reason::UpstreamQuota => (
                CallErrorKind::Refused,
                "the upstream reported an empty account",
            ),
            Reason::ContextFull => (
                CallErrorKind::Refused,
                "the upstream reported a full context",
            ),
            Reason::UpstreamError if OVERLOADED.contains(&&*failure.upstream_code) => (
                CallErrorKind::Refused,
                "the upstream reported that it is unavailable",
            ),
            Reason::UpstreamRejected => (
                CallErrorKind::InvalidInStream,
                "the upstream refused the request",
            ),
            _ => return None,
        };
        Some(Self {
            summary: summary.to_owned(),
            retry_after,
            ..Self::new(kind, failure)
        })
    }

    /// Whether a create that failed so may have started a generation all the same.
    pub fn leaves_doubt(&self) -> bool {
        matches!(self.kind, CallErrorKind::Doubtful | CallErrorKind::TooLarge)
    }

    /// Whether any other create would have fared no better.
    pub fn is_upstreams_fault(&self) -> bool {
        use Reason::{UpstreamAuth, UpstreamError, UpstreamOutcomeUnknown, UpstreamQuota};
        matches!(
            self.failure.reason,
            UpstreamAuth | UpstreamError | UpstreamOutcomeUnknown | UpstreamQuota
        )
    }

    /// Whether the upstream says that it knows no such generation, or no such call.
    pub fn denies_id(&self) -> bool {
        matches!(
            self.kind,
            CallErrorKind::UnknownId | CallErrorKind::Unsupported
        )
    }
}
