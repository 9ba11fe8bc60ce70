//! One event of a response's stream, as its server sent it.

use std::str::FromStr;

use serde_json::value::RawValue;

use super::{
    error::ApiError,
    item::Item,
    json::{Malformed, shortened},
    object::Object,
    part::{Stage, TextKind},
    snapshot::{Snapshot, Status},
};

pub(super) const ITEM_ADDED: &str = "response.output_item.added";
const ITEM_DONE: &str = "response.output_item.done";
pub(super) const ARGUMENTS_DELTA: &str = "response.function_call_arguments.delta";
pub(super) const ARGUMENTS_DONE: &str = "response.function_call_arguments.done";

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
pub enum EventKind {
    /// The response began, moved on or ended.
    Lifecycle(Box<Snapshot>),
    /// Something went wrong, which may or may not end the response.
    Error(Box<ApiError>),
    /// Anything else.
    Output(OutputEvent),
}

/// An event about a response's output.
#[derive(Clone, Debug)]
pub struct OutputEvent {
    /// The item and part that it names.
    pub at: Address,
    /// What it does to them.
    pub change: Change,
    /// Its members, less padding. A delta or a finished item has only those that the other fields lack.
    pub members: Object<'static>,
}

/// How an event names its item and part. Servers leave out any of these, or get them wrong.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct Address {
    pub output_index: Option<u32>,
    pub item_id: String,
    pub part_index: Option<u32>,
}

/// What an event does to the output.
#[derive(Clone, Debug)]
pub enum Change {
    /// An item begins.
    ItemAdded(Box<Item>),
    /// A part gets more text.
    Delta(TextKind, String),
    /// A part reaches a stage, with this text.
    Part(TextKind, Stage, String),
    /// A function call's arguments get this text, or are complete with it.
    Arguments(ArgumentsStage, String),
    /// An item is complete.
    ItemDone(Box<Item>),
    /// Progress, an annotation, or something new.
    Other,
}

/// What an event says of a function call's arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum ArgumentsStage {
    Delta,
    Done,
}

impl Event {
    /// Parses an event's `data`. A keepalive or an end marker gives `None`.
    pub fn parse(data: &str) -> Result<Option<Self>, Malformed> {
        if matches!(data.trim(), "" | "[DONE]") {
            return Ok(None);
        }
        let members = Object::parse(data)?;
        let name = members.text("type");
        if matches!(name.as_ref(), "keepalive" | "response.keep_alive") {
            return Ok(None);
        }
        let position = match number(&members, "sequence_number") {
            _ if !name.starts_with("response.") => Position::Aside,
            Some(number) => Position::At(number),
            None => Position::Unnumbered,
        };
        let kind = match change_of(&name, &members)? {
            Change::Other if let Some(snapshot) = snapshot_of(&name, &members)? => {
                EventKind::Lifecycle(Box::new(snapshot))
            }
            Change::Other if is_error(&name, &members) => {
                EventKind::Error(Box::new(ApiError::from_body(data)))
            }
            change => EventKind::Output(OutputEvent::new(change, members)),
        };
        Ok(Some(Self { position, kind }))
    }

    /// Whether the event ends its response.
    pub fn is_final(&self) -> bool {
        matches!(&self.kind, EventKind::Lifecycle(snapshot) if snapshot.status.is_final())
    }
}

impl OutputEvent {
    fn new(change: Change, mut members: Object) -> Self {
        let at = Address {
            output_index: number(&members, "output_index"),
            item_id: match &change {
                Change::ItemAdded(item) | Change::ItemDone(item) => name_of(item).to_owned(),
                _ => shortened(&members.text("item_id")).to_owned(),
            },
            part_index: match &change {
                Change::Delta(kind, _) | Change::Part(kind, ..) => {
                    number(&members, kind.index_member())
                }
                _ => None,
            },
        };
        members.retain(|name, value| match (name, &change) {
            ("obfuscation", _) => false,
            (
                "type" | "sequence_number" | "output_index",
                Change::Delta(..) | Change::ItemDone(_),
            )
            | ("delta" | "item_id" | "content_index" | "summary_index", Change::Delta(..))
            | ("item", Change::ItemDone(_)) => false,
            ("logprobs", Change::Delta(..)) => !matches!(value.get(), "[]" | "null"),
            _ => true,
        });
        let members = members.into_owned();
        Self {
            at,
            change,
            members,
        }
    }
}

