//! The one place where a server's stream is made regular.
//!
//! Whatever comes in, this holds of what goes out:
//!
//! - Items are numbered from 0 in the order in which they are added, and so are an item's parts.
//! - An item or a part is added before it grows, and is done once. Only a response that breaks off
//!   leaves one open, and only a server that contradicts a finished item has it revised.
//! - All text, and a function's arguments, come in deltas, once, whether the server streamed
//!   them or only listed them at the end.

mod arguments;
mod continuation;
mod held_calls;
mod items;
mod regular;
mod rounds;
mod seam;
mod streamed_item;

#[cfg(test)]
mod tests;

use std::collections::HashMap;

use serde_json::value::RawValue;

pub use self::regular::Regular;
use self::{
    held_calls::HeldCalls,
    items::{Items, item_for},
    regular::Sink,
    seam::Seam,
    streamed_item::StreamedItem,
};
use super::{
    call::Call,
    event::{Address, Change, Event, EventKind, OutputEvent},
    item::Item,
    object::Object,
    part::{Channel, TextKind},
    snapshot::Status,
};

const MCP_ARGUMENTS_DONE: &str = "response.mcp_call_arguments.done";

/// Turns the output events of a run's generations into one regular stream.
#[derive(Default)]
pub struct Normalizer {
    /// The finished items of the rounds that have ended, with their indexes.
    earlier: Vec<(u32, Item)>,
    items: Items,
    /// Present while the generation continues an earlier one.
    seam: Option<Box<Seam>>,
    /// Present while the generation may be continued by a later one, or may call the service's own tools.
    held_calls: Option<Box<HeldCalls>>,
}

/// How a final response relates to what was streamed.
#[derive(Default)]
pub struct Conclusion {
    /// Whether it contradicts some of that, or leaves out something that it should have confirmed.
    pub has_diverged: bool,
    /// Its `output`, in which an item that equals its finished one is only that item's index.
    pub output: Vec<Box<RawValue>>,
}

impl Normalizer {
    /// How many items the present generation has.
    pub fn item_count(&self) -> usize {
        self.items.len()
    }

    /// The items that are done, with their indexes.
    pub fn finished_items(&self) -> impl Iterator<Item = (u32, &Item)> {
        let done = self.items.iter().filter(|it| it.is_done);
        let earlier = self.earlier.iter().map(|(index, item)| (*index, item));
        earlier.chain(done.map(|it| (it.index, &it.item)))
    }

    /// All items with their indexes. One that is not done has its text so far, and `status`.
    pub fn items(&self, status: &str) -> impl Iterator<Item = (u32, Item)> {
        self.items.iter().map(move |it| match it.is_done {
            true => (it.index, it.item.clone()),
            false => (it.index, it.assembled(status)),
        })
    }

    /// The type of the item with this index.
    pub fn item_type(&self, index: u32) -> Option<&str> {
        let found = self.items.iter().rfind(|it| it.index == index)?;
        Some(&found.item.kind)
    }

    /// The messages that are not done, with the text that they have so far.
    pub fn cut_messages(&self) -> impl Iterator<Item = (u32, Item)> {
        let open = (self.items.iter()).filter(|it| !it.is_done && it.item.kind == "message");
        open.map(|it| (it.index, it.assembled("incomplete")))
    }

    /// Whether any of an answer has been sent, white space aside.
    pub fn has_answer(&self) -> bool {
        (self.items.iter()).any(|it| !it.text(Channel::Answer).trim().is_empty())
    }

    /// Whether the model has refused.
    pub fn has_refusal(&self) -> bool {
        (self.items.iter()).any(|it| !it.text(Channel::Refusal).is_empty())
    }

    /// Frees the memory of a finished item such as an image, and says whether it could.
    pub fn drop_json(&mut self, index: u32) -> bool {
        let found = self.items.iter_mut().rfind(|it| it.index == index);
        found.is_some_and(StreamedItem::drop_json)
    }

