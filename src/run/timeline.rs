//! What happened to a run and when, for whoever has to find out why it was slow or dear.

use std::mem;

use serde::{Deserialize, Serialize};

use crate::{responses::Usage, time::Timestamp};

/// Past this many events, those in the middle are left out.
const MAX_EVENTS: usize = 128;
/// How many of the latest events a repeat is looked for in: one turn of a retry loop.
const LOOP_LENGTH: usize = 3;
const MAX_TEXT: usize = 200;

/// A run's events in the order in which they began. It is stored in the run's record.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Timeline {
    /// Oldest first.
    pub events: Vec<Event>,
    /// How many have been left out.
    pub omitted: u32,
    /// The number of the latest.
    pub last_number: u32,
}

/// One moment or one period in a run's life.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    /// Higher for each later event of its run.
    pub number: u32,
    /// What happened.
    pub kind: Kind,
    /// When it first began.
    pub start: Timestamp,
    /// When it last ended, unless it is under way.
    pub end: Option<Timestamp>,
    /// How often it happened in that time.
    pub count: u32,
    /// Its cause or its subject, in prose.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub detail: String,
    /// How it ended, in prose.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub outcome: String,
    /// The create that it is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub create: Option<Box<Create>>,
    /// The output index of a tool's call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub index: Option<u32>,
}

/// Where a create went, and what came of it. What is not known is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Create {
    pub upstream: String,
    pub model: String,
    pub request_id: String,
    pub response_id: String,
    pub usage: Option<Usage>,
}

/// The kinds of [`Event`]. The contract's `TimelineEventKind` explains each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[allow(missing_docs)]
pub enum Kind {
    Stored,
    Wait,
    Generation,
    Refusal,
    FirstToken,
    Break,
    Recovery,
    HistoryEdit,
    ToolCall,
    Takeover,
    Settled,
    LateUsage,
    Webhook,
}

impl Event {
    /// One that begins at `now`.
    pub fn period(kind: Kind, detail: &str, now: Timestamp) -> Self {
        Self {
            number: 0,
            kind,
            start: now,
            end: None,
            count: 1,
            detail: clipped(detail),
            outcome: String::new(),
            create: None,
            index: None,
        }
    }

    /// One that takes no time.
    pub fn moment(kind: Kind, detail: &str, now: Timestamp) -> Self {
        Self {
            end: Some(now),
            ..Self::period(kind, detail, now)
        }
    }

    /// Ends it, with an `outcome` if there is more to say.
    pub fn close(&mut self, outcome: &str, now: Timestamp) {
        (self.end, self.outcome) = (Some(now.max(self.start)), clipped(outcome));
    }

    /// Whether this is no part of a retry loop, and so keeps `next` from being counted as a repeat.
    fn comes_between(&self, next: &Self) -> bool {
        match self.kind {
            Kind::Wait | Kind::Refusal | Kind::HistoryEdit => false,
            // One that is under way may yet turn out to be a refusal.
            Kind::Generation => self.end.is_some() || next.kind != Kind::Wait,
            _ => true,
        }
    }

    /// Whether `next` is only this once more.
    fn is_repeated_by(&self, next: &Self) -> bool {
        let upstream = |event: &Self| event.create.as_ref().map(|it| it.upstream.clone());
        (self.kind, &self.detail) == (next.kind, &next.detail) && upstream(self) == upstream(next)
    }
}

impl Timeline {
    /// Adds an event, or counts it as a repeat of a recent one.
    pub fn add(&mut self, event: Event) {
        let recent = self.events.iter_mut().rev().take(LOOP_LENGTH);
        let mut recent = recent.take_while(|it| !it.comes_between(&event));
        if let Some(earlier) = recent.find(|it| it.is_repeated_by(&event)) {
            earlier.count = earlier.count.saturating_add(1);
            (earlier.end, earlier.create) = (event.end, event.create);
            return;
        }
        self.last_number = self.last_number.saturating_add(1);
        let number = self.last_number;
        // Not always at the end, since a refusal is known only once it is over.
        let place = self.events.partition_point(|it| it.start <= event.start);
        self.events.insert(place, Event { number, ..event });
        if self.events.len() > MAX_EVENTS {
            self.omit_one();
        }
    }

