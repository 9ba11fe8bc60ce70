//! From a generation that calls the service's tools to the next one.

use std::mem;

use super::{Machine, Step};
use crate::{
    responses::{Item, Object, Regular},
    run::{
        ending::open_calls,
        failure::{Failure, Reason},
        record::Outcome,
        session::{ItemId, Place},
        tools::{Offer, ToolCall, ToolResult, is_own},
    },
    time::Timestamp,
};

/// A call that a generation has made, and whether it needs approval.
pub(super) type Wanted = (ToolCall, bool);

impl Machine {
    /// The calls that have no result yet, with their output indexes.
    pub fn open_tool_calls(&self) -> Vec<(u32, ToolCall)> {
        let open = self.open_tool_items();
        open.filter_map(|(index, item)| Some((index, ToolCall::shown_by(item)?)))
            .collect()
    }

    /// The calls whose approval it waits for.
    pub fn requested_calls(&self) -> impl Iterator<Item = ToolCall> {
        self.stream
            .earlier_items()
            .filter_map(ToolCall::requested_by)
    }

    /// What the model has said and been answered in the rounds that have ended.
    pub fn earlier_rounds(&self) -> impl Iterator<Item = Item> {
        let is_empty = |item: &Item| item.kind == "message" && !item.has_text();
        self.stream
            .earlier_items()
            .filter(move |it| !is_empty(it))
            .cloned()
    }

    /// About how many bytes its next create has.
    pub fn prompt_size(&self) -> usize {
        let earlier: usize = self.stream.earlier_items().map(|it| it.json.len()).sum();
        self.record.request_size + self.record.history_size + earlier
    }

    pub(super) fn open_tool_items(&self) -> impl Iterator<Item = (u32, &Item)> {
        let has_rounds = self.record.rounds.count > 0;
        (self.stream.open_items()).filter(move |(_, item)| has_rounds && is_own(item))
    }

    pub(super) fn offer(&mut self, offers: Vec<Offer>, limit: usize) {
        if self.step() == Step::Create {
            let rounds = &mut self.edit().rounds;
            (rounds.offers, rounds.limit) = (offers, limit);
        }
    }

    /// Takes the calls of the service's tools out of a generation's final `output`.
    pub(super) fn take_tool_calls(&mut self, output: &mut Vec<Item>) -> Vec<Wanted> {
        let rounds = &self.record.rounds;
        if rounds.offers.is_empty() {
            return Vec::new();
        }
        let taken = (self.stream).take_calls(output, |it| rounds.offer_named(&it.name).is_some());
        let wanted = taken.iter().filter_map(|item| {
            let offer = rounds.offer_named(&item.name)?;
            let needs_approval = offer.needs_approval;
            Some((
                ToolCall::of_function(item, offer, rounds.count),
                needs_approval,
            ))
        });
        wanted.collect()
    }

    /// Goes on from a generation that has completed with calls, and with the final `response`.
    pub(super) fn follow_generation(
        &mut self,
        calls: Vec<Wanted>,
        response: Option<String>,
        now: Timestamp,
    ) {
        let limit = self.record.rounds.limit;
        if self.record.rounds.count >= limit {
            let message = format!("the model still called tools after {limit} rounds");
            let failure = Failure::new(Reason::TooManyRounds, message);
            return self.settle(Outcome::Incomplete(failure), response, now);
        }
        if let Some(failure) = self.fault(self.stream.next_index() as usize + calls.len()) {
            return self.settle(Outcome::Failed(failure), response, now);
        }
        let record = self.edit();
        record.rounds.generations += record.paid_generations();
        record.rounds.continuations += mem::take(&mut record.continuations).count();
        self.begin_round(calls, now);
    }

    pub(super) fn begin_approved_calls(&mut self, calls: Vec<ToolCall>, now: Timestamp) {
        if self.step() == Step::Create {
            self.stop_waiting();
            self.begin_round(calls.into_iter().map(|it| (it, false)).collect(), now);
        }
    }

    fn begin_round(&mut self, calls: Vec<Wanted>, now: Timestamp) {
        self.begin_running();
        self.edit().rounds.count += 1;
        let append = &mut |event: Regular<'_>| self.journal.push_event(event);
        for (call, needs_approval) in calls {
            let index = self.stream.next_index();
            let (run, place) = (self.record.id, Place::Output(index));
            if needs_approval {
                let item = call.as_approval_request(ItemId { run, place });
                self.stream.add_own(item.clone(), Vec::new(), append);
                self.stream.finish_own(index, item, Vec::new(), append);
            } else {
                let events = vec![
                    event("mcp_call.in_progress"),
                    event("mcp_call_arguments.delta").with("delta", &call.arguments),
                    event("mcp_call_arguments.done").with("arguments", &call.arguments),
                ];
                self.stream
                    .add_own(call.as_item(ItemId { run, place }), events, append);
            }
        }
        self.end_round_if_answered(now);
    }

    pub(super) fn begin_calls(&mut self, have_side_effects: bool, now: Timestamp) {
        if self.step() == Step::CallTools {
            self.note_calls(now);
            let rounds = &mut self.edit().rounds;
            rounds.is_calling = true;
            rounds.has_side_effects |= have_side_effects;
        }
    }

    pub(super) fn take_result(&mut self, index: u32, result: &ToolResult, now: Timestamp) {
        if self.step() != Step::CallTools {
            return;
        }
        self.finish_call(index, result, now);
        match self.fault(0) {
            Some(failure) => self.settle(Outcome::Failed(failure), None, now),
            None => self.end_round_if_answered(now),
        }
    }

    /// Leaves no call open in a run that is about to settle.
    pub(super) fn abandon_calls(&mut self, now: Timestamp) {
        let result = match self.record.rounds.is_calling {
            true => ToolResult::unknown("the run ended before the tool had answered"),
            false => ToolResult::Error("the run ended before this call was made".into()),
        };
        for index in Vec::from_iter(self.open_tool_items().map(|(index, _)| index)) {
            self.finish_call(index, &result, now);
        }
    }

    /// A round has ended with the last of its results, which is how a journal shows that too.
    pub(super) fn restore_round_end(&mut self, finished_type: &str, index: u32) {
        let is_result = self.record.rounds.count > 0
            && finished_type == "mcp_call"
            && (self.stream.finished_items()).any(|it| it.0 == index && is_own(it.1));
        if is_result && self.open_tool_items().next().is_none() {
            self.stream.end_round();
            self.journal.begin_round();
        }
    }

    fn finish_call(&mut self, index: u32, result: &ToolResult, now: Timestamp) {
        let open = self.open_tool_items().find(|it| it.0 == index);
        let Some(item) = open.map(|(_, item)| result.finish(item)) else {
            return;
        };
        let ending = match result {
            ToolResult::Output(_) => event("mcp_call.completed"),
            _ => event("mcp_call.failed"),
        };
        let append = &mut |event: Regular<'_>| self.journal.push_event(event);
        self.stream.finish_own(index, item, vec![ending], append);
        self.note_result(index, result.into(), now);
    }

    fn end_round_if_answered(&mut self, now: Timestamp) {
        if self.open_tool_items().next().is_some() {
            return;
        }
        self.edit().rounds.is_calling = false;
        self.stream.end_round();
        self.journal.begin_round();
        let waiting = open_calls(self.stream.finished_items().collect(), &self.record.asked);
        if !waiting.is_empty() {
            let indexes = waiting.into_iter().map(|(index, _)| index).collect();
            self.settle(Outcome::InputRequired(indexes), None, now);
        }
    }
}

fn event(name: &str) -> Object<'static> {
    Object::default().with("type", format!("response.{name}"))
}
