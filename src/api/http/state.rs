//! What every handler has.

use std::{sync::Arc, time::Duration};

use crate::engine::Engine;

#[derive(Clone)]
pub struct Api {
    pub engine: Arc<Engine>,
    /// How long a stream may be quiet.
    pub heartbeat: Duration,
}
