//! The end of a live run's journal, which spares readers who keep up a trip to the store.
//!
//! The usual tail has one entry and one reader, and holds both in place: at this rate, each further
//! allocation to visit costs more than the work that is done on it.

use std::{
    sync::Arc,
    task::{Context, Poll, Waker},
};

use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio::sync::Notify;

use crate::{
    run::{EncodedEntries, EncodedEntry, Entry},
    telemetry::ReaderWatch,
};

/// The most that is kept beside the newest entry. A reader who is further behind reads from the store.
const KEPT_WEIGHT: usize = 8 << 10;

/// The most recent entries of a journal, all of them durable, until every reader has had them.
#[derive(Default)]
pub struct Tail {
    recent: Mutex<Recent>,
    ended: Notify,
}

#[derive(Default)]
struct Recent {
    /// Where the journal ends, and `entries` with it.
    last: u64,
    /// No more will come this way: the run has settled, or its driver is gone.
    has_ended: bool,
    entries: EncodedEntries,
    weight: usize,
    seats: SmallVec<[Option<Seat>; 1]>,
    vacant_seats: Vec<usize>,
}

struct Seat {
    /// Set while the reader has had everything.
    waiting: Option<Waker>,
    /// Whether `watch` may have it as behind.
    is_behind: bool,
    watch: ReaderWatch,
}

/// One reader's seat at a tail.
pub struct Follower {
    tail: Arc<Tail>,
    seat: usize,
}

impl Tail {
    /// Moves to the end of `entry`, which an earlier owner wrote, without keeping it.
    pub fn skip(&self, entry: &Entry) {
        self.change(|recent| (recent.last, recent.has_ended) = (entry.last(), entry.settles()));
    }

    /// Adds the next entries.
    pub fn extend(&self, entries: EncodedEntries) {
        if !entries.is_empty() {
            self.change(|recent| recent.extend(entries));
        }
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

    /// Seats a reader, and tells `watch` whenever it falls behind or catches up.
    pub fn follow(self: Arc<Self>, watch: ReaderWatch) -> Follower {
        let mut recent = self.recent.lock();
        let seat = recent.vacant_seats.pop().unwrap_or_else(|| {
            recent.seats.push(None);
            recent.seats.len() - 1
        });
        recent.seats[seat] = Some(Seat {
            waiting: None,
            is_behind: true,
            watch,
        });
        drop(recent);
        Follower { tail: self, seat }
    }

    fn change(&self, change: impl FnOnce(&mut Recent)) {
        let mut recent = self.recent.lock();
        change(&mut recent);
        let has_ended = recent.has_ended;
        let seats = recent.seats.iter_mut().flatten();
        let waiting: SmallVec<[Waker; 1]> = seats.filter_map(Seat::call).collect();
        drop(recent);
        waiting.into_iter().for_each(Waker::wake);
        if has_ended {
            self.ended.notify_waiters();
        }
    }
}

impl Recent {
    fn extend(&mut self, entries: EncodedEntries) {
        if self.seats.iter().flatten().all(|it| it.waiting.is_some()) {
            (self.entries, self.weight) = Default::default();
        }
        for entry in entries {
            if self.weight > KEPT_WEIGHT {
                self.forget_older_half();
            }
            (self.last, self.has_ended) = (entry.last, entry.settles);
            self.weight += entry.weight();
            self.entries.push(entry);
        }
    }

    /// Many at a time, since the rest have to move up.
    fn forget_older_half(&mut self) {
        let mut forgotten = 0;
        while self.weight > KEPT_WEIGHT / 2 {
            self.weight -= self.entries[forgotten].weight();
            forgotten += 1;
        }
        self.entries.drain(..forgotten);
    }

