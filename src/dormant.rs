//! Waiting for rare things in a busy loop.

use std::{
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll, Wake, Waker},
    time::Duration,
};

use tokio::time::{Instant, Sleep, sleep};
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

/// A future that is polled again only once it has asked to be.
///
/// A run's task wakes for every word, and polls all that it waits for. Timers and tokens answer
/// that with locks, on memory that has long left the cache.
pub struct Dormant<F> {
    future: Pin<Box<F>>,
    /// The waker that it has, while it is pending.
    bell: Option<Arc<Bell>>,
}

/// Resolves once a token is cancelled, and at once from then on.
pub type Flag = Dormant<WaitForCancellationFutureOwned>;

/// Resolves once its time has come, and at once from then on, until it is set again.
pub type Alarm = Dormant<Sleep>;

struct Bell {
    has_rung: AtomicBool,
    task: Waker,
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.has_rung.store(true, Ordering::Release);
        self.task.wake_by_ref();
    }
}

impl<F> Dormant<F> {
    pub fn new(future: F) -> Self {
        Self {
            future: Box::pin(future),
            bell: None,
        }
    }
}

impl Flag {
    pub fn of(token: &CancellationToken) -> Self {
        Self::new(token.clone().cancelled_owned())
    }
}

impl Alarm {
    pub fn after(time: Duration) -> Self {
        Self::new(sleep(time))
    }

    pub fn set(&mut self, time: Instant) {
        self.future.as_mut().reset(time);
        self.bell = None;
    }
}

impl<F: Future> Future for Dormant<F> {
    type Output = F::Output;

    fn poll(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<F::Output> {
        if let Some(bell) = &self.bell
            && !bell.has_rung.load(Ordering::Acquire)
            && bell.task.will_wake(task.waker())
        {
            return Poll::Pending;
        }
        let bell = Arc::new(Bell {
            has_rung: AtomicBool::new(false),
            task: task.waker().clone(),
        });
        let waker = Waker::from(Arc::clone(&bell));
        let polled = self.future.as_mut().poll(&mut Context::from_waker(&waker));
        self.bell = polled.is_pending().then_some(bell);
        polled
    }
}

#[cfg(test)]
mod tests {
    use std::{cell::Cell, future::poll_fn};

    use futures::poll;

    use super::*;

    #[tokio::test]
    async fn it_is_polled_once_for_each_wake() {
        let (polls, waker) = (Cell::new(0), Cell::new(None));
        let mut dormant = Dormant::new(poll_fn(|task| {
            polls.set(polls.get() + 1);
            waker.set(Some(task.waker().clone()));
            Poll::<()>::Pending
        }));
        for wakes in 1..=3 {
            for _ in 0..5 {
                assert!(poll!(&mut dormant).is_pending());
            }
            assert_eq!(polls.get(), wakes);
            waker.take().unwrap().wake();
        }
    }

    #[tokio::test(start_paused = true)]
    async fn it_wakes_the_task_that_polled_it_last() {
        let mut alarm = Alarm::after(Duration::from_secs(1));
        assert!(poll!(&mut alarm).is_pending());
        let began = Instant::now();
        let elsewhere = tokio::time::timeout(Duration::from_secs(9), tokio::spawn(alarm));
        elsewhere.await.unwrap().unwrap();
        assert_eq!(began.elapsed(), Duration::from_secs(1));
    }

    #[tokio::test]
    async fn a_raised_flag_stays_raised() {
        let token = CancellationToken::new();
        let mut flag = Flag::of(&token);
        assert!(poll!(&mut flag).is_pending());
        token.cancel();
        assert!(poll!(&mut flag).is_ready());
        assert!(poll!(&mut flag).is_ready());
    }
}
