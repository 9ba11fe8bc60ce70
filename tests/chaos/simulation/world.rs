//! What all parts of one simulation share: its random numbers, its clock and its trace.

use std::{fmt::Display, ops::Range, time::Duration};

use continuo::time::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use rand::{RngExt, SeedableRng, rngs::SmallRng};
use tokio::time::{Instant, sleep};

const BEGINNING: Timestamp = Timestamp(1_800_000_000_000);

pub struct World {
    random: Mutex<SmallRng>,
    began: Instant,
    trace: Mutex<Vec<String>>,
}

impl World {
    pub fn new(seed: u64) -> Self {
        Self {
            random: Mutex::new(SmallRng::seed_from_u64(seed)),
            began: Instant::now(),
            trace: Mutex::default(),
        }
    }

    pub fn random(&self) -> MutexGuard<'_, SmallRng> {
        self.random.lock()
    }

    pub fn chance(&self, probability: f64) -> bool {
        self.random().random_bool(probability)
    }

    pub fn millis(&self, range: Range<u64>) -> Duration {
        Duration::from_millis(self.random().random_range(range))
    }

    pub async fn pause(&self, millis: Range<u64>) {
        sleep(self.millis(millis)).await;
    }

    pub fn now(&self) -> Timestamp {
        BEGINNING + self.began.elapsed()
    }

    pub fn note(&self, event: impl Display) {
        let millis = self.began.elapsed().as_millis();
        self.trace.lock().push(format!("{millis:>7} {event}"));
    }

    /// All that was noted, with its times.
    pub fn trace(&self) -> Vec<String> {
        self.trace.lock().clone()
    }
}
