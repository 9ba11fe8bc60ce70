//! Why the engine turns a request down.

use crate::{
    run::{CallError, Damaged, RunId},
    store::StoreError,
};

/// The result of a request.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A refusal, worded for the caller. Its name in capitals is the `ErrorInfo` reason.
#[derive(Debug, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
#[allow(missing_docs)]
pub enum Error {
    #[error("`{field}` {problem}")]
    InvalidField { field: String, problem: String },
    #[error("the call needs a valid key, sent as `authorization: Bearer <key>`")]
    InvalidKey,
    #[error("an operator's key can only read and cancel; use a tenant's key for this")]
    OperatorNotAllowed,
    #[error(
        "`continuo-tenant` names a tenant other than the key's own, which only an operator may do"
    )]
    TenantNotAllowed,
    #[error("there is no such run; it may have expired or been deleted")]
    RunNotFound,
    #[error("there is no such session")]
    SessionNotFound,
    #[error(
        "there is no response {0:?} to continue; it may have expired, been deleted, or not been stored"
    )]
    PreviousRunNotFound(String),
    #[error(
        "`{0}` names no item that this service has; it may have expired, been deleted, or not been stored"
    )]
    ItemNotFound(String),
    #[error("an earlier turn of the history has been deleted; begin a new one")]
    HistoryDeleted,
    #[error("there is no such blob")]
    BlobNotFound,
    #[error("there is no agent named {0:?}")]
    AgentNotFound(String),
    #[error("`agent` has to name one of the agents that ListAgents shows for this key")]
    AgentNotAllowed,
    #[error(
        "`{0}` names something that the upstream stores, which this tenant may not do; use a session, send a file inline, or use an agent that names it"
    )]
    UpstreamIdNotAllowed(String),
    #[error(
        "`{0}` would override the agent, which this tenant may not do; it may add function tools, and ordinary options that the agent leaves unset"
    )]
    OverrideNotAllowed(String),
    #[error("`request_id` was used for a different request, which started {0}")]
    RequestIdReused(RunId),
    #[error("the session is busy with {0}; wait for that run to settle, or cancel it")]
    SessionBusy(RunId),
    #[error("the session's history and this input pass the limit of {0}; begin a new session")]
    SessionTooLarge(bytesize::ByteSize),
    #[error("a session with this id exists already")]
    SessionExists,
    #[error("the run does not wait for an answer: it has one, or its calls have been closed")]
    RunNotWaiting,
    #[error("the run has not settled; cancel it first")]
    RunNotSettled,
    #[error(
        "the token names an update that this store does not have; it may have been restored from a backup"
    )]
    HistoryLost,
    #[error("the output does not fit one message; stream the run instead")]
    OutputTooLarge,
    #[error("the offset is past the end of the blob, which has {0} bytes")]
    OffsetOutOfRange(u64),
    #[error("too many runs are waiting for the upstream, or for the session")]
    QueueFull,
    #[error("too many large requests are waiting to be read; call again")]
    TooManyUploads,
    #[error("the request's body has stopped arriving")]
    UploadStalled,
    #[error("the store's disk is nearly full, and what is left is kept for live runs")]
    StoreFull,
    #[error("this replica is shutting down; call again")]
    Draining,
    #[error(
        "nothing was deleted, because the upstream has not yet confirmed the run's cancellation"
    )]
    CancelPending,
    #[error("nothing was deleted here, because the upstream's copy could not be: {0}")]
    UpstreamUnavailable(CallError),
    #[error("the store holds a damaged {0}")]
    StoreDamaged(&'static str),
    #[error("the store is not available; call again")]
    StoreUnavailable(#[source] StoreError),
    #[error("this replica has lost its store; call again, so as to reach another")]
    #[strum(serialize = "STORE_UNAVAILABLE")]
    CutOff,
    #[error("the service failed; its log has the cause")]
    Internal(#[from] tokio::task::JoinError),
}

impl Error {
    /// Blames a request field. The `problem` continues a sentence that begins with its name.
    pub fn invalid(field: impl Into<String>, problem: impl ToString) -> Self {
        Self::InvalidField {
            field: field.into(),
            problem: problem.to_string(),
        }
    }
}

impl From<Damaged> for Error {
    fn from(Damaged(what): Damaged) -> Self {
        Self::StoreDamaged(what)
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Full => Self::StoreFull,
            StoreError::Damaged(what) => Self::StoreDamaged(what),
            error => Self::StoreUnavailable(error),
        }
    }
}
