//! The rules of a run's life.

mod attempts;
mod rounds;
mod timeline;

use std::{collections::BTreeMap, mem, time::Duration};

use bytes::Bytes;
use bytesize::ByteSize;

use super::{
    damaged::Damaged,
    ending::{Ending, turn_output},
    failure::{Failure, Reason},
    input::{Input, Keep},
    journal::{Appender, BlobId, Entry, Kind, restore},
    record::{Generation, Outcome, Record, Settlement, State},
    session::{TurnId, TurnOutput},
    token::Token,
    tools::Rounds,
    totals::{Counts, Total},
};
use crate::{
    limits,
    responses::{Cursor, Event, EventKind, Normalizer, Object, Regular, Snapshot, Status, Usage},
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

/// What the run's owner is to do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Wait for the runs before it in its session.
    AwaitTurn,
    /// Start a generation.
    Create,
    /// Listen to the generation.
    Follow,
    /// Make the calls of the service's tools that have no result.
    CallTools,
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
    /// What they add to the totals.
    pub total: Option<Box<Total>>,
    /// If they settle a run whose session gains a turn, that turn's output.
    pub turn: Option<TurnOutput>,
    /// Where the store has those of the turn's items that were too large to keep at hand, with their sizes.
    pub turn_blobs: BTreeMap<u32, (BlobId, usize)>,
}

/// One run, as its owner holds it.
pub struct Machine {
    record: Record,
    record_changed: bool,
    /// What the totals have of the run, once it has settled.
    counted: Option<Box<Counts>>,
    rules: Rules,
    cursor: Cursor,
    stream: Normalizer,
    journal: Appender,
    /// The blobs of the items whose JSON `stream` has dropped.
    dropped: BTreeMap<u32, (BlobId, usize)>,
}

impl Machine {
    /// Takes over a run whose journal ends at the sequence `end`, to write under `mark`.
    ///
    /// A generation can be followed only once all of that journal has been [restored](Self::restore).
    pub fn new(mut record: Record, rules: Rules, end: u64, mark: u32) -> Self {
        let end = Token {
            run: record.id,
            sequence: end,
            mark,
        };
        let mut stream = Normalizer::default();
        stream.hold_calls(record.holds_calls());
        // A run can be stored as waiting.
        record.timeline.wait(&record.wait_reason, record.created);
        Self {
            counted: (record.is_counted).then(|| Total::from(&record).counts.into()),
            record,
            record_changed: false,
            rules,
            cursor: Cursor::START,
            stream,
            journal: Appender::after(end),
            dropped: BTreeMap::new(),
        }
    }

    /// Takes note of the next entry that is already in the journal, and has those `blobs`.
    pub fn restore(&mut self, entry: &Entry, blobs: &[(BlobId, Bytes)]) -> Result<(), Damaged> {
        for (position, update) in entry.tokens(self.record.id).zip(&entry.updates) {
            let Some(kind) = &update.kind else { continue };
            self.journal.count(kind);
            match kind {
                Kind::Queued(()) => self.stream.begin_generation(),
                kind => restore(&mut self.stream, &kind.clone().inlined(position, blobs)?)?,
            }
            if let Kind::Item(item) = kind {
                self.restore_round_end(&item.item_type, item.output_index);
            }
        }
        self.drop_large_items(entry);
        if entry.attempt == self.record.attempts {
            self.cursor = Cursor(entry.cursor);
        }
        Ok(())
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
        self.journal.backlog()
    }

    /// Whether there is anything to [take](Self::take_changes).
    pub fn has_changes(&self) -> bool {
        self.record_changed || self.backlog() > 0
    }

    /// What to do next.
    pub fn step(&self) -> Step {
        match (&self.record.generation, self.record.is_settled()) {
            (Generation::None, false) if self.record.is_enqueued() => Step::AwaitTurn,
            (Generation::None, false) if self.open_tool_items().next().is_some() => Step::CallTools,
            (Generation::None, false) => Step::Create,
            (Generation::None, true) => Step::Done,
            (Generation::Live { .. }, true) => Step::CancelUpstream,
            (Generation::Requested { .. } | Generation::Live { .. }, _) => Step::Follow,
        }
    }

    /// Everything that has changed since the last call.
    pub fn take_changes(&mut self) -> Changes {
        let record = mem::take(&mut self.record_changed).then(|| self.record.clone().into());
        let (mut entries, blobs) = self.journal.take();
        for entry in &mut entries {
            entry.attempt = self.record.attempts;
            entry.cursor = self.cursor.0;
        }
        let ends_turn = entries.last().is_some_and(Entry::settles) && self.record.adds_turn();
        let settlement = self.record.settlement().filter(|_| ends_turn);
        let turn = settlement.map(|it| turn_output(&it.outcome, &self.stream, &self.record.asked));
        let turn_blobs = turn.as_ref().map(|_| mem::take(&mut self.dropped));
        if !blobs.is_empty() {
            entries.iter().for_each(|it| self.drop_large_items(it));
        }
        Changes {
            total: record.as_ref().and_then(|_| self.take_total()),
            record,
            entries,
            blobs,
            turn,
            turn_blobs: turn_blobs.unwrap_or_default(),
        }
    }

