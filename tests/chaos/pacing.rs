//! How long callers wait.

use std::time::Duration;

use rand::{RngExt, rngs::SmallRng};
use tokio::time::sleep;

/// After this a call moves on to another replica, since this one may be frozen.
pub const CALL_PATIENCE: Duration = Duration::from_secs(3);

/// Before a call that got no answer is made again.
pub async fn pause(random: &mut SmallRng) {
    sleep(Duration::from_millis(random.random_range(20..80))).await;
}
