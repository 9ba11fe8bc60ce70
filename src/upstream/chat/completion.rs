//! From the chunks of a completion to the events of a Response.

use std::mem;

use serde::de::IgnoredAny;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{
    chunk::{CallDelta, Choice, Chunk, Content, Delta},
    reasoning::{self, FORM_MEMBER, Form, Place, TagSplitter},
};
use crate::{
    responses::{Object, TextKind},
    run::CallError,
    upstream::interface::Prompt,
};

/// The finish reasons of a model that has said all that it meant to.
const NATURAL_ENDS: [&str; 8] = [
    "stop",
    "tool_calls",
    "function_call",
    "tool_use",
    "eos",
    "eos_token",
    "end_turn",
    "stop_sequence",
];

/// One completion, as far as it has come. Its events are JSON, as a Responses server would send them.
#[derive(Clone)]
pub struct Completion {
    /// The members of the Response, less its status. Empty until that has been announced.
    response: Object<'static>,
    tags: TagSplitter,
    items: Vec<OutputItem>,
    /// The reasoning or the message that is being written.
    open: Option<usize>,
    finish_reason: String,
    error: Option<String>,
    has_ended: bool,
    events: Vec<String>,
}

#[derive(Clone)]
struct OutputItem {
    /// As it was added.
    json: Value,
    /// Its parts. A call has one, of its arguments.
    parts: Vec<(TextKind, String)>,
    details: Vec<Value>,
    annotations: Vec<Value>,
    /// What the chunks call it, if it is a call.
    call_index: Option<u32>,
    /// Whether a chunk has named its function after some of its arguments.
    is_named_again: bool,
    is_done: bool,
}

impl Completion {
    pub fn new(prompt: &Prompt) -> Self {
        let last = prompt.prefix.as_ref().and_then(|it| it.items.last());
        let place = match last {
            Some(item) if item.kind == "reasoning" && Form::of(item) == Form::Tags => {
                Place::InReasoning
            }
            Some(item) if item.kind == "message" => Place::InAnswer,
            _ => Place::Start,
        };
        Self {
            response: Object::default(),
            tags: TagSplitter::at(place),
            items: Vec::new(),
            open: None,
            finish_reason: String::new(),
            error: None,
            has_ended: false,
            events: Vec::new(),
        }
    }

    /// Whether no chunk that follows can matter.
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// Takes the `data` of a record, and returns the events for it.
    pub fn receive(&mut self, data: &str) -> Result<Vec<String>, CallError> {
        if matches!(data.trim(), "" | "[DONE]") {
            self.has_ended = !data.trim().is_empty();
            return Ok(Vec::new());
        }
        let Ok(mut chunk) = serde_json::from_str::<Chunk>(data) else {
            // It may have had some of the answer.
            self.finish_reason.clear();
            return Err(CallError::doubtful(
                "the upstream sent something that is not a chat completion",
            ));
        };
        let choice = chunk.choices.take().and_then(|it| it.into_iter().next());
        let error = chunk.error.or(choice.as_ref().and_then(|it| it.error));
        self.error = error.map(|it| it.get().to_owned());
        self.has_ended = self.error.is_some();
        if self.response.is_empty() && (choice.is_some() || self.has_ended) {
            self.announce(&chunk);
        }
        if !self.response.is_empty() {
            chunk.usage().inspect(|it| self.response.set("usage", it));
            chunk.timings.inspect(|it| self.response.set("timings", it));
            (chunk.service_tier).inspect(|it| self.response.set("service_tier", it));
        }
        if let Some(choice) = choice {
            self.take_choice(choice);
        }
        Ok(mem::take(&mut self.events))
    }

    /// The last events, unless the stream has ended without saying why.
    pub fn finish(mut self) -> Vec<String> {
        let reason = self.finish_reason.to_ascii_lowercase();
        let (status, member, value) = match (self.error.take(), reason.as_str()) {
            (Some(error), _) => (
                "failed",
                "error",
                serde_json::from_str(&error).unwrap_or_default(),
            ),
            (None, "") => return Vec::new(),
            (None, "error" | "insufficient_system_resource") => {
                let message = "the model server has broken off the answer";
                (
                    "failed",
                    "error",
                    json!({"code": reason, "message": message}),
                )
            }
            (None, "length" | "model_length" | "max_tokens") => (
                "incomplete",
                "incomplete_details",
                json!({"reason": "max_output_tokens"}),
            ),
            (None, reason) if NATURAL_ENDS.contains(&reason) => ("completed", "error", Value::Null),
            (None, reason) => (
                "incomplete",
                "incomplete_details",
                json!({"reason": reason}),
            ),
        };
        if status != "failed" {
            let (kind, rest) = self.tags.rest();
            self.add_text(kind, Form::Tags, rest, &mut Value::Null);
            (0..self.items.len()).for_each(|index| self.finish_item(index, status));
        }
        let response = mem::take(&mut self.response).with("status", status);
        let event = Object::default().with("type", format!("response.{status}"));
        let event = event.with("response", response.with(member, value));
        self.events.push(event.to_json());
        self.events
    }

