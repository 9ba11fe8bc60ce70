//! The ids that callers of the Responses API know items by.
//!
//! An upstream's own ids may be missing, may change in mid-stream, and say nothing of whose an item
//! is. These follow from the item's run and its place there, as in `msg_<run>_o0`.

use std::str::FromStr;

use crate::run::id::{InvalidId, RunId};

/// How OpenAI begins the id of each type of item. It refuses an item whose id begins otherwise.
const PREFIXES: [(&str, &str); 20] = [
    ("", "msg"),
    ("message", "msg"),
    ("reasoning", "rs"),
    ("function_call", "fc"),
    ("function_call_output", "fco"),
    ("custom_tool_call", "ctc"),
    ("custom_tool_call_output", "ctco"),
    ("web_search_call", "ws"),
    ("file_search_call", "fs"),
    ("code_interpreter_call", "ci"),
    ("image_generation_call", "ig"),
    ("computer_call", "cu"),
    ("mcp_call", "mcp"),
    ("mcp_list_tools", "mcpl"),
    ("mcp_approval_request", "mcpr"),
    ("local_shell_call", "lsh"),
    ("shell_call", "sh"),
    ("shell_call_output", "sho"),
    ("apply_patch_call", "apc"),
    ("compaction", "cmp"),
];

/// One item of a run, or of a turn that a caller added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct ItemId {
    pub run: RunId,
    pub place: Place,
}

/// Where in its run an item is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Place {
    /// At this position of the input.
    Input(u64),
    /// At this index of the output.
    Output(u32),
}

impl ItemId {
    /// The id as it is written for an item of this type.
    pub fn named_for(self, item_type: &str) -> String {
        let known = PREFIXES.iter().find(|(name, _)| *name == item_type);
        let prefix = known.map_or("item", |(_, prefix)| prefix);
        let run = hex::encode(self.run.0);
        match self.place {
            Place::Input(position) => format!("{prefix}_{run}_i{position}"),
            Place::Output(index) => format!("{prefix}_{run}_o{index}"),
        }
    }
}

impl FromStr for ItemId {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        let (_prefix, rest) = text.split_once('_').ok_or(InvalidId)?;
        let (run, place) = rest.split_once('_').ok_or(InvalidId)?;
        let place = match place.split_at_checked(1) {
            Some(("i", position)) => position.parse().map(Place::Input),
            Some(("o", index)) => index.parse().map(Place::Output),
            _ => return Err(InvalidId),
        };
        Ok(Self {
            run: RunId(hex::FromHex::from_hex(run).map_err(|_| InvalidId)?),
            place: place.map_err(|_| InvalidId)?,
        })
    }
}
