//! A Responses request as one for Chat Completions. What has no counterpart there is refused by name.

use bytes::Bytes;
use serde_json::{json, value::RawValue};

use super::{messages, refusal::refusal};
use crate::{
    config::{Conduct, Continuation},
    responses::{ApiError, Object, for_each_element, map_elements, shortened},
    run::{CallError, CallErrorKind, Feature},
    upstream::{body::BodyWriter, interface::Prompt},
};

/// Options that only the Responses API has, and fields of Chat Completions that Continuo has to set itself.
const REFUSED: [&str; 13] = [
    "audio",
    "background_options",
    "context_management",
    "conversation",
    "function_call",
    "functions",
    "max_completion_tokens",
    "max_tokens",
    "max_tool_calls",
    "messages",
    "n",
    "previous_response_id",
    "prompt",
];

/// What one create adds to its prompt.
#[derive(Clone, Copy)]
pub struct Additions {
    asks_for_usage: bool,
    /// Whether its token limit is `max_tokens`, if it has one.
    has_max_tokens: bool,
    /// How it says that its last message is to be continued, if that is.
    continuation: Option<Continuation>,
}

impl Additions {
    pub fn of(prompt: &Prompt, conduct: Conduct) -> Self {
        let continues = prompt.prefix.as_ref().is_some_and(|it| it.size() > 0);
        Self {
            asks_for_usage: prompt.allows(Feature::StreamedUsage),
            has_max_tokens: prompt.allows(Feature::MaxTokens)
                && prompt.options.get("max_output_tokens").is_some(),
            continuation: continues.then_some(conduct.continuation),
        }
    }

    /// The addition that `error` blames, if it blames one.
    pub fn blamed_by(self, error: &ApiError) -> Option<Feature> {
        if self.has_max_tokens && error.mentions("max_completion_tokens") {
            Some(Feature::MaxTokens)
        } else if self.asks_for_usage && error.names("stream_options") {
            Some(Feature::StreamedUsage)
        } else {
            None
        }
    }

    /// The JSON to send. An option that neither API defines is the server's own, and goes as it is.
    pub fn body(self, prompt: Prompt) -> Result<Vec<Bytes>, CallError> {
        let (settings, options) = (&prompt.settings, &prompt.options);
        let mut body = BodyWriter::with_capacity(options.size());
        if !settings.model.is_empty() {
            body.set("model", &settings.model);
        }
        body.set("stream", true);
        if self.asks_for_usage {
            body.set("stream_options", json!({"include_usage": true}));
        }
        if self.continuation == Some(Continuation::ContinueFinalMessage) {
            body.set("continue_final_message", true);
            body.set("add_generation_prompt", false);
        }
        let (has_tools, mut wants_logprobs) = (options.tool_count() > 0, false);
        for (name, value) in options.iter() {
            match name {
                "max_output_tokens" if self.has_max_tokens => {
                    body.set_json("max_tokens", value.get())
                }
                "max_output_tokens" => body.set_json("max_completion_tokens", value.get()),
                "text" => set_text(&mut body, value)?,
                "reasoning" => set_reasoning(&mut body, value)?,
                "tools" if has_tools || !value.get().starts_with('[') => {
                    body.set_json(name, &tools(name, value)?);
                }
                "tool_choice" if has_tools => body.set_json(name, &tool_choice(value)?),
                // Servers refuse these without tools, where they say nothing.
                "tools" => {}
                "parallel_tool_calls" if !has_tools => {}
                "tool_choice" if matches!(value.get(), r#""auto""# | r#""none""#) => {}
                "include" => wants_logprobs |= includes_logprobs(value)?,
                "top_logprobs" if value.get() == "0" => {}
                "top_logprobs" => {
                    body.set_json(name, value.get());
                    wants_logprobs = true;
                }
                "truncation" if value.get() == r#""disabled""# => {}
                // The service itself keeps the labels and the response, and frames the stream.
                "metadata" | "store" | "stream_options" => {}
                "truncation" | "tool_choice" => return Err(untranslatable(name)),
                _ if REFUSED.contains(&name) => return Err(untranslatable(name)),
                _ => body.set_json(name, value.get()),
            }
        }
        if wants_logprobs && options.get("logprobs").is_none() {
            body.set("logprobs", true);
        }
        let messages = messages::of(&settings.instructions, prompt.items, self.continuation)?;
        Ok(body.ending_in("messages", messages))
    }
}

/// Refuses the request over one of its fields. Another upstream may take it.
fn untranslatable(field: &str) -> CallError {
    refusal(CallErrorKind::Refused, field, "")
}

/// The members of a field that are not null.
fn members<'a>(field: &str, value: &'a RawValue) -> Result<Object<'a>, CallError> {
    let mut members = Object::parse(value.get()).map_err(|_| untranslatable(field))?;
    members.remove_nulls();
    Ok(members)
}