    fn announce(&mut self, chunk: &Chunk) {
        let id = Some(chunk.id.clone()).filter(|id| !id.is_empty());
        self.response
            .set("id", id.unwrap_or_else(|| new_id("chatcmpl")));
        self.response.set("model", &chunk.model);
        let response = self.response.clone().with("status", "in_progress");
        let event = Object::default().with("type", "response.created");
        self.events.push(event.with("response", response).to_json());
    }

    fn take_choice(&mut self, mut choice: Choice) {
        let events_before = self.events.len();
        let delta = choice.delta.or(choice.message).unwrap_or_default();
        let logprobs = choice.logprobs.get_mut("content").map(Value::take);
        self.take_delta(delta, logprobs.unwrap_or_default());
        let has_more = self.events.len() > events_before;
        // A chunk that only repeats the end does not take back a limit or a filter.
        if has_more
            || (self.finish_reason.is_empty() || !matches!(&*choice.finish_reason, "" | "stop"))
        {
            self.finish_reason = choice.finish_reason;
        }
    }

    fn take_delta(&mut self, delta: Delta, mut logprobs: Value) {
        use TextKind::{Answer, Reasoning, Refusal};
        // Some servers send the same reasoning in two forms.
        let detailed = delta.reasoning_details.iter();
        let detailed = detailed.filter_map(|it| it["text"].as_str().or(it["summary"].as_str()));
        let (form, thought) = match (delta.reasoning_content, delta.reasoning) {
            (text, _) if !text.is_empty() => (Form::ReasoningContent, text),
            (_, text) if !text.is_empty() => (Form::Reasoning, text),
            _ => (Form::Reasoning, detailed.collect()),
        };
        self.add_text(Reasoning, form, thought, &mut Value::Null);
        for detail in delta.reasoning_details {
            let index = self.item_for(Reasoning, form);
            reasoning::add_detail(&mut self.items[index].details, detail);
        }
        match delta.content {
            Some(Content::Text(text)) => {
                for (kind, text) in self.tags.split(&text) {
                    self.add_text(kind, Form::Tags, text, &mut logprobs);
                }
            }
            Some(Content::Parts(parts)) => {
                for part in &parts {
                    let thinking = part["thinking"].as_array().into_iter().flatten();
                    for (kind, part) in thinking.map(|it| (Reasoning, it)).chain([(Answer, part)]) {
                        let text = part["text"].as_str().unwrap_or_default();
                        self.add_text(kind, Form::Parts, text.to_owned(), &mut logprobs);
                    }
                }
            }
            None => {}
        }
        self.add_text(
            Refusal,
            form,
            delta.refusal.unwrap_or_default(),
            &mut Value::Null,
        );
        self.annotate(delta.annotations);
        let older_form = delta.function_call.map(|function| CallDelta {
            function: Some(function),
            ..CallDelta::default()
        });
        for call in delta.tool_calls.into_iter().flatten().chain(older_form) {
            self.add_to_call(call);
        }
    }

    fn add_text(&mut self, kind: TextKind, form: Form, text: String, logprobs: &mut Value) {
        if text.is_empty() {
            return;
        }
        let index = self.item_for(kind, form);
        let parts = &mut self.items[index].parts;
        match parts.last_mut().filter(|it| it.0 == kind) {
            Some((_, whole)) => whole.push_str(&text),
            None => parts.push((kind, text.clone())),
        }
        let part = parts.len() - 1;
        self.emit(
            kind.delta_event(),
            index,
            json!({"content_index": part, "delta": text, "logprobs": logprobs.take()}),
        );
    }

    /// Chat Completions nests an annotation's members under its type, and Responses does not.
    fn annotate(&mut self, annotations: Vec<Value>) {
        for mut annotation in annotations {
            let kind = annotation["type"].as_str().unwrap_or_default().to_owned();
            if let Some(Value::Object(mut members)) = annotation.get_mut(&kind).map(Value::take) {
                members.insert("type".into(), kind.into());
                annotation = members.into();
            }
            let index = self.item_for(TextKind::Answer, Form::default());
            self.items[index].annotations.push(annotation);
        }
    }