    /// Forgets a generation that gave no output. The next one's indexes go on from its own.
    pub fn begin_generation(&mut self) {
        self.items.clear();
        self.seam = None;
    }

    /// Takes the generation's next event.
    pub fn push(&mut self, event: OutputEvent, sink: Sink) {
        let mut event = Some(event);
        if let Some(calls) = &mut self.held_calls {
            event = event.and_then(|it| calls.keep(it));
        }
        if let Some(seam) = &mut self.seam {
            event = event.and_then(|it| seam.join(it, &mut self.items, sink));
        }
        if let Some(event) = event {
            self.place(event, sink);
        }
    }

    fn place(&mut self, event: OutputEvent, sink: Sink) {
        let OutputEvent {
            at,
            change,
            mut members,
        } = event;
        match change {
            Change::ItemAdded(item) => {
                let named = self.items.find_named(&at, Some(&item.kind));
                let is_repeated = named.map(|it| &self.items[it]).is_some_and(|it| {
                    it.may_be_called(&at.item_id) && !(it.is_done && at.item_id.is_empty())
                });
                if !is_repeated {
                    self.items.add(&at, *item, Some(members), sink);
                }
            }
            Change::Delta(kind, text) => {
                let item = match self.items.find(&at, Some(kind.item_type())) {
                    Some(position) => &mut self.items[position],
                    None if text.is_empty() => return,
                    None => self.items.add(&at, item_for(kind, &at.item_id), None, sink),
                };
                // A finished item was sent whole, so a late delta would repeat some of it.
                if !item.is_done {
                    item.extend(kind, at.part_index, text, members, sink);
                }
            }
            // A part without an item is dropped, and announced again by its first delta.
            Change::Part(kind, stage, text) => {
                if let Some(position) = self.items.find(&at, Some(kind.item_type()))
                    && let item = &mut self.items[position]
                    && !item.is_done
                {
                    item.advance_part(kind, at.part_index, stage, &text, members, sink);
                }
            }
            Change::ItemDone(item) => {
                let streamed = match self.items.find(&at, Some(&item.kind)) {
                    Some(position) => &mut self.items[position],
                    None => self.items.add(&at, (*item).clone(), None, sink),
                };
                streamed.finish(*item, members, sink);
            }
            // Arguments without an open call are dropped, and sent when the call is done.
            Change::Arguments(stage, text) => {
                if let Some(position) = self.items.find(&at, Some("function_call")) {
                    self.items[position].advance_arguments(stage, &text, members, sink);
                }
            }
            Change::Other => {
                let names_item = at.output_index.is_some() || !at.item_id.is_empty();
                let found = self
                    .items
                    .find_named(&at, None)
                    .or_else(|| self.items.find(&at, None));
                match found.filter(|_| names_item) {
                    Some(position) => self.items[position].forward(members, sink),
                    None => {
                        // The index would point to no item, or later to the wrong one.
                        members.remove("output_index");
                        sink(Regular::Other {
                            members,
                            upstream_index: None,
                        });
                    }
                }
            }
        }
    }

