//! What each [`Edit`] does to one item.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{plain_text::placeholder, repair::Edit};
use crate::responses::{Call, CallKind, Item};

/// The longest call id that every known server takes.
const MAX_CALL_ID: usize = 40;
const HOSTED_CALLS: [&str; 4] = [
    "web_search_call",
    "file_search_call",
    "code_interpreter_call",
    "image_generation_call",
];
const COMMON_ITEMS: [&str; 5] = [
    "",
    "message",
    "reasoning",
    "function_call",
    "function_call_output",
];

/// What becomes of an item that an edit applies to.
pub enum Edited {
    Rewritten(Box<Item>),
    /// Only its words are sent, if it has any.
    AsText,
}

impl Edit {
    /// Returns nothing if the item stays as it is.
    pub(super) fn apply(&self, item: &Item) -> Option<Edited> {
        let as_text_if = |applies: bool| applies.then_some(Edited::AsText);
        match self {
            Self::BrokenArguments if item.has_broken_arguments() => with(item, "arguments", "{}"),
            Self::Field { item_type, path } if *item_type == item.kind => {
                rewrite(item, |value| remove(value, path))
            }
            Self::CallIds => with(item, "call_id", &short_call_id(&item.call_id)?),
            Self::BareReasoning => as_text_if(item.is_bare_reasoning()),
            Self::Containers if item.kind == "code_interpreter_call" => Some(Edited::AsText),
            Self::Containers if item.json.contains("container") => rewrite(item, remove_containers),
            Self::Links => replace_parts(item, is_link),
            Self::Reasoning => as_text_if(item.kind == "reasoning"),
            Self::Compaction => as_text_if(item.kind == "compaction"),
            Self::ItemIds => unlink(item),
            Self::OtherItems => as_text_if(!COMMON_ITEMS.contains(&item.kind.as_str())),
            Self::Media => replace_parts(item, |part| placeholder(part).is_some()),
            Self::PlainText => Some(Edited::AsText),
            Self::BrokenArguments | Self::Field { .. } | Self::Containers => None,
        }
    }
}

/// The item without its upstream id, as far as it can stand without one.
pub fn unlink(item: &Item) -> Option<Edited> {
    let call = Call::asked_by(item).or_else(|| Call::answered_by(item));
    let pairs_by_id = call.is_some_and(|call| {
        matches!(
            call.kind,
            CallKind::Computer | CallKind::LocalShell | CallKind::McpApproval
        )
    });
    match item.kind.as_str() {
        kind if HOSTED_CALLS.contains(&kind) => Some(Edited::AsText),
        "mcp_call" | "mcp_list_tools" | "reasoning" => Some(Edited::AsText),
        "" | "item_reference" | "compaction" => None,
        _ if pairs_by_id => None,
        _ => without(item, "id"),
    }
}

pub fn without(item: &Item, name: &str) -> Option<Edited> {
    let mut members = item.members();
    members.remove(name)?;
    rewritten(&members.to_json())
}

pub fn with(item: &Item, name: &'static str, value: &str) -> Option<Edited> {
    rewritten(&item.members().with(name, value).to_json())
}

/// Has `change` edit the item, and say whether it did.
fn rewrite(item: &Item, change: impl FnOnce(&mut Value) -> bool) -> Option<Edited> {
    let mut value = serde_json::from_str(&item.json).ok()?;
    change(&mut value).then(|| rewritten(&value.to_string()))?
}

fn rewritten(json: &str) -> Option<Edited> {
    Some(Edited::Rewritten(Item::parse(json).ok()?.into()))
}

/// An id that any server takes in the place of `id`, unless that is one already.
fn short_call_id(id: &str) -> Option<String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
    let is_unusual = id.len() > MAX_CALL_ID || !id.chars().all(is_plain);
    is_unusual.then(|| format!("call_{}", hex::encode(&Sha256::digest(id)[..12])))
}

fn remove(value: &mut Value, path: &[String]) -> bool {
    match (value, path) {
        (Value::Array(values), _) => {
            values
                .iter_mut()
                .filter_map(|it| remove(it, path).then_some(()))
                .count()
                > 0
        }
        (Value::Object(members), [name]) => members.remove(name).is_some(),
        (Value::Object(members), [name, rest @ ..]) => {
            members.get_mut(name).is_some_and(|it| remove(it, rest))
        }
        _ => false,
    }
}

/// Removes a shell call's container, and a message's citations of the files in one.
fn remove_containers(item: &mut Value) -> bool {
    let names_container = |value: &Value| value.get("container_id").is_some();
    let mut has_changed = item.get("environment").is_some_and(names_container)
        && remove(item, &["environment".into()]);
    for part in parts(item) {
        if let Some(Value::Array(annotations)) = part.get_mut("annotations") {
            has_changed |= annotations.extract_if(.., |it| names_container(it)).count() > 0;
        }
    }
    has_changed
}

fn is_link(part: &Value) -> bool {
    let is_remote = |name| {
        part[name]
            .as_str()
            .is_some_and(|url| !url.starts_with("data:"))
    };
    ["image_url", "file_url", "file_id"]
        .into_iter()
        .any(is_remote)
}

/// Puts a note in the place of each part that `is_refused`, so that the model knows what it lacks.
fn replace_parts(item: &Item, is_refused: impl Fn(&Value) -> bool) -> Option<Edited> {
    rewrite(item, |item| {
        let mut has_changed = false;
        for part in parts(item).filter(|part| is_refused(part)) {
            *part = json!({"type": "input_text", "text": placeholder(part).unwrap_or_default()});
            has_changed = true;
        }
        has_changed
    })
}

/// The parts of a message, or of a tool's output.
fn parts(item: &mut Value) -> impl Iterator<Item = &mut Value> {
    let members = item.as_object_mut().into_iter().flatten();
    let lists = members.filter(|(name, _)| matches!(name.as_str(), "content" | "output"));
    lists.filter_map(|(_, list)| list.as_array_mut()).flatten()
}