    /// Keeps how the run began, what it is doing, and for as long as it can, what it has paid for.
    fn omit_one(&mut self) {
        let middle = &self.events[MAX_EVENTS / 4..MAX_EVENTS * 3 / 4];
        let is_minor = |event: &Event| event.end.is_some() && event.kind != Kind::Generation;
        let position = middle.iter().position(is_minor).unwrap_or(0);
        self.events.remove(MAX_EVENTS / 4 + position);
        self.omitted = self.omitted.saturating_add(1);
    }

    /// The events of this kind that are under way.
    pub fn open(&mut self, kind: Kind) -> impl Iterator<Item = &mut Event> {
        let events = self.events.iter_mut();
        events.filter(move |it| it.kind == kind && it.end.is_none())
    }

    /// Ends those events.
    pub fn close(&mut self, kind: Kind, outcome: &str, now: Timestamp) {
        self.open(kind).for_each(|it| it.close(outcome, now));
    }

    /// Ends every event that is under way.
    pub fn close_all(&mut self, now: Timestamp) {
        let open = self.events.iter_mut().filter(|it| it.end.is_none());
        open.for_each(|it| it.close("", now));
    }

    /// Whether it has an event of this kind.
    pub fn has(&self, kind: Kind) -> bool {
        self.events.iter().any(|it| it.kind == kind)
    }

    /// Makes `reason` the wait that is under way. If that is empty, none is.
    pub fn wait(&mut self, reason: &str, now: Timestamp) {
        let wait = Event::period(Kind::Wait, reason, now);
        if self.open(Kind::Wait).all(|it| it.detail != wait.detail) {
            self.close(Kind::Wait, "", now);
            if !reason.is_empty() {
                self.add(wait);
            }
        }
    }

    /// Changes what is known of the generation that is under way.
    pub fn edit_create(&mut self, edit: impl FnOnce(&mut Create)) {
        let generation = self.open(Kind::Generation).next();
        if let Some(create) = generation.and_then(|it| it.create.as_mut()) {
            edit(create);
            for text in [&mut create.model, &mut create.response_id] {
                *text = clipped(&mem::take(text));
            }
        }
    }

    /// Takes back the generation that is under way, whose create has cost nothing after all. Returns when that began.
    pub fn withdraw_generation(&mut self) -> Option<Timestamp> {
        let is_open = |it: &mut Event| it.kind == Kind::Generation && it.end.is_none();
        self.events
            .extract_if(.., is_open)
            .last()
            .map(|it| it.start)
    }
}

fn clipped(text: &str) -> String {
    match text.split_at(text.floor_char_boundary(MAX_TEXT)) {
        (whole, "") => whole.to_owned(),
        (start, _) => format!("{start}…"),
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn a_retry_loop_takes_two_events_however_long_it_goes_on() {
        let mut timeline = Timeline::default();
        for second in 0..10_000 {
            let now = Timestamp(second * 1000);
            timeline.wait("", now);
            timeline.add(Event::period(Kind::Generation, "", now));
            timeline.withdraw_generation();
            timeline.add(Event::moment(Kind::Refusal, "429", now));
            timeline.wait("trying again", now);
        }
        let outline = |it: &Event| (it.kind, it.count, it.start.0, it.end);
        assert_eq!(
            Vec::from_iter(timeline.events.iter().map(outline)),
            [
                (Kind::Refusal, 10_000, 0, Some(Timestamp(9_999_000))),
                (Kind::Wait, 10_000, 0, None)
            ]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn it_stays_bounded_and_keeps_both_ends(details in prop::collection::vec("é{0,150}[a-z]", 200..400)) {
            let mut timeline = Timeline::default();
            for (time, detail) in (0..).zip(&details) {
                timeline.add(Event::moment(Kind::ToolCall, detail, Timestamp(time)));
            }
            let starts = Vec::from_iter(timeline.events.iter().map(|it| it.start.0 as usize));
            prop_assert_eq!(starts.len() + timeline.omitted as usize, details.len());
            prop_assert_eq!((starts.len(), starts[0]), (MAX_EVENTS, 0));
            prop_assert_eq!(starts.last(), Some(&(details.len() - 1)));
            prop_assert!(starts.is_sorted());
            prop_assert!(timeline.events.iter().all(|it| it.detail.len() <= MAX_TEXT + 3));
        }
    }
}
