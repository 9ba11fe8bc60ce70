//! A stored history, in a form that the upstream accepts.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use crate::responses::{Call, CallKind, Item};

/// How much of what is particular to an upstream a history keeps. A create that is refused over
/// its items is sent again with less.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fidelity {
    /// No reasoning and no item ids: any upstream takes it.
    Portable,
    /// Without the reasoning that the upstream would have to look up, and may have deleted.
    SelfContained,
    /// Every item as it came.
    Whole,
}

impl Fidelity {
    /// The next one to try.
    pub fn lower(self) -> Option<Self> {
        match self {
            Self::Whole => Some(Self::SelfContained),
            Self::SelfContained => Some(Self::Portable),
            Self::Portable => None,
        }
    }
}

/// The JSON of the items to send. Those before `native_from` are made portable in any case.
pub fn replay(history: Vec<Item>, native_from: usize, fidelity: Fidelity) -> Vec<String> {
    // An upstream ties an item's id to the reasoning before it, and refuses one without the other.
    let mut reasoning_dropped = false;
    let mut items = Vec::with_capacity(history.len());
    for (index, item) in history.into_iter().enumerate() {
        let portable = fidelity == Fidelity::Portable || index < native_from;
        if item.role == "user" {
            reasoning_dropped = false;
        }
        match item.kind.as_str() {
            "reasoning" => {
                reasoning_dropped =
                    portable || (fidelity < Fidelity::Whole && item.is_bare_reasoning());
                if !reasoning_dropped {
                    // Some servers add a status, which OpenAI refuses as input.
                    items.push(without(item, &["status"]));
                }
            }
            "compaction" if portable => {}
            _ if portable || reasoning_dropped => items.extend(unlinked(item)),
            _ => items.push(item.json),
        }
    }
    items
}

/// The item without its upstream id, or nothing if it cannot stand without one.
fn unlinked(item: Item) -> Option<String> {
    const HOSTED_TOOLS: [&str; 4] = [
        "web_search_call",
        "file_search_call",
        "code_interpreter_call",
        "image_generation_call",
    ];
    let call = Call::asked_by(&item).or_else(|| Call::answered_by(&item));
    let needs_id = item.kind.starts_with("mcp_")
        || item.kind == "item_reference"
        || call.is_some_and(|call| matches!(call.kind, CallKind::Computer | CallKind::LocalShell));

    if HOSTED_TOOLS.contains(&item.kind.as_str()) {
        None
    } else if needs_id || item.kind.is_empty() {
        Some(item.json)
    } else if item.kind == "shell_call" {
        // Its environment can be a container, which expires.
        Some(without(item, &["id", "environment"]))
    } else {
        Some(without(item, &["id"]))
    }
}

fn without(item: Item, unwanted: &[&str]) -> String {
    let edited =
        serde_json::from_str::<BTreeMap<String, &RawValue>>(&item.json).and_then(|mut fields| {
            fields.retain(|name, _| !unwanted.contains(&name.as_str()));
            serde_json::to_string(&fields)
        });
    edited.unwrap_or(item.json)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn history() -> Vec<Value> {
        vec![
            json!({"type": "message", "role": "user", "content": "one"}),
            json!({"type": "reasoning", "id": "rs_bare", "summary": []}),
            json!({"type": "web_search_call", "id": "ws_1"}),
            json!({"type": "message", "role": "assistant", "id": "msg_1"}),
            json!({"type": "message", "role": "user", "content": "two"}),
            json!({"type": "reasoning", "id": "rs_sealed", "encrypted_content": "x"}),
            json!({"type": "function_call", "id": "fc_1", "call_id": "c"}),
        ]
    }

    /// The id of each item sent, or `-`.
    fn ids(native_from: usize, fidelity: Fidelity) -> String {
        let items = history()
            .iter()
            .map(|item| Item::parse(&item.to_string()).unwrap())
            .collect();
        let sent = replay(items, native_from, fidelity);
        let ids = sent.iter().map(|json| Item::parse(json).unwrap().id);
        ids.map(|id| if id.is_empty() { "-".into() } else { id })
            .collect::<Vec<_>>()
            .join(" ")
    }

    #[test]
    fn each_fidelity_gives_up_only_what_it_must() {
        assert_eq!(
            ids(0, Fidelity::Whole),
            "- rs_bare ws_1 msg_1 - rs_sealed fc_1"
        );
        assert_eq!(ids(0, Fidelity::SelfContained), "- - - rs_sealed fc_1");
        assert_eq!(ids(0, Fidelity::Portable), "- - - -");
    }

    #[test]
    fn a_portable_shell_call_names_no_container() {
        let call =
            r#"{"type":"shell_call","id":"s","call_id":"c","environment":{"container_id":"x"}}"#;
        let sent = replay(vec![Item::parse(call).unwrap()], 0, Fidelity::Portable);
        assert_eq!(sent, [r#"{"call_id":"c","type":"shell_call"}"#]);
    }

    #[test]
    fn items_of_another_upstream_are_portable() {
        assert_eq!(ids(4, Fidelity::Whole), "- - - rs_sealed fc_1");
        assert_eq!(ids(7, Fidelity::Whole), "- - - -");
    }
}
