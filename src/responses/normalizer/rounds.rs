//! What it takes of a stream to have several generations, with the service's own items between them.

use std::mem;

use super::{Normalizer, regular::Sink};
use crate::responses::{
    event::{Address, Change},
    item::Item,
    object::Object,
};

impl Normalizer {
    /// Takes the function calls that `is_taken` picks out of a generation, whose calls were held back
    /// and whose final `output` is about to be [concluded](Self::conclude). Readers never get them.
    pub fn take_calls(
        &mut self,
        output: &mut Vec<Item>,
        is_taken: impl Fn(&Item) -> bool,
    ) -> Vec<Item> {
        let is_taken = |item: &Item| item.kind == "function_call" && is_taken(item);
        let mut taken: Vec<_> = output.extract_if(.., |it| is_taken(it)).collect();
        let Some(held) = &mut self.held_calls else {
            return taken;
        };
        let (events, is_listed) = (held.release(), !taken.is_empty());
        let has_taken = events.iter().any(|event| {
            matches!(&event.change, Change::ItemAdded(it) | Change::ItemDone(it) if is_taken(it))
        });
        for event in events {
            match &event.change {
                // Some servers list no output in their last event.
                Change::ItemDone(item) if is_taken(item) => {
                    taken.extend((!is_listed).then(|| Item::clone(item)));
                }
                Change::ItemDone(_) => drop(held.keep(event)),
                // A finished call brings its own deltas.
                _ if has_taken || is_listed => {}
                _ => drop(held.keep(event)),
            }
        }
        taken
    }

    /// The index that the next item gets.
    pub fn next_index(&self) -> u32 {
        self.items.next_index()
    }

    /// Adds an item of the service's own, with any `events` that bring its arguments. It stays open until it is [finished](Self::finish_own).
    pub fn add_own(&mut self, item: Item, events: Vec<Object>, sink: Sink) {
        let mut announced = item.clone();
        if !events.is_empty() {
            announced = item.edited(|it| it.set("arguments", ""));
        }
        let streamed = self.items.add(&Address::default(), announced, None, sink);
        streamed.item = item;
        events.into_iter().for_each(|it| streamed.forward(it, sink));
    }

    /// Finishes such an item, after more `events` about it.
    pub fn finish_own(&mut self, index: u32, item: Item, events: Vec<Object>, sink: Sink) {
        if let Some(streamed) = self.items.iter_mut().rfind(|it| it.index == index) {
            events.into_iter().for_each(|it| streamed.forward(it, sink));
            streamed.finish(item, Object::default(), sink);
        }
    }

    /// The items of the present round that are not done, with their indexes.
    pub fn open_items(&self) -> impl Iterator<Item = (u32, &Item)> {
        let open = self.items.iter().filter(|it| !it.is_done);
        open.map(|it| (it.index, &it.item))
    }

    /// Sets the items so far aside, so that no event of the next generation can be taken to mean one of them.
    pub fn end_round(&mut self) {
        let done = self.items.iter_mut().filter(|it| it.is_done);
        (self.earlier).extend(done.map(|it| (it.index, mem::take(&mut it.item))));
        self.begin_generation();
    }

    /// The items of the rounds that have ended.
    pub fn earlier_items(&self) -> impl Iterator<Item = &Item> {
        self.earlier.iter().map(|(_, item)| item)
    }
}