    /// Takes the `output` of a response that has ended in `status`, and sends whatever the stream lacked.
    ///
    /// `was_streamed` says that every event before it has been [pushed](Self::push).
    pub fn conclude(
        &mut self,
        status: Status,
        mut output: Vec<Item>,
        was_streamed: bool,
        sink: Sink,
    ) -> Conclusion {
        if let Some(seam) = &mut self.seam {
            seam.conclude(status, &mut output, &mut self.items, sink);
        }
        if self.seam.as_ref().is_some_and(|it| it.has_restarted) {
            return Conclusion::default();
        }
        for event in self.held_calls.take().unwrap_or_default().release() {
            self.place(event, sink);
        }
        // Some servers leave the output out of the last event, having streamed all of it.
        let trusts_stream = was_streamed && output.is_empty();
        let is_unconfirmed = !was_streamed && output.is_empty() && !self.items.is_empty();
        let mut listed = Vec::with_capacity(output.len());
        for (found, item) in self.items.pair_with(&output).into_iter().zip(output) {
            let streamed = match found {
                Some(position) => &mut self.items[position],
                None => self
                    .items
                    .add(&Address::default(), item.clone(), None, sink),
            };
            streamed.finish(item.clone(), Object::default(), sink);
            let json = if streamed.is_same_as(&item) {
                streamed.index.to_string()
            } else {
                item.json
            };
            listed.push(RawValue::from_string(json).unwrap_or_default());
        }
        let mut has_diverged = self.items.iter().any(StreamedItem::has_diverged)
            || self.seam.as_ref().is_some_and(|it| it.has_diverged);
        if matches!(status, Status::Completed | Status::Incomplete) {
            let are_whole = self.finish_unlisted(status, trusts_stream, sink);
            has_diverged |= status == Status::Completed && (is_unconfirmed || !are_whole);
        }
        Conclusion {
            has_diverged,
            output: listed,
        }
    }

    /// Takes note of a delta that is in the journal already.
    pub fn restore_delta(
        &mut self,
        output_index: u32,
        part_index: u32,
        kind: TextKind,
        text: &str,
    ) {
        let item = self.items.restored(output_index, || item_for(kind, ""));
        item.restore_text(kind, part_index, text);
    }

    /// Takes note of a finished item that is in the journal already.
    pub fn restore_item(&mut self, output_index: u32, item: Item) {
        let streamed = self.items.restored(output_index, Item::default);
        (streamed.item, streamed.is_done) = (item, true);
    }

    /// Takes note of another event that is in the journal already.
    pub fn restore_event(&mut self, json: &str, upstream_index: Option<u32>) {
        let Ok(Some(Event {
            kind: EventKind::Output(event),
            ..
        })) = Event::parse(json)
        else {
            return;
        };
        match (event.at.output_index, event.change) {
            (Some(index), Change::ItemAdded(item)) => {
                self.items.restored(index, || *item).upstream_index =
                    upstream_index.unwrap_or(index);
            }
            (Some(index), Change::Part(kind, stage, _)) => {
                let item = self.items.restored(index, || item_for(kind, ""));
                item.restore_stage(kind, event.at.part_index, stage);
            }
            (Some(index), Change::Arguments(stage, text)) => {
                let item = self.items.restored(index, Item::default);
                item.advance_arguments(stage, &text, Object::default(), &mut |_| {});
            }
            (Some(index), Change::Other) if event.members.text("type") == MCP_ARGUMENTS_DONE => {
                let streamed = self.items.restored(index, Item::default);
                if let Some(arguments) =
                    event.members.get("arguments").filter(|_| !streamed.is_done)
                {
                    streamed.item = streamed.item.edited(|it| it.set("arguments", arguments));
                }
            }
            _ => {}
        }
    }

    /// Ends the items that the upstream neither finished nor listed, with what was streamed of
    /// them. Returns whether that is certain to be all of each.
    fn finish_unlisted(&mut self, status: Status, trusts_stream: bool, sink: Sink) -> bool {
        let last_with_index: HashMap<_, _> =
            (self.items.iter().map(|it| (it.upstream_index, it.index))).collect();
        let mut are_whole = true;
        for streamed in self.items.iter_mut().filter(|it| !it.is_done) {
            let index_was_reused =
                last_with_index.get(&streamed.upstream_index) != Some(&streamed.index);
            let has_answer = !streamed.text(Channel::Answer).trim().is_empty();
            let is_call = Call::asked_by(&streamed.item).is_some();
            let is_whole = !is_call && (trusts_stream || index_was_reused || !has_answer);
            are_whole &= is_whole;
            let is_complete = status == Status::Completed && is_whole && has_answer;
            let item = streamed.assembled(if is_complete {
                "completed"
            } else {
                "incomplete"
            });
            streamed.finish(item, Object::default(), sink);
        }
        are_whole
    }
}
