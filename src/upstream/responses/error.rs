//! What the HTTP errors of a Responses server mean.

use std::{
    fmt, iter,
    time::{Duration, SystemTime},
};

use reqwest::{StatusCode, header::HeaderMap};

use super::create::Form;
use crate::{
    responses::ApiError,
    run::{CallError, CallErrorKind, Failure, Reason},
    upstream::CredentialError,
};

/// A request that got no successful answer. Its `Display` holds nothing that the upstream wrote.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("signing in to the upstream failed: {0}")]
    Credential(#[from] CredentialError),
    #[error("the upstream cannot be reached: {0}")]
    Unreachable(String),
    #[error("the connection to the upstream broke: {0}")]
    Broken(String),
    #[error("{0}")]
    Refused(Box<Refusal>),
}

/// An answer with an error status.
#[derive(Debug)]
pub struct Refusal {
    status: StatusCode,
    error: ApiError,
    retry_after: Option<Duration>,
    should_retry: Option<bool>,
}

impl Error {
    pub fn status(&self) -> Option<StatusCode> {
        match self {
            Self::Refused(refusal) => Some(refusal.status),
            _ => None,
        }
    }

    /// What it means for a create of that `form`.
    pub fn of_create(self, form: Form, has_read_lag: bool) -> CallError {
        let Self::Refused(refusal) = self else {
            return self.into();
        };
        let (mut meaning, error) = (refusal.meaning(), &refusal.error);
        if matches!(refusal.status.as_u16(), 400 | 404 | 422) {
            meaning.kind = match form.blamed_by(error) {
                Some(feature) => CallErrorKind::FeatureRefused(feature),
                None if blames_items(error) => CallErrorKind::ItemsRefused,
                None => CallErrorKind::Refused,
            };
        }
        meaning.may_pass |= has_read_lag && error.code == "previous_response_not_found";
        meaning
    }
}

impl From<Error> for CallError {
    fn from(error: Error) -> Self {
        let refused = |reason, retryable| {
            let failure = Failure {
                retryable,
                ..Failure::new(reason, error.to_string())
            };
            Self::new(CallErrorKind::Refused, failure)
        };
        match &error {
            Error::Credential(cause) => refused(Reason::UpstreamAuth, cause.is_transient()),
            Error::Unreachable(_) => refused(Reason::UpstreamError, true),
            Error::Broken(_) => Self::doubtful(error),
            Error::Refused(refusal) => refusal.meaning(),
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
    pub fn new(status: StatusCode, headers: &HeaderMap, body: &str, secrets: &[String]) -> Self {
        let header = |name| headers.get(name)?.to_str().ok();
        let mut error = ApiError::from_body(body);
        if status == StatusCode::UNAUTHORIZED {
            // These quote a part of the key.
            error.message = "the upstream did not accept the service's credential".to_owned();
        }
        error.redact(secrets);
        Self {
            status,
            error,
            retry_after: retry_after(headers),
            should_retry: header("x-should-retry").and_then(|value| value.parse().ok()),
        }
    }

    fn meaning(&self) -> CallError {
        let kind = match self.status.as_u16() {
            // A gateway's way of saying that it passed the request on and heard nothing back.
            502 | 504 | 520 | 524 => CallErrorKind::Doubtful,
            429 if !self.error.is_billing() => CallErrorKind::RateLimited,
            404 => CallErrorKind::UnknownId,
            400 | 405 | 410 | 501 => CallErrorKind::Unsupported,
            _ => CallErrorKind::Refused,
        };
        CallError {
            kind,
            summary: self.to_string(),
            may_pass: self.may_pass(),
            retry_after: self.retry_after,
            failure: Box::new(match kind {
                CallErrorKind::Doubtful => Failure::outcome_unknown(self),
                _ => self.failure(),
            }),
        }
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

fn blames_items(error: &ApiError) -> bool {
    let words = ["item", "items", "reasoning", "container", "container_id"];
    error.param.starts_with("input")
        || error.code == "invalid_encrypted_content"
        || words.iter().any(|word| error.mentions(word))
}

/// The values of the headers that sign a request. A short one is no secret, and would blot out ordinary words.
pub fn secrets(credentials: &HeaderMap) -> Vec<String> {
    let values = credentials.values().filter_map(|value| value.to_str().ok());
    let values = values.map(|value| value.trim_start_matches("Bearer "));
    values
        .filter(|it| it.len() >= 8)
        .map(str::to_owned)
        .collect()
}

pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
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
