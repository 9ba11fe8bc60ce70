//! What a Response repeats of its request.

use serde_json::{Map, Value, value::RawValue};
use url::Url;

use super::{object::Object, options::Options};

/// The options that are repeated as they were given.
const REPEATED: [&str; 18] = [
    "frequency_penalty",
    "max_output_tokens",
    "max_tool_calls",
    "metadata",
    "parallel_tool_calls",
    "presence_penalty",
    "prompt_cache_key",
    "prompt_cache_retention",
    "reasoning",
    "safety_identifier",
    "service_tier",
    "temperature",
    "text",
    "tool_choice",
    "top_logprobs",
    "top_p",
    "truncation",
    "user",
];
/// The caller runs these tools, so they hold no credentials, and their schemas can have any names.
const CALLERS_TOOLS: [&str; 3] = ["function", "custom", "namespace"];
/// A member of another tool may be a credential if its name has one of these.
const SECRET_WORDS: [&str; 8] = [
    "auth",
    "credential",
    "header",
    "_key",
    "apikey",
    "password",
    "secret",
    "token",
];

/// The members of a Response that repeat these `options`, with no tool's credentials.
pub fn echo_of(options: &Options) -> Object<'static> {
    let mut echo = Object::default();
    for name in REPEATED {
        if let Some(value) = options.get(name).filter(|it| it.get() != "null") {
            echo.set(name, value);
        }
    }
    let tools = options.get("tools").map(RawValue::get);
    if let Some(tools) = tools.and_then(|json| serde_json::from_str::<Vec<Object>>(json).ok()) {
        echo.set("tools", Vec::from_iter(tools.into_iter().map(tool)));
    }
    echo
}

fn tool(mut tool: Object) -> Object {
    let kind = tool.text("type").into_owned();
    if kind == "function" {
        for name in ["description", "parameters", "strict"] {
            tool.set_if_absent(name, ());
        }
    }
    if CALLERS_TOOLS.contains(&kind.as_str()) {
        return tool;
    }
    let mut members = serde_json::from_str(&tool.to_json()).unwrap_or_default();
    remove_credentials(&mut members);
    let json = Value::Object(members).to_string();
    Object::parse(&json).unwrap_or_default().into_owned()
}

fn remove_credentials(members: &mut Map<String, Value>) {
    members.retain(|name, _| {
        let name = name.to_lowercase();
        name != "env" && !SECRET_WORDS.iter().any(|word| name.contains(word))
    });
    members.values_mut().for_each(clean);
}

fn clean(value: &mut Value) {
    match value {
        Value::Object(members) => remove_credentials(members),
        Value::Array(values) => values.iter_mut().for_each(clean),
        // An address can have a key in its user, its path or its query.
        Value::String(text) if text.contains("://") => {
            let origin = Url::parse(text).map(|url| url.origin().ascii_serialization());
            *text = origin.unwrap_or_default();
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_credential_of_a_tool_is_repeated() {
        let options = json!({"api_key": "hush", "tools": [
            {"type": "mcp", "server_label": "files", "authorization": "hush", "Headers": {"x": "hush"},
                "server_url": "https://hush:hush@mcp.test/hush?key=hush"},
            {"type": "shell", "environment": {"network_policy": {"domain_secrets": [{"value": "hush"}]}}},
            {"type": "function", "name": "f", "parameters": {"properties": {"token": {}}}},
        ]});
        let echo = echo_of(&Options::parse(&options.to_string()).unwrap());
        let expected = json!({"tools": [
            {"type": "mcp", "server_label": "files", "server_url": "https://mcp.test"},
            {"type": "shell", "environment": {"network_policy": {}}},
            {"type": "function", "name": "f", "parameters": {"properties": {"token": {}}},
                "description": null, "strict": null},
        ]});
        assert_eq!(serde_json::to_value(echo).unwrap(), expected);
    }
}
