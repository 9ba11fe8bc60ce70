//! Keeping SDKs that ignore `x-should-retry` from paying twice.

use axum::http::{HeaderMap, StatusCode, header::USER_AGENT};

use super::{error::HttpError, extract::header};

/// Who sent a request, as far as that bears on its repeats.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Client {
    /// It repeats only what it is told to, or under an `Idempotency-Key`.
    Safe,
    /// OpenAI's SDK for .NET repeats any 429 or 5xx, and does not mark the repeat.
    DotNet,
    /// The Vercel AI SDK does too, and also an error that opens a stream.
    Vercel,
}

impl Client {
    pub fn of(headers: &HeaderMap) -> Self {
        match header(headers, USER_AGENT.as_str()) {
            _ if headers.contains_key("idempotency-key") => Self::Safe,
            Some(agent) if agent.contains("ai-sdk") => Self::Vercel,
            Some(agent) if agent.contains("(.NET") => Self::DotNet,
            _ => Self::Safe,
        }
    }

    /// The answer to a create whose run may have cost something, with a status that it does not repeat.
    pub fn as_answer(self, mut error: HttpError) -> HttpError {
        if self != Self::Safe && invites_repeat(&error) {
            (error.status, error.retry_after) = (StatusCode::FAILED_DEPENDENCY, None);
        }
        error
    }

    /// The same in a stream, where Vercel's SDK takes a code of three digits as the status.
    pub fn as_event(self, mut error: HttpError) -> HttpError {
        if self == Self::Vercel && invites_repeat(&error) {
            error.object.code = StatusCode::FAILED_DEPENDENCY.as_str().to_owned();
        }
        error
    }
}

fn invites_repeat(error: &HttpError) -> bool {
    let is_rate_limit =
        error.status == StatusCode::TOO_MANY_REQUESTS && error.object.code != "insufficient_quota";
    is_rate_limit || error.status.is_server_error()
}
