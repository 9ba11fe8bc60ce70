//! An edit to some of a history's items, made on their way to an upstream. These are stored.

use std::{fmt, ops::Range};

use serde::{Deserialize, Serialize};

/// One way to make items acceptable. [`edit.rs`](super::edit) carries them out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Edit {
    /// Gives a function call whose arguments are no JSON an empty object instead.
    BrokenArguments,
    /// Removes the member at this path from the items of this type.
    Field {
        /// The items' type.
        item_type: String,
        /// Names, without the indexes of any arrays between them.
        path: Vec<String>,
    },
    /// Shortens call ids that are long or have unusual characters.
    CallIds,
    /// Leaves out reasoning that the upstream would have to look up.
    BareReasoning,
    /// Leaves out what names a container, which expires.
    Containers,
    /// Leaves out images and files that the upstream would have to fetch.
    Links,
    /// Leaves out all reasoning.
    Reasoning,
    /// Leaves out compaction items. The items that they sum up are sent again.
    Compaction,
    /// Removes the upstream's ids, and with them the items that are nothing without one.
    ItemIds,
    /// Puts in words, or leaves out, all items but messages, reasoning and function calls.
    OtherItems,
    /// Leaves out all images, files and audio.
    Media,
    /// Keeps only words: what was said, called and answered.
    PlainText,
}

/// An edit, and the items that get it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repair {
    /// What is done.
    pub edit: Edit,
    /// Indexes into the history.
    pub items: Range<u64>,
    /// Whether the session's later turns start from it.
    pub is_lasting: bool,
}

impl Repair {
    /// What needs no refusal first, in a history of `length` items whose first `foreign` are another upstream's.
    pub(super) fn standing(foreign: u64, length: u64) -> impl Iterator<Item = Self> {
        // llama.cpp answers broken arguments with a 500, which behind a gateway cannot be tried again.
        let edits = [
            (Edit::BrokenArguments, length),
            (Edit::Reasoning, foreign),
            (Edit::Compaction, foreign),
            (Edit::Containers, foreign),
            (Edit::ItemIds, foreign),
        ];
        edits.into_iter().map(|(edit, end)| Self {
            edit,
            items: 0..end,
            is_lasting: false,
        })
    }
}

impl Edit {
    /// Whether it is about what a server understands, and so holds for later items too.
    pub(super) fn covers_later_items(&self) -> bool {
        matches!(self, Self::Field { .. } | Self::CallIds | Self::OtherItems)
    }
}

impl fmt::Display for Repair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.items {
            Range { end: u64::MAX, .. } => write!(f, "all items: "),
            Range { start, end } if start + 1 >= end => write!(f, "item {start}: "),
            Range { start, end } => write!(f, "items {start} to {}: ", end - 1),
        }?;
        f.write_str(match &self.edit {
            Edit::Field { item_type, path } => {
                return write!(f, "`{}` left out of each {item_type}", path.join("."));
            }
            Edit::BrokenArguments => "arguments that are no JSON left out",
            Edit::CallIds => "call ids shortened",
            Edit::BareReasoning => "reasoning that is only an id left out",
            Edit::Containers => "containers left out",
            Edit::Links => "linked images and files left out",
            Edit::Reasoning => "reasoning left out",
            Edit::Compaction => "compaction left out",
            Edit::ItemIds => "item ids and hosted tool calls left out",
            Edit::OtherItems => "unusual kinds of item sent as text or left out",
            Edit::Media => "images, files and audio left out",
            Edit::PlainText => "sent as plain text",
        })
    }
}
