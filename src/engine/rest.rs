//! Resting an upstream that keeps failing, so that runs with a fallback need not try it first.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// How many creates in a row have to fail.
const FAILURES: u32 = 3;
const REST: Duration = Duration::from_secs(10);

/// One upstream's recent failures, as this process has seen them.
#[derive(Default)]
pub struct Rest(Mutex<State>);

#[derive(Default)]
struct State {
    failures: u32,
    until: Option<Instant>,
}

impl Rest {
    pub fn is_resting(&self) -> bool {
        self.0.lock().until.is_some_and(|it| it > Instant::now())
    }

    /// A create is on its way. After a rest, that one finds out for all whether the upstream is back.
    pub fn note_try(&self) {
        let mut state = self.0.lock();
        if state.failures >= FAILURES {
            state.until = Some(Instant::now() + REST);
        }
    }

    pub fn note_failure(&self) {
        let mut state = self.0.lock();
        state.failures = state.failures.saturating_add(1);
        drop(state);
        self.note_try();
    }

    pub fn note_success(&self) {
        *self.0.lock() = State::default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn after_a_rest_one_create_tries_for_all() {
        let rest = Rest::default();
        for _ in 0..FAILURES {
            assert!(!rest.is_resting());
            rest.note_failure();
        }
        assert!(rest.is_resting());
        tokio::time::advance(REST).await;
        assert!(!rest.is_resting());
        rest.note_try();
        assert!(rest.is_resting());
        rest.note_success();
        assert!(!rest.is_resting());
    }
}
