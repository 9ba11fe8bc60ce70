//! A run's ending as a Response's status, and as an error if it is one.

use axum::http::StatusCode;

use super::error::HttpError;
use crate::run::{Failure, Outcome, Reason, Record, State};

/// The `status` of a run's Response.
pub fn status(run: &Record) -> &'static str {
    match &run.state {
        State::Queued => "queued",
        State::Running => "in_progress",
        State::Settled(settlement) => match &settlement.outcome {
            Outcome::Completed | Outcome::InputRequired(_) => "completed",
            // The refusal is in the output, where callers of this API look for it.
            Outcome::Incomplete(failure) if failure.reason == Reason::Refused => "completed",
            Outcome::Incomplete(_) => "incomplete",
            Outcome::Failed(_) => "failed",
            Outcome::Cancelled => "cancelled",
        },
    }
}

/// The `reason` of a Response that is incomplete.
pub fn incomplete_reason(run: &Record) -> Option<String> {
    let failure = run.failure().filter(|_| status(run) == "incomplete")?;
    Some(match failure.upstream_code.as_str() {
        "" => <&str>::from(failure.reason).to_ascii_lowercase(),
        code => code.to_owned(),
    })
}

/// The error of a run that has failed or was cancelled. Without one, some clients would see an empty success.
pub fn error(run: &Record) -> Option<HttpError> {
    let failure = match &run.settlement()?.outcome {
        Outcome::Failed(failure) => failure,
        Outcome::Cancelled => {
            let message = "the response was cancelled";
            return Some(HttpError::new(
                StatusCode::BAD_REQUEST,
                "CANCELLED",
                message,
            ));
        }
        _ => return None,
    };
    let (status, code) = status_and_code(failure);
    let mut error = HttpError::new(status, failure.reason.into(), &failure.message);
    let is_named = |code: &&str| !code.bytes().all(|byte| byte.is_ascii_digit());
    if let Some(code) = code.or(Some(failure.upstream_code.as_str()).filter(is_named)) {
        code.clone_into(&mut error.object.code);
    }
    if failure.reason == Reason::UpstreamQuota {
        error.object.kind = "insufficient_quota";
    }
    error.object.param = Some(failure.upstream_param.clone()).filter(|it| !it.is_empty());
    // An SDK repeats a request unasked, which must not lead to a second bill.
    let is_free = run.paid_attempts() == 0 && run.rounds.count == 0 && run.request_id.is_empty();
    error.retry_after = (failure.retryable && is_free).then_some(1);
    Some(error)
}

fn status_and_code(failure: &Failure) -> (StatusCode, Option<&'static str>) {
    use Reason::*;
    let names_no_model = matches!(
        &*failure.upstream_code,
        "model_not_found" | "DeploymentNotFound"
    );
    match failure.reason {
        UpstreamRejected if names_no_model => (StatusCode::NOT_FOUND, None),
        UpstreamRejected | ContentFiltered | OutputTooLarge => (StatusCode::BAD_REQUEST, None),
        ContextFull => (StatusCode::BAD_REQUEST, Some("context_length_exceeded")),
        HistoryDeleted => (StatusCode::BAD_REQUEST, Some("previous_response_not_found")),
        UpstreamQuota => (StatusCode::TOO_MANY_REQUESTS, Some("insufficient_quota")),
        UpstreamRateLimited => (StatusCode::TOO_MANY_REQUESTS, Some("rate_limit_exceeded")),
        // It is the service's key that was refused, and not the caller's.
        UpstreamAuth => (StatusCode::BAD_GATEWAY, Some("upstream_auth")),
        UpstreamError
        | UpstreamLost
        | UpstreamOutcomeUnknown
        | Refused
        | MaxOutputTokens
        | StoppedEarly
        | TooManyRounds
        | ToolsUnavailable
        | OutputDiverged => (StatusCode::BAD_GATEWAY, None),
        TimedOut => (StatusCode::GATEWAY_TIMEOUT, None),
        StoreDamaged | Internal => (StatusCode::INTERNAL_SERVER_ERROR, None),
    }
}