    fn take_total(&mut self) -> Option<Box<Total>> {
        let mut total = self.record.is_counted.then(|| Total::from(&self.record))?;
        let earlier = self.counted.replace(total.counts.into());
        total.counts = total.counts.since(*earlier.unwrap_or_default());
        (total.counts != Counts::default()).then(|| total.into())
    }

    fn drop_large_items(&mut self, entry: &Entry) {
        // The next round has to send them.
        if self.record.rounds != Rounds::default() {
            return;
        }
        for (position, update) in entry.tokens(self.record.id).zip(&entry.updates) {
            if let Some(Kind::Item(item)) = &update.kind
                && let Some(blob) = item.json.blob(position)
                && self.stream.drop_json(item.output_index)
            {
                let size = item.json.blob_size as usize;
                self.dropped.insert(item.output_index, (blob, size));
            }
        }
    }

    /// Moves the run on.
    pub fn apply(&mut self, input: Input, now: Timestamp) {
        let had_output = self.journal.has_output();
        match input {
            Input::Waiting(reason) => self.wait(reason),
            Input::TurnBegan(parent, size) => self.begin_turn(parent, size),
            Input::Moved(route) => self.move_to(route),
            Input::OutOfTokens(tokens) => self.end_at_limit(tokens, now),
            Input::Sending { terms, repairs } => self.begin_attempt(terms, repairs, now),
            Input::Offering(offers, limit) => self.offer(offers, limit),
            Input::Approved(calls) => self.begin_approved_calls(calls, now),
            Input::Calling { have_side_effects } => self.begin_calls(have_side_effects, now),
            Input::Called(index, result) => self.take_result(index, &result, now),
            Input::NotStarted => self.withdraw_attempt(),
            Input::Refused(id) => self.refund_attempt(id),
            Input::Event(event) => self.receive(event, now),
            Input::Polled(snapshot) => {
                self.stop_waiting();
                self.observe(*snapshot, false, now);
            }
            Input::Lost(failure) if self.continue_after(&failure, now) => {}
            Input::Lost(failure) => self.lose_attempt(failure, None, now),
            Input::Fail(failure) => self.settle(Outcome::Failed(failure), None, now),
            Input::Cancel(keep) => self.cancel(keep, None, now),
            Input::TimeOut => self.time_out(now),
            Input::Released(usage) => self.release(usage, now),
            Input::Noted(note) => self.note(note, now),
        }
        if !had_output && self.journal.has_output() {
            self.note_first_token(now);
        }
        if self.record_changed {
            (self.record.timeline).wait(&self.record.wait_reason, now);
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

    fn stop_waiting(&mut self) {
        if !self.record.wait_reason.is_empty() {
            self.edit().wait_reason.clear();
        }
    }

    fn begin_turn(&mut self, parent: Option<TurnId>, history_size: usize) {
        self.stop_waiting();
        let record = self.edit();
        record.queue_place = None;
        if !record.branches {
            (record.parent, record.history_size) = (parent, history_size);
        }
    }

    fn cancel(&mut self, keep: Keep, response: Option<String>, now: Timestamp) {
        if !self.record.is_settled() {
            self.edit().keeps_turn = match keep {
                Keep::Nothing => false,
                Keep::Answer => self.stream.has_answer() || self.record.rounds.count > 0,
                Keep::Question => true,
            };
            self.settle(Outcome::Cancelled, response, now);
        }
    }

    fn release(&mut self, usage: Option<Usage>, now: Timestamp) {
        self.edit().generation = Generation::None;
        self.note_late_usage(usage, now);
    }

    fn begin_running(&mut self) {
        if self.record.state == State::Queued {
            self.edit().state = State::Running;
            self.journal.push(Kind::Running(()));
        }
    }

    fn receive(&mut self, event: Event, now: Timestamp) {
        if self.step() != Step::Follow || self.cursor.has_passed(&event) {
            return;
        }
        self.cursor.advance(&event);
        self.stop_waiting();
        match event.kind {
            EventKind::Lifecycle(snapshot) => self.observe(*snapshot, true, now),
            EventKind::Output(event) if !self.record.is_settled() => {
                self.begin_running();
                let append = &mut |event: Regular<'_>| self.journal.push_event(event);
                self.stream.push(event, append);
                if let Some(failure) = self.fault(self.stream.item_count()) {
                    self.settle(Outcome::Failed(failure), None, now);
                }
            }
            // Whether an error ends the generation shows in what follows it.
            EventKind::Output(_) | EventKind::Error(_) => {}
        }
    }

    /// Why the output cannot go on, if it cannot.
    fn fault(&self, items: usize) -> Option<Failure> {
        if self.stream.has_restarted() {
            return Some(Failure::restarted());
        }
        let size = self.journal.size() + self.stream.held_size() as u64;
        let limit = if size > self.rules.max_size {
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
                // A server that neither echoes the flag, queues nor numbers its events has ignored it.
                let seems_able = snapshot.status == Status::Queued || self.cursor.0.is_some();
                let background = background && snapshot.background.unwrap_or(seems_able);
                self.identify(&snapshot, background);
                background
            }
        };
        match snapshot.status {
            Status::Queued => {}
            Status::InProgress => self.begin_running(),
            _ if self.record.is_settled() => self.release(snapshot.usage, now),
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
        record.timeline.edit_create(|create| {
            create.response_id.clone_from(&snapshot.id);
            create.model.clone_from(&record.model);
        });
    }

    /// Ends the attempt as the upstream's final response says.
    fn conclude(
        &mut self,
        mut response: Snapshot,
        background: bool,
        streamed: bool,
        now: Timestamp,
    ) {
        if Ending::loss(&response, background).is_some_and(|it| self.continue_after(&it, now)) {
            return;
        }
        self.edit().generation = Generation::None;
        if let Some(usage) = response.usage {
            let usage = self.record.continuations.total(usage);
            *self.edit().usage.get_or_insert_default() += usage;
        }
        (self.record.timeline).edit_create(|it| it.usage = response.usage);
        self.note_end(response.status.into(), now);
        if self.record.model.is_empty() {
            self.edit().model = mem::take(&mut response.model);
        }
        let (limit, used) = (
            self.record.asked.max_output_tokens,
            self.record.continuations.prefix_tokens,
        );
        response.mark_if_cut(limit.map(|it| it.saturating_sub(used)));
        let mut output = mem::take(&mut response.output);
        if let Some(failure) = self.fault(output.len()) {
            return self.settle(Outcome::Failed(failure), None, now);
        }
        let tool_calls = self.take_tool_calls(&mut output);
        if response.status == Status::Failed && !self.journal.has_output() {
            // An item that was only begun must not count as output, and so cost the run its next attempt.
            output.retain(|item| item.is_finished() || item.has_text());
        }
        if !output.is_empty() || self.stream.held_size() > 0 {
            self.begin_running();
        }
        let append = &mut |event: Regular<'_>| self.journal.push_event(event);
        let conclusion = self
            .stream
            .conclude(response.status, output, streamed, append);

        if self.stream.has_restarted() {
            return self.settle(Outcome::Failed(Failure::restarted()), None, now);
        }

        let details = Object::parse(&response.details).unwrap_or_default();
        let json = Some(details.with("output", conclusion.output).to_json());
        match Ending::of(
            &response,
            &self.stream,
            &self.record,
            conclusion.has_diverged,
            background,
        ) {
            Ending::Settles(Outcome::Cancelled) => self.cancel(Keep::Answer, json, now),
            Ending::Settles(Outcome::Completed | Outcome::InputRequired(_))
                if !tool_calls.is_empty() =>
            {
                self.follow_generation(tool_calls, json, now);
            }
            Ending::Settles(outcome) => self.settle(outcome, json, now),
            Ending::Lost(failure) => self.lose_attempt(failure, json, now),
        }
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
        self.settle(Outcome::Failed(failure), None, now);
    }

    /// Ends the run, with the JSON of the upstream's final `response` if there was one.
    fn settle(&mut self, mut outcome: Outcome, response: Option<String>, now: Timestamp) {
        if self.record.is_settled() {
            return;
        }
        self.abandon_calls(now);
        if let Outcome::Failed(failure) = &mut outcome
            && self.record.rounds.has_side_effects
        {
            // Another run would repeat what this one has done, unless its history tells of that.
            (failure.retryable, self.record.keeps_turn) = (false, true);
        }
        let expiry = match self.record.is_transient {
            true => now + self.rules.retention.min(limits::TRANSIENT_RETENTION),
            false => now + self.rules.retention,
        };
        let output_size = self.journal.size() as usize;
        let record = self.edit();
        record.output_size = output_size;
        let needs_session = matches!(outcome, Outcome::InputRequired(_)) && !record.is_transient;
        if needs_session && record.session_id.is_empty() {
            record.session_id = record.id.session_id();
        }
        // Without an id there is nothing that a later owner could cancel.
        if matches!(record.generation, Generation::Requested { .. }) {
            record.generation = Generation::None;
        }
        record.wait_reason.clear();
        record.rounds.offers.clear();
        record.timeline.close_all(now);
        record.is_counted = true;
        record.state = State::Settled(Settlement {
            outcome,
            time: now,
            expiry,
        });
        self.journal.push_settled(&self.record, response);
    }
}
