//! The one mapping from errors to `Status`.

use std::{collections::HashMap, time::Duration};

use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use crate::{api::checks, engine::Error};

const DOMAIN: &str = "continuo.dev";

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        checks::log_cause(&error);
        let mut details = ErrorDetails::new();
        let mut metadata = HashMap::new();
        match &error {
            Error::InvalidField { field, problem } => {
                details.add_bad_request_violation(field, shortened(problem.clone()));
                metadata.insert("field".to_owned(), field.clone());
            }
            Error::RequestIdReused(run) | Error::SessionBusy(run) => {
                metadata.insert("run_id".to_owned(), run.to_string());
            }
            Error::QueueFull | Error::TooManyUploads => {
                _ = details.set_retry_info(Some(Duration::from_secs(2)))
            }
            Error::StoreFull => _ = details.set_retry_info(Some(Duration::from_secs(30))),
            _ => {}
        }
        details.set_error_info(<&str>::from(&error), DOMAIN, metadata);
        Self::with_error_details(code(&error), shortened(error.to_string()), details)
    }
}

fn code(error: &Error) -> Code {
    use Error::*;
    match error {
        InvalidField { .. } => Code::InvalidArgument,
        InvalidKey => Code::Unauthenticated,
        RunNotFound
        | SessionNotFound
        | BlobNotFound
        | AgentNotFound(_)
        | PreviousRunNotFound(_)
        | ItemNotFound(_) => Code::NotFound,
        AgentNotAllowed
        | OperatorNotAllowed
        | TenantNotAllowed
        | OverrideNotAllowed(_)
        | UpstreamIdNotAllowed(_) => Code::PermissionDenied,
        RequestIdReused(_) | SessionExists => Code::AlreadyExists,
        SessionBusy(_) => Code::Aborted,
        SessionTooLarge(_) | RunNotSettled | RunNotWaiting | HistoryLost | HistoryDeleted => {
            Code::FailedPrecondition
        }
        OutputTooLarge | OffsetOutOfRange(_) => Code::OutOfRange,
        UploadStalled => Code::DeadlineExceeded,
        QueueFull | StoreFull | TooManyUploads => Code::ResourceExhausted,
        UpstreamUnavailable(cause) if !cause.may_pass => Code::FailedPrecondition,
        Draining | CutOff | CancelPending | UpstreamUnavailable(_) | StoreUnavailable(_) => {
            Code::Unavailable
        }
        StoreDamaged(_) => Code::DataLoss,
        Internal(_) => Code::Internal,
    }
}

/// A status travels in headers, of which some clients take only 8 KB.
fn shortened(mut message: String) -> String {
    const MAX_LEN: usize = 600;
    if message.len() > MAX_LEN {
        message.truncate(message.floor_char_boundary(MAX_LEN));
        message.push('…');
    }
    message
}
