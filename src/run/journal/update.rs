//! One update of a journal. These are protobuf messages, and their tags are stored.

use std::{fmt, str::FromStr};

use bytes::Bytes;
use prost::{Message, Oneof};

use crate::{
    responses::TextKind,
    run::{damaged::Damaged, id::InvalidId, record::Record, token::Token},
};

/// One numbered step in a run's life.
#[derive(Clone, PartialEq, Message)]
pub struct Update {
    /// Absent if a later release added the kind. Such an update keeps its number, and says nothing.
    #[prost(oneof = "Kind", tags = "1, 2, 3, 4, 5, 9")]
    pub kind: Option<Kind>,
}

/// What an update says.
#[derive(Clone, PartialEq, Oneof)]
pub enum Kind {
    /// The run waits for another attempt: `response.queued`.
    #[prost(message, tag = "1")]
    Queued(()),
    /// The model is working: `response.in_progress`.
    #[prost(message, tag = "2")]
    Running(()),
    /// More text.
    #[prost(message, tag = "3")]
    Delta(Delta),
    /// An item is complete: `response.output_item.done`.
    #[prost(message, tag = "4")]
    Item(Box<Item>),
    /// Any other event.
    #[prost(message, tag = "5")]
    Event(Box<Event>),
    /// The last update. It has the tag that it had in released entries, so one look finds both.
    #[prost(message, tag = "9")]
    Settled(Box<Settled>),
}

/// More text for one part of an item. The item's id is in the event that added it.
#[derive(Clone, PartialEq, Message)]
#[allow(missing_docs)]
pub struct Delta {
    #[prost(string, tag = "1")]
    pub text: String,
    #[prost(uint32, tag = "2")]
    pub output_index: u32,
    #[prost(uint32, tag = "3")]
    pub part_index: u32,
    #[prost(enumeration = "TextKind", tag = "4")]
    pub kind: i32,
    /// The event's other members, such as log probabilities, if it had any.
    #[prost(message, optional, boxed, tag = "5")]
    pub extra: Option<Box<Payload>>,
}

/// A finished output item.
#[derive(Clone, PartialEq, Message)]
#[allow(missing_docs)]
pub struct Item {
    #[prost(uint32, tag = "1")]
    pub output_index: u32,
    #[prost(string, tag = "2")]
    pub item_type: String,
    #[prost(message, required, tag = "3")]
    pub json: Payload,
    /// Set for a function call and an approval request, so that no reader has to fetch a blob to act.
    #[prost(message, optional, tag = "4")]
    pub call: Option<CallDetails>,
    /// Whether it replaces an earlier item with its index, whose text the upstream has changed.
    #[prost(bool, tag = "5")]
    pub is_revision: bool,
    /// The event's other members, if it had any.
    #[prost(message, optional, tag = "6")]
    pub extra: Option<Payload>,
}

/// What it takes to answer a call.
#[derive(Clone, PartialEq, Message)]
#[allow(missing_docs)]
pub struct CallDetails {
    /// The call id, or the id of the approval request.
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(string, tag = "3")]
    pub server_label: String,
    #[prost(message, required, tag = "4")]
    pub arguments: Payload,
}

/// An event, whole.
#[derive(Clone, PartialEq, Message)]
#[allow(missing_docs)]
pub struct Event {
    #[prost(string, tag = "1")]
    pub event_type: String,
    #[prost(message, required, tag = "2")]
    pub json: Payload,
    /// If it adds an item, the index that the upstream uses for that, where it differs from ours.
    #[prost(uint32, optional, tag = "3")]
    pub upstream_index: Option<u32>,
}

/// How a run ended.
#[derive(Clone, PartialEq, Message)]
pub struct Settled {
    /// In JSON. The stored record can still change, and what a reader was told cannot.
    #[prost(bytes = "vec", tag = "1")]
    record: Vec<u8>,
    /// The upstream's final Response, if there was one, less its echo of the request. In its
    /// `output`, a number stands for the finished item with that index.
    #[prost(message, optional, tag = "2")]
    pub response: Option<Payload>,
}

