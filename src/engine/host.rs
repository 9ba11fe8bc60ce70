//! The time and the random numbers, which are all that an engine takes from its machine.

use parking_lot::Mutex;
use rand::{
    RngExt, SeedableRng,
    distr::{Distribution, StandardUniform},
    rngs::StdRng,
};
use tokio::time::Instant;

use crate::{
    run::{RunId, session::TurnId},
    time::Timestamp,
};

/// A real machine, or a simulated one on which a seed decides everything.
pub struct Host {
    /// In a simulation, a moment by both clocks.
    origin: Option<(Timestamp, Instant)>,
    random: Mutex<StdRng>,
    last_run_id: Mutex<u128>,
}

impl Host {
    /// The system's clock and its entropy.
    pub fn system() -> Self {
        Self::new(None, rand::make_rng())
    }

    /// A clock that shows `now` and goes with tokio's, which a test can pause.
    pub fn simulated(now: Timestamp, seed: u64) -> Self {
        Self::new(Some((now, Instant::now())), StdRng::seed_from_u64(seed))
    }

    fn new(origin: Option<(Timestamp, Instant)>, random: StdRng) -> Self {
        Self {
            origin,
            random: Mutex::new(random),
            last_run_id: Mutex::new(0),
        }
    }

    pub(super) fn now(&self) -> Timestamp {
        self.origin
            .map_or_else(Timestamp::now, |(time, instant)| time + instant.elapsed())
    }

    pub(super) fn random<T>(&self) -> T
    where
        StandardUniform: Distribution<T>,
    {
        self.random.lock().random()
    }

    /// A version 7 UUID, greater than any that this host made before.
    pub(super) fn new_run_id(&self) -> RunId {
        let fresh = uuid::Builder::from_unix_timestamp_millis(self.now().0, &self.random());
        let mut last = self.last_run_id.lock();
        *last = fresh
            .into_uuid()
            .as_u128()
            .max(*last + 1 + u128::from(self.random::<u32>()));
        RunId(last.to_be_bytes())
    }

    /// The id of a turn that is no run's.
    pub(super) fn new_turn_id(&self) -> TurnId {
        TurnId::of(self.new_run_id())
    }
}
