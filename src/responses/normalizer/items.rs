//! The items of one answer, and finding the one that an event is about.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    ops::{Deref, DerefMut},
};

use serde_json::json;

use super::{regular::Sink, streamed_item::StreamedItem};
use crate::responses::{
    event::{Address, name_of},
    item::Item,
    object::Object,
    part::{Channel, TextKind},
};

/// In the order in which they were added.
#[derive(Default)]
pub struct Items {
    list: Vec<StreamedItem>,
    next_index: u32,
}

impl Deref for Items {
    type Target = [StreamedItem];

    fn deref(&self) -> &[StreamedItem] {
        &self.list
    }
}

impl DerefMut for Items {
    fn deref_mut(&mut self) -> &mut [StreamedItem] {
        &mut self.list
    }
}

impl Items {
    /// Forgets them. The indexes of later ones go on from theirs.
    pub fn clear(&mut self) {
        self.list.clear();
    }

    pub fn next_index(&self) -> u32 {
        self.next_index
    }

    /// The item with an index that is in the journal already, which is `item` if it is new here.
    pub fn restored(&mut self, index: u32, item: impl FnOnce() -> Item) -> &mut StreamedItem {
        self.next_index = self.next_index.max(index.saturating_add(1));
        match self.list.iter().rposition(|it| it.index == index) {
            Some(position) => &mut self.list[position],
            None => self.list.push_mut(StreamedItem::new(index, None, item())),
        }
    }

    pub fn add(
        &mut self,
        at: &Address,
        item: Item,
        event: Option<Object>,
        sink: Sink,
    ) -> &mut StreamedItem {
        let mut streamed = StreamedItem::new(self.next_index, at.output_index, item);
        self.next_index = self.next_index.saturating_add(1);
        streamed.add(event, sink);
        self.list.push_mut(streamed)
    }

    /// The latest item of the type that has the event's index, or without one its id.
    ///
    /// The index comes first, because some servers change the id with every event. The type
    /// counts, because some give two items one index.
    pub fn find_named(&self, at: &Address, item_type: Option<&str>) -> Option<usize> {
        self.list.iter().rposition(|it| {
            let is_named = match at.output_index {
                Some(index) => it.upstream_index == index,
                None => !at.item_id.is_empty() && name_of(&it.item) == at.item_id,
            };
            is_named && item_type.is_none_or(|name| name == it.item.kind)
        })
    }

    /// The item that an event is about: the one that it names, or else the last open one.
    pub fn find(&self, at: &Address, item_type: Option<&str>) -> Option<usize> {
        let is_open =
            |it: &StreamedItem| !it.is_done && item_type.is_none_or(|name| name == it.item.kind);
        match self.find_named(at, item_type) {
            // Once an item is done, its index can pass to another.
            Some(position) => Some(position)
                .filter(|&it| !self.list[it].is_done || self.list[it].may_be_called(&at.item_id)),
            None if at.output_index.is_some() => {
                let has_id =
                    |it: &StreamedItem| !at.item_id.is_empty() && name_of(&it.item) == at.item_id;
                self.list.iter().rposition(|it| is_open(it) && has_id(it))
            }
            None => self.list.iter().rposition(is_open),
        }
    }

    /// For each item of a final `output`, the streamed item that it is: the one with its id, or
    /// else the next of its type. Positions prove nothing, since servers omit and reorder items.
    pub fn pair_with(&self, output: &[Item]) -> Vec<Option<usize>> {
        type Key = fn(&Item) -> Option<(&str, &str)>;
        let keys: [Key; 3] = [
            |item| (!item.call_id.is_empty()).then_some((&item.kind, &item.call_id)),
            |item| (!item.id.is_empty()).then_some((&item.kind, &item.id)),
            |item| Some((&item.kind, "")),
        ];
        let mut pairs = vec![None; output.len()];
        for key in keys {
            let paired: HashSet<_> = pairs.iter().flatten().copied().collect();
            let mut unpaired = HashMap::<_, VecDeque<_>>::new();
            for (position, streamed) in self.list.iter().enumerate() {
                if let Some(key) = key(&streamed.item).filter(|_| !paired.contains(&position)) {
                    unpaired.entry(key).or_default().push_back(position);
                }
            }
            for (pair, item) in pairs.iter_mut().zip(output) {
                *pair = pair.or_else(|| unpaired.get_mut(&key(item)?)?.pop_front());
            }
        }
        pairs
    }
}

/// An empty item for text that arrives without one.
pub fn item_for(kind: TextKind, id: &str) -> Item {
    let mut item = match kind.channel() {
        Channel::Reasoning => json!({"type": "reasoning", "summary": []}),
        _ => {
            json!({"type": "message", "role": "assistant", "status": "in_progress", "content": []})
        }
    };
    if !id.is_empty() {
        item["id"] = id.into();
    }
    Item::from_string(item.to_string()).unwrap_or_default()
}
