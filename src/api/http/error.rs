//! Errors in OpenAI's shape, with the statuses by which its SDKs choose their exceptions.

use axum::{
    Json,
    http::{
        HeaderValue, StatusCode,
        header::{CONNECTION, RETRY_AFTER, WWW_AUTHENTICATE},
    },
    response::{IntoResponse, Response},
};
use serde::Serialize;
use serde_json::json;

use crate::{api::checks, engine::Error, run::Damaged};

/// OpenAI's SDKs obey this over the status.
const SHOULD_RETRY: &str = "x-should-retry";

pub type Result<T, E = HttpError> = std::result::Result<T, E>;

/// A refusal, or a run's failure.
#[derive(Debug)]
pub struct HttpError {
    pub status: StatusCode,
    pub object: Box<ErrorObject>,
    /// If the request may succeed when it is sent again, the seconds to wait first.
    pub retry_after: Option<u32>,
}

/// What callers read of an error.
#[derive(Debug, Serialize)]
pub struct ErrorObject {
    pub message: String,
    #[serde(rename = "type")]
    pub kind: &'static str,
    pub param: Option<String>,
    /// OpenAI's code for the cause, if it has one, or else the reason in lower case.
    pub code: String,
    /// The name that gRPC gives the cause.
    pub reason: &'static str,
}

/// Tells telemetry why a request was refused.
#[derive(Clone, Copy)]
pub struct Reason(pub &'static str);

impl HttpError {
    pub fn new(status: StatusCode, reason: &'static str, message: impl Into<String>) -> Self {
        let kind = match status {
            StatusCode::TOO_MANY_REQUESTS => "rate_limit_error",
            _ if status.is_server_error() => "server_error",
            _ => "invalid_request_error",
        };
        let object = ErrorObject {
            message: message.into(),
            kind,
            param: None,
            code: reason.to_ascii_lowercase(),
            reason,
        };
        Self {
            status,
            object: object.into(),
            retry_after: None,
        }
    }
}

impl From<Error> for HttpError {
    fn from(error: Error) -> Self {
        checks::log_cause(&error);
        let error = match error {
            Error::InvalidField { field, problem } => Error::invalid(param(&field), problem),
            Error::UpstreamIdNotAllowed(field) => Error::UpstreamIdNotAllowed(param(&field)),
            Error::OverrideNotAllowed(field) => Error::OverrideNotAllowed(param(&field)),
            other => other,
        };
        let mut refusal = Self::new(status(&error), (&error).into(), message(&error));
        let (param, code) = match &error {
            Error::InvalidField { field, .. }
            | Error::UpstreamIdNotAllowed(field)
            | Error::OverrideNotAllowed(field)
            | Error::ItemNotFound(field) => (Some(field.as_str()), None),
            Error::InvalidKey => (None, Some("invalid_api_key")),
            Error::RunNotFound => (None, Some("response_not_found")),
            Error::SessionNotFound => (None, Some("conversation_not_found")),
            Error::SessionBusy(_) => (Some("conversation"), Some("conversation_locked")),
            Error::PreviousRunNotFound(_) | Error::HistoryDeleted => (
                Some("previous_response_id"),
                Some("previous_response_not_found"),
            ),
            Error::AgentNotAllowed => (Some("model"), None),
            Error::QueueFull => (None, Some("rate_limit_exceeded")),
            _ => (None, None),
        };
        refusal.object.param = param.map(str::to_owned);
        if let Some(code) = code {
            code.clone_into(&mut refusal.object.code);
        }
        refusal.retry_after = retry_after(&error);
        refusal
    }
}

/// What this API calls a field that the engine names as gRPC does.
fn param(field: &str) -> String {
    match field {
        "agent" => "model",
        "session_id" => "conversation",
        field => field.strip_prefix("options_json.").unwrap_or(field),
    }
    .to_owned()
}

/// The engine's words, unless they speak of runs and sessions.
fn message(error: &Error) -> String {
    match error {
        Error::RunNotFound => {
            "there is no such response; it may have expired, been deleted, or not been stored"
                .into()
        }
        Error::SessionNotFound => "there is no such conversation".into(),
        Error::RunNotSettled => "the response is still live; wait for it, or cancel it".into(),
        Error::AgentNotAllowed => {
            "`model` has to be one of the agents that /v1/models lists for this key".into()
        }
        Error::SessionBusy(run) => format!(
            "the conversation is busy with {}; wait for it, or cancel it",
            run.response_id()
        ),
        Error::RequestIdReused(run) => format!(
            "`Idempotency-Key` was used for a different request, which started {}",
            run.response_id()
        ),
        other => other.to_string(),
    }
}

impl From<Damaged> for HttpError {
    fn from(damaged: Damaged) -> Self {
        Error::from(damaged).into()
    }
}

pub fn status(error: &Error) -> StatusCode {
    use Error::*;
    match error {
        InvalidField { .. }
        | PreviousRunNotFound(_)
        | HistoryDeleted
        | HistoryLost
        | SessionTooLarge(_)
        | RunNotSettled
        | OutputTooLarge
        | OffsetOutOfRange(_) => StatusCode::BAD_REQUEST,
        InvalidKey => StatusCode::UNAUTHORIZED,
        AgentNotAllowed
        | OperatorNotAllowed
        | TenantNotAllowed
        | OverrideNotAllowed(_)
        | UpstreamIdNotAllowed(_) => StatusCode::FORBIDDEN,
        RunNotFound | SessionNotFound | BlobNotFound | AgentNotFound(_) | ItemNotFound(_) => {
            StatusCode::NOT_FOUND
        }
        SessionBusy(_) | SessionExists | RunNotWaiting => StatusCode::CONFLICT,
        RequestIdReused(_) => StatusCode::UNPROCESSABLE_ENTITY,
        UploadStalled => StatusCode::REQUEST_TIMEOUT,
        QueueFull | TooManyUploads => StatusCode::TOO_MANY_REQUESTS,
        UpstreamUnavailable(_) => StatusCode::BAD_GATEWAY,
        Draining | CutOff | CancelPending | StoreFull | StoreUnavailable(_) => {
            StatusCode::SERVICE_UNAVAILABLE
        }
        StoreDamaged(_) | Internal(_) => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

fn retry_after(error: &Error) -> Option<u32> {
    match error {
        Error::CancelPending | Error::CutOff | Error::StoreUnavailable(_) => Some(1),
        Error::UpstreamUnavailable(cause) if cause.may_pass => Some(1),
        Error::QueueFull | Error::TooManyUploads | Error::UploadStalled => Some(2),
        // An SDK tries only twice more, which has to outlast a restart, or the grace after a hang-up.
        Error::Draining | Error::SessionBusy(_) => Some(3),
        Error::StoreFull => Some(30),
        _ => None,
    }
}

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(json!({ "error": self.object }))).into_response();
        response.extensions_mut().insert(Reason(self.object.reason));
        let headers = response.headers_mut();
        let should_retry = if self.retry_after.is_some() {
            "true"
        } else {
            "false"
        };
        headers.insert(SHOULD_RETRY, HeaderValue::from_static(should_retry));
        headers.extend(
            self.retry_after
                .map(|seconds| (RETRY_AFTER, seconds.into())),
        );
        match self.status {
            StatusCode::UNAUTHORIZED => {
                headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))
            }
            // A new connection may reach another replica.
            StatusCode::SERVICE_UNAVAILABLE => {
                headers.insert(CONNECTION, HeaderValue::from_static("close"))
            }
            _ => None,
        };
        response
    }
}
