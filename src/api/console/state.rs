//! What every page has.

use std::{sync::Arc, time::Duration};

use crate::engine::Engine;

/// The console of one service.
#[derive(Clone)]
pub struct Console {
    /// What it shows.
    pub engine: Arc<Engine>,
    /// How long a stream may be quiet.
    pub heartbeat: Duration,
    /// Whether only this machine can reach it. Then it needs a key only if the APIs do.
    pub is_local: bool,
    /// Whether it is served over TLS.
    pub has_tls: bool,
}
