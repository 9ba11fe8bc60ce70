//! What readers have been sent of each output item, so that a final response adds only the rest.

use std::{
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    mem,
};

use sha2::{Digest, Sha256};

use super::appender::Appender;
use crate::{
    pb::{payload::Content, update::Kind},
    responses::{Call, Channel, Item, ItemRef},
};

const CHANNELS: [Channel; 3] = [Channel::Reasoning, Channel::Text, Channel::Refusal];

#[derive(Default)]
pub(super) struct Transcript {
    slots: BTreeMap<u32, Slot>,
    /// Indexes by item id, for servers that send no indexes.
    indexes: HashMap<String, u32>,
    /// The text that deltas are adding to. It is out of its slot, which would cost each a cache miss.
    streak: Option<(u32, Channel, Sent)>,
}

/// One output index.
#[derive(Default)]
struct Slot {
    kind: String,
    /// By [`Channel`].
    sent: [Sent; 3],
    done: bool,
    /// The item's text does not extend the deltas that were sent.
    diverged: bool,
    asks: Option<Call>,
    answers: Option<Call>,
}

/// Text that was sent. A digest is enough to recognise it, and keeps a long run small in memory.
#[derive(Default)]
struct Sent {
    len: usize,
    digest: Sha256,
}

impl Sent {
    fn extend(&mut self, text: &str) {
        self.len += text.len();
        self.digest.update(text);
    }

    /// What `whole` adds, or `None` if it does not begin with the text that was sent.
    fn rest_of<'a>(&self, whole: &'a str) -> Option<&'a str> {
        let (head, rest) = whole.split_at_checked(self.len)?;
        (Sha256::digest(head) == self.digest.clone().finalize()).then_some(rest)
    }
}

