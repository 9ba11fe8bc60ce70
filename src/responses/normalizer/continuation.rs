//! What it takes of a stream for a later generation to go on from it.

use super::{Normalizer, seam::Seam, streamed_item::StreamedItem};
use crate::responses::{item::Item, part::Channel, prefix::Prefix};

impl Normalizer {
    /// Says whether the next generation's function calls are to be sent only as it concludes.
    pub fn hold_calls(&mut self, holds: bool) {
        self.held_calls = holds.then(Box::default);
    }

    /// About how many bytes of calls it has kept back.
    pub fn held_size(&self) -> usize {
        self.held_calls.as_ref().map_or(0, |it| it.size())
    }

    /// Whether a server could be given the items so far: reasoning and then a message, both unspoilt.
    pub fn can_be_continued(&self) -> bool {
        let kinds = Vec::from_iter(self.items.iter().take(3).map(|it| it.item.kind.as_str()));
        let is_plain = matches!(
            kinds[..],
            [] | ["reasoning"] | ["message"] | ["reasoning", "message"]
        );
        is_plain && !self.has_refusal() && !self.has_restarted()
    }

    /// The text so far.
    pub fn prefix(&self) -> Prefix {
        let text = |channel| self.items.iter().map(|it| it.text(channel)).collect();
        let items = self.items.iter().map(|it| it.assembled("incomplete"));
        Prefix {
            items: items.filter(Item::has_text).collect(),
            reasoning: text(Channel::Reasoning),
            answer: text(Channel::Answer),
            deltas: self.items.iter().map(|it| it.deltas).sum(),
        }
    }

    /// The bytes in that text.
    pub fn text_size(&self) -> usize {
        self.items.iter().map(StreamedItem::text_size).sum()
    }

    /// Drops all that a lost generation has said and readers have not been sent.
    pub fn abandon_generation(&mut self) {
        (self.seam, self.held_calls) = (None, None);
    }

    /// Takes what follows as the rest of the items so far.
    pub fn begin_continuation(&mut self, is_trusted: bool) {
        self.seam = Some(Seam::after(&self.items, is_trusted).into());
    }

    /// Whether the continuation has begun the answer again. None of that has gone out.
    pub fn has_restarted(&self) -> bool {
        self.seam.as_ref().is_some_and(|it| it.has_restarted)
    }
}
