//! How far a response has got. Paced deltas follow from the clock, so only a reader wakes for them.

use std::time::Duration;

use tokio::time::Instant;

use super::Status;

#[derive(Clone, Copy, Default)]
pub(super) struct Progress {
    /// How many events exist apart from the series'.
    reached: usize,
    series: Option<PacedSeries>,
    pub ended: Option<(Status, Instant)>,
}

/// Events that each come a `pace` after the one before.
#[derive(Clone, Copy)]
pub(super) struct PacedSeries {
    pub began: Instant,
    pub pace: Duration,
    pub events: usize,
}

impl PacedSeries {
    /// The time from its beginning until it has that many events.
    pub fn time_for(self, events: usize) -> Duration {
        let events = u32::try_from(events).unwrap_or(u32::MAX);
        self.pace.saturating_mul(events)
    }

    fn events_so_far(self) -> usize {
        let paces = self.began.elapsed().as_nanos() / self.pace.as_nanos().max(1);
        paces.min(self.events as u128) as usize
    }
}

impl Progress {
    /// How many events exist so far.
    pub fn events(self) -> usize {
        self.reached + self.series.map_or(0, PacedSeries::events_so_far)
    }

    /// How long it takes until there are that many events, if only time stands in the way.
    pub fn time_until(self, events: usize) -> Option<Duration> {
        let Some(more @ 1..) = events.checked_sub(self.reached) else {
            return Some(Duration::ZERO);
        };
        let series = self.series.filter(|series| more <= series.events)?;
        Some((series.time_for(more)).saturating_sub(series.began.elapsed()))
    }

    pub fn advance(&mut self, reached: usize, series: Option<PacedSeries>) {
        if self.ended.is_none() {
            (self.reached, self.series) = (reached, series);
        }
    }

    /// Ends with that many events, or else where it is.
    pub fn end(&mut self, status: Status, events: Option<usize>) {
        self.advance(events.unwrap_or(self.events()), None);
        self.ended = Some((status, Instant::now()));
    }
}
