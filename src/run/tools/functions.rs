//! A conversation's MCP items as the function calls that the model knows.

use std::{collections::HashMap, mem};

use serde_json::json;

use super::call::{ToolCall, ToolResult, is_own};
use crate::{
    responses::{Call, Item},
    run::session::Conversation,
};

const APPROVAL: &str = "mcp_approval_response";
const NOT_MADE: &str = "Error: this call was approved, but not made";

/// The approval requests of a conversation, each with its function call's id and its result, if it has one.
type Requests = HashMap<String, (String, Option<String>)>;

impl Conversation {
    /// The calls that its input approves, and that have not been made. If the run `is_answer` to its
    /// history's last calls, the approvals that were saved there count too.
    pub fn approved_calls(&self, is_answer: bool) -> Vec<ToolCall> {
        let mut unmade = HashMap::new();
        for item in self.own_items() {
            match item.kind.as_str() {
                "mcp_call" => unmade.remove(&item.approval_request_id),
                _ => unmade.insert(&item.id, item),
            };
        }
        let is_saved = |it: &&Item| is_answer && Call::answered_by(it).is_some();
        let saved = self.history.iter().rev().take_while(is_saved);
        let approvals = saved
            .chain(&self.input)
            .filter(|it| it.kind == APPROVAL && approves(it));
        let requests = approvals.filter_map(|it| unmade.remove(&it.approval_request_id));
        let calls = requests.filter_map(|request| {
            let mut call = ToolCall::shown_by(request)?;
            call.approval_request_id = Some(request.id.clone());
            Some(call)
        });
        calls.collect()
    }

    /// Replaces the items that show the service's own calls with function calls and their outputs.
    pub fn show_tools_as_functions(&mut self) {
        if self.own_items().next().is_none() {
            return;
        }
        let mut requests = Requests::new();
        for item in self.own_items() {
            if let Some((_, result)) = requests.get_mut(&item.approval_request_id) {
                *result = Some(ToolResult::shown_by(item).into_text());
            } else if let Some(call) = ToolCall::shown_by(item).filter(|_| item.kind != "mcp_call")
            {
                requests.insert(
                    item.id.clone(),
                    (call.as_function_call(&item.id).call_id, None),
                );
            }
        }
        for items in [&mut self.history, &mut self.input] {
            *items = as_functions(mem::take(items), &requests);
        }
    }

    fn own_items(&self) -> impl Iterator<Item = &Item> {
        self.history
            .iter()
            .chain(&self.input)
            .filter(|it| is_own(it))
    }
}

/// A round's outputs follow all its calls. That of an approved call takes the place of its approval.
fn as_functions(items: Vec<Item>, requests: &Requests) -> Vec<Item> {
    let (mut sent, mut outputs, mut round) = (Vec::new(), Vec::new(), None);
    for item in items {
        let call = ToolCall::shown_by(&item);
        if mem::replace(&mut round, call.as_ref().map(ToolCall::round)) != round {
            sent.append(&mut outputs);
        }
        match (call, requests.get(&item.approval_request_id)) {
            (Some(_), Some(_)) => {}
            (Some(call), None) => {
                let function_call = call.as_function_call(&item.id);
                if item.kind == "mcp_call" {
                    let result = ToolResult::shown_by(&item).into_text();
                    outputs.push(output(&function_call.call_id, &result));
                }
                sent.push(function_call);
            }
            (None, Some((call_id, result))) if item.kind == APPROVAL => {
                let refusal = format!(
                    "Error: the user did not allow this call. {}",
                    item.members().text("reason")
                );
                let otherwise = if approves(&item) {
                    NOT_MADE
                } else {
                    refusal.trim_end()
                };
                sent.push(output(call_id, result.as_deref().unwrap_or(otherwise)));
            }
            (None, _) => sent.push(item),
        }
    }
    sent.append(&mut outputs);
    sent
}

fn approves(approval: &Item) -> bool {
    (approval.members().get("approve")).is_some_and(|it| it.get() == "true")
}

fn output(call_id: &str, text: &str) -> Item {
    let json = json!({"type": "function_call_output", "call_id": call_id, "output": text});
    Item::from_string(json.to_string()).unwrap_or_default()
}
