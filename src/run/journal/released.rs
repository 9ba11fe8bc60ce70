//! Reads the entries of release 0.1, which hold that release's gRPC messages.
//!
//! They are never rewritten. These copies of the messages stay as they are when the contract changes.

use std::{collections::BTreeMap, time::SystemTime};

use prost::{Message, Oneof};

use super::update::{self, BlobId, CallDetails, Settled};
use crate::{
    responses::{self, TextKind},
    run::{
        failure,
        record::{Outcome, Record, Settlement, State},
    },
    time::Timestamp,
};

/// The updates of an encoded entry, unless it is damaged.
pub fn updates(entry: &[u8]) -> Option<Vec<update::Update>> {
    let updates = Entry::decode(entry).ok()?.updates.into_iter();
    updates.map(|it| Some(convert(it.kind?)?.into())).collect()
}

fn convert(kind: Kind) -> Option<update::Kind> {
    let delta = |Delta { text, output_index }, kind: TextKind| {
        update::Kind::Delta(update::Delta {
            text,
            output_index,
            kind: kind.into(),
            ..Default::default()
        })
    };
    Some(match kind {
        Kind::StateChange(1) => update::Kind::Queued(()),
        Kind::StateChange(_) => update::Kind::Running(()),
        Kind::TextDelta(it) => delta(it, TextKind::Answer),
        // The release did not keep which kind of reasoning it was.
        Kind::ReasoningDelta(it) => delta(it, TextKind::Summary),
        Kind::RefusalDelta(it) => delta(it, TextKind::Refusal),
        Kind::Item(item) => update::Kind::Item(Box::new(item.convert()?)),
        Kind::Event(event) => update::Kind::Event(Box::new(update::Event {
            event_type: event.event_type,
            json: event.payload.convert()?,
            upstream_index: None,
        })),
        Kind::Settled(run) => update::Kind::Settled(Box::new(Settled::new(&run.convert()?, None))),
    })
}

impl Item {
    fn convert(self) -> Option<update::Item> {
        let call = match (self.tool_call, self.approval_request) {
            (Some(call), _) => Some(CallDetails {
                id: call.call_id,
                name: call.name,
                server_label: String::new(),
                arguments: call.arguments.convert()?,
            }),
            (_, Some(request)) => Some(CallDetails {
                id: request.id,
                name: request.name,
                server_label: request.server_label,
                arguments: request.arguments.convert()?,
            }),
            (None, None) => None,
        };
        Some(update::Item {
            output_index: self.output_index,
            item_type: self.item_type,
            json: self.payload.convert()?,
            call,
            ..Default::default()
        })
    }
}

impl Payload {
    fn convert(self) -> Option<update::Payload> {
        let (blob_size, blob_part) = match self.blob {
            Some(blob) => (blob.size, blob.id.parse::<BlobId>().ok()?.part.into()),
            None => (0, 0),
        };
        let inline = self.json;
        Some(update::Payload {
            inline,
            blob_size,
            blob_part,
        })
    }
}

impl Run {
    /// The record, as far as readers were shown it.
    fn convert(self) -> Option<Record> {
        let failure = self.failure.and_then(|it| {
            Some(failure::Failure {
                retryable: it.retryable,
                upstream_code: it.upstream_code,
                ..failure::Failure::new(it.reason.parse().ok()?, it.message)
            })
        });
        let outcome = match self.state {
            3 => Outcome::Completed,
            4 => Outcome::InputRequired(self.pending_output_indexes),
            5 => Outcome::Incomplete(failure?),
            6 => Outcome::Failed(failure?),
            7 => Outcome::Cancelled,
            _ => return None,
        };
        let time = |time| SystemTime::try_from(time).ok().map(Timestamp::from);
        let response_id = Some(self.upstream_response_id).filter(|id| !id.is_empty());
        Some(Record {
            model: self.model,
            agent: self.agent,
            session_id: self.session_id,
            labels: self.labels,
            state: State::Settled(Settlement {
                outcome,
                time: time(self.settle_time)?,
                expiry: time(self.expire_time)?,
            }),
            response_ids: response_id.into_iter().collect(),
            usage: self.usage.map(|usage| responses::Usage {
                input_tokens: usage.input_tokens,
                cached_input_tokens: usage.cached_input_tokens,
                output_tokens: usage.output_tokens,
                reasoning_tokens: usage.reasoning_tokens,
            }),
            is_released: true,
            ..Record::new(self.id.parse().ok()?, time(self.create_time)?)
        })
    }
}

