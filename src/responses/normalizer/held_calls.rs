//! Keeping function calls back until their generation is over.
//!
//! No server continues half a call, and one that is written anew may differ. So where an answer
//! may be continued, readers get a call only once it can no longer be cut.

use std::mem;

use crate::responses::event::{Change, OutputEvent};

#[derive(Default)]
pub struct HeldCalls {
    events: Vec<OutputEvent>,
    size: usize,
}

impl HeldCalls {
    /// Keeps an event that is about a function call, and gives any other back.
    pub fn keep(&mut self, event: OutputEvent) -> Option<OutputEvent> {
        match &event.change {
            Change::Arguments(..) => {}
            Change::ItemAdded(item) | Change::ItemDone(item) if item.kind == "function_call" => {}
            _ => return Some(event),
        }
        let members = event.members.values().map(|value| value.get().len());
        self.size += size_of::<OutputEvent>() + members.sum::<usize>();
        self.events.push(event);
        None
    }

    /// About how many bytes it keeps.
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn release(&mut self) -> Vec<OutputEvent> {
        mem::take(self).events
    }
}
