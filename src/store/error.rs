//! Why a store operation does not happen.

use std::error::Error;

use serde::de::DeserializeOwned;

use crate::run::{Damaged, RunId};

/// The result of a store operation.
pub type Result<T, E = StoreError> = std::result::Result<T, E>;

/// Why a store operation did not happen.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum StoreError {
    #[error("the run has another owner, or is gone")]
    Fenced,
    #[error("another write came first")]
    Conflict,
    #[error("the store's disk is nearly full")]
    Full,
    #[error("the store holds a damaged {0}")]
    Damaged(&'static str),
    #[error("the store failed: {0}")]
    Backend(Box<dyn Error + Send + Sync>),
}

impl StoreError {
    /// Whether the operation may succeed if it is tried again.
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::Backend(_) | Self::Full)
    }

    /// The outcome of each of `count` writes that have failed together.
    pub(super) fn for_each<T>(self, count: usize) -> Vec<Result<T>> {
        let copy = |_| match &self {
            Self::Full => Err(Self::Full),
            Self::Damaged(what) => Err(Self::Damaged(what)),
            Self::Backend(cause) => Err(Self::Backend(cause.to_string().into())),
            other => Err(Self::Backend(other.to_string().into())),
        };
        (0..count).map(copy).collect()
    }
}

impl From<Damaged> for StoreError {
    fn from(Damaged(what): Damaged) -> Self {
        Self::Damaged(what)
    }
}

/// Reports a live run that a claim has to leave out.
pub fn log_unreadable(run: RunId, error: &StoreError) {
    tracing::error!(run_id = %run, %error, "the run cannot be taken over");
}

/// Reports an effect that is passed over, so that it holds up no other.
pub fn log_unreadable_effect(error: &StoreError) {
    tracing::error!(%error, "a webhook, or a cancel or delete upstream, cannot be carried out");
}

/// Parses a stored value, which is a damaged `what` if that fails.
pub fn from_json<T: DeserializeOwned>(json: &[u8], what: &'static str) -> Result<T> {
    serde_json::from_slice(json).map_err(|_| StoreError::Damaged(what))
}
