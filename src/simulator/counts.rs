//! Totals of what a simulator has been asked and is doing.

use serde::{Deserialize, Serialize};

/// Totals. A call that a wrong key or an outage turned away counts only in `calls`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Counts {
    /// API calls of any kind.
    pub calls: usize,
    /// Creates that were accepted: those that a real server would bill.
    pub creates: usize,
    /// Reads with `stream=true`, however they were answered.
    pub resumes: usize,
    /// Plain reads, however they were answered.
    pub polls: usize,
    /// Cancels, however they were answered.
    pub cancels: usize,
    /// Deletes, however they were answered.
    pub deletes: usize,
    /// Keepalives sent.
    pub keepalives: usize,
    /// Responses that are queued or in progress now.
    pub live: usize,
    /// Event streams that are open now.
    pub streams: usize,
}
