//! A Response object: one generation as it stands.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};
use serde_json::{json, value::RawValue};

use super::{
    error::ApiError,
    item::Item,
    json::{Malformed, lenient, object, short},
    object::Object,
    secrets::Secrets,
};

const MAX_OVERSHOOT: u64 = 8;

/// The members of a Response that repeat its request or its output.
const ECHOES: &[&str] = &[
    "background",
    "background_options",
    "context_management",
    "conversation",
    "frequency_penalty",
    "include",
    "input",
    "instructions",
    "max_output_tokens",
    "max_tool_calls",
    "metadata",
    "output",
    "output_text",
    "parallel_tool_calls",
    "presence_penalty",
    "previous_response_id",
    "prompt",
    "prompt_cache_key",
    "prompt_cache_options",
    "prompt_cache_retention",
    "reasoning",
    "safety_identifier",
    "store",
    "stream",
    "stream_options",
    "temperature",
    "text",
    "tool_choice",
    "tools",
    "top_logprobs",
    "top_p",
    "truncation",
    "user",
];

/// Whether `name` is a field of a request that says how to answer, and not what was said.
pub fn is_setting(name: &str) -> bool {
    // Azure calls the input `prompt` when it blames it.
    name == "model" || (ECHOES.contains(&name) && !matches!(name, "input" | "output" | "prompt"))
}

/// Where a generation stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[allow(missing_docs)]
pub enum Status {
    Queued,
    InProgress,
    Completed,
    Incomplete,
    Failed,
    Cancelled,
}

impl Status {
    pub(super) fn parse(name: &str) -> Option<Self> {
        Some(match name {
            "queued" => Self::Queued,
            "in_progress" => Self::InProgress,
            "completed" => Self::Completed,
            "incomplete" => Self::Incomplete,
            "failed" => Self::Failed,
            "cancelled" | "canceled" => Self::Cancelled,
            _ => return None,
        })
    }

    /// Whether the generation is over.
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Queued | Self::InProgress)
    }
}

/// A Response, less what it echoes of the request: that can hold instructions and credentials.
#[derive(Clone, Debug)]
pub struct Snapshot {
    /// The upstream's id for the generation. Empty if it sent none.
    pub id: String,
    /// Where the generation stands.
    pub status: Status,
    /// The model that the upstream chose.
    pub model: String,
    /// Whether it says that it is in background mode. `true` proves nothing, but `false` can be believed.
    pub background: Option<bool>,
    /// All output, once the status is final.
    pub output: Vec<Item>,
    /// What the generation cost, if the upstream said.
    pub usage: Option<Usage>,
    /// Why it failed.
    pub error: Option<ApiError>,
    /// Why it is incomplete.
    pub incomplete_reason: String,
    /// Whether one of Azure's content filters blocked it.
    pub filtered: bool,
    /// Once the status is final, all its members but the echo and the output, as a JSON object.
    pub details: String,
    /// How many tokens the server's context holds, if the server does not say when that is full.
    pub context_size: Option<u64>,
}

/// Token counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Usage {
    pub input_tokens: u64,
    pub cached_input_tokens: u64,
    pub output_tokens: u64,
    pub reasoning_tokens: u64,
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        for (total, more) in [
            (&mut self.input_tokens, other.input_tokens),
            (&mut self.cached_input_tokens, other.cached_input_tokens),
            (&mut self.output_tokens, other.output_tokens),
            (&mut self.reasoning_tokens, other.reasoning_tokens),
        ] {
            *total = total.saturating_add(more);
        }
    }
}

impl Snapshot {
    /// Parses the body of a create or a poll.
    pub fn parse(json: &str) -> Result<Self, Malformed> {
        Self::parse_announced(json, None)
    }

    /// Parses the body of a create. Some servers answer 200 with nothing but an error.
    pub fn parse_created(json: &str) -> Result<Self, Malformed> {
        let wire: Wire = object(json)?;
        let has_failed = wire.error.and_then(ApiError::from_member).is_some();
        Self::from_wire(wire, json, has_failed.then_some(Status::Failed))
    }

    /// Parses a Response that came in an event named after the status `announced`.
    pub(super) fn parse_announced(
        json: &str,
        announced: Option<Status>,
    ) -> Result<Self, Malformed> {
        Self::from_wire(object(json)?, json, announced)
    }

