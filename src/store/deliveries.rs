//! Which runs have yet to reach a caller who could not ask for them by name.

use async_trait::async_trait;

use super::error::Result;
use crate::run::RunId;

/// A run that is [stored as undelivered](super::NewRun::is_undelivered) has its creator attached.
/// A caller stays attached until it is detached, or until the process that attached it is gone.
#[async_trait]
pub trait Deliveries {
    /// Attaches the caller to the newest undelivered run with this fingerprint that has no other.
    async fn take_over(&self, tenant: &str, fingerprint: &str) -> Result<Undelivered>;

    /// Leaves a run to be taken over, unless it has a later recipient.
    async fn detach(&self, recipient: Recipient) -> Result<()>;

    /// Stops offering a run, unless it has a later recipient. Says whether it did.
    async fn end_delivery(&self, recipient: Recipient) -> Result<bool>;
}

/// One of the callers who have waited for a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Recipient {
    /// The run.
    pub run: RunId,
    /// Zero for its creator, and one more with each takeover.
    pub number: i32,
}

/// What a takeover found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Undelivered {
    /// A run, which is now the caller's.
    Attached(Recipient),
    /// Only runs whose callers are attached to this process.
    AwaitedHere,
    /// Only runs with callers, and one of those is attached to another replica.
    AwaitedElsewhere,
    /// No undelivered run.
    Nothing,
}
