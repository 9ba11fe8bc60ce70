//! Refusing a request that Chat Completions cannot express.

use crate::run::{CallError, CallErrorKind, Failure, Reason};

/// Refuses the request over a `field`, of which `more` may say what it is.
pub fn refusal(kind: CallErrorKind, field: &str, more: &str) -> CallError {
    let message = format!("`{field}`{more} cannot be sent to a Chat Completions upstream");
    let failure = Failure {
        upstream_param: field.to_owned(),
        ..Failure::new(Reason::UpstreamRejected, message)
    };
    CallError {
        summary: "the request cannot be translated".to_owned(),
        ..CallError::new(kind, failure)
    }
}
