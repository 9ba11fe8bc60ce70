//! What a Response repeats of its request.

use std::mem;

use super::{
    item::declares_tools,
    object::Object,
    options::Options,
    tools::{tools_in, without_credentials},
};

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
/// The members of a Response that repeat these `options`, with no tool's credentials.
pub fn echo_of(options: &Options) -> Object<'static> {
    let mut echo = Object::default();
    for name in REPEATED {
        if let Some(value) = options.get(name).filter(|it| it.get() != "null") {
            echo.set(name, value);
        }
    }
    if let Some(tools) = tools_in(options) {
        echo.set("tools", Vec::from_iter(tools.into_iter().map(tool)));
    }
    echo
}

/// All of `options` that cannot be a credential, for someone who wants to know how a run was asked.
pub fn shown_in_full(options: &Options) -> Object<'static> {
    let json = options.to_json();
    let mut others = Object::parse(&json).unwrap_or_default();
    others.retain(|name, _| name != "tools" && !REPEATED.contains(&name));
    // The name of an option such as `max_tokens` only looks like that of a credential.
    let mut numbers = others.clone();
    numbers.retain(|_, value| value.get().parse::<f64>().is_ok());
    let mut shown = echo_of(options);
    shown.set_missing(without_credentials(others, &mut Vec::new()).into_owned());
    shown.set_missing(numbers.into_owned());
    shown
}

/// The JSON of an input item, less the credentials of any tools that it declares.
pub fn without_tool_credentials(json: String) -> String {
    if !declares_tools(&json) {
        return json;
    }
    let mut item = Object::parse(&json).unwrap_or_default();
    item.edit_list("tools", |it| {
        *it = without_credentials(mem::take(it), &mut Vec::new())
    });
    item.to_json()
}

fn tool(tool: Object) -> Object {
    let mut tool = without_credentials(tool, &mut Vec::new());
    if tool.text("type") == "function" {
        for name in ["description", "parameters", "strict"] {
            tool.set_if_absent(name, ());
        }
    }
    tool
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_credential_of_a_tool_is_repeated() {
        let options = json!({"api_key": "hush", "tools": [
            {"type": "mcp", "server_label": "files", "authorization": "hush", "Headers": {"x": "hush"},
                "server_url": "https://hush:hush@mcp.test/hush?key=hush", "api-key": "hush", "key": "hush",
                "server_description": "See https://docs.test/a"},
            {"type": "namespace", "tools": [{"type": "mcp", "authorization": "hush"}]},
            {"type": "tool_search", "parameters": {"author": {}}, "mirrors": ["https://u:hush@a.test", "b.test"]},
            {"type": "shell", "environment": {"network_policy": {"domain_secrets": [{"value": "hush"}]}}},
            {"type": "function", "name": "f", "parameters": {"properties": {"token": {}}}},
        ]});
        let echo = echo_of(&Options::parse(&options.to_string()).unwrap());
        let expected = json!({"tools": [
            {"type": "mcp", "server_label": "files", "server_url": "https://mcp.test",
                "server_description": "See https://docs.test/a"},
            {"type": "namespace", "tools": [{"type": "mcp"}]},
            {"type": "tool_search", "parameters": {"author": {}}, "mirrors": ["https://a.test", "b.test"]},
            {"type": "shell", "environment": {"network_policy": {}}},
            {"type": "function", "name": "f", "parameters": {"properties": {"token": {}}},
                "description": null, "strict": null},
        ]});
        assert_eq!(serde_json::to_value(echo).unwrap(), expected);
    }
}
