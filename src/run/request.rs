//! What a run asks of the model.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::damaged::Damaged;
use crate::responses::Item;

/// A run's request with every default filled in, so that a later change to the configuration
/// leaves the run as it was asked for. It can hold tool credentials, and so has no `Debug`.
#[derive(Serialize, Deserialize)]
pub struct Request<'a> {
    /// What a response repeats of it: the caller's own settings, less their credentials.
    #[serde(borrow, default)]
    pub echo: Option<&'a RawValue>,
    /// How the model is asked.
    pub settings: Settings,
    /// Responses input items, without the history.
    #[serde(borrow)]
    pub input: Vec<&'a RawValue>,
}

impl<'a> Request<'a> {
    /// Where in a stored request the echo begins. It comes first, so that it can be read alone.
    pub const ECHO_OFFSET: u64 = r#"{"echo":"#.len() as u64;

    /// Parses a stored request.
    pub fn decode(json: &'a [u8]) -> Result<Self, Damaged> {
        serde_json::from_slice(json).map_err(|_| Damaged("request"))
    }

    /// Its input, parsed.
    pub fn items(&self) -> Result<Vec<Item>, Damaged> {
        let items = self.input.iter().map(|json| Item::parse(json.get()));
        items
            .collect::<Result<_, _>>()
            .map_err(|_| Damaged("request"))
    }
}

/// The part of a request that an answering run inherits.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    /// The upstream's name.
    pub upstream: String,
    /// The agent's name, or empty.
    pub agent: String,
    /// Empty leaves the choice to the upstream.
    pub model: String,
    /// Whether a caller named the model, as opposed to an agent or an upstream.
    #[serde(default)]
    pub is_model_named: bool,
    /// Empty for none.
    pub instructions: String,
    /// Further request fields, as a JSON object.
    pub options_json: String,
    /// Whether the tools among those are the agent's and some that a caller added.
    #[serde(default)]
    pub has_extra_tools: bool,
    /// Whether to ask for background mode.
    pub background: bool,
}
