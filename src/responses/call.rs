//! Output items that wait for the caller, and the input items that answer them.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::item::Item;

/// Something that the model asked of the caller. An answer has the same `Call` as its question.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Call {
    /// What is asked for.
    pub kind: CallKind,
    /// The call id, or the id of the approval request.
    pub id: String,
}

/// The kinds of item that a response can end on, waiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
}

impl CallKind {
    /// Every kind.
    pub const ALL: [Self; 8] = [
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
    pub fn question(self) -> &'static str {
        self.item_types().0
    }

    /// The type of the item that answers.
    pub fn answer(self) -> &'static str {
        self.item_types().1
    }

    fn item_types(self) -> (&'static str, &'static str) {
        match self {
            Self::Function => ("function_call", "function_call_output"),
            Self::CustomTool => ("custom_tool_call", "custom_tool_call_output"),
            Self::McpApproval => ("mcp_approval_request", "mcp_approval_response"),
            Self::Computer => ("computer_call", "computer_call_output"),
            Self::LocalShell => ("local_shell_call", "local_shell_call_output"),
            Self::Shell => ("shell_call", "shell_call_output"),
            Self::ApplyPatch => ("apply_patch_call", "apply_patch_call_output"),
            Self::ToolSearch => ("tool_search_call", "tool_search_output"),
        }
    }
}

impl Call {
    /// The call that `item` makes, if it is one for the caller to answer.
    pub fn asked_by(item: &Item) -> Option<Self> {
        let mut kinds = CallKind::ALL.into_iter();
        let kind = kinds.find(|kind| kind.question() == item.kind)?;
        let id = match kind {
            CallKind::ToolSearch if item.execution != "client" => return None,
            CallKind::McpApproval => item.id.clone(),
            _ => item.call_id.clone(),
        };
        Some(Self { kind, id })
    }

    /// The call that `item` answers, if any.
    pub fn answered_by(item: &Item) -> Option<Self> {
        let mut kinds = CallKind::ALL.into_iter();
        let kind = kinds.find(|kind| kind.answer() == item.kind)?;
        let id = match kind {
            CallKind::ToolSearch if item.execution == "server" => return None,
            CallKind::McpApproval => item.approval_request_id.clone(),
            CallKind::LocalShell if item.call_id.is_empty() => item.id.clone(),
            _ => item.call_id.clone(),
        };
        Some(Self { kind, id })
    }

    /// The calls among `items` that none of them answers, each with its item's key.
    pub fn open_among<'a, K>(items: impl IntoIterator<Item = (K, &'a Item)>) -> Vec<(K, Self)> {
        let (mut asked, mut answered) = (Vec::new(), HashSet::new());
        for (key, item) in items {
            asked.extend(Self::asked_by(item).map(|call| (key, call)));
            answered.extend(Self::answered_by(item));
        }
        asked.retain(|(_, call)| !answered.contains(call));
        asked
    }

    /// An answer which says that there is none. Upstreams refuse a history with an open call.
    pub fn unanswered(&self) -> Value {
        const NOTE: &str = "This call was not answered.";
        // A computer call can be answered only with a screenshot; this is one blank pixel.
        const BLANK: &str = "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGP4DwABAQEAsTj2FAAAAABJRU5ErkJggg==";

        let (kind, id) = (self.kind.answer(), &self.id);
        match self.kind {
            CallKind::Function | CallKind::CustomTool | CallKind::LocalShell => {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_is_closed_by_its_own_non_answer() {
        for kind in CallKind::ALL {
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
