//! One chunk of a stream, or a whole completion, in the dialects that servers have.

use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use crate::responses::lenient;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Chunk<'a> {
    #[serde(deserialize_with = "lenient")]
    pub id: String,
    #[serde(deserialize_with = "lenient")]
    pub model: String,
    #[serde(borrow)]
    pub choices: Option<Vec<Choice<'a>>>,
    #[serde(borrow)]
    pub error: Option<&'a RawValue>,
    usage: Value,
    x_groq: Value,
    #[serde(borrow)]
    pub service_tier: Option<&'a RawValue>,
    #[serde(borrow)]
    pub timings: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Choice<'a> {
    pub delta: Option<Delta>,
    /// What a whole completion has in the place of a delta.
    pub message: Option<Delta>,
    #[serde(deserialize_with = "lenient")]
    pub finish_reason: String,
    #[serde(borrow)]
    pub error: Option<&'a RawValue>,
    pub logprobs: Value,
}

/// A member of another type would be lost text, so only the reasoning is read leniently.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Delta {
    pub content: Option<Content>,
    pub refusal: Option<String>,
    #[serde(deserialize_with = "lenient")]
    pub reasoning_content: String,
    #[serde(deserialize_with = "lenient")]
    pub reasoning: String,
    #[serde(deserialize_with = "lenient")]
    pub reasoning_details: Vec<Value>,
    #[serde(deserialize_with = "lenient")]
    pub annotations: Vec<Value>,
    pub tool_calls: Option<Vec<CallDelta>>,
    pub function_call: Option<Function>,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Content {
    Text(String),
    /// Mistral's, of which some hold reasoning.
    Parts(Vec<Value>),
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct CallDelta {
    #[serde(deserialize_with = "lenient")]
    pub index: Option<u32>,
    #[serde(deserialize_with = "lenient")]
    pub id: String,
    pub function: Option<Function>,
    /// Gemini refuses a later request that lacks the signature in this.
    pub extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Function {
    pub name: Option<String>,
    /// Text, or on some servers the object itself.
    arguments: Option<Box<RawValue>>,
}

impl Chunk<'_> {
    /// Its usage, if it has any, as a Response has that.
    pub fn usage(&self) -> Option<Value> {
        let usages = [&self.usage, &self.x_groq["usage"]];
        let usage = usages.into_iter().find(|it| it["prompt_tokens"].is_u64())?;
        let count = |pointer| usage.pointer(pointer).and_then(Value::as_u64);
        let cached =
            count("/prompt_tokens_details/cached_tokens").or(count("/prompt_cache_hit_tokens"));
        let (input, output) = (count("/prompt_tokens")?, count("/completion_tokens"));
        // xAI and Gemini count reasoning in the total, but not in the completion.
        let output = output.max(count("/total_tokens").and_then(|it| it.checked_sub(input)));
        Some(json!({
            "input_tokens": input,
            "input_tokens_details": {"cached_tokens": cached.unwrap_or(0)},
            "output_tokens": output.unwrap_or(0),
            "output_tokens_details": {
                "reasoning_tokens": count("/completion_tokens_details/reasoning_tokens").unwrap_or(0),
            },
        }))
    }
}

impl Function {
    pub fn arguments(&self) -> String {
        let json = self.arguments.as_deref().map_or(r#""""#, RawValue::get);
        serde_json::from_str(json).unwrap_or_else(|_| json.to_owned())
    }
}
