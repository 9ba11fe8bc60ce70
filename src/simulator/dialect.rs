//! How other servers depart from OpenAI's.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    HttpError,
    request::{Create, list},
};

/// The kind of server to imitate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Dialect {
    /// Background mode, resume, poll and cancel all work.
    #[default]
    #[serde(rename = "openai")]
    OpenAi,
    /// Ignores `background`, stores nothing, echoes nothing, and sends no sequence numbers or indexes.
    LlamaCpp,
    /// Ignores `background` yet echoes it, stores nothing, and never ends a message before a call.
    Ollama,
    /// Refuses `background`, and stores nothing.
    Vllm,
    /// Refuses `store: true`, ignores `background`, and sends comment lines and `[DONE]`.
    #[serde(rename = "openrouter")]
    OpenRouter,
    /// Refuses `background` together with `stream` or `store: false`, but can be polled.
    LlamaStack,
}

impl Dialect {
    /// Whether a response outlives its connection, which background mode depends on.
    pub(super) fn stores(self) -> bool {
        matches!(self, Self::OpenAi | Self::LlamaStack)
    }

    /// Whether events have `sequence_number`, `output_index` and the like.
    pub(super) fn numbers_events(self) -> bool {
        self != Self::LlamaCpp
    }

    /// Whether a response that stops at its token limit says that it is incomplete.
    pub(super) fn reports_token_limit(self) -> bool {
        !matches!(self, Self::LlamaCpp | Self::Ollama)
    }

    /// The answer to a call about a response that it does not have.
    pub(super) fn not_found(self, id: &str) -> HttpError {
        let error = HttpError::status(404);
        match self {
            Self::LlamaCpp => error.message("File Not Found"),
            Self::Ollama => (error.body("404 page not found")).header("content-type", "text/plain"),
            _ => error.message(format!("Response with id '{id}' not found.")),
        }
    }

    /// Refuses the creates that this kind of server refuses.
    pub(super) fn admit(self, create: &Create) -> Result<(), HttpError> {
        for (index, item) in list(&create.0["input"]).iter().enumerate() {
            self.admit_item(index, item)?;
        }
        let (background, store) = (create.background(), create.store());
        Err(match self {
            Self::Vllm if background => {
                HttpError::invalid("This engine has no store, so it has no background mode.")
                    .param("background")
            }
            Self::OpenRouter if store == Some(true) => {
                HttpError::invalid("This API is stateless: 'store' must be false.")
            }
            Self::LlamaStack if background && create.stream() => {
                HttpError::invalid("'background' and 'stream' cannot both be true.")
            }
            Self::LlamaStack if background && store == Some(false) => {
                HttpError::invalid("'background' requires 'store' to be true.")
            }
            _ => return Ok(()),
        })
    }

    fn admit_item(self, index: usize, item: &Value) -> Result<(), HttpError> {
        let kind = item["type"].as_str().unwrap_or("message");
        let is_known = matches!(
            kind,
            "message" | "reasoning" | "function_call" | "function_call_output"
        );
        let is_json = |text| serde_json::from_str::<Value>(text).is_ok();
        let is_broken = kind == "function_call" && !item["arguments"].as_str().is_some_and(is_json);
        Err(match self {
            Self::LlamaCpp if !is_known => HttpError::invalid("Cannot determine type of 'item'"),
            Self::Ollama if !is_known => HttpError::invalid(format!(
                "input[{index}]: unknown input item type: {}",
                json!(kind)
            )),
            Self::LlamaCpp if is_broken => {
                HttpError::status(500).message("A call's arguments are no JSON.")
            }
            Self::Ollama | Self::Vllm if is_broken => {
                HttpError::invalid("A call's arguments are no JSON.")
            }
            _ => return Ok(()),
        })
    }
}