/// What events call an item. Some servers give a call no id but its `call_id`.
pub(super) fn name_of(item: &Item) -> &str {
    if item.id.is_empty() {
        &item.call_id
    } else {
        &item.id
    }
}

/// An event's type.
pub fn type_of(members: &Object) -> String {
    shortened(&members.text("type")).to_owned()
}

fn change_of(name: &str, members: &Object) -> Result<Change, Malformed> {
    let required = |name| members.get(name).map(RawValue::get).ok_or(Malformed);
    let mut kinds = TextKind::ALL.into_iter();
    if let Some(kind) = kinds.clone().find(|kind| kind.delta_event() == name) {
        let text = serde_json::from_str(required("delta")?).map_err(|_| Malformed)?;
        return Ok(Change::Delta(kind, text));
    }
    if let Some(kind) = kinds.find(|kind| kind.stage_event(Stage::TextDone) == name) {
        return Ok(Change::Part(kind, Stage::TextDone, kind.text_of(members)));
    }
    Ok(match name {
        ITEM_ADDED => Change::ItemAdded(Item::parse_output(required("item")?)?.into()),
        ITEM_DONE => Change::ItemDone(Item::parse_output(required("item")?)?.into()),
        ARGUMENTS_DELTA => Change::Arguments(ArgumentsStage::Delta, members.text("delta").into()),
        ARGUMENTS_DONE
            if let text = members.text("arguments")
                && !text.is_empty() =>
        {
            Change::Arguments(ArgumentsStage::Done, text.into())
        }
        // The finished call has them, and brings this event in its turn.
        ARGUMENTS_DONE => Change::Arguments(ArgumentsStage::Delta, String::new()),
        _ => part_change(name, members).unwrap_or(Change::Other),
    })
}

fn part_change(name: &str, members: &Object) -> Option<Change> {
    let part = Object::parse(members.get("part")?.get()).ok()?;
    let kinds = [Some(TextKind::Summary), TextKind::of_content(&part)];
    kinds.into_iter().flatten().find_map(|kind| {
        let mut stages = [Stage::Added, Stage::Done].into_iter();
        let stage = stages.find(|stage| kind.stage_event(*stage) == name)?;
        Some(Change::Part(kind, stage, kind.text_of(&part)))
    })
}

/// The Response in an event. Even an event of an unknown type must not pass through with one in it.
fn snapshot_of(name: &str, members: &Object) -> Result<Option<Snapshot>, Malformed> {
    let announced = match name.strip_prefix("response.") {
        Some("created") => Some(Status::Queued),
        status => status.and_then(Status::parse),
    };
    let response = members.get("response").map(RawValue::get);
    let response = response.filter(|json| *json != "null").unwrap_or("{}");
    match Snapshot::parse_announced(response, announced) {
        Err(Malformed) if announced.is_none() => Ok(None),
        parsed => parsed.map(Some),
    }
}

fn is_error(name: &str, members: &Object) -> bool {
    let has_error = || {
        members
            .get("error")
            .and_then(ApiError::from_member)
            .is_some()
    };
    // The error of one item, such as a failed MCP call, is not the response's.
    name == "error" || (number::<u32>(members, "output_index").is_none() && has_error())
}

/// A whole number; anything else reads as absent.
fn number<T: FromStr>(members: &Object, name: &str) -> Option<T> {
    members.get(name)?.get().parse().ok()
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
        assert!(matches!(event.kind, EventKind::Output(_)));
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
