//! From one generation of a run to the next: after a refusal, on a fallback, or to continue its answer.

use super::{Machine, Step};
use crate::{
    responses::{Cursor, Prefix, Regular, Status, Usage},
    run::{
        continuation::{Continuable, Terms},
        failure::{Failure, Reason},
        fallback::Route,
        journal::Kind,
        record::{Generation, Outcome, State},
        session::Repair,
    },
    time::Timestamp,
};

impl Machine {
    /// Whether the generation has begun no item, so that another could take its place unnoticed.
    pub fn can_start_over(&self) -> bool {
        self.step() == Step::Follow
            && !self.record.is_settled()
            && !self.journal.has_output()
            && self.stream.item_count() == 0
            && self.stream.held_size() == 0
    }

    /// Whether the run would go on by itself, should its generation end with its connection.
    pub fn can_continue(&self) -> bool {
        let (has_output, size) = (self.journal.has_output(), self.stream.text_size());
        !self.record.is_settled()
            && self.record.continuations.allow_another(has_output, size)
            && self.stream.can_be_continued()
    }

    /// The same, where nothing is left for the server to confirm. A drain waits for any other run.
    pub fn is_sure_to_continue(&self) -> bool {
        let only_reasons = || self.stream.prefix().is_only_reasoning();
        let needs_answer = self.record.continuations.continuable == Continuable::ConfirmedInAnswer;
        self.can_continue() && !(needs_answer && only_reasons())
    }

    /// The text that the next generation has to go on from, if one was lost.
    pub fn prefix(&self) -> Option<Prefix> {
        (self.record.continuations.count() > 0).then(|| self.stream.prefix())
    }

    /// Whether readers have had any of this round's answer.
    pub fn has_output(&self) -> bool {
        self.journal.has_output()
    }

    /// Whether another upstream could get the run at no cost that its caller has not allowed.
    pub fn may_move(&self) -> bool {
        !self.is_tied_to_upstream() && self.record.paid_generations() < self.record.max_attempts
    }

    /// Whether it has output, which only the upstream that made it can go on from.
    pub fn is_tied_to_upstream(&self) -> bool {
        self.has_output() || self.record.rounds.generations > 0
    }

    pub(super) fn move_to(&mut self, index: usize) {
        let route = self.record.routes.get(index).cloned();
        let Some(Route { upstream, model }) = route.filter(|_| self.step() == Step::Create) else {
            return;
        };
        let record = self.edit();
        for id in record.response_ids.drain(..) {
            record.left_responses.push((record.upstream.clone(), id));
        }
        (record.route, record.upstream, record.model) = (index, upstream, model);
        record.repairs.clear();
    }

    pub(super) fn begin_attempt(&mut self, terms: Terms, repairs: Vec<Repair>, now: Timestamp) {
        if self.step() != Step::Create {
            return;
        }
        self.stop_waiting();
        self.note_generation(&repairs, now);
        let (record, background) = (self.edit(), terms.background);
        record.generation = Generation::Requested { background };
        record.attempts += 1;
        record.repairs = repairs;
        record.continuations.continuable = terms.continuable;
        record.continuations.prefix_tokens = terms.prefix_tokens;
        self.cursor = Cursor::START;
        (self.stream).hold_calls(self.record.holds_calls());
        if self.stream.item_count() > 0 {
            (self.stream).begin_continuation(terms.continuable.is_confirmed());
        }
    }

    pub(super) fn withdraw_attempt(&mut self) {
        if matches!(self.record.generation, Generation::Requested { .. }) {
            self.edit().generation = Generation::None;
            self.edit().attempts -= 1;
            self.edit().timeline.withdraw_generation();
        }
    }

    pub(super) fn refund_attempt(&mut self, id: String) {
        if !self.can_start_over() {
            return;
        }
        let record = self.edit();
        if matches!(record.generation, Generation::Requested { .. }) && !id.is_empty() {
            record.response_ids.push(id);
        }
        (record.generation, record.refusals) = (Generation::None, record.refusals + 1);
        self.requeue();
    }

    /// Has another generation go on from one that has ended in `failure`. Returns whether one will.
    pub(super) fn continue_after(&mut self, failure: &Failure, now: Timestamp) -> bool {
        let continues = self.step() == Step::Follow
            && failure.is_loss(self.has_output())
            && self.can_continue();
        if continues {
            let size = self.stream.text_size();
            self.edit().generation = Generation::None;
            self.edit().continuations.note_loss(size);
            self.note_loss(failure, now);
            self.stream.abandon_generation();
            self.wait("the generation was lost; another will go on from it".to_owned());
        }
        continues
    }

    pub(super) fn lose_attempt(
        &mut self,
        failure: Failure,
        response: Option<String>,
        now: Timestamp,
    ) {
        self.edit().generation = Generation::None;
        self.note_loss(&failure, now);
        let is_doubtful = failure.reason == Reason::UpstreamOutcomeUnknown;
        if is_doubtful && self.has_output() && self.record.continuations.count() > 0 {
            return self.settle(Outcome::Failed(failure.of_continuation()), response, now);
        }
        let has_attempts = self.record.paid_attempts() < self.record.max_attempts;
        if !(failure.retryable || is_doubtful) || !has_attempts || self.has_output() {
            return self.settle(Outcome::Failed(failure), response, now);
        }
        self.requeue();
        let reason = <&str>::from(failure.reason);
        self.wait(format!("trying again after {reason}"));
    }

    /// Ends a run whose generation was lost just after its last token.
    pub(super) fn end_at_limit(&mut self, tokens: u64, now: Timestamp) {
        if self.step() != Step::Create {
            return;
        }
        let append = &mut |event: Regular<'_>| self.journal.push_event(event);
        (self.stream).conclude(Status::Incomplete, Vec::new(), true, append);
        *self.edit().usage.get_or_insert_default() += Usage {
            output_tokens: tokens,
            ..Usage::default()
        };
        let failure = Failure::of_incomplete("max_output_tokens");
        self.settle(Outcome::Incomplete(failure), None, now);
    }

    fn requeue(&mut self) {
        if self.record.state == State::Running {
            self.edit().state = State::Queued;
            self.journal.push(Kind::Queued(()));
            self.stream.begin_generation();
        }
    }
}
