//! Joining a generation to the answer that it continues.
//!
//! The server takes the continuation for an answer of its own, with new items. Here their text goes
//! to the items that were cut, so that a reader sees one unbroken answer.

use std::mem;

use super::{
    items::{Items, item_for},
    regular::Sink,
    streamed_item::{StreamedItem, rest_of},
};
use crate::responses::{
    event::{Address, Change, OutputEvent},
    item::Item,
    object::Object,
    part::{Channel, TextKind},
    snapshot::Status,
};

/// A continuation that repeats this many of the first characters, white space aside, has begun again.
const OPENING: usize = 12;

/// Words with which a model opens an answer. Any other may be the rest of a name, as in "JavaScript".
const OPENERS: [&str; 18] = [
    "A",
    "An",
    "As",
    "Certainly",
    "Here",
    "I",
    "In",
    "It",
    "Let",
    "Of",
    "Okay",
    "Once",
    "Sure",
    "The",
    "There",
    "This",
    "To",
    "You",
];
/// Markdown doubles these, so a cut after the first is followed by its like.
const MARKUP: &str = "*#`_-=~";

/// Where a continuation meets what came before.
pub struct Seam {
    cuts: Vec<Cut>,
    /// Whether the server is trusted to go on from where it was told to.
    is_trusted: bool,
    has_answer: bool,
    pub has_restarted: bool,
    pub has_diverged: bool,
}

/// An item that the continuation may add to.
struct Cut {
    /// Its place among the normalizer's items.
    position: usize,
    /// The kind of its text.
    kind: TextKind,
    prefix: String,
    /// All that the continuation has added.
    added: String,
    /// The deltas that are not yet known to be new.
    withheld: Vec<(TextKind, String, Object<'static>)>,
    is_flowing: bool,
    /// Whether the continuation has finished its own item of this type.
    is_closed: bool,
}

impl Seam {
    pub fn after(items: &Items, is_trusted: bool) -> Self {
        let cut = |(position, it): (usize, &StreamedItem)| {
            let kind = it.last_kind();
            Cut {
                position,
                kind,
                prefix: it.text(kind.channel()),
                added: String::new(),
                withheld: Vec::new(),
                is_flowing: false,
                is_closed: false,
            }
        };
        let cuts: Vec<_> = items.iter().enumerate().map(cut).collect();
        Self {
            has_answer: (cuts.iter())
                .any(|it| it.kind == TextKind::Answer && !it.prefix.is_empty()),
            cuts,
            is_trusted,
            has_restarted: false,
            has_diverged: false,
        }
    }

    /// Takes an event that is about a cut item, and gives any other back.
    pub fn join(
        &mut self,
        event: OutputEvent,
        items: &mut Items,
        sink: Sink,
    ) -> Option<OutputEvent> {
        let item_type = match &event.change {
            Change::ItemAdded(item) | Change::ItemDone(item) => item.kind.as_str(),
            Change::Delta(kind, _) | Change::Part(kind, ..) => kind.item_type(),
            Change::Arguments(..) | Change::Other => "",
        };
        // A model that thinks again is answering again.
        let thinks = matches!(&event.change, Change::Delta(kind, text)
            if kind.channel() == Channel::Reasoning && !text.trim().is_empty());
        self.has_restarted |= thinks && self.has_answer && !self.is_trusted;
        if self.has_restarted {
            return None;
        }
        let is_its = |cut: &Cut| !cut.is_closed && cut.kind.item_type() == item_type;
        let Some(cut) = self.cuts.iter().position(is_its) else {
            return Some(event);
        };
        match event.change {
            Change::Delta(kind, text) => self.add(cut, (kind, text, event.members), items, sink),
            Change::ItemDone(item) => self.close(cut, Some(&item), &item.status, items, sink),
            _ => {}
        }
        None
    }

    /// Finishes the cut items, and puts them in the place of the continuation's own in its `output`.
    pub fn conclude(&mut self, status: Status, output: &mut [Item], items: &mut Items, sink: Sink) {
        let status = match status {
            Status::Completed => "completed",
            _ => "incomplete",
        };
        for cut in 0..self.cuts.len() {
            let item_type = self.cuts[cut].kind.item_type();
            let listed = output.iter().position(|it| it.kind == item_type);
            if !self.cuts[cut].is_closed && !self.has_restarted {
                self.close(cut, listed.map(|it| &output[it]), status, items, sink);
            }
            if let Some(listed) = listed {
                output[listed] = items[self.cuts[cut].position].item.clone();
            }
        }
    }

