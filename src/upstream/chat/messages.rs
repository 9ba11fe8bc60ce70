//! A list of Responses items as the messages of Chat Completions.

use std::mem;

use serde_json::{json, value::RawValue};

use super::{
    reasoning::{CLOSING_TAG, Form, OPENING_TAG},
    refusal::refusal,
};
use crate::{
    config::Continuation,
    responses::{Channel, Item, Object, for_each_element, map_elements, shortened},
    run::{CallError, CallErrorKind},
};

/// What the model said in one go. Chat Completions has a single message for all its items.
#[derive(Default)]
struct AssistantTurn {
    reasoning: String,
    form: Form,
    details: Vec<Box<RawValue>>,
    text: Option<String>,
    calls: Vec<Object<'static>>,
}

/// The JSON of each message. With a `continuation`, the last is left open in that way.
pub fn of(
    instructions: &str,
    items: Vec<String>,
    continuation: Option<Continuation>,
) -> Result<Vec<String>, CallError> {
    let system = json!({"role": "system", "content": instructions});
    let mut messages = Vec::from_iter((!instructions.is_empty()).then(|| system.to_string()));
    let mut turn = AssistantTurn::default();
    for (position, json) in items.into_iter().enumerate() {
        let (item, field) = (
            Item::from_string(json).unwrap_or_default(),
            format!("input[{position}]"),
        );
        let members = item.members();
        let message = match (item.kind.as_str(), item.role.as_str()) {
            ("reasoning", _) => {
                turn.add_reasoning(&item);
                continue;
            }
            ("function_call", _) => {
                turn.add_call(&item);
                continue;
            }
            ("" | "message", "assistant") => {
                let text = text_of(members.get("content"), &format!("{field}.content"))?;
                turn.text = Some(turn.text.map_or(String::new(), |it| it + "\n\n") + &text);
                continue;
            }
            ("" | "message", role @ ("user" | "system" | "developer")) => {
                // Most servers know no developer.
                let role = if role == "user" { role } else { "system" };
                let content = content_of(members.get("content"), &format!("{field}.content"))?;
                format!(r#"{{"role":"{role}","content":{content}}}"#)
            }
            ("function_call_output", _) => {
                let output = text_of(members.get("output"), &format!("{field}.output"))?;
                json!({"role": "tool", "tool_call_id": item.call_id, "content": output}).to_string()
            }
            (kind, _) => return Err(invalid(&field, &format!(", an item of the type `{kind}`,"))),
        };
        messages.extend(mem::take(&mut turn).into_message(None));
        messages.push(message);
    }
    messages.extend(turn.into_message(continuation));
    Ok(messages)
}

impl AssistantTurn {
    fn add_reasoning(&mut self, item: &Item) {
        self.reasoning += &item.text(Channel::Reasoning);
        self.form = Form::of(item);
        if let Some(details) = item.members().get("reasoning_details") {
            for_each_element(details, |detail| self.details.push(detail.to_owned()));
        }
    }

    fn add_call(&mut self, item: &Item) {
        let function = json!({"name": item.name, "arguments": item.arguments()});
        let mut call = (Object::default().with("id", &item.call_id))
            .with("type", "function")
            .with("function", function);
        (item.members().get("extra_content")).inspect(|it| call.set("extra_content", it));
        self.calls.push(call);
    }

    /// Reasoning that led to nothing is no message, unless it is to be continued.
    fn into_message(self, continuation: Option<Continuation>) -> Option<String> {
        let is_thinking = self.text.is_none() && self.calls.is_empty();
        if is_thinking && continuation.is_none() {
            return None;
        }
        let (text, thought) = (self.text.unwrap_or_default(), self.reasoning);
        let mut message = Object::default().with("role", "assistant");
        match self.form {
            _ if thought.is_empty() => message.set("content", text),
            Form::ReasoningContent => {
                message = message
                    .with("content", text)
                    .with("reasoning_content", thought)
            }
            Form::Reasoning => message = message.with("content", text).with("reasoning", thought),
            Form::Tags if is_thinking => message.set("content", format!("{OPENING_TAG}{thought}")),
            Form::Tags => message.set(
                "content",
                format!("{OPENING_TAG}{thought}{CLOSING_TAG}\n\n{text}"),
            ),
            Form::Parts => {
                let thinking =
                    json!({"type": "thinking", "thinking": [{"type": "text", "text": thought}]});
                let answer = (!text.is_empty()).then(|| json!({"type": "text", "text": text}));
                message.set(
                    "content",
                    Vec::from_iter([thinking].into_iter().chain(answer)),
                );
            }
        }
        if !self.details.is_empty() {
            message.set("reasoning_details", self.details);
        }
        if !self.calls.is_empty() {
            message.set("tool_calls", self.calls);
        }
        if continuation == Some(Continuation::Prefix) {
            message.set("prefix", true);
        }
        Some(message.to_json())
    }
}

/// The JSON of a message's content. Some servers take nothing but a string, so one text is sent as that.
fn content_of(content: Option<&RawValue>, field: &str) -> Result<String, CallError> {
    let content = content.ok_or_else(|| invalid(field, ", which is missing,"))?;
    if !content.get().starts_with('[') {
        return Ok(content.get().to_owned());
    }
    if let Ok([only]) = serde_json::from_str::<[Object; 1]>(content.get())
        && let Some(text) = text_in(&only)
    {
        return Ok(text.get().to_owned());
    }
    map_elements(content, |position, part| {
        let part = Object::parse(part.get()).unwrap_or_default();
        part_of(&part).ok_or_else(|| invalid_part(field, position, &part))
    })
}

fn part_of(part: &Object) -> Option<String> {
    let given = |name| part.non_null(name);
    let object = |members: &[(&'static str, Option<&RawValue>)]| {
        let set = members
            .iter()
            .filter_map(|(name, value)| Some((*name, (*value)?)));
        set.fold(Object::default(), |object, (name, value)| {
            object.with(name, value)
        })
    };
    let (kind, value) = match &*part.text("type") {
        "input_image" => {
            let detail = given("detail").filter(|it| it.get() != r#""auto""#);
            let image = object(&[("url", Some(given("image_url")?)), ("detail", detail)]);
            ("image_url", image.to_json())
        }
        "input_file" if given("file_url").is_none() => {
            let file = ["file_data", "file_id", "filename"].map(|name| (name, given(name)));
            ("file", object(&file).to_json())
        }
        "input_audio" => ("input_audio", given("input_audio")?.get().to_owned()),
        _ => ("text", text_in(part)?.get().to_owned()),
    };
    Some(format!(r#"{{"type":"{kind}","{kind}":{value}}}"#))
}

/// Content that has to be all text, as that of the assistant and of a tool has.
fn text_of(content: Option<&RawValue>, field: &str) -> Result<String, CallError> {
    let decoded = |json: &RawValue| {
        serde_json::from_str(json.get()).unwrap_or_else(|_| json.get().to_owned())
    };
    let Some(content) = content.filter(|it| it.get() != "null") else {
        return Ok(String::new());
    };
    if !content.get().starts_with('[') {
        return Ok(decoded(content));
    }
    let (mut joined, mut position) = (Ok(String::new()), 0);
    for_each_element(content, |part| {
        let part = Object::parse(part.get()).unwrap_or_default();
        match (&mut joined, text_in(&part)) {
            (Ok(joined), Some(text)) => {
                joined.extend([if position > 0 { "\n" } else { "" }, &decoded(text)])
            }
            (Ok(_), None) => joined = Err(invalid_part(field, position, &part)),
            (Err(_), _) => {}
        }
        position += 1;
    });
    joined
}

fn text_in<'a>(part: &'a Object) -> Option<&'a RawValue> {
    match &*part.text("type") {
        "input_text" | "output_text" | "text" => part.get("text"),
        "refusal" => part.get("refusal"),
        _ => None,
    }
}

fn invalid_part(field: &str, position: usize, part: &Object) -> CallError {
    let more = format!(", a part of the type `{}`,", shortened(&part.text("type")));
    invalid(&format!("{field}[{position}]"), &more)
}

/// If the item is in a history, an edit may yet get the request through.
fn invalid(field: &str, more: &str) -> CallError {
    refusal(CallErrorKind::Untranslatable, field, more)
}
