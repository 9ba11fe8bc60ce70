//! The rules of a run's life.

use std::{mem, time::Duration};

use bytes::Bytes;
use bytesize::ByteSize;

use super::{
    BlobId, Entry, Failure, Generation, Outcome, Reason, Record, Settlement, State,
    appender::Appender, transcript::Transcript,
};
use crate::{
    limits,
    pb::update::Kind,
    responses::{Cursor, Event, EventKind, Snapshot, Status},
    session,
    time::Timestamp,
};

/// The operator's choices that bear on a run's state.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    /// How long a settled run is kept.
    pub retention: Duration,
    /// How many bytes of updates and blobs a run may produce.
    pub max_size: u64,
}

/// Something that happened to a run.
#[derive(Clone, Debug)]
pub enum Input {
    /// The run is held up for this reason; empty when it no longer is.
    Waiting(String),
    /// A create is about to be sent. This has to be durable first.
    Sending {
        /// Whether it asks for background mode.
        background: bool,
    },
    /// The create is certain not to have started anything.
    NotStarted,
    /// The next event of the generation's stream.
    Event(Event),
    /// The generation as a poll found it.
    Polled(Box<Snapshot>),
    /// The generation ended, or slipped out of reach, without a final response.
    Lost(Failure),
    /// The run cannot go on, whatever attempts it has left.
    Fail(Failure),
    /// The caller cancelled the run.
    Cancel,
    /// The run's deadline passed.
    TimeOut,
    /// There is nothing more to do about the generation of a settled run.
    Released,
}

/// What the run's owner is to do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Start a generation.
    Create,
    /// Listen to the generation. A settled run does so too, until it has an id to cancel.
    Follow,
    /// Cancel the generation upstream.
    CancelUpstream,
    /// Nothing.
    Done,
}

/// What has to be committed, all or nothing, before any reader may see it.
#[derive(Clone, Debug, Default)]
pub struct Changes {
    /// The record, if it changed.
    pub record: Option<Box<Record>>,
    /// The next entries of the journal.
    pub entries: Vec<Entry>,
    /// The blobs that those entries refer to.
    pub blobs: Vec<(BlobId, Bytes)>,
}

/// One run, as its owner holds it.
pub struct Machine {
    record: Record,
    record_changed: bool,
    rules: Rules,
    cursor: Cursor,
    transcript: Transcript,
    out: Appender,
}

impl Machine {
    /// Takes over a run, to write under `mark`. If it has a journal, [`restore`](Self::restore) that next.
    pub fn new(record: Record, rules: Rules, mark: u32) -> Self {
        Self {
            out: Appender::new(record.id, mark),
            record,
            record_changed: false,
            rules,
            cursor: Cursor::START,
            transcript: Transcript::default(),
        }
    }

    /// Takes note of the next entry that is already in the journal.
    pub fn restore(&mut self, entry: &Entry) {
        for kind in entry.kinds() {
            self.out.count(kind);
            self.transcript.restore(kind);
        }
        if entry.attempt == self.record.attempts {
            self.cursor = Cursor(entry.cursor);
        }
    }

    /// The run as it stands, committed or not.
    pub fn record(&self) -> &Record {
        &self.record
    }

    /// How far the generation's stream has been read.
    pub fn cursor(&self) -> Cursor {
        self.cursor
    }

    /// About how many bytes wait to be [taken](Self::take_changes).
    pub fn backlog(&self) -> usize {
        self.out.backlog()
    }

    /// The rules that it runs under.
    pub fn rules(&self) -> Rules {
        self.rules
    }

    /// Whether there is anything to [take](Self::take_changes).
    pub fn has_changes(&self) -> bool {
        self.record_changed || self.backlog() > 0
    }

    /// What to do next.
    pub fn step(&self) -> Step {
        match (&self.record.generation, self.record.is_settled()) {
            (Generation::None, false) => Step::Create,
            (Generation::None, true) => Step::Done,
            (Generation::Live { .. }, true) => Step::CancelUpstream,
            (Generation::Requested { .. } | Generation::Live { .. }, _) => Step::Follow,
        }
    }

    /// Everything that has changed since the last call, if anything has.
    pub fn take_changes(&mut self) -> Option<Changes> {
        let record = mem::take(&mut self.record_changed).then(|| self.record.clone().into());
        let (mut entries, blobs) = self.out.take();
        for entry in &mut entries {
            entry.attempt = self.record.attempts;
            entry.cursor = self.cursor.0;
        }
        (record.is_some() || !entries.is_empty()).then_some(Changes {
            record,
            entries,
            blobs,
        })
    }

