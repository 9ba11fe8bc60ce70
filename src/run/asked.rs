//! The little of a request that bears on reading its answer.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::responses::{Item, Object, Options, declares_tools, for_each_element};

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
    /// Whether the answer is to be JSON.
    pub wants_json: bool,
    /// Whether the model is to call no tool.
    pub forbids_tools: bool,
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
        let names = options.get("tools").and_then(custom_names).filter(|names| {
            !has_other_tools && names.iter().map(String::len).sum::<usize>() <= MAX_NAMES_SIZE
        });
        Self {
            max_output_tokens: field("max_output_tokens").parse().ok(),
            include: (include.and_then(|json| serde_json::from_str(json).ok())).unwrap_or_default(),
            custom_tools: names.map_or(CustomTools::Unknown, CustomTools::Named),
            sets_store: options.sets_store(),
            wants_json: wants_json(field("text")).unwrap_or_default(),
            forbids_tools: field("tool_choice") == r#""none""#,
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

fn wants_json(text: &str) -> Option<bool> {
    let text = Object::parse(text).ok()?;
    let format = Object::parse(text.get("format")?.get()).ok()?;
    Some(format.text("type").starts_with("json"))
}

/// The names of the custom tools in a list, unless that is too long or lets the model find more.
fn custom_names(tools: &RawValue) -> Option<BTreeSet<String>> {
    #[derive(Deserialize)]
    struct Tool<'a> {
        #[serde(rename = "type")]
        kind: String,
        name: Option<String>,
        /// Those of a namespace.
        #[serde(borrow)]
        tools: Option<&'a RawValue>,
    }

    let mut names = tools.get().starts_with('[').then(BTreeSet::new);
    for_each_element(tools, |tool| {
        names = names.take().and_then(|mut names| {
            let tool: Tool = serde_json::from_str(tool.get()).ok()?;
            match (tool.kind.as_str(), tool.tools) {
                ("custom", _) => names.extend([tool.name?]),
                ("tool_search", _) => return None,
                (_, Some(inner)) => names.extend(custom_names(inner)?),
                (_, None) => {}
            }
            (names.len() <= MAX_NAMES_SIZE).then_some(names)
        });
    });
    names
}