#[derive(Message)]
struct Entry {
    #[prost(message, repeated, tag = "5")]
    updates: Vec<Update>,
}

#[derive(Message)]
struct Update {
    #[prost(oneof = "Kind", tags = "3, 4, 5, 6, 7, 8, 9")]
    kind: Option<Kind>,
}

#[derive(Oneof)]
enum Kind {
    #[prost(int32, tag = "3")]
    StateChange(i32),
    #[prost(message, tag = "4")]
    TextDelta(Delta),
    #[prost(message, tag = "5")]
    ReasoningDelta(Delta),
    #[prost(message, tag = "6")]
    RefusalDelta(Delta),
    #[prost(message, tag = "7")]
    Item(Box<Item>),
    #[prost(message, tag = "8")]
    Event(Box<Event>),
    #[prost(message, tag = "9")]
    Settled(Box<Run>),
}

#[derive(Message)]
struct Delta {
    #[prost(string, tag = "1")]
    text: String,
    #[prost(uint32, tag = "2")]
    output_index: u32,
}

#[derive(Message)]
struct Item {
    #[prost(uint32, tag = "1")]
    output_index: u32,
    #[prost(string, tag = "2")]
    item_type: String,
    #[prost(message, required, tag = "3")]
    payload: Payload,
    #[prost(message, optional, tag = "4")]
    tool_call: Option<ToolCall>,
    #[prost(message, optional, tag = "5")]
    approval_request: Option<ApprovalRequest>,
}

#[derive(Message)]
struct ToolCall {
    #[prost(string, tag = "1")]
    call_id: String,
    #[prost(string, tag = "2")]
    name: String,
    #[prost(message, required, tag = "3")]
    arguments: Payload,
}

#[derive(Message)]
struct ApprovalRequest {
    #[prost(string, tag = "1")]
    id: String,
    #[prost(string, tag = "2")]
    server_label: String,
    #[prost(string, tag = "3")]
    name: String,
    #[prost(message, required, tag = "4")]
    arguments: Payload,
}

#[derive(Message)]
struct Event {
    #[prost(string, tag = "1")]
    event_type: String,
    #[prost(message, required, tag = "2")]
    payload: Payload,
}

#[derive(Message)]
struct Payload {
    #[prost(string, tag = "1")]
    json: String,
    #[prost(message, optional, tag = "2")]
    blob: Option<BlobRef>,
}

#[derive(Message)]
struct BlobRef {
    #[prost(string, tag = "1")]
    id: String,
    #[prost(uint64, tag = "2")]
    size: u64,
}

#[derive(Message)]
struct Run {
    #[prost(string, tag = "1")]
    id: String,
    #[prost(int32, tag = "2")]
    state: i32,
    #[prost(message, optional, tag = "3")]
    failure: Option<Failure>,
    #[prost(uint32, repeated, tag = "5")]
    pending_output_indexes: Vec<u32>,
    #[prost(message, optional, tag = "6")]
    usage: Option<Usage>,
    #[prost(string, tag = "7")]
    model: String,
    #[prost(string, tag = "8")]
    agent: String,
    #[prost(string, tag = "9")]
    session_id: String,
    #[prost(btree_map = "string, string", tag = "10")]
    labels: BTreeMap<String, String>,
    #[prost(string, tag = "11")]
    upstream_response_id: String,
    #[prost(message, required, tag = "12")]
    create_time: prost_types::Timestamp,
    #[prost(message, required, tag = "13")]
    settle_time: prost_types::Timestamp,
    #[prost(message, required, tag = "14")]
    expire_time: prost_types::Timestamp,
}

#[derive(Message)]
struct Failure {
    #[prost(string, tag = "1")]
    reason: String,
    #[prost(string, tag = "2")]
    message: String,
    #[prost(bool, tag = "3")]
    retryable: bool,
    #[prost(string, tag = "4")]
    upstream_code: String,
}

#[derive(Message)]
struct Usage {
    #[prost(uint64, tag = "1")]
    input_tokens: u64,
    #[prost(uint64, tag = "2")]
    cached_input_tokens: u64,
    #[prost(uint64, tag = "3")]
    output_tokens: u64,
    #[prost(uint64, tag = "4")]
    reasoning_tokens: u64,
}