impl Transcript {
    /// Takes note of an update that an earlier owner sent.
    pub fn restore(&mut self, kind: &Kind) {
        let (channel, delta) = match kind {
            Kind::TextDelta(delta) => (Channel::Text, delta),
            Kind::ReasoningDelta(delta) => (Channel::Reasoning, delta),
            Kind::RefusalDelta(delta) => (Channel::Refusal, delta),
            Kind::Item(item) => {
                let slot = self.slot(item.output_index, &item.r#type);
                slot.done = true;
                // An item in a blob is left unread: the final response will bring it again.
                if let Some(Content::Json(json)) =
                    item.payload.as_ref().and_then(|p| p.content.as_ref())
                    && let Ok(item) = Item::parse(json)
                {
                    slot.finish(&item);
                }
                return;
            }
            Kind::StateChange(_) | Kind::Event(_) | Kind::Settled(_) => return,
        };
        self.slot(delta.output_index, channel.item_kind()).sent[channel as usize]
            .extend(&delta.text);
    }

    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn open(&mut self, at: ItemRef, kind: &str) {
        let index = at.index.unwrap_or_else(|| {
            let index = self.next_index();
            if !at.id.is_empty() {
                self.indexes.insert(at.id, index);
            }
            index
        });
        self.slot(index, kind);
    }

    pub fn extend(&mut self, at: &ItemRef, channel: Channel, text: String, out: &mut Appender) {
        let continues = |(index, of, _): &(_, _, _)| at.index == Some(*index) && *of == channel;
        if !self.streak.as_ref().is_some_and(continues) {
            let index = self.locate(at, channel.item_kind());
            let slot = self.slot(index, channel.item_kind());
            // A finished item was sent whole, so a late delta would repeat some of it.
            let sent = (!slot.done).then(|| mem::take(&mut slot.sent[channel as usize]));
            self.streak = sent.map(|sent| (index, channel, sent));
        }
        if let Some((index, _, sent)) = &mut self.streak {
            sent.extend(&text);
            out.push_delta(channel, *index, text);
        }
    }

    pub fn close(&mut self, at: &ItemRef, item: Item, out: &mut Appender) {
        let index = self.locate(at, &item.kind);
        let slot = self.slot(index, &item.kind);
        slot.catch_up(index, &item, out);
        slot.finish(&item);
        out.push_item(index, item);
    }

    /// Sends whatever the final `output` has that readers do not.
    pub fn reconcile(&mut self, output: Vec<Item>, out: &mut Appender) {
        self.end_streak();
        let mut by_kind = (!self.lines_up_with(&output)).then(|| self.indexes_by_kind());
        for (position, item) in (0..).zip(output) {
            let index = match &mut by_kind {
                None => position,
                Some(by_kind) => by_kind
                    .get_mut(&item.kind)
                    .and_then(VecDeque::pop_front)
                    .unwrap_or_else(|| self.next_index()),
            };
            let slot = self.slot(index, &item.kind);
            let was_sent_right = slot.done && !slot.diverged;
            let grew = slot.catch_up(index, &item, out);
            slot.finish(&item);
            if !was_sent_right || grew || slot.diverged {
                out.push_item(index, item);
            }
        }
    }

    /// Whether some item's final text contradicts its deltas.
    pub fn has_diverged(&self) -> bool {
        self.slots.values().any(|slot| slot.diverged)
    }

    /// Whether text was sent for an item that never came.
    pub fn has_unconfirmed_text(&self) -> bool {
        self.slots
            .values()
            .any(|slot| !slot.done && slot.has(Channel::Text))
    }

    pub fn has_refusal(&self) -> bool {
        self.slots.values().any(|slot| slot.has(Channel::Refusal))
    }

    /// The indexes of the calls that the upstream did not answer itself.
    pub fn pending(&self) -> Vec<u32> {
        let answered: HashSet<_> = self.slots.values().flat_map(|slot| &slot.answers).collect();
        self.slots
            .iter()
            .filter(|(_, slot)| {
                slot.asks
                    .as_ref()
                    .is_some_and(|call| !answered.contains(call))
            })
            .map(|(index, _)| *index)
            .collect()
    }

    fn end_streak(&mut self) {
        if let Some((index, channel, sent)) = self.streak.take()
            && let Some(slot) = self.slots.get_mut(&index)
        {
            slot.sent[channel as usize] = sent;
        }
    }

    fn slot(&mut self, index: u32, kind: &str) -> &mut Slot {
        self.end_streak();
        self.slots.entry(index).or_insert_with(|| Slot {
            kind: kind.to_owned(),
            ..Slot::default()
        })
    }

    fn next_index(&self) -> u32 {
        self.slots
            .last_key_value()
            .map_or(0, |(index, _)| index.saturating_add(1))
    }

    /// The index that an event means: the one it states, its id's, or the last open one of its kind.
    fn locate(&self, at: &ItemRef, kind: &str) -> u32 {
        let last_open = || {
            let mut slots = self.slots.iter();
            slots
                .rfind(|(_, slot)| !slot.done && slot.kind == kind)
                .map(|(index, _)| *index)
        };
        at.index
            .or_else(|| self.indexes.get(&at.id).copied())
            .or_else(last_open)
            .unwrap_or_else(|| self.next_index())
    }

    /// Whether positions in `output` are the indexes that the stream used. A proxy that leaves
    /// items out of one or the other shifts them.
    fn lines_up_with(&self, output: &[Item]) -> bool {
        self.slots.iter().all(|(index, slot)| {
            output
                .get(*index as usize)
                .is_some_and(|item| item.kind == slot.kind)
        })
    }

    fn indexes_by_kind(&self) -> HashMap<String, VecDeque<u32>> {
        let mut by_kind = HashMap::<_, VecDeque<_>>::new();
        for (index, slot) in &self.slots {
            by_kind
                .entry(slot.kind.clone())
                .or_default()
                .push_back(*index);
        }
        by_kind
    }
}

impl Slot {
    fn has(&self, channel: Channel) -> bool {
        self.sent[channel as usize].len > 0
    }

    /// Sends the text of `item` that no delta has carried, and says whether there was any.
    fn catch_up(&mut self, index: u32, item: &Item, out: &mut Appender) -> bool {
        let mut grew = false;
        for channel in CHANNELS {
            let sent = &mut self.sent[channel as usize];
            if let Some(rest) = sent.rest_of(&item.text(channel)) {
                sent.extend(rest);
                out.push_delta(channel, index, rest.to_owned());
                grew |= !rest.is_empty();
            }
        }
        grew
    }

    fn finish(&mut self, item: &Item) {
        self.kind.clone_from(&item.kind);
        self.done = true;
        // Only the answer counts: servers are free to trim the reasoning that they streamed.
        self.diverged = self.sent[Channel::Text as usize]
            .rest_of(&item.text(Channel::Text))
            .is_none();
        self.asks = Call::asked_by(item);
        self.answers = Call::answered_by(item);
    }
}