    fn add(
        &mut self,
        cut: usize,
        delta: (TextKind, String, Object<'static>),
        items: &mut Items,
        sink: Sink,
    ) {
        let cut = &mut self.cuts[cut];
        if delta.0.channel() == cut.kind.channel() {
            cut.added.push_str(&delta.1);
        }
        cut.withheld.push(delta);
        if !cut.is_flowing {
            match cut.begins_again() {
                _ if items[cut.position].is_done && cut.added.trim().is_empty() => return,
                _ if self.is_trusted => {}
                Some(true) => return self.has_restarted = true,
                Some(false) => {}
                None => return,
            }
        }
        cut.flush(items, sink);
    }

    /// Ends a cut item, given the continuation's own. Some servers repeat the prefix in that, and some do not.
    fn close(
        &mut self,
        cut: usize,
        own: Option<&Item>,
        status: &str,
        items: &mut Items,
        sink: Sink,
    ) {
        let Cut {
            kind,
            prefix,
            added,
            ..
        } = &self.cuts[cut];
        let kind = *kind;
        if let Some(text) = own.map(|it| it.text(kind.channel())) {
            match rest_of(&text, &format!("{prefix}{added}")).or_else(|| rest_of(&text, added)) {
                Some(rest) => self.add(cut, (kind, rest.into(), Object::default()), items, sink),
                None => self.has_diverged |= kind == TextKind::Answer,
            }
        }
        if self.has_restarted {
            return;
        }
        let cut = &mut self.cuts[cut];
        cut.is_closed = true;
        if !(items[cut.position].is_done && cut.added.trim().is_empty()) {
            cut.flush(items, sink);
            let streamed = &mut items[cut.position];
            let status = Some(status).filter(|it| !it.is_empty());
            let whole = streamed.assembled(status.unwrap_or("completed"));
            streamed.finish(whole, Object::default(), sink);
        }
    }
}

impl Cut {
    /// Nothing, while there is too little to tell.
    fn begins_again(&self) -> Option<bool> {
        match (self.repeats_opening(), self.begins_sentence()) {
            (Some(true), _) | (_, Some(true)) => Some(true),
            (Some(false), Some(false)) => Some(false),
            _ => None,
        }
    }

    /// Whether an opening word follows a word or a stop with no space between, as in "by the seaOnce upon".
    fn begins_sentence(&self) -> Option<bool> {
        let needs_space = |c: char| c.is_lowercase() || ".,;:!?".contains(c);
        if !self.prefix.ends_with(needs_space) || !self.added.chars().next()?.is_uppercase() {
            return Some(false);
        }
        let is_no_letter = |c: char| !c.is_alphabetic();
        let (word, rest) = self.added.split_at(self.added.find(is_no_letter)?);
        let first = self.prefix.split(is_no_letter).find(|it| !it.is_empty());
        let opens = first == Some(word) || OPENERS.contains(&word);
        Some(opens && rest.starts_with([' ', '\n', '\'', ',', '.', '!']))
    }

    fn repeats_opening(&self) -> Option<bool> {
        let is_visible = |c: &char| !c.is_whitespace();
        let mut added = self.added.chars().filter(is_visible);
        let mut opening = self.prefix.chars().filter(is_visible).take(OPENING);
        if opening.clone().all(|c| MARKUP.contains(c)) {
            return Some(false);
        }
        opening.try_fold(true, |same, c| Some(same && added.next()? == c))
    }

    fn flush(&mut self, items: &mut Items, sink: Sink) {
        self.is_flowing = true;
        if items[self.position].is_done {
            // Readers have had it as finished, so what follows is an item of its own.
            self.position = items.len();
            items.add(&Address::default(), item_for(self.kind, ""), None, sink);
        }
        for (kind, text, extra) in mem::take(&mut self.withheld) {
            items[self.position].extend(kind, None, text, extra, sink);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fresh_answer_is_told_from_the_rest_of_one() {
        for (prefix, added, expected) in [
            ("Once upon a time there", " was", Some(false)),
            ("Once upon a time there", "Once upon", Some(true)),
            (
                "{\"city\": \"Paris\", \"",
                "{\n \"city\":\"Paris",
                Some(true),
            ),
            ("{\"city\": \"Paris\", \"", "{", None),
            ("In the heart", "The", None),
            ("In the heart", "The cello", Some(true)),
            ("It is so.", "Sure! It", Some(true)),
            ("It is so.\n", "The cello", Some(false)),
            ("Call get", "User()", Some(false)),
            ("I write Java", "Script every day.", Some(false)),
            ("See java.util.", "List for that", Some(false)),
            ("*", "*Bold**", Some(false)),
            ("Paris, in France", "Paris.", Some(true)),
            ("Es war einmal ein", "Es lebte", Some(true)),
            ("", "The cello", Some(false)),
        ] {
            let cut = Cut {
                position: 0,
                kind: TextKind::Answer,
                prefix: prefix.into(),
                added: added.into(),
                withheld: Vec::new(),
                is_flowing: false,
                is_closed: false,
            };
            assert_eq!(cut.begins_again(), expected, "{prefix}|{added}");
        }
    }
}
