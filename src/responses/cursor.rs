//! How far a response's stream has been read.

use super::event::{Event, Position};

/// The number of the first event not yet read, or `None` once the server has sent an event
/// without a number: no replay could then be joined to what came before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cursor(pub Option<u64>);

impl Cursor {
    /// Before the first event.
    pub const START: Self = Self(Some(0));

    /// The number of the last event that was read, if one was and events have numbers.
    pub fn last_read(self) -> Option<u64> {
        self.0?.checked_sub(1)
    }

    /// Whether `event` has been read before. The final event never counts as such, so that a run
    /// ends even on a server that gives every event the same number.
    pub fn has_passed(self, event: &Event) -> bool {
        matches!((self.0, event.position), (Some(next), Position::At(number)) if number < next)
            && !event.is_final()
    }

    /// Whether `event` is certain to be the very next one.
    pub fn is_just_before(self, event: &Event) -> bool {
        self.0.map(Position::At) == Some(event.position)
    }

    /// Whether `event` is numbered, and the last that was read.
    pub fn is_just_after(self, event: &Event) -> bool {
        self.last_read().map(Position::At) == Some(event.position)
    }

    /// Moves past `event`. Gaps are fine, since keepalives may use up numbers.
    pub fn advance(&mut self, event: &Event) {
        self.0 = match event.position {
            Position::At(number) => self.0.and(number.checked_add(1)),
            Position::Unnumbered => None,
            Position::Aside => self.0,
        };
    }
}
