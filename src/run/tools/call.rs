//! A call of one of the service's tools, and the items that show it.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::rounds::{Offer, function_name};
use crate::{
    responses::{Item, Object},
    run::session::ItemId,
};

/// The member of an item that holds its [`Origin`].
pub const ORIGIN_MEMBER: &str = "continuo";
pub(super) const CALL: &str = "mcp_call";
const APPROVAL_REQUEST: &str = "mcp_approval_request";

/// What the model has asked of a server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ToolCall {
    /// The server's name.
    #[serde(rename = "server_label")]
    pub server: String,
    /// The tool's name.
    #[serde(rename = "name")]
    pub tool: String,
    /// As the model wrote them.
    pub arguments: String,
    /// The request whose approval it follows, if it needed one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_request_id: Option<String>,
    #[serde(rename = "continuo")]
    origin: Origin,
}

/// What it takes to show the model its own call again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Origin {
    round: usize,
    /// The function call, less its arguments. An upstream may tie its id to the reasoning before it.
    function_call: Map<String, Value>,
}

/// What has come of a call.
#[derive(Clone, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum ToolResult {
    /// The tool's answer.
    Output(String),
    /// Why the tool has failed, or was not called.
    Error(String),
    /// Why nobody knows whether the call took effect.
    Unknown(String),
}

/// Whether an item shows a call of the service's own, and not one that an upstream has hosted.
pub fn is_own(item: &Item) -> bool {
    matches!(&*item.kind, CALL | APPROVAL_REQUEST) && item.id.parse::<ItemId>().is_ok()
}

/// Takes out of an item the function call that it may keep, which has an id of the upstream's.
pub fn hide_function_call(item: &mut Object) {
    item.edit_object(ORIGIN_MEMBER, |origin| drop(origin.remove("function_call")));
}

impl ToolCall {
    /// The call that a `function_call` makes in a run's `round`.
    pub fn of_function(function_call: &Item, offer: Offer, round: usize) -> Self {
        let mut members = function_call.members();
        members.retain(|name, _| !matches!(name, "arguments" | "status"));
        Self {
            server: offer.server,
            tool: offer.tool,
            arguments: function_call.arguments(),
            approval_request_id: None,
            origin: Origin {
                round,
                function_call: serde_json::from_str(&members.to_json()).unwrap_or_default(),
            },
        }
    }

    /// The call that an item shows, if that is [the service's own](is_own).
    pub fn shown_by(item: &Item) -> Option<Self> {
        is_own(item).then(|| serde_json::from_str(&item.json).ok())?
    }

    /// The call that an approval request of the service's own asks for, as it would be made.
    pub fn requested_by(item: &Item) -> Option<Self> {
        let call = Self::shown_by(item).filter(|_| item.kind == APPROVAL_REQUEST)?;
        Some(Self {
            approval_request_id: Some(item.id.clone()),
            ..call
        })
    }

    /// The round that it is from.
    pub fn round(&self) -> usize {
        self.origin.round
    }

    /// Names an approved call, with all that it asks. So no other tenant and no other arguments get the name.
    pub fn digest(&self, tenant: &str) -> Option<String> {
        let request = self.approval_request_id.as_ref()?;
        let parts = json!([tenant, request, self.server, self.tool, self.arguments]);
        Some(hex::encode(Sha256::digest(parts.to_string())))
    }

    /// Its arguments, unless they are no JSON object. Some models send nothing for none.
    pub fn parsed_arguments(&self) -> Option<Map<String, Value>> {
        match self.arguments.trim() {
            "" => Some(Map::new()),
            json => serde_json::from_str(json).ok(),
        }
    }

    /// The item that shows it under way.
    pub fn as_item(&self, id: ItemId) -> Item {
        let members = [
            ("status", "in_progress".into()),
            ("output", Value::Null),
            ("error", Value::Null),
        ];
        self.item(CALL, id, &members)
    }

    /// The item that asks for its approval.
    pub fn as_approval_request(&self, id: ItemId) -> Item {
        self.item(APPROVAL_REQUEST, id, &[])
    }

    fn item(&self, kind: &str, id: ItemId, more: &[(&'static str, Value)]) -> Item {
        let own = serde_json::to_string(self).unwrap_or_default();
        let mut members = Object::default()
            .with("type", kind)
            .with("id", id.named_for(kind));
        members.set_missing(Object::parse(&own).unwrap_or_default());
        more.iter()
            .for_each(|(name, value)| members.set(name, value));
        Item::from_string(members.to_json()).unwrap_or_default()
    }

    /// The function call that the model made, which an item with this `id` shows.
    pub(super) fn as_function_call(&self, id: &str) -> Item {
        let mut call = Value::from(self.origin.function_call.clone());
        call["type"] = "function_call".into();
        // Upstreams refuse arguments that are no JSON.
        let is_sound = !self.arguments.trim().is_empty() && self.parsed_arguments().is_some();
        call["arguments"] = if is_sound { &self.arguments } else { "{}" }.into();
        if call["name"].as_str().is_none() {
            call["name"] = function_name(&self.server, &self.tool).into();
        }
        if call["call_id"].as_str().is_none_or(str::is_empty) {
            call["call_id"] = format!(
                "call_{}",
                &id[id.ceil_char_boundary(id.len().saturating_sub(24))..]
            )
            .into();
        }
        Item::from_string(call.to_string()).unwrap_or_default()
    }
}

impl ToolResult {
    /// The result of a call that may have been made, where `cause` came instead of an answer.
    pub fn unknown(cause: &str) -> Self {
        Self::Unknown(format!(
            "{cause}, so the outcome of this call is unknown: it may or may not have taken effect"
        ))
    }

    /// The result that a finished item shows.
    pub fn shown_by(item: &Item) -> Self {
        let json: Value = serde_json::from_str(&item.json).unwrap_or_default();
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let error = text(&json["error"]["content"][0]["text"]);
        match item.status.as_str() {
            "failed" => Self::Error(error),
            "incomplete" => Self::Unknown(error),
            _ => Self::Output(text(&json["output"])),
        }
    }

    /// `item` as it ends with this result.
    pub fn finish(&self, item: &Item) -> Item {
        let error = |text| json!({"type": "mcp_tool_execution_error", "content": [{"type": "text", "text": text}]});
        let (status, member, value) = match self {
            Self::Output(text) => ("completed", "output", text.as_str().into()),
            Self::Error(text) => ("failed", "error", error(text)),
            Self::Unknown(text) => ("incomplete", "error", error(text)),
        };
        item.edited(|it| {
            it.set("status", status);
            it.set(member, value);
        })
    }

    /// What the model is told.
    pub(super) fn into_text(self) -> String {
        match self {
            Self::Output(text) => text,
            Self::Error(text) | Self::Unknown(text) => format!("Error: {text}"),
        }
    }
}
