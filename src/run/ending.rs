//! What a generation's final response means for its run.

use std::collections::HashSet;

use serde::de::IgnoredAny;

use super::{
    asked::Asked,
    classify::FULL_CONTEXT_ADVICE,
    failure::{Failure, Reason},
    record::{Outcome, Record},
    session::TurnOutput,
    tools::is_own,
};
use crate::responses::{Call, Channel, Item, Normalizer, Snapshot, Status};

/// How an attempt ends.
pub enum Ending {
    Settles(Outcome),
    /// The run may have another attempt.
    Lost(Failure),
}

impl Ending {
    /// Why a final `response` has brought no answer, if its generation is to blame.
    pub fn loss(response: &Snapshot, background: bool) -> Option<Failure> {
        match response.status {
            Status::Failed if !response.filtered => Some(Failure::of_generation(
                &response.error.clone().unwrap_or_default(),
            )),
            Status::Cancelled if !background => {
                let message = "the upstream dropped the generation along with its connection";
                Some(Failure::new(Reason::UpstreamLost, message))
            }
            _ => None,
        }
    }

    /// Judges a final `response`, whose output is in `stream` by now.
    pub fn of(
        response: &Snapshot,
        stream: &Normalizer,
        run: &Record,
        has_diverged: bool,
        background: bool,
    ) -> Self {
        if let Some(failure) = Self::loss(response, background) {
            return Self::Lost(failure);
        }
        let filtered = || Failure::of_incomplete("content_filter");
        let incomplete = |reason, message| Outcome::Incomplete(Failure::new(reason, message));
        Self::Settles(match response.status {
            Status::Failed => Outcome::Failed(filtered()),
            Status::Cancelled => Outcome::Cancelled,
            // A filter may replace what was streamed, with other words or with a refusal.
            _ if response.filtered
                || response.incomplete_reason == "content_filter"
                || (has_diverged && stream.has_refusal()) =>
            {
                Outcome::Incomplete(filtered())
            }
            _ if has_diverged => incomplete(
                Reason::OutputDiverged,
                "the upstream's final text differs from what it streamed; the items hold its version",
            ),
            Status::Incomplete => {
                let mut failure = Failure::of_incomplete(&response.incomplete_reason);
                if response.fills_context() {
                    failure.message =
                        format!("the answer has filled the model's context; {FULL_CONTEXT_ADVICE}");
                }
                Outcome::Incomplete(failure)
            }
            _ if stream.has_refusal() => incomplete(Reason::Refused, "the model refused to answer"),
            _ => match open_calls(stream.finished_items().collect(), &run.asked) {
                open if open.is_empty() && has_broken_json(stream, run) => incomplete(
                    Reason::OutputDiverged,
                    "the answer was continued after a break, and its two parts do not join to JSON",
                ),
                open if open.is_empty() => Outcome::Completed,
                open => Outcome::InputRequired(open.into_iter().map(|(index, _)| index).collect()),
            },
        })
    }
}

/// A server that enforces a format may apply it anew to a continuation, in other words than before.
fn has_broken_json(stream: &Normalizer, run: &Record) -> bool {
    run.asked.wants_json && run.continuations.prefix_tokens > 0 && {
        let answer = stream.prefix().answer;
        answer.trim_start().starts_with(['{', '['])
            && serde_json::from_str::<IgnoredAny>(&answer).is_err()
    }
}

/// What a run which ends so has to add to a history.
pub fn turn_output(outcome: &Outcome, stream: &Normalizer, asked: &Asked) -> TurnOutput {
    let has_completed = matches!(outcome, Outcome::Completed | Outcome::InputRequired(_));
    // A completed response is whole whatever its items say, and every open call has to be answerable.
    let has_content =
        |item: &Item| Call::asked_by(item).or(Call::answered_by(item)).is_some() || item.has_text();
    // What a filter has stopped would get every later turn stopped too.
    let is_filtered =
        matches!(outcome, Outcome::Incomplete(it) if it.reason == Reason::ContentFiltered);
    let is_shown = |item: &Item| !is_filtered && is_answer(item);
    let is_kept = |item: &Item| match has_completed {
        true => item.is_finished() || has_content(item),
        // Some servers call every item completed.
        false => (item.is_finished() && !item.has_broken_arguments()) || is_shown(item),
    };
    let mut items: Vec<_> = stream
        .finished_items()
        .filter(|(_, item)| is_kept(item) || is_own(item))
        .collect();
    let mut cut = Vec::new();
    if *outcome == Outcome::Cancelled {
        // Nobody will answer its calls, and the upstream never had an item under the id of a cut message.
        let open: HashSet<_> = (open_calls(items.clone(), asked).into_iter())
            .map(|it| it.0)
            .collect();
        items.retain(|(index, _)| !open.contains(index));
        drop_stranded_reasoning(&mut items);
        let messages = stream.cut_messages().filter(|(_, item)| is_shown(item));
        cut.extend(messages.map(|(index, it)| (index, it.edited(|it| drop(it.remove("id"))))));
    }
    items.extend(cut.iter().map(|(index, item)| (*index, item)));
    items.sort_by_key(|(index, _)| *index);
    // Upstreams refuse reasoning that leads to nothing.
    while items.pop_if(|(_, item)| item.kind == "reasoning").is_some() {}
    TurnOutput {
        items: (items
            .iter()
            .map(|(index, item)| (*index, item.json.clone())))
        .collect(),
        open_calls: open_calls(items, asked)
            .into_iter()
            .map(|(_, call)| call)
            .collect(),
    }
}

fn is_answer(item: &Item) -> bool {
    !item.text(Channel::Answer).trim().is_empty()
}

/// An upstream ties reasoning to the item after it, and refuses it without that.
fn drop_stranded_reasoning(items: &mut Vec<(u32, &Item)>) {
    let mut next = None;
    items.reverse();
    items.retain(|(index, item)| {
        let is_kept = item.kind != "reasoning" || next == index.checked_add(1);
        next = Some(*index).filter(|_| is_kept);
        is_kept
    });
    items.reverse();
}

/// The calls among `items` that wait for the caller, with their indexes.
pub fn open_calls(mut items: Vec<(u32, &Item)>, asked: &Asked) -> Vec<(u32, Call)> {
    let last_answer = items
        .iter()
        .rfind(|(_, item)| is_answer(item))
        .map(|(index, _)| *index);
    items.retain(|(index, item)| !asked.is_upstreams_call(item, last_answer > Some(*index)));
    Call::open_among(items)
}