    /// From the entry that holds the update just after `after`; none if that is gone.
    fn after(&self, after: u64) -> &[EncodedEntry] {
        let start = self.entries.iter().rposition(|it| it.first <= after + 1);
        start.map_or(&[], |start| &self.entries[start..])
    }
}

impl Seat {
    /// There is more, and a reader who is not waiting for it has not even had the last.
    fn call(&mut self) -> Option<Waker> {
        if self.waiting.is_none() {
            self.is_behind = true;
            self.watch.fell_behind();
        }
        self.waiting.take()
    }

    fn wait(&mut self, task: &Context<'_>) {
        if std::mem::take(&mut self.is_behind) {
            self.watch.caught_up();
        }
        match &mut self.waiting {
            Some(waker) => waker.clone_from(task.waker()),
            None => self.waiting = Some(task.waker().clone()),
        }
    }
}

impl Follower {
    /// Ready once the journal has entries past `after`, or never will. It has none if they are not here.
    pub fn poll_after(&self, after: u64, task: &Context<'_>) -> Poll<EncodedEntries> {
        let mut recent = self.tail.recent.lock();
        let entries: EncodedEntries = match recent.last > after {
            true => recent.after(after).iter().cloned().collect(),
            false => EncodedEntries::new(),
        };
        let may_wait = recent.last <= after && !recent.has_ended;
        match &mut recent.seats[self.seat] {
            Some(seat) if may_wait => {
                seat.wait(task);
                return Poll::Pending;
            }
            Some(seat) => seat.is_behind |= entries.is_empty(),
            None => {}
        }
        Poll::Ready(entries)
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        let mut recent = self.tail.recent.lock();
        recent.seats[self.seat] = None;
        recent.vacant_seats.push(self.seat);
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;
    use crate::pb::{Delta, Update, update::Kind};

    fn entry(first: u64, updates: usize, size: usize) -> EncodedEntries {
        let delta = Delta {
            text: "x".repeat(size),
            output_index: 0,
        };
        let update = Update {
            kind: Some(Kind::TextDelta(delta)),
            ..Update::default()
        };
        let entry = Entry {
            first,
            updates: vec![update; updates],
            ..Entry::default()
        };
        [EncodedEntry::from(&entry)].into()
    }

    /// Reads as a stream does, until it has to wait. Says whether it needed the store.
    fn catch_up(follower: &Follower, after: &mut u64, last: u64) -> bool {
        let task = Context::from_waker(Waker::noop());
        let mut needed_store = false;
        while let Poll::Ready(entries) = follower.poll_after(*after, &task) {
            for entry in &entries {
                assert_eq!(entry.first, *after + 1);
                *after = entry.last;
            }
            if entries.is_empty() {
                (needed_store, *after) = (true, last);
            }
        }
        assert_eq!(*after, last);
        needed_store
    }

    #[test]
    fn readers_at_any_pace_get_no_gap_and_pin_little() {
        let mut random = StdRng::seed_from_u64(3);
        let tail = Arc::new(Tail::default());
        let seat = || (Arc::clone(&tail).follow(ReaderWatch::default()), 0);
        let (mut prompt, mut others) = (seat(), [seat(), seat(), seat()]);
        let (mut last, mut trips_to_store) = (0, 0);
        for _ in 0..5_000 {
            let (updates, size) = (random.random_range(1..4), random.random_range(1..200));
            tail.extend(entry(last + 1, updates, size));
            last += updates as u64;
            assert!(!catch_up(&prompt.0, &mut prompt.1, last));
            for (other, odds) in others.iter_mut().zip([2, 10, 100]) {
                if random.random_ratio(1, odds) {
                    trips_to_store += u32::from(catch_up(&other.0, &mut other.1, last));
                } else if random.random_ratio(1, 200) {
                    *other = seat();
                }
            }
            assert!(tail.recent.lock().weight < KEPT_WEIGHT + 1_000);
        }
        assert!(trips_to_store > 0);
        assert!(tail.recent.lock().seats.len() <= 5);

        drop(others);
        tail.extend(entry(last + 1, 1, 1));
        assert_eq!(tail.recent.lock().entries.len(), 1);
    }
}