    /// `wire` is what has been parsed of `json`.
    fn from_wire(wire: Wire, json: &str, announced: Option<Status>) -> Result<Self, Malformed> {
        // A cancelled stream can end in `response.failed`, so a final status outranks the name.
        let status = match (Status::parse(&wire.status), announced) {
            (Some(stated), Some(named)) if named.is_final() && !stated.is_final() => named,
            (Some(status), _) | (None, Some(status)) => status,
            (None, None) if wire.id.is_empty() => return Err(Malformed),
            (None, None) => Status::InProgress,
        };
        let error = wire.error.and_then(ApiError::from_member);
        let has_only_error =
            status == Status::Completed && wire.output.is_empty() && error.is_some();
        let status = if has_only_error {
            Status::Failed
        } else {
            status
        };
        let (mut output, mut details) = (Vec::new(), String::new());
        if status.is_final() {
            let items = wire
                .output
                .iter()
                .map(|item| Item::parse_output(item.get()));
            output = items.collect::<Result<_, _>>()?;
            let mut members = Object::parse(json)?;
            members.retain(|name, _| !ECHOES.contains(&name));
            details = members.to_json();
        }
        // Ollama echoes the flag. A response that starts at once and is not stored belies it.
        let starts_at_once = announced == Some(Status::Queued) && status == Status::InProgress;
        let is_foreground = starts_at_once && wire.store == Some(false);
        Ok(Self {
            id: wire.id,
            status,
            model: wire.model,
            background: is_foreground.then_some(false).or(wire.background),
            output,
            usage: wire.usage.map(|usage| Usage {
                input_tokens: usage.input_tokens,
                cached_input_tokens: usage.input_tokens_details.cached_tokens,
                output_tokens: usage.output_tokens,
                reasoning_tokens: usage.output_tokens_details.reasoning_tokens,
            }),
            error,
            incomplete_reason: wire.incomplete_details.reason,
            filtered: wire.content_filters.iter().any(|filter| filter.blocked),
            details,
            context_size: None,
        })
    }

    /// Whether it has used up the server's context.
    pub fn fills_context(&self) -> bool {
        let total = (self.usage).map(|it| it.input_tokens.saturating_add(it.output_tokens));
        self.context_size.is_some_and(|size| total >= Some(size))
    }

    /// Makes it incomplete if it stopped at a token limit. llama.cpp and Ollama call that completed.
    pub fn mark_if_cut(&mut self, max_output_tokens: Option<u64>) {
        let usage = self.usage.unwrap_or_default();
        // Some servers count reasoning as output, but not against the limit.
        let visible_tokens = usage.output_tokens.saturating_sub(usage.reasoning_tokens);
        // A server may overshoot by a few tokens. One that is far past the limit has ignored it.
        let is_near = |limit: u64| {
            visible_tokens
                .checked_sub(limit)
                .is_some_and(|over| over <= MAX_OVERSHOOT)
        };
        let is_reached = |limit| limit > 0 && (usage.output_tokens == limit || is_near(limit));
        let is_at_limit = max_output_tokens.is_some_and(is_reached);
        if self.status == Status::Completed && (is_at_limit || self.fills_context()) {
            (self.status, self.incomplete_reason) =
                (Status::Incomplete, "max_output_tokens".into());
            self.details = (Object::parse(&self.details).unwrap_or_default())
                .with("status", "incomplete")
                .with(
                    "incomplete_details",
                    json!({"reason": self.incomplete_reason}),
                )
                .to_json();
        }
    }

    /// Adds what an `error` event said of its failure.
    pub fn explain(&mut self, cause: &ApiError) {
        match &mut self.error {
            Some(error) => error.merge(cause),
            None => self.error = Some(cause.clone()),
        }
    }

    /// Replaces each of `secrets` wherever an error may quote it.
    pub fn redact(&mut self, secrets: &Secrets) {
        if let Some(details) = secrets.redacted_json(&self.details) {
            self.details = details.to_string();
        }
        secrets.redact_text(&mut self.incomplete_reason);
        (self.output.iter_mut()).for_each(|item| secrets.redact_item(item));
        if let Some(error) = &mut self.error {
            error.redact(secrets);
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire<'a> {
    #[serde(deserialize_with = "short")]
    id: String,
    #[serde(deserialize_with = "short")]
    status: String,
    #[serde(deserialize_with = "short")]
    model: String,
    #[serde(deserialize_with = "lenient")]
    background: Option<bool>,
    #[serde(deserialize_with = "lenient")]
    store: Option<bool>,
    #[serde(borrow, deserialize_with = "lenient")]
    output: Vec<&'a RawValue>,
    #[serde(deserialize_with = "lenient")]
    usage: Option<WireUsage>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
    #[serde(deserialize_with = "lenient")]
    incomplete_details: IncompleteDetails,
    #[serde(deserialize_with = "lenient")]
    content_filters: Vec<ContentFilter>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireUsage {
    #[serde(deserialize_with = "lenient")]
    input_tokens: u64,
    #[serde(deserialize_with = "lenient")]
    input_tokens_details: TokenDetails,
    #[serde(deserialize_with = "lenient")]
    output_tokens: u64,
    #[serde(deserialize_with = "lenient")]
    output_tokens_details: TokenDetails,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TokenDetails {
    #[serde(deserialize_with = "lenient")]
    cached_tokens: u64,
    #[serde(deserialize_with = "lenient")]
    reasoning_tokens: u64,
}

#[derive(Default, Deserialize)]
struct IncompleteDetails {
    #[serde(deserialize_with = "short")]
    reason: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContentFilter {
    blocked: bool,
}
