//! Spacing out creates while an upstream limits their rate.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

/// One upstream's pacers. Each model has its own, since it has its own limits.
#[derive(Default)]
pub struct Pacers(Mutex<HashMap<String, Arc<Pacer>>>);

impl Pacers {
    pub fn of(&self, model: &str) -> Arc<Pacer> {
        let mut pacers = self.0.lock();
        if let Some(pacer) = pacers.get(model) {
            return Arc::clone(pacer);
        }
        // Callers name the models, so the idle ones are dropped whenever the table would grow.
        if pacers.len() == pacers.capacity() {
            pacers.retain(|_, pacer| Arc::strong_count(pacer) > 1 || pacer.is_holding());
        }
        Arc::clone(
            pacers
                .entry(model.to_owned())
                .or_insert(Arc::new(Pacer::new())),
        )
    }
}

/// Spaces out one model's creates while the upstream limits their rate.
///
/// A rate limit holds all creates for as long as the upstream asks, and doubles the gap between
/// those that follow. Each one that is accepted narrows the gap again, down to nothing.
pub struct Pacer {
    /// Fair, so creates leave in the order in which they came.
    queue: tokio::sync::Mutex<()>,
    state: Mutex<State>,
}

struct State {
    next_create: Instant,
    gap: Duration,
    slowed: Instant,
}

impl Pacer {
    const FIRST_GAP: Duration = Duration::from_millis(100);
    const MAX_GAP: Duration = Duration::from_secs(10);
    /// A limit may be lifted before its time, and smaller requests may pass it.
    const MAX_HOLD: Duration = Duration::from_secs(60);

    fn new() -> Self {
        let now = Instant::now();
        let state = State {
            next_create: now,
            gap: Duration::ZERO,
            slowed: now,
        };
        Self {
            queue: tokio::sync::Mutex::new(()),
            state: Mutex::new(state),
        }
    }

    /// Whether a create would have to wait now.
    pub fn is_holding(&self) -> bool {
        self.state.lock().next_create > Instant::now()
    }

    /// Resolves when the caller may send one create.
    pub async fn turn(&self) {
        let _first_in_queue = self.queue.lock().await;
        while let Some(time) = self.take_turn_or_wait_until() {
            sleep_until(time).await;
        }
    }

    fn take_turn_or_wait_until(&self) -> Option<Instant> {
        let (mut state, now) = (self.state.lock(), Instant::now());
        if state.next_create > now {
            return Some(state.next_create);
        }
        state.next_create = now + state.gap;
        None
    }

    /// Takes note of a rate limit on a create that left at `sent`.
    pub fn slow_down(&self, sent: Instant, hint: Option<Duration>) {
        let (mut state, now) = (self.state.lock(), Instant::now());
        // A burst that was already under way counts once.
        if sent >= state.slowed {
            state.gap = (state.gap * 2).clamp(Self::FIRST_GAP, Self::MAX_GAP);
            state.slowed = now;
        }
        let hold = hint.unwrap_or(state.gap).min(Self::MAX_HOLD);
        state.next_create = state.next_create.max(now + hold);
    }

    /// Takes note of a create that was accepted.
    pub fn speed_up(&self) {
        let mut state = self.state.lock();
        state.gap = state
            .gap
            .mul_f64(0.8)
            .saturating_sub(Duration::from_millis(1));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How long the next create has to wait, in milliseconds.
    async fn wait(pacer: &Pacer) -> u128 {
        let began = Instant::now();
        pacer.turn().await;
        began.elapsed().as_millis()
    }

    #[tokio::test(start_paused = true)]
    async fn the_gap_doubles_once_for_each_burst_and_closes_with_successes() {
        let pacer = Pacer::new();
        for gap in [100, 200, 400, 800, 1600, 3200, 6400, 10_000, 10_000] {
            let sent = Instant::now();
            tokio::time::advance(Duration::from_millis(1)).await;
            (0..50).for_each(|_| pacer.slow_down(sent, None));
            assert_eq!([wait(&pacer).await, wait(&pacer).await], [gap; 2]);
        }

        (0..40).for_each(|_| pacer.speed_up());
        pacer.turn().await;
        assert_eq!(wait(&pacer).await, 0);
    }

    #[tokio::test(start_paused = true)]
    async fn a_hint_holds_creates_for_a_minute_at_most() {
        for (hint, hold) in [(5, 5_000), (86_400, 60_000)] {
            let pacer = Pacer::new();
            pacer.slow_down(Instant::now(), Some(Duration::from_secs(hint)));
            assert_eq!(wait(&pacer).await, hold);
        }
    }
}
