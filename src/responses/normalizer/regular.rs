//! The events of a regular stream.

use crate::responses::{item::Item, object::Object, part::TextKind};

/// One event of a regular stream. Its indexes are the [`Normalizer`](super::Normalizer)'s.
#[derive(Debug)]
#[allow(missing_docs)]
pub enum Regular<'a> {
    /// More text for a part.
    Delta {
        output_index: u32,
        part_index: u32,
        kind: TextKind,
        text: String,
        /// The event's other members, such as log probabilities.
        extra: Object<'a>,
    },
    /// An item is complete.
    ItemDone {
        output_index: u32,
        item: &'a Item,
        /// The item was done before, and the upstream has since given it other text.
        is_revision: bool,
        /// The event's other members.
        extra: Object<'a>,
    },
    /// Any other event, whole.
    Other {
        members: Object<'a>,
        /// If this adds an item, the index that the upstream uses for it, where that differs.
        upstream_index: Option<u32>,
    },
}

/// Takes the events of a regular stream, in order.
pub type Sink<'a> = &'a mut dyn FnMut(Regular<'_>);
