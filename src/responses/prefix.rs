//! What a cut answer has said so far, from which another generation is to go on.

use super::item::Item;

/// A delta with more bytes than this, on average, has several tokens.
const LONGEST_TOKEN: usize = 8;
const BYTES_PER_TOKEN: usize = 4;

/// The stored part of an answer.
#[derive(Clone, Debug, Default)]
pub struct Prefix {
    /// Its reasoning and then its message, as far as they have any text.
    pub items: Vec<Item>,
    /// The text of that reasoning.
    pub reasoning: String,
    /// The text of that message.
    pub answer: String,
    /// How many deltas have brought those.
    pub deltas: usize,
}

impl Prefix {
    /// The bytes in its text.
    pub fn size(&self) -> usize {
        self.reasoning.len() + self.answer.len()
    }

    /// Whether the cut is in the reasoning.
    pub fn is_only_reasoning(&self) -> bool {
        self.answer.is_empty() && !self.reasoning.is_empty()
    }

    /// About how many tokens it has. Local servers send one in each delta.
    pub fn estimated_tokens(&self) -> u64 {
        match self.size() <= self.deltas * LONGEST_TOKEN {
            true => self.deltas as u64,
            false => self.size().div_ceil(BYTES_PER_TOKEN) as u64,
        }
    }
}
