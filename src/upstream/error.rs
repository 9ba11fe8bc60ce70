//! What the HTTP errors of a model server mean.

use std::{
    fmt, iter,
    time::{Duration, SystemTime},
};

use reqwest::{StatusCode, header::HeaderMap};

use super::{CredentialError, recognition};
use crate::{
    config::Conduct,
    responses::{ApiError, Secrets},
    run::{CallError, CallErrorKind, Failure, Feature, Reason},
};

/// The headers in which upstreams name a request, for their support and their logs.
const REQUEST_ID_HEADERS: [&str; 4] = [
    "x-request-id",
    "apim-request-id",
    "request-id",
    "x-litellm-call-id",
];
const MAX_REQUEST_ID: usize = 256;
/// What a history can name, and an upstream lose.
const STORED_THINGS: [&str; 5] = ["item", "reasoning", "container", "file", "image"];

/// A request that got no successful answer. Its `Display` holds nothing that the upstream wrote.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("signing in to the upstream failed: {0}")]
    Credential(#[from] CredentialError),
    #[error("the upstream cannot be reached: {0}")]
    Unreachable(String),
    #[error("the connection to the upstream broke: {0}")]
    Broken(String),
    #[error("the upstream closed the connection before it had the whole request: {0}")]
    CutShort(String),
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
    is_from_llama_server: bool,
}

impl Error {
    pub fn status(&self) -> Option<StatusCode> {
        match self {
            Self::Refused(refusal) => Some(refusal.status),
            _ => None,
        }
    }

    /// Whether the server is not running, or is still loading its model.
    pub fn shows_server_down(&self) -> bool {
        match self {
            Self::Refused(it) => {
                it.is_from_llama_server && it.status == StatusCode::SERVICE_UNAVAILABLE
            }
            Self::Unreachable(_) => true,
            Self::Credential(_) | Self::Broken(_) | Self::CutShort(_) => false,
        }
    }

    /// Whether the server has no such route, as opposed to no such model or item.
    pub fn lacks_route(&self) -> bool {
        let things = || {
            STORED_THINGS
                .iter()
                .chain(&["model", "deployment", "previous"])
        };
        matches!(self, Self::Refused(it) if matches!(it.status.as_u16(), 404 | 405)
            && (it.is_from_llama_server || !things().any(|word| it.error.mentions(word))))
    }

    /// What it means for a create, when a call that comes before that has failed so.
    pub fn of_probe(self) -> CallError {
        match self {
            Self::Credential(_) => self.into(),
            _ => CallError::new(
                CallErrorKind::Refused,
                Failure::new(Reason::UpstreamError, self.to_string()),
            ),
        }
    }

    /// What it means for a create, of whose additions `blame` finds the one that an error is about.
    pub fn of_create(
        self,
        blame: impl Fn(&ApiError) -> Option<Feature>,
        conduct: Conduct,
        has_read_lag: bool,
    ) -> CallError {
        let Self::Refused(refusal) = self else {
            return self.into();
        };
        if refusal.may_have_passed_on(conduct) {
            return refusal.doubt();
        }
        let (failure, error) = (refusal.failure(), &refusal.error);
        let kind = match (refusal.status.as_u16(), failure.reason) {
            (_, Reason::UpstreamRateLimited) if failure.retryable => CallErrorKind::RateLimited,
            (status @ (400 | 404 | 413 | 422), Reason::UpstreamRejected) => {
                match blame(error) {
                    Some(feature) => CallErrorKind::FeatureRefused(feature),
                    // Mostly it is the model or the route that is not found.
                    None if status == 404 && !STORED_THINGS.iter().any(|it| error.mentions(it)) => {
                        CallErrorKind::Refused
                    }
                    None => CallErrorKind::Invalid,
                }
            }
            (500, Reason::UpstreamError) => CallErrorKind::ServerError,
            _ => CallErrorKind::Refused,
        };
        let mut meaning = refusal.meaning(kind);
        meaning.may_pass |= has_read_lag && error.is_any(&["previous_response_not_found"]);
        meaning
    }
}