/// Chat Completions has `{type: T, T: {…}}` where the Responses API has `{type: T, …}`.
fn nested(kind: &'static str, mut flat: Object) -> String {
    flat.remove("type");
    Object::default()
        .with("type", kind)
        .with(kind, flat)
        .to_json()
}

fn set_text(body: &mut BodyWriter, text: &RawValue) -> Result<(), CallError> {
    for (name, value) in members("text", text)?.iter() {
        match name {
            "verbosity" => body.set_json(name, value.get()),
            "format" => {
                let format = members("text.format", value)?;
                match &*format.text("type") {
                    "text" => {}
                    "json_object" => body.set_json("response_format", value.get()),
                    "json_schema" => {
                        body.set_json("response_format", &nested("json_schema", format.clone()))
                    }
                    _ => return Err(untranslatable("text.format")),
                }
            }
            _ => return Err(untranslatable(&format!("text.{}", shortened(name)))),
        }
    }
    Ok(())
}

fn set_reasoning(body: &mut BodyWriter, reasoning: &RawValue) -> Result<(), CallError> {
    for (name, value) in members("reasoning", reasoning)?.iter() {
        match name {
            "effort" => body.set_json("reasoning_effort", value.get()),
            // Whatever the server shows of its reasoning is delivered.
            "summary" | "generate_summary" => {}
            _ => return Err(untranslatable(&format!("reasoning.{}", shortened(name)))),
        }
    }
    Ok(())
}

fn tools(field: &str, list: &RawValue) -> Result<String, CallError> {
    let tool = |position, tool| {
        let field = format!("{field}[{position}]");
        let tool = members(&field, tool)?;
        match &*tool.text("type") {
            "function" => Ok(nested("function", tool.clone())),
            kind => {
                let more = format!(", a tool of the type `{}`,", shortened(kind));
                Err(refusal(CallErrorKind::Refused, &field, &more))
            }
        }
    };
    match list.get().starts_with('[') {
        true => map_elements(list, tool),
        false => Err(untranslatable(field)),
    }
}

fn tool_choice(choice: &RawValue) -> Result<String, CallError> {
    if choice.get().starts_with('"') {
        return Ok(choice.get().to_owned());
    }
    let choice = members("tool_choice", choice)?;
    match (&*choice.text("type"), choice.get("tools")) {
        ("function", _) => Ok(nested("function", choice.clone())),
        ("allowed_tools", Some(list)) => {
            let list = RawValue::from_string(tools("tool_choice.tools", list)?).unwrap_or_default();
            Ok(nested("allowed_tools", choice.clone().with("tools", list)))
        }
        _ => Err(untranslatable("tool_choice")),
    }
}

/// No reasoning is encrypted here, and frameworks ask for that of every server.
fn includes_logprobs(include: &RawValue) -> Result<bool, CallError> {
    let mut outcome = Ok(false);
    for_each_element(include, |name| match name.get() {
        r#""message.output_text.logprobs""# if outcome.is_ok() => outcome = Ok(true),
        r#""message.output_text.logprobs""# | r#""reasoning.encrypted_content""# => {}
        other => {
            let more = format!(" with {}", shortened(other));
            outcome = Err(refusal(CallErrorKind::Refused, "include", &more));
        }
    });
    outcome
}
