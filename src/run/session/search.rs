//! Finding the least that has to be edited for an upstream to take a history.
//!
//! A refused create costs nothing, so each refusal is answered with one more repair. Those that its
//! words call for come first, on the item that it names. The last of all is plain text.

use std::{mem, ops::Range};

use super::{
    blame::Blame,
    history::{Conversation, Replay},
    repair::{Edit, Repair},
};
use crate::{
    responses::is_setting,
    run::call_error::{CallError, CallErrorKind},
};

/// What is tried when a refusal gives no hint, from the least loss to the most.
const GUESSES: [Edit; 10] = [
    Edit::CallIds,
    Edit::BareReasoning,
    Edit::Containers,
    Edit::Links,
    Edit::Reasoning,
    Edit::Compaction,
    Edit::ItemIds,
    Edit::OtherItems,
    Edit::Media,
    Edit::PlainText,
];
/// Past this many repairs, tried or kept, only plain text is left to try.
const MAX_REPAIRS: usize = 24;

/// One run's search.
#[derive(Default)]
pub struct RepairSearch {
    /// The repairs that it has added to the session's own.
    found: Vec<Repair>,
    /// Each that it has tried, found wanting or not.
    tried: Vec<Repair>,
    /// If the last of `found` is a guess, the words of the refusal that it is meant to end.
    guessed_at: Option<String>,
}

impl RepairSearch {
    /// The conversation as it is to be sent next.
    pub fn replay(&self, conversation: Conversation) -> Replay {
        let Conversation {
            history,
            input,
            mut repairs,
        } = conversation;
        for repair in &self.found {
            // One repair for each edit, so that a long session's list stays short.
            match repairs
                .iter_mut()
                .find(|it| it.edit == repair.edit && it.is_lasting == repair.is_lasting)
            {
                Some(Repair { items, .. }) => {
                    *items = items.start.min(repair.items.start)..items.end.max(repair.items.end);
                }
                None => repairs.push(repair.clone()),
            }
        }
        Replay::new(history, input, repairs)
    }

    /// Takes the refusal of the last [replay](Self::replay). Returns whether there is another to try.
    pub fn refused(&mut self, error: &CallError, conversation: Conversation) -> bool {
        let blamed_field = error.failure.upstream_param.split(['.', '[']).next();
        if blamed_field.is_some_and(is_setting) {
            return false;
        }
        let length = conversation.history.len() as u64;
        let known = conversation.repairs.iter().filter(|it| it.is_lasting);
        let known: Vec<_> = known.map(|it| it.edit.clone()).collect();
        let mut sent = self.replay(conversation.clone());
        let blame = Blame::of(&error.failure, &sent);
        if mem::take(&mut self.guessed_at).as_ref() == Some(&error.failure.message) {
            // The guess changed nothing, so it need not cost the history anything.
            self.found.pop();
            sent = self.replay(conversation);
        }

        let is_server_error = error.kind == CallErrorKind::ServerError;
        let is_exhausted = self.tried.len() + known.len() >= MAX_REPAIRS;
        // A server that is down fails on anything, so it gets one guess, and that is not remembered.
        let guesses = match is_server_error || is_exhausted {
            true => vec![Edit::PlainText],
            false => known.into_iter().chain(GUESSES).collect(),
        };
        let hints = if is_exhausted { &[][..] } else { &blame.edits };
        let edits = hints
            .iter()
            .map(|it| (it, false))
            .chain(guesses.iter().map(|it| (it, true)));
        let blamed = blame.item.filter(|it| it.end <= length && !is_exhausted);
        for scope in [blamed, Some(0..length)].into_iter().flatten() {
            for (edit, is_guess) in edits.clone() {
                let repair = Repair {
                    edit: edit.clone(),
                    items: self.widen(edit, scope.clone(), length),
                    is_lasting: !(is_guess && is_server_error),
                };
                if !self.tried.contains(&repair) && changes(edit, &scope, &sent) {
                    self.guessed_at = is_guess.then(|| error.failure.message.clone());
                    self.tried.push(repair.clone());
                    self.found.push(repair);
                    return true;
                }
            }
        }
        false
    }

    /// An edit that is needed a second time is made everywhere, so that a hundred items take two creates.
    fn widen(&self, edit: &Edit, items: Range<u64>, length: u64) -> Range<u64> {
        if edit.covers_later_items() {
            0..u64::MAX
        } else if self.found.iter().any(|it| it.edit == *edit) {
            0..length
        } else {
            items
        }
    }
}

fn changes(edit: &Edit, items: &Range<u64>, sent: &Replay) -> bool {
    let covered = (0..)
        .zip(&sent.slots)
        .filter(|(index, _)| items.contains(index));
    let mut whole = covered.filter(|(_, slot)| !slot.is_text);
    whole.any(|(_, slot)| edit.apply(&slot.item).is_some())
}