/// What it means for a call about a generation that exists.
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
            Error::Unreachable(_) | Error::CutShort(_) => refused(Reason::UpstreamError, true),
            Error::Broken(_) => Self::doubtful(error),
            Error::Refused(refusal) => refusal.meaning(refusal.kind_for_generation()),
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
    pub fn new(status: StatusCode, headers: &HeaderMap, body: &str, secrets: &Secrets) -> Self {
        let header = |name| headers.get(name)?.to_str().ok();
        let mut error = ApiError::from_body(body);
        if status == StatusCode::UNAUTHORIZED {
            // These quote a part of the key.
            error.message = "the upstream did not accept the service's credential".to_owned();
        }
        error.redact(secrets);
        error.request_id = request_id(headers);
        Self {
            status,
            error,
            retry_after: retry_after(headers),
            should_retry: header("x-should-retry").and_then(|value| value.parse().ok()),
            is_from_llama_server: recognition::has_answered(headers),
        }
    }

    /// Whether this may be a gateway's way of saying that it passed a create on, and heard nothing back.
    fn may_have_passed_on(&self, conduct: Conduct) -> bool {
        match self.status.as_u16() {
            408 | 502 | 504 | 520 | 524 => true,
            500.. if conduct.is_gateway => true,
            500 => self.error.kind != "server_error",
            _ => false,
        }
    }

    fn kind_for_generation(&self) -> CallErrorKind {
        match self.status.as_u16() {
            404 => CallErrorKind::UnknownId,
            400 | 405 | 410 | 501 => CallErrorKind::Unsupported,
            // LiteLLM takes any call, and fails on those that its provider lacks.
            422 | 500
                if self
                    .error
                    .says(&["not support", "unsupported", "not implemented"]) =>
            {
                CallErrorKind::Unsupported
            }
            _ => CallErrorKind::Refused,
        }
    }

    fn doubt(&self) -> CallError {
        let failure = match self.error.message.trim() {
            "" => Failure::outcome_unknown(self),
            words => Failure::outcome_unknown(format_args!("{self} ({words})")),
        };
        CallError {
            failure: Box::new(failure.with_details_of(&self.error)),
            ..CallError::doubtful(self)
        }
    }

    fn meaning(&self, kind: CallErrorKind) -> CallError {
        CallError {
            summary: self.to_string(),
            retry_after: self.retry_after,
            ..CallError::new(kind, self.failure())
        }
    }

    fn failure(&self) -> Failure {
        let status = self.status.as_u16();
        let by_status = match status {
            401 | 403 => Reason::UpstreamAuth,
            402 => Reason::UpstreamQuota,
            429 => Reason::UpstreamRateLimited,
            408 | 409 | 500.. => Reason::UpstreamError,
            _ => Reason::UpstreamRejected,
        };
        let mut failure = Failure::of_upstream(&self.error, by_status);
        let may_pass =
            (failure.retryable && status != 501) || self.error.is_any(&["conversation_locked"]);
        // No header makes up for an empty account, or for a request that is too large.
        let is_hopeless = failure.reason == Reason::UpstreamQuota
            || (failure.reason == Reason::UpstreamRateLimited && !failure.retryable);
        failure.retryable = !is_hopeless && self.should_retry.unwrap_or(may_pass);
        if self.error.message.is_empty() && failure.reason != Reason::ContextFull {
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

/// The values of the headers that sign a request.
pub fn secrets(credentials: &HeaderMap) -> Secrets {
    let values = credentials.values().filter_map(|value| value.to_str().ok());
    // What follows a scheme such as `Bearer` is a secret by itself.
    values
        .flat_map(|value| [value.split_once(' ').map_or("", |it| it.1), value])
        .collect()
}

pub fn request_id(headers: &HeaderMap) -> String {
    let mut ids = REQUEST_ID_HEADERS
        .iter()
        .filter_map(|name| headers.get(*name)?.to_str().ok());
    let id = ids.find(|id| id.len() <= MAX_REQUEST_ID);
    id.unwrap_or_default().to_owned()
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
