//! Which readers keep up with their runs.

use std::time::Duration;

use tokio::time::Instant;

use super::{
    catalog::{READERS, READERS_LAGGING},
    registry::{Registered, Registry},
};

const LAGGING_AFTER: Duration = Duration::from_secs(5);

static PROGRESS: Registry<Progress> = Registry::new();

/// Counts one reader. A reader who stalls reports nothing, so it is sampling that finds it late.
pub struct ReaderGauge(Registered<Progress>);

struct Progress {
    /// The sequence of the last update that the reader has taken.
    position: u64,
    /// Where its run's journal ends now.
    journal_end: Box<dyn Fn() -> u64 + Send>,
    /// A sample of that end which the reader has yet to reach, and when it was taken.
    unreached: Option<(u64, Instant)>,
}

impl ReaderGauge {
    /// A reader that begins after the sequence `position`.
    pub fn new(position: u64) -> Self {
        Self(PROGRESS.register(Progress {
            position,
            journal_end: Box::new(|| 0),
            unreached: None,
        }))
    }

    /// From now on, the reader is behind while it has not reached `journal_end`.
    pub fn compare_with(&self, journal_end: impl Fn() -> u64 + Send + 'static) {
        self.0.lock().journal_end = Box::new(journal_end);
    }

    /// The reader has taken the updates up to `position`.
    pub fn reached(&self, position: u64) {
        self.0.lock().position = position;
    }
}

/// Samples every reader, and brings the gauges up to date.
pub fn measure() {
    let (mut all, mut lagging, now) = (0, 0, Instant::now());
    PROGRESS.for_each(|reader| {
        let end = (reader.journal_end)();
        let unreached = reader
            .unreached
            .filter(|(sample, _)| reader.position < *sample);
        reader.unreached = (reader.position < end).then(|| unreached.unwrap_or((end, now)));
        all += 1;
        let behind_for = reader.unreached.map(|(_, since)| now - since);
        lagging += u32::from(behind_for >= Some(LAGGING_AFTER));
    });
    READERS.with([]).set(all);
    READERS_LAGGING.with([]).set(lagging);
}
