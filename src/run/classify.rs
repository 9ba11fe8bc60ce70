//! What an upstream's error means, by its codes, or by its words where a gateway has dropped those.

use super::failure::{Failure, Reason};
use crate::responses::ApiError;

/// A cause that callers treat apart, and how upstreams name it.
struct Cause {
    reason: Reason,
    codes: &'static [&'static str],
    phrases: &'static [&'static str],
}

/// In order of precedence: a gateway calls an empty account a rate limit, too.
const CAUSES: [Cause; 4] = [
    Cause {
        reason: Reason::UpstreamQuota,
        codes: &[
            "insufficient_quota",
            "credit_balance_exhausted",
            "organization_spend_limit_exceeded",
            "project_spend_limit_exceeded",
            "organization_usage_limit_exceeded",
            "budget_exceeded",
        ],
        phrases: &[
            "insufficient_quota",
            "exceeded your current quota",
            "credit balance is too low",
            "insufficient credits",
            "budget has been exceeded",
        ],
    },
    Cause {
        reason: Reason::UpstreamRateLimited,
        codes: &[
            "rate_limit_exceeded",
            "slow_down",
            "too_many_requests",
            "no_capacity",
        ],
        phrases: &[],
    },
    Cause {
        reason: Reason::ContentFiltered,
        codes: &[
            "content_filter",
            "moderation_blocked",
            "ContentFiltered",
            "ResponsibleAIPolicyViolation",
        ],
        phrases: &[
            "content filter",
            "content_filter",
            "content management policy",
            "content policy",
            "content_policy",
            "contentpolicyviolation",
            "by guardrail",
            "by a guardrail",
            "by the guardrail",
            "guardrail policy",
            "prompt injection",
            "request blocked",
            "safety system",
            "was flagged",
        ],
    },
    Cause {
        reason: Reason::ContextFull,
        codes: &["context_length_exceeded", "exceed_context_size_error"],
        phrases: &[
            "context length",
            "context size",
            "context window",
            "contextwindowexceeded",
            "maximum model length",
            "prompt is too long",
        ],
    },
];

/// What to do about a prompt or an answer that does not fit the model's context.
pub(super) const FULL_CONTEXT_ADVICE: &str =
    "shorten the input, begin a new session, or give the model a larger context";

impl Failure {
    /// Classifies an error that ended a generation.
    pub fn of_generation(error: &ApiError) -> Self {
        let blames_request = |code: &str| {
            code.starts_with("invalid_")
                || code.ends_with("user_error")
                || code.ends_with("_parameter")
                || code.contains("image")
                || code == "data_residency_mismatch"
        };
        // A gateway gives its timeouts the type of an invalid request, and their status as the code.
        let is_outage = matches!(error.code.parse(), Ok(408 | 500..600));
        let is_rejected = !is_outage
            && (error.codes().any(blames_request)
                || error.param.starts_with("input")
                || error.says(&["encrypted content"]));
        Self::of_upstream(
            error,
            if is_rejected {
                Reason::UpstreamRejected
            } else {
                Reason::UpstreamError
            },
        )
    }

    /// Classifies an error, or takes it as `otherwise` if it names no known cause.
    pub fn of_upstream(error: &ApiError, otherwise: Reason) -> Self {
        let reason = reason_of(error).unwrap_or(otherwise);
        let message = match (error.message.trim(), reason) {
            ("", Reason::ContextFull) => format!("the context is full; {FULL_CONTEXT_ADVICE}"),
            ("", _) => "the upstream failed and gave no cause".to_owned(),
            (words, Reason::ContextFull) => {
                format!("{}; {FULL_CONTEXT_ADVICE}", words.trim_end_matches('.'))
            }
            (words, _) => words.to_owned(),
        };
        let mut failure = Self::new(reason, message).with_details_of(error);
        failure.retryable &= !outweighs_rate_limit(error);
        failure
    }

    /// Adds the upstream's code, the field that it blames and its id for the request.
    #[must_use]
    pub fn with_details_of(self, error: &ApiError) -> Self {
        Self {
            upstream_code: error.code.clone(),
            upstream_param: error.param.clone(),
            upstream_request_id: error.request_id.clone(),
            ..self
        }
    }
}

fn reason_of(error: &ApiError) -> Option<Reason> {
    // Gemini words its limits for a minute as OpenAI does an empty account.
    let will_pass = error.says(&["retry in", "per minute", "perminute", "resource_exhausted"]);
    let is_named = |cause: &&Cause| {
        let is_policy = cause.reason == Reason::ContentFiltered && error.code.contains("_policy");
        is_policy || error.is_any(cause.codes) || (!will_pass && error.says(cause.phrases))
    };
    Some(CAUSES.iter().find(is_named)?.reason)
}

/// Whether the request alone is over a rate limit, so that no wait will let it through.
fn outweighs_rate_limit(error: &ApiError) -> bool {
    match (error.number_after("limit"), error.number_after("requested")) {
        (Some(limit), Some(requested)) => requested > limit,
        _ => error.says(&["request too large"]),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn classify(error: serde_json::Value) -> (Reason, bool) {
        let failure = Failure::of_generation(&ApiError::from_body(&error.to_string()));
        (failure.reason, failure.retryable)
    }

    #[test]
    fn only_a_request_that_is_over_the_limit_by_itself_is_hopeless() {
        for (message, retryable) in [
            (
                "Request too large on tokens per min: Limit 30000, Requested 91000.",
                false,
            ),
            ("Too many tokens. Limit: 6,000, Requested: 6,001", false),
            ("Request too large for this model.", false),
            (
                "Rate limit reached: Limit 30000, Used 25000, Requested 9000.",
                true,
            ),
            ("Rate limit reached.", true),
        ] {
            let error = json!({"code": "rate_limit_exceeded", "message": message});
            assert_eq!(
                classify(error),
                (Reason::UpstreamRateLimited, retryable),
                "{message}"
            );
        }
    }

    #[test]
    fn a_quota_that_refills_is_no_empty_account() {
        let message = "You exceeded your current quota. Please retry in 20s.";
        assert_eq!(
            classify(json!({ "message": message })),
            (Reason::UpstreamError, true)
        );
    }

    #[test]
    fn a_quoted_prompt_does_not_choose_the_reason() {
        let message = format!(
            "Bad input: {} What is a context window?",
            "word ".repeat(100)
        );
        let error = json!({"type": "invalid_request_error", "message": message});
        assert_eq!(classify(error), (Reason::UpstreamRejected, false));
    }
}
