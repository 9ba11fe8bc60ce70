//! Which readers keep up with their runs.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use super::{
    catalog::{READERS, READERS_LAGGING},
    roster::{Member, Roster},
};

const LAGGING_AFTER: Duration = Duration::from_secs(5);

/// For each reader, since when it has had something to take.
static BEHIND_SINCE: Roster<Option<Instant>> = Roster::new();

/// Counts one reader. A reader who stalls reports nothing, so it is the scrape that finds it late.
#[derive(Clone)]
pub struct ReaderWatch(Arc<Member<Option<Instant>>>);

impl Default for ReaderWatch {
    fn default() -> Self {
        Self(Arc::new(BEHIND_SINCE.join(None)))
    }
}

impl ReaderWatch {
    /// The journal has more than the reader has taken.
    pub fn fell_behind(&self) {
        self.0.lock().get_or_insert_with(Instant::now);
    }

    /// The reader waits for the journal to grow.
    pub fn caught_up(&self) {
        *self.0.lock() = None;
    }
}

/// Brings the gauges up to date.
pub fn measure() {
    let (mut all, mut lagging) = (0, 0);
    BEHIND_SINCE.for_each(|since| {
        all += 1;
        lagging += u32::from(since.is_some_and(|since| since.elapsed() >= LAGGING_AFTER));
    });
    READERS.with([]).set(all);
    READERS_LAGGING.with([]).set(lagging);
}
