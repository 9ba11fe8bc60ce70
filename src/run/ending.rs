//! What a generation's final response means for its run.

use super::{
    failure::{Failure, Reason},
    record::Outcome,
};
use crate::responses::{Call, Item, Normalizer, Snapshot, Status};

/// How an attempt ends.
pub enum Ending {
    Settles(Outcome),
    /// The run may have another attempt.
    Lost(Failure),
}

impl Ending {
    /// Judges a final `response`, whose output is in `stream` by now.
    pub fn of(
        response: &Snapshot,
        stream: &Normalizer,
        has_diverged: bool,
        background: bool,
    ) -> Self {
        let filtered = || Failure::of_incomplete("content_filter");
        let incomplete = |reason, message| Outcome::Incomplete(Failure::new(reason, message));
        Self::Settles(match response.status {
            Status::Failed if response.filtered => Outcome::Failed(filtered()),
            Status::Failed => {
                let error = response.error.clone().unwrap_or_default();
                return Self::Lost(Failure::of_generation(&error));
            }
            Status::Cancelled if background => Outcome::Cancelled,
            Status::Cancelled => {
                let message = "the upstream dropped the generation along with its connection";
                return Self::Lost(Failure::new(Reason::UpstreamLost, message));
            }
            _ if has_diverged => incomplete(
                Reason::OutputDiverged,
                "the upstream's final text differs from what it streamed; the items hold its version",
            ),
            _ if response.filtered => Outcome::Incomplete(filtered()),
            Status::Incomplete => {
                Outcome::Incomplete(Failure::of_incomplete(&response.incomplete_reason))
            }
            _ if stream.has_refusal() => incomplete(Reason::Refused, "the model refused to answer"),
            _ => match Call::open_among(stream.finished_items()) {
                open if open.is_empty() => Outcome::Completed,
                open => Outcome::InputRequired(open.into_iter().map(|(index, _)| index).collect()),
            },
        })
    }
}

/// The output items that a run which ends so adds to its session, if it adds a turn at all.
pub fn turn_output(outcome: &Outcome, stream: &Normalizer) -> Option<Vec<Item>> {
    let has_completed = match outcome {
        Outcome::Failed(_) | Outcome::Cancelled => return None,
        Outcome::Incomplete(_) => false,
        Outcome::Completed | Outcome::InputRequired(_) => true,
    };
    // A completed response is whole whatever its items say, and every open call has to be answerable.
    let has_content =
        |item: &Item| Call::asked_by(item).or(Call::answered_by(item)).is_some() || item.has_text();
    let items = stream.finished_items().map(|(_, item)| item);
    let kept = items.filter(|item| item.is_finished() || (has_completed && has_content(item)));
    let mut items: Vec<_> = kept.cloned().collect();
    // Upstreams refuse reasoning that leads to nothing.
    while items.pop_if(|item| item.kind == "reasoning").is_some() {}
    Some(items)
}