/// JSON, inline or in a blob.
#[derive(Clone, PartialEq, Message)]
pub struct Payload {
    /// Empty if it is in a blob.
    #[prost(string, tag = "1")]
    pub inline: String,
    /// The size of that blob, or zero.
    #[prost(uint64, tag = "2")]
    pub blob_size: u64,
    /// Which of its update's blobs that is.
    #[prost(uint32, tag = "3")]
    pub blob_part: u32,
}

impl From<Kind> for Update {
    fn from(kind: Kind) -> Self {
        Self { kind: Some(kind) }
    }
}

impl Kind {
    /// All its payloads.
    pub fn payloads(&self) -> impl Iterator<Item = &Payload> {
        let payloads = match self {
            Self::Queued(()) | Self::Running(()) => [None; 3],
            Self::Delta(delta) => [delta.extra.as_deref(), None, None],
            Self::Item(item) => {
                let arguments = item.call.as_ref().map(|call| &call.arguments);
                [Some(&item.json), arguments, item.extra.as_ref()]
            }
            Self::Event(event) => [Some(&event.json), None, None],
            Self::Settled(settled) => [settled.response.as_ref(), None, None],
        };
        payloads.into_iter().flatten()
    }

    /// The update at `position`, with its payloads taken from `blobs` where they are not inline.
    pub fn inlined(mut self, position: Token, blobs: &[(BlobId, Bytes)]) -> Result<Self, Damaged> {
        let payloads = match &mut self {
            Self::Queued(()) | Self::Running(()) => [None, None, None],
            Self::Delta(delta) => [delta.extra.as_deref_mut(), None, None],
            Self::Item(item) => {
                let arguments = item.call.as_mut().map(|call| &mut call.arguments);
                [Some(&mut item.json), arguments, item.extra.as_mut()]
            }
            Self::Event(event) => [Some(&mut event.json), None, None],
            Self::Settled(settled) => [settled.response.as_mut(), None, None],
        };
        for payload in payloads.into_iter().flatten() {
            if let Some(id) = payload.blob(position) {
                let found = blobs.iter().find(|(name, _)| *name == id);
                let json = found.and_then(|(_, bytes)| str::from_utf8(bytes).ok());
                *payload = Payload {
                    inline: json.ok_or(Damaged("blob"))?.to_owned(),
                    ..Payload::default()
                };
            }
        }
        Ok(self)
    }
}

impl Settled {
    /// The last update of the run that `record` describes.
    pub fn new(record: &Record, response: Option<Payload>) -> Self {
        let record = Record {
            timeline: Default::default(),
            ..record.clone()
        };
        let record = serde_json::to_vec(&record).unwrap_or_default();
        Self { record, response }
    }

    /// The run as it stood when it settled, less its timeline.
    pub fn record(&self) -> Result<Record, Damaged> {
        serde_json::from_slice(&self.record).map_err(|_| Damaged("journal entry"))
    }
}

impl Payload {
    /// The name of its blob, if it has one, given the update that holds it.
    pub fn blob(&self, update: Token) -> Option<BlobId> {
        let part = self.blob_part as u8;
        (self.blob_size > 0).then_some(BlobId { update, part })
    }
}

/// The name of a payload that was too large to go inline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BlobId {
    /// The update that refers to it.
    pub update: Token,
    /// Which of that update's payloads it is.
    pub part: u8,
}

impl fmt::Display for BlobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.update, self.part)
    }
}

impl FromStr for BlobId {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        let (update, part) = text.split_once('.').ok_or(InvalidId)?;
        Ok(Self {
            update: update.parse().map_err(|_| InvalidId)?,
            part: part.parse().map_err(|_| InvalidId)?,
        })
    }
}
