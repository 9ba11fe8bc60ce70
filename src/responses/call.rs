//! Output items that wait for the caller, and the input items that answer them.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::item::Item;

/// The most bytes of a `caller`, which is kept with the session.
const MAX_CALLER: usize = 4096;

/// Something that the model asked of the caller.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call {
    /// What is asked for.
    pub kind: CallKind,
    /// The call id, or the id of the approval request.
    pub id: String,
    /// The model's program that made the call, if one did. The answer has to name it too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caller: Option<Value>,
}

/// The kinds of item that a response can end on, waiting.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum CallKind {
    Function,
    CustomTool,
    McpApproval,
    Computer,
    LocalShell,
    Shell,
    ApplyPatch,
    ToolSearch,
    /// An item of this type, which is newer than these and says that the client runs it.
    Other(String),
}

impl CallKind {
    /// Every kind that has a name.
    pub const KNOWN: [Self; 8] = [
        Self::Function,
        Self::CustomTool,
        Self::McpApproval,
        Self::Computer,
        Self::LocalShell,
        Self::Shell,
        Self::ApplyPatch,
        Self::ToolSearch,
    ];

    /// The type of the item that asks.
    pub fn question(&self) -> &str {
        match self {
            Self::Function => "function_call",
            Self::CustomTool => "custom_tool_call",
            Self::McpApproval => "mcp_approval_request",
            Self::Computer => "computer_call",
            Self::LocalShell => "local_shell_call",
            Self::Shell => "shell_call",
            Self::ApplyPatch => "apply_patch_call",
            Self::ToolSearch => "tool_search_call",
            Self::Other(item_type) => item_type,
        }
    }

    /// The type of the item that answers.
    pub fn answer(&self) -> String {
        match self {
            Self::McpApproval => "mcp_approval_response".into(),
            Self::ToolSearch => "tool_search_output".into(),
            _ => format!("{}_output", self.question()),
        }
    }
}

impl Call {
    /// A call that the model made itself.
    pub fn new(kind: CallKind, id: impl Into<String>) -> Self {
        Self {
            kind,
            id: id.into(),
            caller: None,
        }
    }

    /// The call that `item` makes, if it is one for the caller to answer.
    pub fn asked_by(item: &Item) -> Option<Self> {
        let mut known = CallKind::KNOWN.into_iter();
        let kind = match (
            known.find(|it| it.question() == item.kind),
            &*item.execution,
        ) {
            (_, "server") | (Some(CallKind::ToolSearch), "") => return None,
            (Some(kind), _) => kind,
            (None, "client") if !is_output(item) => CallKind::Other(item.kind.clone()),
            (None, _) => return None,
        };
        let id = match kind {
            CallKind::McpApproval => &item.id,
            CallKind::Other(_) if item.call_id.is_empty() => &item.id,
            _ => &item.call_id,
        };
        let members = item.members();
        let caller = members
            .get("caller")
            .filter(|it| it.get().len() <= MAX_CALLER);
        Some(Self {
            caller: caller.and_then(|it| serde_json::from_str(it.get()).ok()?),
            ..Self::new(kind, id)
        })
    }

    /// The call that `item` answers, if it is an answer of a known kind.
    pub fn answered_by(item: &Item) -> Option<Self> {
        let mut kinds = CallKind::KNOWN.into_iter();
        let kind = kinds.find(|kind| kind.answer() == item.kind)?;
        let id = match kind {
            CallKind::ToolSearch if item.execution == "server" => return None,
            CallKind::McpApproval => &item.approval_request_id,
            CallKind::LocalShell if item.call_id.is_empty() => &item.id,
            _ => &item.call_id,
        };
        Some(Self::new(kind, id))
    }

    /// The calls among `items` that none of them answers, each with its item's key.
    pub fn open_among<'a, K>(items: impl IntoIterator<Item = (K, &'a Item)>) -> Vec<(K, Self)> {
        let (mut asked, mut answered) = (Vec::new(), HashSet::new());
        for (key, item) in items {
            asked.extend(Self::asked_by(item).map(|call| (key, call)));
            match Self::answered_by(item) {
                Some(call) => answered.extend([call.id]),
                None => answered.extend(is_output(item).then(|| item.call_id.clone())),
            }
        }
        asked.retain(|(_, call)| !answered.contains(&call.id));
        asked
    }

    /// An answer which says that there is none. Upstreams refuse a history with an open call.
    pub fn unanswered(&self) -> Value {
        const NOTE: &str = "This call was not answered.";
        // A computer call can be answered only with a screenshot; this is one blank pixel.
        const BLANK: &str = "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGP4DwABAQEAsTj2FAAAAABJRU5ErkJggg==";

        let (kind, id) = (self.kind.answer(), &self.id);
        match self.kind {
            CallKind::Function
            | CallKind::CustomTool
            | CallKind::LocalShell
            | CallKind::Other(_) => {
                json!({"type": kind, "call_id": id, "output": NOTE})
            }
            CallKind::McpApproval => {
                json!({"type": kind, "approval_request_id": id, "approve": false, "reason": NOTE})
            }
            CallKind::Computer => {
                let output = json!({"type": "computer_screenshot", "image_url": BLANK});
                json!({"type": kind, "call_id": id, "output": output})
            }
            CallKind::Shell => {
                let outcome = json!({"type": "exit", "exit_code": 1});
                let output = json!([{"stdout": "", "stderr": NOTE, "outcome": outcome}]);
                json!({"type": kind, "call_id": id, "output": output})
            }
            CallKind::ApplyPatch => {
                json!({"type": kind, "call_id": id, "status": "failed", "output": NOTE})
            }
            CallKind::ToolSearch => {
                json!({"type": kind, "call_id": id, "execution": "client", "tools": []})
            }
        }
    }
}

fn is_output(item: &Item) -> bool {
    item.kind.ends_with("_output")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_is_closed_by_its_own_non_answer() {
        for kind in CallKind::KNOWN {
            let question =
                json!({"type": kind.question(), "id": "c", "call_id": "c", "execution": "client"});
            let call = Call::asked_by(&Item::parse(&question.to_string()).unwrap()).unwrap();
            let answer = Item::parse(&call.unanswered().to_string()).unwrap();
            assert_eq!(Call::answered_by(&answer), Some(call));
        }
    }

    #[test]
    fn a_search_on_the_server_asks_nothing() {
        let item = Item::parse(r#"{"type":"tool_search_call","execution":"server"}"#).unwrap();
        assert_eq!(Call::asked_by(&item), None);
    }
}
