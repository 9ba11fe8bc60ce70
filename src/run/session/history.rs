//! A stored history and a run's input, as they are sent after some repairs.

use std::{
    collections::{HashMap, HashSet},
    iter,
};

use serde_json::json;

use super::{
    edit::{self, Edited},
    plain_text::words_of,
    repair::Repair,
};
use crate::responses::{Call, Item};

/// What a run has to send.
#[derive(Clone, Default)]
pub struct Conversation {
    /// The items before its own.
    pub history: Vec<Item>,
    /// Its own items. They are edited only as far as they answer calls that were.
    pub input: Vec<Item>,
    /// The edits that the history is known to need.
    pub repairs: Vec<Repair>,
}

impl Conversation {
    /// Takes out of the input what only the upstream that it was meant for can read.
    pub fn unlink_input(&mut self) {
        self.input.retain(|item| item.kind != "reasoning");
        for item in self.input.iter_mut().filter(|it| it.needs_no_id()) {
            if let Some(Edited::Rewritten(unlinked)) = edit::without(item, "id") {
                *item = *unlinked;
            }
        }
    }
}

/// A conversation in the form in which it is sent.
pub struct Replay {
    /// The history's items and then the input's, each at its own index.
    pub(super) slots: Vec<Slot>,
    /// The slots before this one are summed up by a compaction item, and are not sent.
    pub(super) first_sent: usize,
    /// For each slot, its place in what is sent.
    places: Vec<usize>,
    /// Those of the repairs that changed something.
    pub repairs: Vec<Repair>,
}

pub(super) struct Slot {
    pub item: Item,
    /// Whether only its words are sent, if it has any.
    pub is_text: bool,
}

impl Replay {
    /// Applies `repairs` to the history, and keeps the items that depend on each other in step.
    pub(super) fn new(history: Vec<Item>, input: Vec<Item>, mut repairs: Vec<Repair>) -> Self {
        let length = history.len();
        let items = history.into_iter().chain(input);
        let mut slots: Vec<_> = items
            .map(|item| Slot {
                // A removed item is empty, and so has no words either.
                is_text: item.json.is_empty(),
                item,
            })
            .collect();
        let call_ids: Vec<_> = slots.iter().map(|it| it.item.call_id.clone()).collect();
        let calls: Vec<_> = slots.iter().map(|it| call_of(&it.item)).collect();

        if slots.iter().any(|slot| slot.is_text) {
            reword_answers_without_calls(&mut slots);
        }
        let history = &mut slots[..length];
        repairs.retain(|Repair { edit, items, .. }| {
            let covered = (0..)
                .zip(history.iter_mut())
                .filter(|(index, _)| items.contains(index));
            covered.fold(false, |found, (_, slot)| {
                slot.edit(|it| edit.apply(it)) || found
            })
        });
        unlink_from_lost_reasoning(history);
        share_call_ids(&mut slots, &call_ids);
        keep_calls_whole(&mut slots, &calls);
        let compaction = (slots.iter()).rposition(|it| !it.is_text && it.item.kind == "compaction");
        Self {
            // A run's own input goes whole.
            first_sent: compaction.unwrap_or(0).min(length),
            places: match length {
                0 => (0..slots.len()).collect(),
                _ => places_by_call(&slots),
            },
            slots,
            repairs,
        }
    }

    /// The JSON of each item to send.
    pub fn into_items(self) -> Vec<String> {
        let mut items = Vec::with_capacity(self.slots.len());
        let mut slots: Vec<_> = self.places.into_iter().zip(self.slots).collect();
        slots.sort_by_key(|(place, _)| *place);
        let slots = slots.into_iter().map(|(_, slot)| slot);
        let mut slots = slots.skip(self.first_sent).peekable();
        while let Some(slot) = slots.next() {
            if !slot.is_text {
                items.push(slot.item.json);
                continue;
            }
            let rest = iter::from_fn(|| slots.next_if(|it| it.is_text));
            let group = Vec::from_iter(iter::once(slot).chain(rest));
            items.extend(messages(&group, slots.peek()));
        }
        items
    }

    /// The slot behind `input[position]`, unless that is only words.
    pub(super) fn slot_sent_at(&self, position: usize) -> Option<usize> {
        let (mut sent, mut first) = (Vec::new(), self.first_sent);
        for group in self.slots[first..].chunk_by(|a, b| a.is_text && b.is_text) {
            match group[0].is_text {
                true => sent.extend(
                    messages(group, self.slots.get(first + group.len()))
                        .iter()
                        .map(|_| None),
                ),
                false => sent.push(Some(first)),
            }
            first += group.len();
        }
        let place = (*sent.get(position)?)?;
        self.places.iter().position(|it| *it == place)
    }
}

