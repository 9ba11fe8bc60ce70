//! What a run asks of the model.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::journal::Damaged;

/// A run's request with every default filled in, so that a later change to the configuration
/// leaves the run as it was asked for. It can hold tool credentials, and so has no `Debug`.
#[derive(Serialize, Deserialize)]
pub struct Request<'a> {
    /// How the model is asked.
    pub settings: Settings,
    /// Responses input items, without the session's history.
    #[serde(borrow)]
    pub input: Vec<&'a RawValue>,
}

impl<'a> Request<'a> {
    /// Parses a stored request.
    pub fn decode(json: &'a [u8]) -> Result<Self, Damaged> {
        serde_json::from_slice(json).map_err(|_| Damaged("request"))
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
    /// Empty for none.
    pub instructions: String,
    /// Further request fields, as a JSON object.
    pub options_json: String,
    /// Whether to ask for background mode.
    pub background: bool,
}
