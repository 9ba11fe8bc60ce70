//! What can go wrong, after the client has retried what it can.

use std::iter;

use tonic::{Code, Status};
use tonic_types::StatusExt;

use super::{Snapshot, Target};

/// The result of a call to Continuo.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call did not succeed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting or a request is wrong, and nothing was sent.
    #[error("{0}")]
    Invalid(String),

    /// The server refused the call, and would refuse it again.
    #[error("{message} ({})", name(*.code, .reason))]
    Refused {
        /// The gRPC status code.
        code: Code,
        /// The server's stable name for the cause; empty if the refusal came from a proxy.
        reason: String,
        /// The cause, for people.
        message: String,
    },

    /// The server stayed unreachable or overloaded for as long as the client retries.
    #[error("the Continuo server at {address} is unavailable: {cause}")]
    Unavailable {
        /// The address that was tried.
        address: String,
        /// What the last try met.
        cause: String,
        /// Where to carry on, if the call was about a run. The run itself is unaffected.
        resume: Option<Target>,
    },

    /// A start failed after the server may have received it. Send the same request with this id to
    /// get the run if it exists, and to start it otherwise.
    #[error("the run with request id {request_id} may have started")]
    StartUnconfirmed {
        /// The id that every try carried.
        request_id: String,
        /// How the last try ended.
        source: Box<Error>,
    },

    /// The run settled as FAILED, INCOMPLETE or CANCELLED. The snapshot holds its partial output.
    #[error("{0}")]
    RunFailed(Box<Snapshot>),

    /// The tool loop left a run waiting for input, which the session's next run can still give.
    #[error("run {} needs input, but {why}", .snapshot.run.id)]
    Unanswered {
        /// What stopped the loop.
        why: String,
        /// The run and its calls.
        snapshot: Box<Snapshot>,
    },

    /// The server's reply breaks the contract.
    #[error("the server sent {0}")]
    Protocol(&'static str),
}

impl Error {
    /// The server's stable name for a refusal, or for the failure of a run.
    pub fn reason(&self) -> Option<&str> {
        match self {
            Self::Refused { reason, .. } if !reason.is_empty() => Some(reason),
            Self::RunFailed(snapshot) => Some(&snapshot.run.failure.as_ref()?.reason),
            _ => None,
        }
    }

    /// The gRPC status code of a refusal.
    pub fn code(&self) -> Option<Code> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            _ => None,
        }
    }

    pub(super) fn refused(status: &Status) -> Self {
        let info = status.get_details_error_info();
        Self::Refused {
            code: status.code(),
            reason: info.map(|info| info.reason).unwrap_or_default(),
            message: status.message().to_owned(),
        }
    }
}

fn name(code: Code, reason: &str) -> String {
    if reason.is_empty() {
        format!("{code:?}")
    } else {
        reason.to_owned()
    }
}

/// The errors beneath `error`, outermost first.
pub(super) fn causes(
    error: &dyn std::error::Error,
) -> impl Iterator<Item = &(dyn std::error::Error + 'static)> {
    iter::successors(error.source(), |cause| cause.source())
}

/// The innermost error's message: the layers above it say little more than "transport error".
pub(super) fn root_cause(error: &dyn std::error::Error) -> String {
    causes(error)
        .last()
        .map_or_else(|| error.to_string(), ToString::to_string)
}
