//! Finding the least that has to be edited for an upstream to take a history.
//!
//! A refused create costs nothing, so each refusal is answered with one more repair. Those that its
//! words call for come first, on the item that it names. Then come guesses, one at a time and then
//! together. The last of all is plain text.

use std::{collections::VecDeque, mem, ops::Range};

use super::{
    blame::Blame,
    history::{Conversation, Replay, call_of},
    repair::{Edit, Repair},
};
use crate::{
    responses::is_setting,
    run::call_error::{CallError, CallErrorKind},
};

/// What is tried when a refusal gives no hint, from the least loss to the most.
const GUESSES: [Edit; 9] = [
    Edit::CallIds,
    Edit::BareReasoning,
    Edit::Containers,
    Edit::Links,
    Edit::Reasoning,
    Edit::Compaction,
    Edit::ItemIds,
    Edit::OtherItems,
    Edit::Media,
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
    /// The guesses that did not help alone. They may together.
    taken_back: VecDeque<Repair>,
    has_resent: bool,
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
        let own_item = blame.item.as_ref().filter(|it| it.start >= length);
        let blames_input =
            own_item.is_some_and(|it| call_of(&sent.slots[it.start as usize].item).is_none());
        if blames_input || (blame.item.is_none() && blame.edits.is_empty()) {
            match error.kind {
                CallErrorKind::InvalidInStream => return false,
                CallErrorKind::ServerError => {}
                // Should it have passed by itself, an edit would get the credit.
                _ if length > 0 && !mem::replace(&mut self.has_resent, true) => return true,
                _ => {}
            }
        }
        if mem::take(&mut self.guessed_at).as_ref() == Some(&error.failure.message) {
            self.taken_back.extend(self.found.pop());
            sent = self.replay(conversation);
        }

        let is_server_error = error.kind == CallErrorKind::ServerError;
        let has_room = self.tried.len() + known.len() < MAX_REPAIRS;
        // A server that is down fails on anything, so it gets no guess but the last.
        let guesses = known
            .into_iter()
            .chain(GUESSES)
            .filter(|_| !is_server_error);
        let guesses: Vec<_> = guesses.collect();
        if has_room && !blames_input && self.add_least(blame, &guesses, error, &sent, length) {
            return true;
        }
        self.found.push(Repair {
            edit: Edit::PlainText,
            items: 0..length,
            is_lasting: !is_server_error,
        });
        changes(&Edit::PlainText, &(0..length), &sent)
    }

    /// Adds the next repair that is short of plain text throughout, if one is left.
    fn add_least(
        &mut self,
        blame: Blame,
        guesses: &[Edit],
        error: &CallError,
        sent: &Replay,
        length: u64,
    ) -> bool {
        let blamed = blame.item.filter(|it| it.end <= length);
        let scopes = blamed.map(|item| (item, Some(&Edit::PlainText)));
        for (scope, last_guess) in scopes.into_iter().chain([(0..length, None)]) {
            let hints = blame.edits.iter().map(|it| (it, false));
            let guesses = guesses.iter().chain(last_guess).map(|it| (it, true));
            for (edit, is_guess) in hints.chain(guesses) {
                if self.add(edit.clone(), &scope, length, sent) {
                    self.guessed_at = is_guess.then(|| error.failure.message.clone());
                    return true;
                }
            }
        }
        while let Some(repair) = self.taken_back.pop_front() {
            if changes(
                &repair.edit,
                &(repair.items.start..repair.items.end.min(length)),
                sent,
            ) {
                self.found.push(repair);
                return true;
            }
        }
        false
    }

    /// Adds a repair of the items in `scope`, unless it has been tried or would change nothing.
    fn add(&mut self, edit: Edit, scope: &Range<u64>, length: u64, sent: &Replay) -> bool {
        let repair = Repair {
            items: self.widen(&edit, scope.clone(), length),
            edit,
            is_lasting: true,
        };
        let is_new = !self.tried.contains(&repair) && changes(&repair.edit, scope, sent);
        if is_new {
            self.tried.push(repair.clone());
            self.found.push(repair);
        }
        is_new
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
        .skip(sent.first_sent)
        .filter(|(index, _)| items.contains(index));
    let mut whole = covered.filter(|(_, slot)| !slot.is_text);
    whole.any(|(_, slot)| edit.apply(&slot.item).is_some())
}
