//! How long to wait before trying again.

use std::time::Duration;

/// Shortens one run's pauses by up to a quarter, so that runs which failed together part ways.
#[derive(Clone, Copy, Debug)]
pub struct Jitter(f64);

impl Jitter {
    /// The jitter for a number that was drawn at random.
    pub fn new(random: u32) -> Self {
        Self(1.0 - 0.25 * f64::from(random) / f64::from(u32::MAX))
    }

    /// From three quarters of `pause` to all of it.
    pub fn shorten(self, pause: Duration) -> Duration {
        pause.mul_f64(self.0)
    }

    /// A pause that doubles with each of `failures`, from about a quarter second to about half a minute.
    pub fn backoff(self, failures: u32) -> Duration {
        self.shorten(Duration::from_millis(250) * (1 << failures.min(7)))
    }

    /// Like [`backoff`](Self::backoff), up to about two seconds.
    pub fn short_backoff(self, failures: u32) -> Duration {
        self.backoff(failures.min(3))
    }
}
