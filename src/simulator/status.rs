//! The states of a response.

use serde::{Deserialize, Serialize};

/// A response's `status`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// Accepted, and not yet generating.
    Queued,
    /// Generating.
    InProgress,
    /// Ended with all its output.
    Completed,
    /// Ended early, for a reason.
    Incomplete,
    /// Ended with an error.
    Failed,
    /// Ended by a cancel or, in the foreground, by the loss of its connection.
    Cancelled,
}

impl Status {
    /// Whether the response has yet to end.
    pub fn is_live(self) -> bool {
        matches!(self, Self::Queued | Self::InProgress)
    }
}