    /// Moves the run on.
    pub fn apply(&mut self, input: Input, now: Timestamp) {
        match input {
            Input::Waiting(reason) => self.wait(reason),
            Input::Sending { background } => self.begin_attempt(background),
            Input::NotStarted => self.withdraw_attempt(),
            Input::Event(event) => self.hear(event, now),
            Input::Polled(snapshot) => {
                self.wait(String::new());
                self.observe(*snapshot, false, now);
            }
            Input::Lost(failure) => self.lose_attempt(failure, now),
            Input::Fail(failure) => self.settle(Outcome::Failed(failure), now),
            Input::Cancel => self.settle(Outcome::Cancelled, now),
            Input::TimeOut => self.time_out(now),
            Input::Released => self.edit().generation = Generation::None,
        }
    }

    fn edit(&mut self) -> &mut Record {
        self.record_changed = true;
        &mut self.record
    }

    fn wait(&mut self, reason: String) {
        if !self.record.is_settled() && self.record.wait_reason != reason {
            self.edit().wait_reason = reason;
        }
    }

    fn enter(&mut self, state: State) {
        if !self.record.is_settled() && self.record.state != state {
            self.edit().state = state;
            self.out
                .push(Kind::StateChange(self.record.run_state().into()));
        }
    }

    fn begin_attempt(&mut self, background: bool) {
        if self.step() == Step::Create {
            self.wait(String::new());
            self.edit().generation = Generation::Requested { background };
            self.edit().attempts += 1;
            self.cursor = Cursor::START;
            self.transcript = Transcript::default();
        }
    }

    fn withdraw_attempt(&mut self) {
        if matches!(self.record.generation, Generation::Requested { .. }) {
            self.edit().generation = Generation::None;
            self.edit().attempts -= 1;
        }
    }

    fn lose_attempt(&mut self, failure: Failure, now: Timestamp) {
        self.edit().generation = Generation::None;
        let may_pass = failure.retryable || failure.reason == Reason::UpstreamOutcomeUnknown;
        if may_pass && self.record.attempts < self.record.max_attempts && !self.out.has_output() {
            self.enter(State::Queued);
            self.wait(format!(
                "trying again after {}",
                <&str>::from(failure.reason)
            ));
        } else {
            self.settle(Outcome::Failed(failure), now);
        }
    }

    fn hear(&mut self, event: Event, now: Timestamp) {
        if self.step() != Step::Follow || self.cursor.has_passed(&event) {
            return;
        }
        self.cursor.advance(&event);
        self.wait(String::new());
        match event.kind {
            EventKind::Lifecycle(snapshot) => return self.observe(*snapshot, true, now),
            // Whether an error ends the generation shows in what follows it.
            EventKind::Error(_) => return,
            _ if self.record.is_settled() => return,
            EventKind::Delta { at, channel, text } => {
                self.enter(State::Running);
                self.transcript.extend(&at, channel, text, &mut self.out);
            }
            EventKind::ItemAdded {
                at,
                item_kind,
                json,
            } => {
                self.enter(State::Running);
                self.transcript.open(at, &item_kind);
                self.out.push_event(Event::ITEM_ADDED.to_owned(), json);
            }
            EventKind::ItemDone { at, item } => {
                self.enter(State::Running);
                self.transcript.close(&at, *item, &mut self.out);
            }
            EventKind::Other { kind, json } => self.out.push_event(kind, json),
        }
        if let Some(failure) = self.excess(self.transcript.len()) {
            self.settle(Outcome::Failed(failure), now);
        }
    }

    fn excess(&self, items: usize) -> Option<Failure> {
        let limit = if self.out.size() > self.rules.max_size {
            ByteSize(self.rules.max_size).to_string()
        } else if items > limits::OUTPUT_ITEMS {
            format!("{} items", limits::OUTPUT_ITEMS)
        } else {
            return None;
        };
        let message = format!("the run's output passed the limit of {limit}");
        Some(Failure::new(Reason::OutputTooLarge, message))
    }

