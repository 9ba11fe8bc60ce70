//! The end of a live run's journal, which spares readers who keep up a trip to the store.

use std::{collections::VecDeque, mem, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{
    pb::Update,
    run::{Entry, RunId},
};

/// The most that is kept beside the newest entry. A reader who is further behind reads from the store.
const KEPT_WEIGHT: usize = 8 << 10;

/// The most recent updates of a journal, all of them durable, until every reader has had them.
#[derive(Default)]
pub struct Tail {
    recent: Mutex<Recent>,
    grown: Notify,
    ended: Notify,
}

#[derive(Default)]
struct Recent {
    /// Where the journal ends, and `updates` with it.
    last: u64,
    /// No more will come this way: the run has settled, or its driver is gone.
    has_ended: bool,
    updates: VecDeque<Update>,
    weight: usize,
    readers: usize,
    /// How many readers have yet to get the newest update. If it is off, one reads from the store.
    unserved: usize,
}

/// One reader's hold on a tail.
pub struct Follower(Arc<Tail>);

impl Tail {
    /// Moves to the end of `entry` without keeping it.
    pub fn skip(&self, entry: &Entry) {
        self.change(|recent| recent.skip(entry));
    }

    /// Adds the next entries.
    pub fn extend(&self, run: RunId, entries: Vec<Entry>) {
        self.change(|recent| (entries.into_iter()).for_each(|entry| recent.push(run, entry)));
    }

    /// Sends readers to the store for whatever else there may be.
    pub fn end(&self) {
        self.change(|recent| recent.has_ended = true);
    }

    /// Resolves once the run has settled, or its driver is gone.
    pub async fn ended(&self) {
        let ended = self.ended.notified();
        if !self.recent.lock().has_ended {
            ended.await;
        }
    }

    pub fn follow(self: Arc<Self>) -> Follower {
        self.recent.lock().readers += 1;
        Follower(self)
    }

    fn change(&self, change: impl FnOnce(&mut Recent)) {
        let mut recent = self.recent.lock();
        change(&mut recent);
        let has_ended = recent.has_ended;
        drop(recent);
        self.grown.notify_waiters();
        if has_ended {
            self.ended.notify_waiters();
        }
    }
}

impl Follower {
    /// Waits until the journal has updates past `after`, or never will. None if they are not here.
    pub async fn after(&self, after: u64) -> Vec<Update> {
        loop {
            let grown = self.0.grown.notified();
            if let Some(updates) = self.0.recent.lock().serve(after) {
                return updates;
            }
            grown.await;
        }
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        self.0.recent.lock().readers -= 1;
    }
}

impl Recent {
    fn skip(&mut self, entry: &Entry) {
        (self.last, self.has_ended) = (entry.last(), entry.settles());
        self.take();
    }

    fn push(&mut self, run: RunId, entry: Entry) {
        if self.readers == 0 {
            return self.skip(&entry);
        }
        while self.weight > KEPT_WEIGHT
            && let Some(oldest) = self.updates.pop_front()
        {
            self.weight -= oldest.weight();
        }
        (self.last, self.has_ended) = (entry.last(), entry.settles());
        self.weight += entry.weight();
        self.unserved = self.readers;
        match entry.into_updates(run, 0) {
            updates if self.updates.is_empty() => self.updates = updates.into(),
            updates => self.updates.extend(updates),
        }
    }

    /// `None` if the reader has to wait.
    fn serve(&mut self, after: u64) -> Option<Vec<Update>> {
        let wanted = usize::try_from(self.last.saturating_sub(after)).unwrap_or(usize::MAX);
        if wanted == 0 {
            return self.has_ended.then(Vec::new);
        }
        let Some(had) = self.updates.len().checked_sub(wanted) else {
            return Some(Vec::new());
        };
        self.unserved = self.unserved.saturating_sub(1);
        Some(if self.unserved > 0 {
            self.updates.range(had..).cloned().collect()
        } else {
            self.updates.drain(..had);
            self.take().into()
        })
    }

    fn take(&mut self) -> VecDeque<Update> {
        self.weight = 0;
        mem::take(&mut self.updates)
    }
}
