//! One input or output item.

use bytes::Bytes;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    json::{Malformed, lenient, object, prose, short},
    object::Object,
    part::{Channel, Part, TextKind},
};

/// An item's JSON, and the short fields that Continuo acts on. Absent fields are empty.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Item {
    /// The item as it was sent.
    #[serde(skip)]
    pub json: String,
    /// The item type, such as `message`.
    #[serde(rename = "type", deserialize_with = "short")]
    pub kind: String,
    /// The upstream's name for the item.
    #[serde(deserialize_with = "short")]
    pub id: String,
    /// `in_progress`, `completed` or `incomplete`.
    #[serde(deserialize_with = "short")]
    pub status: String,
    /// Who speaks, in a message.
    #[serde(deserialize_with = "short")]
    pub role: String,
    /// Pairs a call with its output.
    #[serde(deserialize_with = "short")]
    pub call_id: String,
    /// Pairs an approval with its request.
    #[serde(deserialize_with = "short")]
    pub approval_request_id: String,
    /// The tool that is called.
    #[serde(deserialize_with = "short")]
    pub name: String,
    /// The MCP server that is called.
    #[serde(deserialize_with = "short")]
    pub server_label: String,
    /// Who runs a call, where its type leaves that open: `client` or `server`.
    #[serde(deserialize_with = "short")]
    pub execution: String,
}

impl Item {
    /// Parses a JSON object.
    pub fn parse(json: &str) -> Result<Self, Malformed> {
        Ok(Self {
            json: json.to_owned(),
            ..object(json)?
        })
    }

    /// The same, without a copy.
    pub fn from_string(json: String) -> Result<Self, Malformed> {
        let fields = object(&json)?;
        Ok(Self { json, ..fields })
    }

    /// Parses an item of output. A message in the short form of input gets its type and a list of parts.
    pub(super) fn parse_output(json: &str) -> Result<Self, Malformed> {
        let item = Self::parse(json)?;
        if !matches!(item.kind.as_str(), "" | "message") {
            return Ok(item);
        }
        let content = item.members().get("content").map(prose);
        Ok(match content {
            Some(Some(text)) => item.edited(|it| {
                it.set("type", "message");
                it.set("content", [TextKind::Answer.part(&text)]);
            }),
            Some(None) if item.kind.is_empty() => item.edited(|it| it.set("type", "message")),
            _ => item,
        })
    }

    /// Parses the bytes that a store has of an item, unless they are damaged or were removed.
    pub fn from_stored(json: Bytes) -> Option<Self> {
        Self::from_string(String::from_utf8(json.into()).ok()?).ok()
    }

    /// All its members.
    pub fn members(&self) -> Object<'_> {
        Object::parse(&self.json).unwrap_or_default()
    }

    /// The item with its members as `edit` leaves them.
    #[must_use]
    pub fn edited(&self, edit: impl FnOnce(&mut Object)) -> Self {
        let mut members = self.members();
        edit(&mut members);
        Self::from_string(members.to_json()).unwrap_or_default()
    }

    /// Gives a message that has only a role its type. Some servers know an assistant's only by that.
    #[must_use]
    pub fn with_message_type(self) -> Self {
        match self.kind.is_empty() && !self.role.is_empty() {
            true => self.edited(|it| it.set("type", "message")),
            false => self,
        }
    }

    /// Whether it is a message or a function call, which an upstream takes under any id or none.
    pub fn needs_no_id(&self) -> bool {
        matches!(self.kind.as_str(), "" | "message" | "function_call") && !self.is_reference()
    }

    /// Whether it only names another item. Its type may be left out.
    pub fn is_reference(&self) -> bool {
        self.kind == "item_reference"
            || (self.kind.is_empty() && self.role.is_empty() && !self.id.is_empty())
    }

    /// The parts whose text is streamed in deltas: those of a message or of reasoning.
    pub fn parts(&self) -> Vec<Part> {
        let is_reasoning = match self.kind.as_str() {
            "message" => false,
            "reasoning" => true,
            _ => return Vec::new(),
        };
        let members = self.members();
        let mut parts = Vec::new();
        for list in ["content", "summary"] {
            for (index, json) in (0..).zip(elements(&members, list)) {
                let part = Object::parse(json.get()).unwrap_or_default();
                let kind = match (is_reasoning, list) {
                    (true, "summary") => Some(TextKind::Summary),
                    (true, _) => Some(TextKind::Reasoning),
                    (false, "summary") => None,
                    (false, _) => TextKind::of_content(&part),
                };
                if let Some(kind) = kind.filter(|kind| kind.item_type() == self.kind) {
                    let (text, json) = (kind.text_of(&part), json.to_owned());
                    parts.push(Part {
                        kind,
                        index,
                        text,
                        json,
                    });
                }
            }
        }
        parts
    }

    /// What the item's deltas on `channel` join to.
    pub fn text(&self, channel: Channel) -> String {
        let parts = self.parts().into_iter();
        let on_channel = parts.filter(|part| part.kind.channel() == channel);
        on_channel.map(|part| part.text).collect()
    }

    /// Whether the item holds text of any kind.
    pub fn has_text(&self) -> bool {
        self.parts().iter().any(|part| !part.text.is_empty())
    }

    /// A call's arguments as JSON. They should arrive as a string that holds it; some servers send
    /// the object itself.
    pub fn arguments(&self) -> String {
        let members = self.members();
        match members.get("arguments").map(RawValue::get) {
            None | Some("null") => String::new(),
            Some(raw) => serde_json::from_str(raw).unwrap_or_else(|_| raw.to_owned()),
        }
    }

    /// Whether this is a function call whose arguments are no JSON, as when they were cut short.
    pub fn has_broken_arguments(&self) -> bool {
        self.kind == "function_call"
            && self.members().get("arguments").is_some()
            && serde_json::from_str::<&RawValue>(&self.arguments()).is_err()
    }

    /// Whether the model got to the end of the item.
    pub fn is_finished(&self) -> bool {
        !matches!(self.status.as_str(), "in_progress" | "incomplete")
    }

    /// Whether this is reasoning that holds nothing but an id and a summary, and so means
    /// something only while the upstream keeps the response that it came from.
    pub fn is_bare_reasoning(&self) -> bool {
        if self.kind != "reasoning" {
            return false;
        }
        let members = self.members();
        let encrypted = members.get("encrypted_content").map(RawValue::get);
        matches!(encrypted, None | Some("null" | r#""""#))
            && elements(&members, "content").is_empty()
    }
}

/// Whether the item with this JSON gives the model more tools.
pub fn declares_tools(json: &str) -> bool {
    json.contains("tools") && Object::parse(json).is_ok_and(|it| it.get("tools").is_some())
}

/// The elements of a member, which has none unless it is an array.
fn elements<'a>(members: &'a Object, name: &str) -> Vec<&'a RawValue> {
    let list = members.get(name).and_then(|list| lenient(list).ok());
    list.unwrap_or_default()
}
