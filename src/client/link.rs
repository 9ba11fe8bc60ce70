//! What a caller can observe of outages.

use std::{sync::Arc, time::Duration};

/// A change in a call's contact with the server, as told to
/// [`Client::observed`](super::Client::observed).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Link<'a> {
    /// A try failed, and another follows.
    Reconnecting {
        /// What the try met.
        cause: &'a str,
        /// How long the client waits first.
        pause: Duration,
    },
    /// The server answers again.
    Restored,
}

pub(super) type Observer = Arc<dyn Fn(Link<'_>) + Send + Sync>;
