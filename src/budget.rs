//! Bounding the memory that large work takes together, and the threads that it holds up.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use tokio::{
    runtime::{Handle, RuntimeFlavor},
    sync::Semaphore,
    time::sleep,
};
use tokio_util::task::AbortOnDropHandle;

/// Smaller work never waits.
pub const LARGE: usize = 1 << 20;
/// Before work of this size, the allocator gives back what it has kept of earlier work.
const WORTH_COLLECTING: usize = 16 << 20;
/// Of all budgets together, only one piece of work of this size runs at a time.
pub const HUGE: usize = 64 << 20;
/// A reservation lapses after this long, so that a peer which stalls holds up nobody for good.
const TERM: Duration = Duration::from_secs(60);
/// Parsing or copying more than this takes long enough to be felt by other calls.
const SLOW: usize = 256 << 10;

static HUGE_WORK: LazyLock<Arc<Semaphore>> = LazyLock::new(|| Semaphore::new(1).into());

/// Bytes that large work shares, first come first served. Clones are the same budget.
#[derive(Clone)]
pub struct Budget {
    free: Arc<Semaphore>,
    mebibytes: u32,
}

/// A share of a [`Budget`], until it is dropped.
#[derive(Default)]
pub struct Reservation {
    _holder: Option<AbortOnDropHandle<()>>,
}

impl Budget {
    /// A budget for work whose own bytes add up to this much. It takes a few times that in memory.
    pub fn of_mebibytes(mebibytes: u32) -> Self {
        let free = Arc::new(Semaphore::new(mebibytes as usize));
        Self { free, mebibytes }
    }

    /// Waits for room for `bytes`. Work that is larger than the budget waits to run alone.
    pub async fn reserve(&self, bytes: usize) -> Reservation {
        if bytes < LARGE {
            return Reservation::default();
        }
        let share = (bytes >> 20).min(self.mebibytes as usize) as u32;
        let permit = Arc::clone(&self.free).acquire_many_owned(share).await;
        let turn = Arc::clone(&HUGE_WORK).acquire_many_owned(u32::from(bytes >= HUGE));
        let turn = turn.await;
        if bytes >= WORTH_COLLECTING {
            without_blocking(bytes, || mimalloc::collect(true));
        }
        let holder = tokio::spawn(async move {
            sleep(TERM).await;
            drop((permit, turn));
        });
        Reservation {
            _holder: Some(AbortOnDropHandle::new(holder)),
        }
    }
}

/// Does `work` on `bytes`, and if they are many, lets another thread run the other tasks meanwhile.
pub fn without_blocking<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    match bytes >= SLOW && Handle::current().runtime_flavor() == RuntimeFlavor::MultiThread {
        true => tokio::task::block_in_place(work),
        false => work(),
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::Instant;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn large_work_waits_its_turn_but_not_for_good() {
        let (budget, began) = (Budget::of_mebibytes(4), Instant::now());
        drop(budget.reserve(100 * LARGE).await);
        let _stalled = (budget.reserve(3 * LARGE).await, budget.reserve(LARGE).await);
        budget.reserve(LARGE - 1).await;
        assert_eq!(began.elapsed(), Duration::ZERO);
        budget.reserve(LARGE).await;
        assert_eq!(began.elapsed(), TERM);

        let _huge = Budget::of_mebibytes(1000).reserve(HUGE).await;
        budget.reserve(HUGE - 1).await;
        assert_eq!(began.elapsed(), TERM);
        budget.reserve(HUGE).await;
        assert_eq!(began.elapsed(), TERM * 2);
    }
}
