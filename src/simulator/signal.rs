//! A one-time notice to many tasks.
//!
//! A connection checks for it on every read, write and frame. Polling a `CancellationToken` takes
//! two locks, and polling a oneshot takes none.

use std::{convert::Infallible, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::oneshot;

/// Resolves, with an error, once its [`Signal`] has fired.
pub(super) type Subscription = oneshot::Receiver<Infallible>;

/// Holds a sender for each subscription until it fires.
#[derive(Clone, Default)]
pub(super) struct Signal(Arc<Mutex<Subscribers>>);

#[derive(Default)]
struct Subscribers {
    has_fired: bool,
    senders: Vec<oneshot::Sender<Infallible>>,
}

impl Signal {
    pub fn subscribe(&self) -> Subscription {
        let (sender, receiver) = oneshot::channel();
        let Subscribers { has_fired, senders } = &mut *self.0.lock();
        // Pruning only when full, and then leaving room, keeps the average cost constant.
        if senders.len() == senders.capacity() {
            senders.retain(|sender| !sender.is_closed());
            senders.reserve(senders.len());
        }
        if !*has_fired {
            senders.push(sender);
        }
        receiver
    }

    pub fn fire(&self) {
        let mut subscribers = self.0.lock();
        subscribers.has_fired = true;
        subscribers.senders.clear();
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn it_reaches_early_and_late_subscribers_and_forgets_those_who_left() {
        let signal = Signal::default();
        let mut early = signal.subscribe();
        (0..1000).for_each(|_| drop(signal.subscribe()));
        assert!(signal.0.lock().senders.len() < 10);
        assert!((&mut early).now_or_never().is_none());

        signal.fire();
        assert!(early.now_or_never().is_some());
        assert!(signal.subscribe().now_or_never().is_some());
    }
}