    /// The open item that takes this kind of text, which is added if there is none.
    fn item_for(&mut self, kind: TextKind, form: Form) -> usize {
        match self.open {
            Some(open) if self.items[open].json["type"] == kind.item_type() => return open,
            Some(open) => self.finish_item(open, "completed"),
            None => {}
        }
        let json = match kind {
            TextKind::Reasoning => {
                json!({"type": "reasoning", "id": new_id("rs"), "summary": [], "content": [], FORM_MEMBER: form})
            }
            _ => {
                json!({"type": "message", "id": new_id("msg"), "role": "assistant", "status": "in_progress", "content": []})
            }
        };
        let index = self.add_item(json, None);
        *self.open.insert(index)
    }

    /// Servers leave out a call's index or repeat it, so a new id or a second name begins a new call.
    fn add_to_call(&mut self, call: CallDelta) {
        let function = call.function.unwrap_or_default();
        let (arguments, mut name) = (function.arguments(), function.name.unwrap_or_default());
        let is_same = |it: &OutputItem| match call.id.as_str() {
            "" => call.index.is_none_or(|index| it.call_index == Some(index)),
            id => it.json["call_id"] == id,
        };
        let latest = (self.items.iter()).rposition(|it| it.call_index.is_some() && is_same(it));
        let mut extended = latest;
        if let Some(item) = latest.map(|index| &mut self.items[index]) {
            let (known, so_far) = (item.json["name"].as_str().unwrap_or(""), &item.parts[0].1);
            item.is_named_again |= !name.is_empty() && !so_far.is_empty();
            let has_other_name = !name.is_empty() && !known.is_empty() && name != known;
            if has_other_name || (item.is_named_again && begins_anew(so_far, &arguments)) {
                if !has_other_name && !call.id.is_empty() && arguments == *so_far {
                    return;
                }
                extended = None;
                if name.is_empty() {
                    name = known.to_owned();
                }
            }
        }
        let index = extended.unwrap_or_else(|| {
            let id = Some(call.id).filter(|id| !id.is_empty() && latest.is_none());
            let json = json!({
                "type": "function_call", "id": new_id("fc"), "status": "in_progress",
                "call_id": id.unwrap_or_else(|| new_id("call")), "name": name, "arguments": "",
            });
            self.add_item(json, Some(call.index.unwrap_or(0)))
        });
        let item = &mut self.items[index];
        if item.json["name"] == "" {
            item.json["name"] = name.into();
        }
        if let Some(extra) = call.extra_content {
            item.json["extra_content"] = extra;
        }
        if !arguments.is_empty() {
            item.parts[0].1.push_str(&arguments);
            self.emit(
                "response.function_call_arguments.delta",
                index,
                json!({"delta": arguments}),
            );
        }
    }

    fn add_item(&mut self, json: Value, call_index: Option<u32>) -> usize {
        let index = self.items.len();
        self.items.push(OutputItem {
            json: json.clone(),
            parts: Vec::from_iter(call_index.map(|_| (TextKind::Answer, String::new()))),
            details: Vec::new(),
            annotations: Vec::new(),
            call_index,
            is_named_again: false,
            is_done: false,
        });
        self.emit("response.output_item.added", index, json!({"item": json}));
        index
    }

    fn finish_item(&mut self, index: usize, status: &str) {
        let item = &mut self.items[index];
        if mem::replace(&mut item.is_done, true) {
            return;
        }
        let (mut json, mut parts) = (item.json.clone(), mem::take(&mut item.parts));
        if item.call_index.is_some() {
            // A function without parameters may get no arguments at all.
            let arguments = parts.pop().map(|it| it.1).filter(|it| !it.is_empty());
            json["arguments"] = arguments.unwrap_or_else(|| "{}".to_owned()).into();
        } else {
            json["content"] = parts.iter().map(|(kind, text)| kind.part(text)).collect();
        }
        if let Some(annotations) = json.pointer_mut("/content/0/annotations") {
            *annotations = mem::take(&mut item.annotations).into();
        }
        if !item.details.is_empty() {
            json["reasoning_details"] = mem::take(&mut item.details).into();
        }
        if let Some(own) = json.get_mut("status") {
            *own = status.into();
        }
        self.emit("response.output_item.done", index, json!({"item": json}));
    }

    fn emit(&mut self, name: &str, index: usize, mut event: Value) {
        event["type"] = name.into();
        event["output_index"] = index.into();
        if event.get("item").is_none() {
            event["item_id"] = self.items[index].json["id"].clone();
        }
        self.events.push(event.to_string());
    }
}

/// Whether `piece` opens the arguments of another call, since those so far are whole.
fn begins_anew(so_far: &str, piece: &str) -> bool {
    piece.trim_start().starts_with('{')
        && so_far.trim_end().ends_with('}')
        && serde_json::from_str::<IgnoredAny>(so_far).is_ok()
}

fn new_id(kind: &str) -> String {
    format!("{kind}_{}", Uuid::new_v4().simple())
}
