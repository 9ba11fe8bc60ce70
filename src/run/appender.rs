//! Turns output into journal entries that are sure to fit a message.

use std::mem;

use bytes::Bytes;

use super::{BlobId, Entry, RunId, Token, entry::weight};
use crate::{
    pb::{self, item::Action, payload::Content, update::Kind},
    responses::{Call, CallKind, Channel, Item},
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
pub(super) struct Appender {
    /// The last update so far, under this owner's mark.
    tail: Token,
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
    pub fn new(run: RunId, mark: u32) -> Self {
        Self {
            tail: Token {
                run,
                sequence: 0,
                mark,
            },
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

    pub fn take(&mut self) -> (Vec<Entry>, Vec<(BlobId, Bytes)>) {
        self.backlog = 0;
        (mem::take(&mut self.entries), mem::take(&mut self.blobs))
    }

    /// Counts an update that is in the journal, or about to be.
    pub fn count(&mut self, kind: &Kind) {
        self.tail.sequence += 1;
        self.size += kind.encoded_len() as u64;
        match kind {
            Kind::StateChange(_) | Kind::Settled(_) => {}
            Kind::TextDelta(delta) => {
                self.poll_size += delta.text.len();
                self.has_output = true;
            }
            Kind::ReasoningDelta(_) | Kind::RefusalDelta(_) => self.has_output = true,
            Kind::Item(item) => {
                self.poll_size += kind.encoded_len();
                self.size += blob_size(&item.payload);
                self.has_output = true;
            }
            Kind::Event(event) => {
                self.size += blob_size(&event.payload);
                // These announce an item or a part that is still empty.
                let announces = ["output_item.added", "_part.added"];
                self.has_output |= !announces.iter().any(|name| event.r#type.ends_with(name));
            }
        }
    }

    pub fn push(&mut self, kind: Kind) {
        self.count(&kind);
        let weight = weight(&kind);
        self.backlog += weight;
        let update = pb::Update {
            kind: Some(kind),
            ..Default::default()
        };
        match self.entries.last_mut() {
            Some(entry) if self.open_weight + weight <= ENTRY_WEIGHT => {
                entry.updates.push(update);
                self.open_weight += weight;
            }
            _ => {
                self.entries.push(Entry {
                    first: self.tail.sequence,
                    mark: self.tail.mark,
                    updates: vec![update],
                    ..Default::default()
                });
                self.open_weight = weight;
            }
        }
    }

    pub fn push_delta(&mut self, channel: Channel, output_index: u32, mut text: String) {
        let mut push = |text| {
            let delta = pb::Delta { text, output_index };
            self.push(match channel {
                Channel::Text => Kind::TextDelta(delta),
                Channel::Reasoning => Kind::ReasoningDelta(delta),
                Channel::Refusal => Kind::RefusalDelta(delta),
            });
        };
        let mut rest = &text[..];
        while rest.len() > ENTRY_WEIGHT {
            let piece;
            (piece, rest) = rest.split_at(rest.floor_char_boundary(ENTRY_WEIGHT));
            push(piece.to_owned());
        }
        if rest.len() < text.len() {
            text = rest.to_owned();
        }
        if !text.is_empty() {
            push(text);
        }
    }

    pub fn push_item(&mut self, output_index: u32, item: Item) {
        let room = INLINE_BUDGET
            .saturating_sub(self.poll_size)
            .clamp(ALWAYS_INLINE, MAX_INLINE);
        let action = Call::asked_by(&item).and_then(|call| match call.kind {
            CallKind::Function => Some(Action::ToolCall(pb::ToolCall {
                call_id: call.id,
                name: item.name.clone(),
                arguments: self.payload(1, item.arguments(), room),
            })),
            CallKind::McpApproval => Some(Action::ApprovalRequest(pb::ApprovalRequest {
                id: call.id,
                server_label: item.server_label.clone(),
                name: item.name.clone(),
                arguments: self.payload(1, item.arguments(), room),
            })),
            _ => None,
        });
        let payload = self.payload(0, item.json, room);
        let item = pb::Item {
            output_index,
            r#type: item.kind,
            payload,
            action,
        };
        self.push(Kind::Item(Box::new(item)));
    }

    pub fn push_event(&mut self, kind: String, json: String) {
        let payload = self.payload(0, json, MAX_INLINE);
        self.push(Kind::Event(Box::new(pb::UpstreamEvent {
            r#type: kind,
            payload,
        })));
    }

    /// A payload for the next update: inline if it fits `room`, or else a blob.
    fn payload(&mut self, part: u8, json: String, room: usize) -> Option<pb::Payload> {
        let content = if json.len() <= room {
            Content::Json(json)
        } else {
            let update = Token {
                sequence: self.tail.sequence + 1,
                ..self.tail
            };
            let (id, size) = (BlobId { update, part }, json.len());
            self.backlog += size;
            self.blobs.push((id, json.into()));
            Content::Blob(pb::BlobRef {
                id: id.to_string(),
                size: size as u64,
            })
        };
        Some(pb::Payload {
            content: Some(content),
        })
    }
}

fn blob_size(payload: &Option<pb::Payload>) -> u64 {
    match payload
        .as_ref()
        .and_then(|payload| payload.content.as_ref())
    {
        Some(Content::Blob(blob)) => blob.size,
        _ => 0,
    }
}