    fn observe(&mut self, snapshot: Snapshot, streamed: bool, now: Timestamp) {
        let background = match self.record.generation {
            Generation::None => return,
            Generation::Live { background, .. } => background,
            Generation::Requested { background } => {
                let background = background && snapshot.background != Some(false);
                self.identify(&snapshot, background);
                background
            }
        };
        match snapshot.status {
            Status::Queued => {}
            Status::InProgress => self.enter(State::Running),
            _ if self.record.is_settled() => self.edit().generation = Generation::None,
            _ => self.conclude(snapshot, background, streamed, now),
        }
    }

    fn identify(&mut self, snapshot: &Snapshot, background: bool) {
        if snapshot.id.is_empty() {
            return;
        }
        let record = self.edit();
        record.generation = Generation::Live {
            id: snapshot.id.clone(),
            background,
        };
        record.response_ids.push(snapshot.id.clone());
        if record.model.is_empty() {
            record.model.clone_from(&snapshot.model);
        }
    }

    /// Ends the attempt as the upstream's final response says.
    fn conclude(&mut self, snapshot: Snapshot, background: bool, streamed: bool, now: Timestamp) {
        self.edit().generation = Generation::None;
        if let Some(usage) = snapshot.usage {
            *self.edit().usage.get_or_insert_default() += usage;
        }
        if let Some(failure) = self.excess(snapshot.output.len()) {
            return self.settle(Outcome::Failed(failure), now);
        }

        // Some servers leave the output out of the last event, having streamed all of it.
        let stream_is_whole = streamed && snapshot.output.is_empty();
        let mut output = snapshot.output;
        if snapshot.status == Status::Failed && !self.out.has_output() {
            // The husk of an item must not count as output, and so cost the run its next attempt.
            output.retain(|item| item.is_finished() || item.has_text());
        }
        self.transcript.reconcile(output, &mut self.out);

        let filtered = || Failure::of_incomplete("content_filter");
        let outcome = match snapshot.status {
            Status::Failed if snapshot.filtered => Outcome::Failed(filtered()),
            Status::Failed => {
                let failure = Failure::of_generation(&snapshot.error.unwrap_or_default());
                return self.lose_attempt(failure, now);
            }
            Status::Cancelled if background => Outcome::Cancelled,
            Status::Cancelled => {
                let message = "the upstream dropped the generation along with its connection";
                return self.lose_attempt(Failure::new(Reason::UpstreamLost, message), now);
            }
            _ if self.transcript.has_diverged() => diverged(),
            _ if snapshot.filtered => Outcome::Incomplete(filtered()),
            Status::Incomplete => {
                Outcome::Incomplete(Failure::of_incomplete(&snapshot.incomplete_reason))
            }
            _ if self.transcript.has_unconfirmed_text() && !stream_is_whole => diverged(),
            _ if self.transcript.has_refusal() => {
                Outcome::Incomplete(Failure::new(Reason::Refused, "the model refused to answer"))
            }
            _ => match self.transcript.pending() {
                pending if pending.is_empty() => Outcome::Completed,
                pending => Outcome::InputRequired(pending),
            },
        };
        self.settle(outcome, now);
    }

    fn time_out(&mut self, now: Timestamp) {
        let timeout = humantime::format_duration(self.record.deadline.since(self.record.created));
        let mut message = format!("the run did not settle within its timeout of {timeout}");
        if !self.record.wait_reason.is_empty() {
            message = format!("{message} ({})", self.record.wait_reason);
        }
        let mut failure = Failure::new(Reason::TimedOut, message);
        // Without an id, there is no telling whether the generation can be stopped.
        failure.retryable = !matches!(self.record.generation, Generation::Requested { .. });
        self.settle(Outcome::Failed(failure), now);
    }

    fn settle(&mut self, outcome: Outcome, now: Timestamp) {
        if self.record.is_settled() {
            return;
        }
        let expiry = now + self.rules.retention;
        let record = self.edit();
        if matches!(outcome, Outcome::InputRequired(_)) && record.session_id.is_empty() {
            record.session_id = session::id_for(record.id);
        }
        // Hanging up is what cancels a foreground generation, and that takes no id.
        if record.generation == (Generation::Requested { background: false }) {
            record.generation = Generation::None;
        }
        record.wait_reason.clear();
        record.state = State::Settled(Settlement {
            outcome,
            time: now,
            expiry,
        });
        self.out
            .push(Kind::Settled(Box::new((&self.record).into())));
    }
}

fn diverged() -> Outcome {
    let message =
        "the upstream's final text differs from what it streamed; the items hold its version";
    Outcome::Incomplete(Failure::new(Reason::OutputDiverged, message))
}
