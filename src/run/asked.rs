//! The little of a request that bears on reading its answer.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::responses::{Item, Options, declares_tools};

/// The most bytes of names in one list. A longer one is taken as unknown, so that a record stays small.
const MAX_NAMES_SIZE: usize = 8 << 10;
/// With these, the upstream has tools that the request does not list.
const TOOL_SOURCES: [&str; 3] = ["agent", "agent_reference", "prompt"];

/// Kept in the run's record, so that a new owner need not read the request again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Asked {
    /// The request's limit.
    pub max_output_tokens: Option<u64>,
    /// What it wants included in the output. A poll has to ask for that again.
    pub include: Vec<String>,
    /// The custom tools that the caller can run.
    pub custom_tools: CustomTools,
    /// Whether it says itself if the upstream is to keep the response.
    pub sets_store: bool,
}

/// Which calls of custom tools are for the caller. xAI shows its own searches as such calls.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CustomTools {
    /// The request does not list all its tools.
    #[default]
    Unknown,
    /// It does, and these are the names of the custom ones.
    Named(BTreeSet<String>),
}

impl Asked {
    /// Reads a request with these options and input items.
    pub fn new(options: &Options, input: &[String], history_declares_tools: bool) -> Self {
        let field = |name| options.get(name).map_or("null", RawValue::get);
        let include = Some(field("include")).filter(|json| json.len() <= MAX_NAMES_SIZE);
        let has_other_tools = input.iter().any(|json| declares_tools(json))
            || history_declares_tools
            || TOOL_SOURCES.iter().any(|name| options.get(name).is_some());
        let names = custom_names(field("tools")).filter(|names| {
            !has_other_tools && names.iter().map(String::len).sum::<usize>() <= MAX_NAMES_SIZE
        });
        Self {
            max_output_tokens: field("max_output_tokens").parse().ok(),
            include: (include.and_then(|json| serde_json::from_str(json).ok())).unwrap_or_default(),
            custom_tools: names.map_or(CustomTools::Unknown, CustomTools::Named),
            sets_store: options.sets_store(),
        }
    }

    /// Whether `item` looks like a call for the caller, but is one that the upstream has run itself.
    pub fn is_upstreams_call(&self, item: &Item, is_followed_by_answer: bool) -> bool {
        item.kind == "custom_tool_call"
            && item.execution != "client"
            && match &self.custom_tools {
                CustomTools::Named(names) => !names.contains(&item.name),
                CustomTools::Unknown => is_followed_by_answer,
            }
    }
}

/// The names of the custom tools in a list, unless that is missing or lets the model find more.
fn custom_names(tools: &str) -> Option<BTreeSet<String>> {
    #[derive(Deserialize)]
    struct Tool {
        #[serde(rename = "type")]
        kind: String,
        name: Option<String>,
        /// Those of a namespace.
        #[serde(default)]
        tools: Vec<Tool>,
    }

    let (mut unread, mut names) = (
        serde_json::from_str::<Vec<Tool>>(tools).ok()?,
        BTreeSet::new(),
    );
    while let Some(tool) = unread.pop() {
        match tool.kind.as_str() {
            "custom" => names.extend([tool.name?]),
            "tool_search" => return None,
            _ => unread.extend(tool.tools),
        }
    }
    Some(names)
}
