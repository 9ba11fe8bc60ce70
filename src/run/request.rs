//! What a run asks of the model.

use std::{fmt, ops::Range, str::FromStr};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{
    damaged::Damaged,
    fallback::Route,
    id::{InvalidId, RunId},
};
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

    /// Where in a stored request the item at `position` is, if it has one.
    pub fn locate(json: &'a [u8], position: usize) -> Result<Option<Range<u64>>, Damaged> {
        Ok(Self::decode(json)?.input.get(position).map(|item| {
            let start = (item.get().as_ptr().addr() - json.as_ptr().addr()) as u64;
            start..start + item.get().len() as u64
        }))
    }

    /// Its input, parsed.
    pub fn items(&self) -> Result<Vec<Item>, Damaged> {
        let items = self.input.iter().map(|json| Item::parse(json.get()));
        items
            .collect::<Result<_, _>>()
            .map_err(|_| Damaged("request"))
    }
}

/// The blob id of one item of a run's input.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct InputBlobId {
    pub run: RunId,
    pub position: usize,
}

impl fmt::Display for InputBlobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.input.{}", self.run, self.position)
    }
}

impl FromStr for InputBlobId {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        let (run, position) = text.split_once(".input.").ok_or(InvalidId)?;
        Ok(Self {
            run: run.parse()?,
            position: position.parse().map_err(|_| InvalidId)?,
        })
    }
}

/// The blob id of a run's settings, as its description has them.
#[derive(Clone, Copy)]
pub struct SettingsBlobId(pub RunId);

impl fmt::Display for SettingsBlobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.settings", self.0)
    }
}

impl FromStr for SettingsBlobId {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        let run = text.strip_suffix(".settings").ok_or(InvalidId)?;
        run.parse().map(Self)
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

impl Settings {
    /// Where they send a run, unless it falls back.
    pub fn route(&self) -> Route {
        Route {
            upstream: self.upstream.clone(),
            model: self.model.clone(),
        }
    }
}
