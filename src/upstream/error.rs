//! The ways in which a call to an upstream fails.

use std::{
    fmt, iter,
    time::{Duration, SystemTime},
};

use bytesize::ByteSize;
use reqwest::{StatusCode, header::HeaderMap};

use super::CredentialError;
use crate::{
    responses::{ApiError, Malformed},
    run::{Failure, Reason},
};

/// A failed call. Its `Display` holds nothing that the upstream wrote, and so is fit for logs.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("signing in to the upstream failed: {0}")]
    Credential(#[from] CredentialError),
    #[error("the upstream cannot be reached: {0}")]
    Unreachable(String),
    #[error("the connection to the upstream broke: {0}")]
    Broken(String),
    #[error("the upstream ended its stream before the response was over")]
    Ended,
    #[error("{0}")]
    Refused(Box<Refusal>),
    #[error(transparent)]
    Malformed(#[from] Malformed),
    #[error("the upstream sent an event larger than the limit of {}", ByteSize(*.0 as u64))]
    TooLarge(usize),
}

/// An answer with an error status.
#[derive(Debug)]
pub struct Refusal {
    status: StatusCode,
    /// What the body said.
    pub error: ApiError,
    retry_after: Option<Duration>,
    should_retry: Option<bool>,
}

impl Error {
    /// The HTTP status, if there was an answer.
    pub fn status(&self) -> Option<u16> {
        self.refusal().map(|refusal| refusal.status.as_u16())
    }

    /// The answer, if there was one.
    pub fn refusal(&self) -> Option<&Refusal> {
        match self {
            Self::Refused(refusal) => Some(refusal),
            _ => None,
        }
    }

    /// How long the upstream asked to be left alone.
    pub fn retry_after(&self) -> Option<Duration> {
        self.refusal()?.retry_after
    }

    /// Whether a create that failed so may have started a generation all the same.
    pub fn leaves_doubt(&self) -> bool {
        match self {
            Self::Credential(_) | Self::Unreachable(_) => false,
            // A gateway's way of saying that it passed the request on and heard nothing back.
            Self::Refused(_) => matches!(self.status(), Some(502 | 504 | 520 | 524)),
            Self::Broken(_) | Self::Ended | Self::Malformed(_) | Self::TooLarge(_) => true,
        }
    }

    /// Whether the same call may succeed later.
    pub fn may_pass(&self) -> bool {
        match self {
            Self::Credential(error) => error.is_transient(),
            Self::Refused(refusal) => refusal.may_pass(),
            Self::Unreachable(_) | Self::Broken(_) | Self::Ended | Self::Malformed(_) => true,
            Self::TooLarge(_) => false,
        }
    }

    /// Whether the upstream says that it knows no such response, or no such call.
    pub fn denies_id(&self) -> bool {
        matches!(self.status(), Some(400 | 404 | 405 | 410 | 501))
    }

    /// Whether the upstream wants fewer requests.
    pub fn is_rate_limit(&self) -> bool {
        self.refusal().is_some_and(Refusal::is_rate_limit)
    }

    /// How a run fails whose create failed so.
    pub fn into_failure(self) -> Failure {
        match &self {
            Self::TooLarge(_) => Failure::new(Reason::OutputTooLarge, self.to_string()),
            _ if self.leaves_doubt() => Failure::outcome_unknown(self),
            Self::Refused(refusal) => refusal.failure(),
            Self::Credential(_) => Failure {
                retryable: self.may_pass(),
                ..Failure::new(Reason::UpstreamAuth, self.to_string())
            },
            _ => Failure::new(Reason::UpstreamError, self.to_string()),
        }
    }
}

impl From<reqwest::Error> for Error {
    fn from(error: reqwest::Error) -> Self {
        let never_left = error.is_connect() || error.is_builder();
        // The outer errors only say which layer noticed, and name the URL.
        let error = error.without_url();
        let causes = iter::successors(Some(&error as &dyn std::error::Error), |error| {
            error.source()
        });
        let cause = causes.last().map(ToString::to_string).unwrap_or_default();
        if never_left {
            Self::Unreachable(cause)
        } else {
            Self::Broken(cause)
        }
    }
}

impl Refusal {
    pub(super) fn new(
        status: StatusCode,
        headers: &HeaderMap,
        body: &str,
        credentials: &HeaderMap,
    ) -> Self {
        let header = |name| headers.get(name)?.to_str().ok();
        let mut error = ApiError::from_body(body);
        if status == StatusCode::UNAUTHORIZED {
            // These quote a part of the key.
            error.message = "the upstream did not accept the service's credential".to_owned();
        }
        // A shorter value is no secret, and would blot out ordinary words.
        let secrets = credentials.values().filter_map(|value| value.to_str().ok());
        for secret in secrets
            .map(|value| value.trim_start_matches("Bearer "))
            .filter(|it| it.len() >= 8)
        {
            error.message = error.message.replace(secret, "[redacted]");
        }
        Self {
            status,
            error,
            retry_after: retry_after(headers),
            should_retry: header("x-should-retry").and_then(|value| value.parse().ok()),
        }
    }

    /// Whether the request's content is at fault.
    pub fn blames_request(&self) -> bool {
        matches!(self.status.as_u16(), 400 | 404 | 422)
    }

    fn is_rate_limit(&self) -> bool {
        self.status == StatusCode::TOO_MANY_REQUESTS && !self.error.is_billing()
    }

    fn may_pass(&self) -> bool {
        let by_kind = matches!(self.status.as_u16(), 408 | 409 | 429 | 500 | 502..)
            || self.error.code == "conversation_locked";
        !self.error.is_billing() && self.should_retry.unwrap_or(by_kind)
    }

    fn failure(&self) -> Failure {
        let reason = match self.status.as_u16() {
            401 | 403 => Reason::UpstreamAuth,
            402 => Reason::UpstreamQuota,
            429 => Reason::UpstreamRateLimited,
            408 | 409 | 500.. => Reason::UpstreamError,
            _ => Reason::UpstreamRejected,
        };
        let mut failure = Failure::of_upstream(&self.error, reason);
        failure.retryable = self.may_pass();
        if self.error.message.is_empty() {
            failure.message = self.to_string();
        }
        failure
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the upstream answered {}", self.status)
    }
}

pub(super) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok();
    retry_hint(header("retry-after-ms"), header("retry-after"))
}

fn retry_hint(millis: Option<&str>, seconds_or_date: Option<&str>) -> Option<Duration> {
    let scaled =
        |text: &str, unit: f64| Duration::try_from_secs_f64(text.parse::<f64>().ok()? * unit).ok();
    let until = |date| {
        httpdate::parse_http_date(date)
            .ok()?
            .duration_since(SystemTime::now())
            .ok()
    };
    (millis.and_then(|millis| scaled(millis, 0.001)))
        .or_else(|| scaled(seconds_or_date?, 1.0))
        .or_else(|| until(seconds_or_date?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hints_are_read_in_every_form() {
        assert_eq!(
            retry_hint(Some("250"), Some("9")),
            Some(Duration::from_millis(250))
        );
        assert_eq!(
            retry_hint(Some("soon"), Some("1.5")),
            Some(Duration::from_millis(1500))
        );
        let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(3600));
        assert!(retry_hint(None, Some(&date)).unwrap() > Duration::from_secs(3000));
        for nonsense in ["-1", "NaN", "1e400", "", "Thu, 01 Jan 1970 00:00:00 GMT"] {
            assert_eq!(
                retry_hint(Some(nonsense), Some(nonsense)),
                None,
                "{nonsense}"
            );
        }
    }
}
