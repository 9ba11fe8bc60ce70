//! Why there is no credential to send.

use std::fmt::Display;

use crate::config::one_line;

/// A failure to get an upstream's credential. Its message holds no secret.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct CredentialError {
    message: String,
    transient: bool,
}

impl CredentialError {
    pub(super) fn new(cause: impl Display, transient: bool) -> Self {
        let message = one_line(&cause.to_string());
        Self { message, transient }
    }

    /// True when the token endpoint was unreachable or overloaded, false when it said no.
    pub fn is_transient(&self) -> bool {
        self.transient
    }
}
