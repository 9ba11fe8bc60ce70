//! The end of a live run's journal, which spares readers who keep up a trip to the store.

use std::collections::VecDeque;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{
    pb::Update,
    run::{EncodedEntries, EncodedEntry, Entry, RunId},
};

/// The most that is kept. A reader who is further behind reads from the store.
const KEPT_ENTRIES: usize = 32;
/// The most that is kept beside the newest entry.
const KEPT_WEIGHT: usize = 8 << 10;

/// The most recent entries of a journal, all of them durable.
#[derive(Default)]
pub struct Tail {
    recent: Mutex<Recent>,
    grown: Notify,
    ended: Notify,
}

#[derive(Default)]
struct Recent {
    /// Where the journal ends, and `entries` with it.
    last: u64,
    /// No more will come this way: the run has settled, or its driver is gone.
    has_ended: bool,
    entries: VecDeque<EncodedEntry>,
    weight: usize,
}

impl Tail {
    /// Moves to the end of `entry`, which an earlier owner wrote, without keeping it.
    pub fn skip(&self, entry: &Entry) {
        self.change(|recent| (recent.last, recent.has_ended) = (entry.last(), entry.settles()));
    }

    /// Adds the next entries.
    pub fn extend(&self, entries: EncodedEntries) {
        self.change(|recent| entries.into_iter().for_each(|entry| recent.push(entry)));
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

    /// Waits until the journal has updates past `after`, or never will. None if they are not here.
    pub async fn updates(&self, run: RunId, after: u64) -> Vec<Update> {
        loop {
            let grown = self.grown.notified();
            if let Some(updates) = self.recent.lock().updates(run, after) {
                return updates;
            }
            grown.await;
        }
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

impl Recent {
    fn push(&mut self, entry: EncodedEntry) {
        while (self.weight > KEPT_WEIGHT || self.entries.len() == KEPT_ENTRIES)
            && let Some(oldest) = self.entries.pop_front()
        {
            self.weight -= oldest.weight();
        }
        (self.last, self.has_ended) = (entry.last, entry.settles);
        self.weight += entry.weight();
        self.entries.push_back(entry);
    }

    /// `None` if the reader has to wait.
    fn updates(&self, run: RunId, after: u64) -> Option<Vec<Update>> {
        if self.last <= after {
            return self.has_ended.then(Vec::new);
        }
        // From the back, where a reader who keeps up finds it at once.
        let start = self.entries.iter().rposition(|it| it.first <= after + 1);
        let entries = self.entries.range(start.unwrap_or(self.entries.len())..);
        Some(Entry::join(entries.map(EncodedEntry::decode), run, after))
    }
}
