//! Turns a regular stream into journal entries that are sure to fit a message.

use std::mem;

use bytes::Bytes;

use super::{
    entry::{Entry, UPDATE_OVERHEAD},
    update::{BlobId, CallDetails, Delta, Event, Item, Kind, Payload, Settled},
};
use crate::{
    responses::{self, Call, CallKind, Object, Regular, TextKind, type_of},
    run::{record::Record, token::Token},
};

/// An entry is closed at this weight, and no delta is longer.
const ENTRY_WEIGHT: usize = 32 << 10;
/// A larger payload becomes a blob.
const MAX_INLINE: usize = 128 << 10;
/// How much of a poll's 4 MiB the items may fill. Text has the rest.
const INLINE_BUDGET: usize = 1 << 20;
/// A payload this small is no larger than a reference to it.
const ALWAYS_INLINE: usize = 64;

/// Numbers a run's updates, and holds them until they are taken to be committed.
pub struct Appender {
    /// The last update so far, under this owner's mark.
    end: Token,
    entries: Vec<Entry>,
    /// The weight of the last of `entries`.
    open_weight: usize,
    blobs: Vec<(BlobId, Bytes)>,
    /// Bytes in `entries` and `blobs`.
    backlog: usize,
    /// Bytes in the whole journal and its blobs.
    size: u64,
    /// Bytes that a poll needs for the items and the text so far.
    poll_size: usize,
    has_output: bool,
}

impl Appender {
    /// Continues a journal that ends at `end`, under that token's mark.
    pub fn after(end: Token) -> Self {
        Self {
            end,
            entries: Vec::new(),
            open_weight: 0,
            blobs: Vec::new(),
            backlog: 0,
            size: 0,
            poll_size: 0,
            has_output: false,
        }
    }

    pub fn backlog(&self) -> usize {
        self.backlog
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// Whether readers have got anything that a second generation would be mixed with.
    pub fn has_output(&self) -> bool {
        self.has_output
    }

    /// What readers have got so far is whole, and the next generation adds to it.
    pub fn begin_round(&mut self) {
        self.has_output = false;
    }

    pub fn take(&mut self) -> (Vec<Entry>, Vec<(BlobId, Bytes)>) {
        self.backlog = 0;
        (mem::take(&mut self.entries), mem::take(&mut self.blobs))
    }

    /// Counts an update that is in the journal, or about to be.
    pub fn count(&mut self, kind: &Kind) {
        let size = kind.encoded_len();
        self.size += size as u64 + kind.payloads().map(|it| it.blob_size).sum::<u64>();
        match kind {
            Kind::Queued(()) | Kind::Running(()) | Kind::Settled(_) => {}
            Kind::Delta(delta) => {
                if delta.kind() == TextKind::Answer {
                    self.poll_size += delta.text.len();
                }
                self.has_output = true;
            }
            Kind::Item(_) => {
                self.poll_size += size + ALWAYS_INLINE;
                self.has_output = true;
            }
            Kind::Event(event) => {
                // These announce an item or a part that is still empty.
                let announces = ["output_item.added", "_part.added"];
                self.has_output |= !announces.iter().any(|it| event.event_type.ends_with(it));
            }
        }
    }

    pub fn push(&mut self, kind: Kind) {
        self.count(&kind);
        self.end.sequence += 1;
        let weight = kind.encoded_len() + UPDATE_OVERHEAD;
        self.backlog += weight;
        match self.entries.last_mut() {
            Some(entry) if self.open_weight + weight <= ENTRY_WEIGHT => {
                entry.updates.push(kind.into());
                self.open_weight += weight;
            }
            _ => {
                self.entries.push(Entry {
                    first: self.end.sequence,
                    mark: self.end.mark,
                    updates: vec![kind.into()],
                    ..Default::default()
                });
                self.open_weight = weight;
            }
        }
    }

    pub fn push_event(&mut self, event: Regular) {
        match event {
            Regular::Delta {
                output_index,
                part_index,
                kind,
                text,
                extra,
            } => {
                let extra = self.extra(&extra).map(Box::new);
                self.push_delta(Delta {
                    text,
                    output_index,
                    part_index,
                    kind: kind.into(),
                    extra,
                });
            }
            Regular::ItemDone {
                output_index,
                item,
                is_revision,
                extra,
            } => {
                let item = Item {
                    output_index,
                    is_revision,
                    extra: self.extra(&extra),
                    ..self.item(item)
                };
                self.push(Kind::Item(Box::new(item)));
            }
            Regular::Other {
                members,
                upstream_index,
            } => {
                let members = members.with("sequence_number", self.end.sequence + 1);
                let event = Event {
                    event_type: type_of(&members),
                    json: self.payload(0, members.to_json(), MAX_INLINE),
                    upstream_index,
                };
                self.push(Kind::Event(Box::new(event)));
            }
        }
    }

    pub fn push_settled(&mut self, record: &Record, response: Option<String>) {
        let response = response.map(|json| self.payload(0, json, MAX_INLINE));
        self.push(Kind::Settled(Box::new(Settled::new(record, response))));
    }

    fn push_delta(&mut self, mut delta: Delta) {
        if delta.text.len() <= ENTRY_WEIGHT {
            return self.push(Kind::Delta(delta));
        }
        let text = mem::take(&mut delta.text);
        let mut rest = text.as_str();
        while !rest.is_empty() {
            let piece;
            (piece, rest) = rest.split_at(rest.floor_char_boundary(ENTRY_WEIGHT));
            let (text, extra) = (piece.to_owned(), delta.extra.take());
            self.push(Kind::Delta(Delta {
                text,
                extra,
                ..delta
            }));
        }
    }

    fn item(&mut self, item: &responses::Item) -> Item {
        let room = INLINE_BUDGET.saturating_sub(self.poll_size);
        let room = room.clamp(ALWAYS_INLINE, MAX_INLINE);
        let call = Call::asked_by(item);
        let call = call.filter(|it| matches!(it.kind, CallKind::Function | CallKind::McpApproval));
        Item {
            item_type: item.kind.clone(),
            json: self.payload(0, item.json.clone(), room),
            call: call.map(|call| CallDetails {
                id: call.id,
                name: item.name.clone(),
                server_label: item.server_label.clone(),
                arguments: self.payload(1, item.arguments(), room),
            }),
            ..Default::default()
        }
    }

    fn extra(&mut self, members: &Object) -> Option<Payload> {
        (!members.is_empty()).then(|| self.payload(2, members.to_json(), MAX_INLINE))
    }

    /// A payload for the next update: inline if it fits `room`, or else that update's blob `part`.
    fn payload(&mut self, part: u8, json: String, room: usize) -> Payload {
        if json.len() <= room {
            return Payload {
                inline: json,
                ..Default::default()
            };
        }
        let update = Token {
            sequence: self.end.sequence + 1,
            ..self.end
        };
        let size = json.len();
        self.backlog += size;
        self.blobs.push((BlobId { update, part }, json.into()));
        Payload {
            inline: String::new(),
            blob_size: size as u64,
            blob_part: part.into(),
        }
    }
}
