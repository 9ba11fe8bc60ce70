//! An item as the words of a message, which any server takes.

use serde_json::Value;

use crate::responses::{Call, Item};

/// The role and the text that stand for an item, if it has anything to say.
pub fn words_of(item: &Item) -> Option<(&str, String)> {
    let value: Value = serde_json::from_str(&item.json).ok()?;
    let first_of = |names: &[&str]| {
        let mut texts = names.iter().map(|name| text_of(&value[name]));
        texts.find(|text| !text.is_empty()).unwrap_or_default()
    };
    let call = || {
        let tool = if item.name.is_empty() {
            &item.kind
        } else {
            &item.name
        };
        let arguments = first_of(&["arguments", "input", "action", "operation"]);
        format!("[Called {tool} with {arguments}]")
    };
    let result = || format!("[The result: {}]", first_of(&["output", "error", "tools"]));

    let (role, text) = match item.kind.as_str() {
        "" | "message" if !item.role.is_empty() => (item.role.as_str(), text_of(&value["content"])),
        "mcp_call" => ("assistant", format!("{}\n{}", call(), result())),
        "mcp_approval_request" => ("assistant", format!("[Asked to call {}]", item.name)),
        "mcp_approval_response" if value["approve"] == true => ("user", "[Approved]".into()),
        "mcp_approval_response" => ("user", "[Not approved]".into()),
        _ if Call::asked_by(item).is_some() => ("assistant", call()),
        kind if kind.ends_with("_output") => ("user", result()),
        _ => return None,
    };
    (!text.is_empty()).then_some((role, text))
}

/// The note that stands for a part which is no text.
pub fn placeholder(part: &Value) -> Option<&'static str> {
    Some(match part["type"].as_str()? {
        "input_image" | "computer_screenshot" => "[An image that cannot be shown here]",
        "input_file" | "input_audio" | "input_video" => "[A file that cannot be shown here]",
        _ => return None,
    })
}

fn text_of(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(parts) => Vec::from_iter(parts.iter().map(text_of)).join("\n"),
        part => {
            let text = part["text"].as_str().or(part["refusal"].as_str());
            (placeholder(part).or(text)).map_or_else(|| part.to_string(), str::to_owned)
        }
    }
}