/// The words of neighbouring slots, which come before `next`. Many chat templates refuse two
/// messages in a row from one role.
fn messages(slots: &[Slot], next: Option<&Slot>) -> Vec<String> {
    let mut words: Vec<_> = slots.iter().filter_map(|it| words_of(&it.item)).collect();
    if words.last().is_some_and(|(role, _)| *role == "user")
        && next.is_some_and(|it| it.item.role == "user")
    {
        words.push(("assistant", "[No answer]".into()));
    }
    let message = |words: &[(&str, String)]| {
        let text = Vec::from_iter(words.iter().map(|(_, text)| text.as_str())).join("\n\n");
        json!({"type": "message", "role": words[0].0, "content": text}).to_string()
    };
    words.chunk_by(|a, b| a.0 == b.0).map(message).collect()
}

impl Slot {
    /// Returns whether it has changed.
    fn edit(&mut self, edit: impl FnOnce(&Item) -> Option<Edited>) -> bool {
        match (!self.is_text).then(|| edit(&self.item)).flatten() {
            Some(Edited::Rewritten(item)) => self.item = *item,
            Some(Edited::AsText) => self.is_text = true,
            None => return false,
        }
        true
    }
}

/// Answers are stored as they arrive. Neighbouring ones go in the order of their calls, because
/// many chat templates show no ids.
fn places_by_call(slots: &[Slot]) -> Vec<usize> {
    let mut asked_at = HashMap::new();
    let mut order = Vec::with_capacity(slots.len());
    for (index, slot) in slots.iter().enumerate() {
        asked_at.extend(Call::asked_by(&slot.item).map(|call| (call.id, index)));
        let answered = Call::answered_by(&slot.item).filter(|_| !slot.is_text);
        order.push((answered.and_then(|it| asked_at.get(&it.id).copied()), index));
    }
    (order.chunk_by_mut(|a, b| a.0.is_some() && b.0.is_some())).for_each(<[_]>::sort);
    let mut places = vec![0; slots.len()];
    for (place, (_, index)) in order.into_iter().enumerate() {
        places[index] = place;
    }
    places
}

/// An upstream ties an item's id to the reasoning before it, and refuses one without the other.
fn unlink_from_lost_reasoning(history: &mut [Slot]) {
    let mut is_reasoning_lost = false;
    for slot in history {
        if slot.item.kind == "reasoning" {
            is_reasoning_lost = slot.is_text;
            // Some servers add a status, which OpenAI refuses as input.
            slot.edit(|item| edit::without(item, "status"));
        } else if slot.item.role == "user" {
            is_reasoning_lost = false;
        } else if is_reasoning_lost {
            slot.edit(edit::unlink);
        }
    }
}

/// An upstream refuses an answer whose call has been removed.
fn reword_answers_without_calls(slots: &mut [Slot]) {
    let mut asked = HashSet::new();
    for slot in slots {
        asked.extend(Call::asked_by(&slot.item).map(|call| call.id));
        slot.is_text |= Call::answered_by(&slot.item).is_some_and(|it| !asked.contains(&it.id));
    }
}

/// Gives an answer the new id of its call.
fn share_call_ids(slots: &mut [Slot], stored_call_ids: &[String]) {
    let mut renamed = HashMap::new();
    for (slot, stored) in slots.iter_mut().zip(stored_call_ids) {
        if slot.item.call_id != *stored {
            renamed.insert(stored, slot.item.call_id.clone());
        } else if let Some(id) = renamed.get(stored) {
            slot.edit(|item| edit::with(item, "call_id", id));
        }
    }
}

/// Sends all items of one call as words if any is, since an upstream refuses half a call. It would
/// even run an approved call again, were the approval sent without it.
fn keep_calls_whole(slots: &mut [Slot], calls: &[Option<String>]) {
    let in_words = slots.iter().zip(calls).filter(|(slot, _)| slot.is_text);
    let in_words: HashSet<_> = in_words.filter_map(|(_, call)| call.as_ref()).collect();
    for (slot, call) in slots.iter_mut().zip(calls) {
        slot.is_text |= call.as_ref().is_some_and(|id| in_words.contains(id));
    }
}

/// The id that an item shares with the others of its call.
pub(super) fn call_of(item: &Item) -> Option<String> {
    let call = Call::asked_by(item).or_else(|| Call::answered_by(item));
    let ids = [&item.approval_request_id, &item.call_id];
    (call.map(|call| call.id)).or_else(|| ids.into_iter().find(|id| !id.is_empty()).cloned())
}
