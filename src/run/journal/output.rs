//! A journal folded into what a poll returns.

use std::collections::BTreeMap;

use super::update::{Item, Kind};
use crate::{responses::TextKind, run::token::Token};

/// The answer and the items of the updates added so far.
#[derive(Debug, Default)]
pub struct Output {
    /// What the answer's deltas join to.
    pub text: String,
    /// The latest item for each index, with the position of its update.
    pub items: BTreeMap<u32, (Token, Item)>,
    inline_size: usize,
}

impl Output {
    /// Adds the journal's next update, which is at `position`.
    pub fn add(&mut self, position: Token, update: Kind) {
        match update {
            Kind::Delta(delta) if delta.kind() == TextKind::Answer => {
                self.text.push_str(&delta.text)
            }
            Kind::Item(item) => {
                self.inline_size += item.json.inline.len();
                let replaced = self.items.insert(item.output_index, (position, *item));
                self.inline_size -= replaced.map_or(0, |(_, item)| item.json.inline.len());
            }
            _ => {}
        }
    }

    /// The least number of bytes that a message with all of it takes.
    pub fn size(&self) -> usize {
        self.text.len() + self.inline_size
    }
}
