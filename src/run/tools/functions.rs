//! A conversation's MCP items as the function calls that the model knows.

use std::{collections::HashMap, mem};

use serde_json::json;

use super::call::{CALL, ToolCall, ToolResult, is_own};
use crate::{
    responses::{Call, Item},
    run::session::Conversation,
};

const APPROVAL: &str = "mcp_approval_response";
const NOT_MADE: &str = "Error: this call was approved, but not made";

/// What a conversation has about one approval request.
#[derive(Default)]
struct Request {
    call_id: String,
    has_answer: bool,
    result: Option<String>,
}

type Requests = HashMap<String, Request>;

impl Conversation {
    /// The calls whose approval requests it ends by answering, and which it has no result of, each with whether
    /// the run may make it. An approval that was saved in the history counts only if the run `is_answer`.
    pub fn answered_calls(&self, is_answer: bool) -> Vec<(ToolCall, bool)> {
        let mut unmade = HashMap::new();
        for item in self.own_items() {
            match item.kind.as_str() {
                CALL => unmade.remove(&item.approval_request_id),
                _ => unmade.insert(&item.id, item),
            };
        }
        let saved = (self.history.iter().rev()).take_while(|it| Call::answered_by(it).is_some());
        let answers =
            (saved.map(|it| (it, is_answer))).chain(self.input.iter().map(|it| (it, true)));
        let calls = answers
            .filter(|(it, _)| it.kind == APPROVAL)
            .filter_map(|(answer, counts)| {
                let call = ToolCall::requested_by(unmade.remove(&answer.approval_request_id)?)?;
                Some((call, counts && approves(answer)))
            });
        calls.collect()
    }

    /// Replaces the items that show the service's own calls with function calls and their outputs.
    pub fn show_tools_as_functions(&mut self) {
        if self.own_items().next().is_none() {
            return;
        }
        let mut requests = Requests::new();
        for item in self.history.iter().chain(&self.input) {
            if let Some(call) = ToolCall::requested_by(item) {
                requests.entry(item.id.clone()).or_default().call_id =
                    call.as_function_call(&item.id).call_id;
            } else if let Some(request) = requests.get_mut(&item.approval_request_id) {
                request.has_answer |= item.kind == APPROVAL;
                if is_own(item) {
                    request.result = Some(ToolResult::shown_by(item).into_text());
                }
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
            (Some(_), Some(request)) if request.has_answer => {}
            (Some(_), Some(request)) => {
                outputs.push(output(
                    &request.call_id,
                    request.result.as_deref().unwrap_or(NOT_MADE),
                ));
            }
            (Some(call), None) => {
                let function_call = call.as_function_call(&item.id);
                if item.kind == CALL {
                    let result = ToolResult::shown_by(&item).into_text();
                    outputs.push(output(&function_call.call_id, &result));
                }
                sent.push(function_call);
            }
            (
                None,
                Some(Request {
                    call_id, result, ..
                }),
            ) if item.kind == APPROVAL => {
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
