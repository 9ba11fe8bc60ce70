//! One event of a response's stream.

use std::{borrow::Cow, str::FromStr};

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{ApiError, Item, MAX_SHORT, Malformed, Snapshot, Status, object, short};

/// An event that says something. Keepalives do not.
#[derive(Clone, Debug)]
pub struct Event {
    /// Its place in the stream.
    pub position: Position,
    /// What it says.
    pub kind: EventKind,
}

/// What an event's `sequence_number` is worth.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    /// A place that a replay can start after.
    At(u64),
    /// The event is part of the response, but the server does not number it.
    Unnumbered,
    /// The event is no `response.*` event. Its number may count something else.
    Aside,
}

/// What an event says.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum EventKind {
    /// The response began, moved on or ended.
    Lifecycle(Box<Snapshot>),
    /// More text for an item.
    Delta {
        at: ItemRef,
        channel: Channel,
        text: String,
    },
    /// An item began.
    ItemAdded {
        at: ItemRef,
        item_kind: String,
        json: String,
    },
    /// An item is complete.
    ItemDone { at: ItemRef, item: Box<Item> },
    /// Something went wrong, which may or may not end the response.
    Error(Box<ApiError>),
    /// Anything else.
    Other { kind: String, json: String },
}

/// How an event names its item. Some servers send no index, and others change the id every time,
/// so the id counts only without an index.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct ItemRef {
    pub index: Option<u32>,
    pub id: String,
}

/// The kinds of text that arrive in deltas.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Channel {
    Text,
    Reasoning,
    Refusal,
}

impl Channel {
    /// The type of the items that hold this kind of text.
    pub fn item_kind(self) -> &'static str {
        match self {
            Self::Text | Self::Refusal => "message",
            Self::Reasoning => "reasoning",
        }
    }

    fn of_event(kind: &str) -> Option<Self> {
        match kind {
            "response.output_text.delta" => Some(Self::Text),
            "response.reasoning_text.delta" | "response.reasoning_summary_text.delta" => {
                Some(Self::Reasoning)
            }
            "response.refusal.delta" => Some(Self::Refusal),
            _ => None,
        }
    }
}

/// An event's members, left unread until they are needed. Nearly all events are deltas.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Wire<'a> {
    r#type: Member<'a>,
    sequence_number: Member<'a>,
    output_index: Member<'a>,
    item_id: Member<'a>,
    delta: Member<'a>,
    item: Member<'a>,
    response: Member<'a>,
    error: Member<'a>,
}

type Member<'a> = Option<&'a RawValue>;

impl Event {
    /// The type of the event that [`EventKind::ItemAdded`] stands for.
    pub const ITEM_ADDED: &str = "response.output_item.added";

    /// Parses an event's `data`. A keepalive or an end marker gives `None`.
    pub fn parse(data: &str) -> Result<Option<Self>, Malformed> {
        if matches!(data.trim(), "" | "[DONE]") {
            return Ok(None);
        }
        let wire: Wire = object(data)?;
        let kind = name(wire.r#type);
        if matches!(&*kind, "keepalive" | "response.keep_alive") {
            return Ok(None);
        }
        let position = match number(wire.sequence_number) {
            _ if !kind.starts_with("response.") => Position::Aside,
            Some(number) => Position::At(number),
            None => Position::Unnumbered,
        };
        let kind = wire.classify(&kind, data)?;
        Ok(Some(Self { position, kind }))
    }

    /// Whether the event ends its response.
    pub fn is_final(&self) -> bool {
        matches!(&self.kind, EventKind::Lifecycle(snapshot) if snapshot.status.is_final())
    }
}

impl Wire<'_> {
    fn classify(self, kind: &str, data: &str) -> Result<EventKind, Malformed> {
        let index = number(self.output_index);
        if let Some(channel) = Channel::of_event(kind) {
            let text = serde_json::from_str(required(self.delta)?).map_err(|_| Malformed)?;
            let id = name(self.item_id.filter(|_| index.is_none())).into_owned();
            let at = ItemRef { index, id };
            return Ok(EventKind::Delta { at, channel, text });
        }

        if kind == Event::ITEM_ADDED || kind == "response.output_item.done" {
            let item = Box::new(Item::parse(required(self.item)?)?);
            let id = if item.id.is_empty() {
                &item.call_id
            } else {
                &item.id
            }
            .clone();
            let at = ItemRef { index, id };
            return Ok(if kind == Event::ITEM_ADDED {
                let (item_kind, json) = (item.kind, data.to_owned());
                EventKind::ItemAdded {
                    at,
                    item_kind,
                    json,
                }
            } else {
                EventKind::ItemDone { at, item }
            });
        }

        let announced = match kind.strip_prefix("response.") {
            Some("created") => Some(Status::Queued),
            name => name.and_then(Status::parse),
        };
        // Even an event of an unknown type must not pass through with a Response in it.
        match Snapshot::parse_announced(self.response.map_or("{}", RawValue::get), announced) {
            Ok(snapshot) => return Ok(EventKind::Lifecycle(Box::new(snapshot))),
            Err(malformed) if announced.is_some() => return Err(malformed),
            Err(Malformed) => {}
        }

        // The error of one item, such as a failed MCP call, is not the response's.
        let bare_error = index.is_none() && self.error.and_then(ApiError::from_member).is_some();
        if kind == "error" || bare_error {
            return Ok(EventKind::Error(Box::new(ApiError::from_body(data))));
        }

        let (kind, json) = (kind.to_owned(), data.to_owned());
        Ok(EventKind::Other { kind, json })
    }
}

/// A whole number; anything else reads as absent.
fn number<T: FromStr>(member: Member) -> Option<T> {
    member?.get().parse().ok()
}

/// A short string; anything else reads as empty.
fn name(member: Member<'_>) -> Cow<'_, str> {
    let Some(member) = member else {
        return Cow::default();
    };
    match serde_json::from_str::<&str>(member.get()) {
        Ok(plain) if plain.len() <= MAX_SHORT => plain.into(),
        _ => short(member).unwrap_or_default().into(),
    }
}

fn required(member: Member<'_>) -> Result<&str, Malformed> {
    member.map(RawValue::get).ok_or(Malformed)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(data: &str) -> Event {
        Event::parse(data).unwrap().unwrap()
    }

    #[test]
    fn keepalives_and_end_markers_are_no_events() {
        for data in [
            r#"{"type":"keepalive","sequence_number":7}"#,
            r#"{"type":"response.keep_alive","sequence_number":7}"#,
            "[DONE]",
        ] {
            assert!(Event::parse(data).unwrap().is_none(), "{data}");
        }
    }

    #[test]
    fn a_final_status_outranks_the_event_name() {
        let event = parse(r#"{"type":"response.failed","response":{"status":"cancelled"}}"#);
        assert!(matches!(event.kind, EventKind::Lifecycle(s) if s.status == Status::Cancelled));
    }

    #[test]
    fn a_failed_item_does_not_end_the_response() {
        let event = parse(r#"{"type":"response.mcp_call.failed","output_index":0,"error":"no"}"#);
        assert!(matches!(event.kind, EventKind::Other { .. }));
    }

    #[test]
    fn an_unknown_event_with_a_response_does_not_pass_through() {
        let event = parse(r#"{"type":"response.paused","response":{"id":"r","instructions":"x"}}"#);
        assert!(matches!(event.kind, EventKind::Lifecycle(_)));
    }

    #[test]
    fn only_response_events_have_a_position() {
        let event = parse(r#"{"type":"error","sequence_number":3,"message":"no"}"#);
        assert_eq!(event.position, Position::Aside);
    }
}
