//! One output item as far as it has been streamed, and the events that take it further.

use serde::Serialize;
use serde_json::Value;
use sha2::{Digest as _, Sha256};

use super::{
    arguments::StreamedArguments,
    regular::{Regular, Sink},
};
use crate::responses::{
    call::Call,
    event::{ArgumentsStage, ITEM_ADDED, name_of},
    item::Item,
    json::MAX_SHORT,
    object::Object,
    part::{Channel, Part, Stage, TextKind},
};

/// How many of an item's latest parts an event is matched against, which keeps the time linear.
const SEARCHED_PARTS: usize = 256;

type Digest = [u8; 32];

pub struct StreamedItem {
    pub index: u32,
    /// The index that the upstream's events give it.
    pub upstream_index: u32,
    /// As it was added, and once it is done, as it ended.
    pub item: Item,
    pub is_done: bool,
    /// How many deltas its text has come in.
    pub deltas: usize,
    /// Set once the finished item's JSON has been [dropped](Self::drop_json).
    digest: Option<Box<Digest>>,
    parts: Vec<StreamedPart>,
    arguments: StreamedArguments,
}

struct StreamedPart {
    kind: TextKind,
    index: u32,
    stage: Stage,
    /// What its deltas join to.
    text: String,
    /// How many bytes of that came with its end, and may yet come in late deltas.
    supplied: usize,
}

impl StreamedItem {
    pub fn new(index: u32, upstream_index: Option<u32>, item: Item) -> Self {
        Self {
            index,
            upstream_index: upstream_index.unwrap_or(index),
            item,
            is_done: false,
            deltas: 0,
            digest: None,
            parts: Vec::new(),
            arguments: StreamedArguments::default(),
        }
    }

    /// Whether an event that calls its item `id` can mean this one.
    pub fn may_be_called(&self, id: &str) -> bool {
        let own = name_of(&self.item);
        own.is_empty() || id.is_empty() || own == id
    }

    /// What its deltas on `channel` join to.
    pub fn text(&self, channel: Channel) -> String {
        let parts = self.parts.iter();
        let on_channel = parts.filter(|part| part.kind.channel() == channel);
        on_channel.map(|part| part.text.as_str()).collect()
    }

    /// The bytes in all its deltas.
    pub fn text_size(&self) -> usize {
        self.parts.iter().map(|part| part.text.len()).sum()
    }

    /// The kind of text that it would go on with.
    pub fn last_kind(&self) -> TextKind {
        match self.item.kind.as_str() {
            "reasoning" => self.parts.last().map_or(TextKind::Reasoning, |it| it.kind),
            _ => TextKind::Answer,
        }
    }

    /// Whether the finished item's answer contradicts its deltas. Only the answer counts, since
    /// servers are free to trim the reasoning that they streamed.
    pub fn has_diverged(&self) -> bool {
        let streamed = self.text(Channel::Answer);
        self.is_done && rest_of(&self.item.text(Channel::Answer), &streamed).is_none()
    }

    /// Keeps only the short fields of a finished item that has no text and is no call. Says whether it is one.
    pub fn drop_json(&mut self) -> bool {
        let is_opaque =
            self.is_done && self.parts.is_empty() && Call::asked_by(&self.item).is_none();
        if is_opaque {
            self.digest = Some(digest(&self.item).into());
            self.item =
                (self.item).edited(|it| it.retain(|_, value| value.get().len() <= MAX_SHORT));
        }
        is_opaque
    }

    /// Whether `item` is the finished item. Servers write its members in another order each time.
    pub fn is_same_as(&self, item: &Item) -> bool {
        let (own, other) = (&self.item.json, &item.json);
        let parse = |json| serde_json::from_str::<Value>(json).ok();
        match &self.digest {
            Some(own) => **own == digest(item),
            None => own == other || (own.len() == other.len() && parse(own) == parse(other)),
        }
    }

    /// Announces the item, in the upstream's own event if there is one. Its text follows in deltas.
    pub fn add(&mut self, event: Option<Object>, sink: Sink) {
        let mut empty = self.item.members();
        if matches!(self.item.kind.as_str(), "message" | "reasoning") {
            for list in ["content", "summary"] {
                if empty.get(list).is_some_and(|it| it.get().starts_with('[')) {
                    empty.set(list, [(); 0]);
                }
            }
        }
        if self.item.kind == "function_call" {
            empty.set("arguments", "");
        }
        if event.is_none() && !self.item.status.is_empty() {
            empty.set("status", "in_progress");
        }
        let event = event.unwrap_or_else(|| Object::default().with("type", ITEM_ADDED));
        sink(Regular::Other {
            members: event.with("output_index", self.index).with("item", empty),
            upstream_index: Some(self.upstream_index).filter(|it| *it != self.index),
        });
    }

    /// Passes on an event that is about this item.
    pub fn forward(&self, mut members: Object, sink: Sink) {
        if members.get("item_id").is_none() && !self.item.id.is_empty() {
            members.set("item_id", &self.item.id);
        }
        sink(Regular::Other {
            members: members.with("output_index", self.index),
            upstream_index: None,
        });
    }

    /// Adds a delta to the part that it names, or else to a new one.
    pub fn extend(
        &mut self,
        kind: TextKind,
        index: Option<u32>,
        text: String,
        extra: Object,
        sink: Sink,
    ) {
        if text.is_empty() && extra.is_empty() {
            return;
        }
        let position = match self.find_part(kind, index, Stage::TextDone) {
            Some(position) => position,
            None if self.takes_late_delta(kind, index, &text) => return,
            None => self.add_part(kind, None, sink),
        };
        let part = &mut self.parts[position];
        part.text.push_str(&text);
        self.deltas += 1;
        sink(Regular::Delta {
            output_index: self.index,
            part_index: part.index,
            kind: part.kind,
            text,
            extra,
        });
    }

    /// Takes the upstream's `event`, which brings a part with `text` to `stage`.
    pub fn advance_part(
        &mut self,
        kind: TextKind,
        index: Option<u32>,
        stage: Stage,
        text: &str,
        mut event: Object,
        sink: Sink,
    ) {
        if stage == Stage::Added {
            let is_repeated = |part: &StreamedPart| part.is_at(kind, index) && part.stage == stage;
            if self.last_part(is_repeated).is_none() {
                if !text.is_empty() {
                    event.set("part", kind.part(""));
                }
                self.add_part(kind, Some(event), sink);
            }
            return;
        }
        // The text of a part that was never added is sent when its item is done.
        let Some(position) = self.find_part(kind, index, stage) else {
            return;
        };
        let part = &self.parts[position];
        if part.kind != kind {
            return;
        }
        if part.stage == Stage::Added {
            let rest = rest_of(text, &part.text).unwrap_or_default().to_owned();
            let (index, supplied) = (part.index, rest.len());
            self.extend(kind, Some(index), rest, Object::default(), sink);
            self.parts[position].supplied = supplied;
        }
        if stage == Stage::Done {
            self.finish_text(position, sink);
        }
        self.set_stage(position, stage, event, sink);
    }

    /// Takes the upstream's `event` about a function call's arguments.
    pub fn advance_arguments(
        &mut self,
        stage: ArgumentsStage,
        text: &str,
        event: Object,
        sink: Sink,
    ) {
        if !self.is_done {
            for event in self.arguments.advance(stage, text, event) {
                self.forward(event, sink);
            }
        }
    }

    /// Ends the item as `item` has it, after the text and the events that are still due.
    pub fn finish(&mut self, item: Item, extra: Object, sink: Sink) {
        let parts = item.parts();
        let missing = self.missing_text(&parts);
        let has_grown = missing.iter().any(|text| !text.is_empty());
        let differs = |channel| item.text(channel) != self.item.text(channel);
        if self.is_done && !(has_grown || differs(Channel::Answer) || differs(Channel::Refusal)) {
            return;
        }
        for (part, text) in parts.iter().zip(missing) {
            let index = Some(part.index);
            self.extend(part.kind, index, text.to_owned(), Object::default(), sink);
            let is_same = |it: &StreamedPart| it.is_at(part.kind, index) && it.text == part.text;
            if let Some(position) = self.last_part(is_same) {
                self.finish_part(position, &part.json, sink);
            }
        }
        for position in 0..self.parts.len() {
            let part = &self.parts[position];
            if part.stage != Stage::Done {
                self.finish_part(position, part.kind.part(&part.text), sink);
            }
        }
        if item.kind == "function_call" && item.status != "incomplete" {
            self.advance_arguments(
                ArgumentsStage::Done,
                &item.arguments(),
                Object::default(),
                sink,
            );
        }
        (self.item, self.digest) = (item, None);
        sink(Regular::ItemDone {
            output_index: self.index,
            item: &self.item,
            is_revision: self.is_done,
            extra,
        });
        self.is_done = true;
    }

    /// The item as its events have described it, for when the upstream never does.
    pub fn assembled(&self, status: &str) -> Item {
        let mut members = self.item.members().with("status", status);
        for list in ["content", "summary"] {
            let parts = self.parts.iter().filter(|it| it.kind.list_member() == list);
            let parts: Vec<_> = parts.map(|part| part.kind.part(&part.text)).collect();
            if !parts.is_empty() {
                members.set(list, parts);
            }
        }
        Item::from_string(members.to_json()).unwrap_or_default()
    }

    /// Takes note of a part's event that is in the journal already.
    pub fn restore_stage(&mut self, kind: TextKind, index: Option<u32>, stage: Stage) {
        if stage == Stage::Added {
            self.push_part(kind);
        } else if let Some(position) = self.find_part(kind, index, stage) {
            self.parts[position].stage = stage;
        }
    }

    /// Takes note of a delta that is in the journal already.
    pub fn restore_text(&mut self, kind: TextKind, index: u32, text: &str) {
        let found = self.find_part(kind, Some(index), Stage::TextDone);
        let position = found.unwrap_or_else(|| self.push_part(kind));
        self.parts[position].text.push_str(text);
        self.deltas += 1;
    }

    /// For each of the finished item's `parts`, the end of its text that no delta has carried.
    ///
    /// Each kind is compared as a whole, since servers split and join parts as they like.
    fn missing_text<'a>(&self, parts: &'a [Part]) -> Vec<&'a str> {
        use TextKind::{Answer, Reasoning, Refusal, Summary};
        // Some servers stream reasoning as one kind, and then list it as the other.
        let is_listed = |kind| {
            parts
                .iter()
                .any(|it| it.kind == kind && !it.text.is_empty())
        };
        let mut streamed_reasoning = self
            .parts
            .iter()
            .filter(|it| it.kind.channel() == Channel::Reasoning);
        let groups: &[&[TextKind]] = match streamed_reasoning.all(|it| is_listed(it.kind)) {
            true => &[&[Answer], &[Refusal], &[Reasoning], &[Summary]],
            false => &[&[Answer], &[Refusal], &[Reasoning, Summary]],
        };
        let mut missing = vec![""; parts.len()];
        for kinds in groups {
            let listed = parts.iter().filter(|it| kinds.contains(&it.kind));
            let whole: String = listed.map(|part| part.text.as_str()).collect();
            let streamed = self.parts.iter().filter(|it| kinds.contains(&it.kind));
            let streamed: String = streamed.map(|part| part.text.as_str()).collect();
            let mut unsent = rest_of(&whole, &streamed).map_or(0, str::len);
            for (part, missing) in parts.iter().zip(&mut missing).rev() {
                if kinds.contains(&part.kind) {
                    let start = part.text.len().saturating_sub(unsent);
                    *missing = part.text.get(start..).unwrap_or_default();
                    unsent -= missing.len();
                }
            }
        }
        missing
    }

    /// Whether a delta only repeats what came with its part's end. If so, that much is no longer awaited.
    fn takes_late_delta(&mut self, kind: TextKind, index: Option<u32>, text: &str) -> bool {
        let Some(position) = self.last_part(|part| part.is_at(kind, index)) else {
            return false;
        };
        let part = &mut self.parts[position];
        let awaited = part.text.get(part.text.len() - part.supplied..);
        let is_late = awaited.is_some_and(|it| it.starts_with(text));
        part.supplied -= if is_late { text.len() } else { 0 };
        is_late
    }

    /// Among the parts that have yet to reach `stage`, the one at `index`, or else the last of the channel.
    fn find_part(&self, kind: TextKind, index: Option<u32>, stage: Stage) -> Option<usize> {
        self.last_part(|part| part.stage < stage && part.is_at(kind, index))
            .or_else(|| {
                self.last_part(|part| part.stage < stage && part.kind.channel() == kind.channel())
            })
    }

    fn last_part(&self, fits: impl Fn(&StreamedPart) -> bool) -> Option<usize> {
        let mut latest = (0..self.parts.len()).rev().take(SEARCHED_PARTS);
        latest.find(|&position| fits(&self.parts[position]))
    }

    fn push_part(&mut self, kind: TextKind) -> usize {
        let mut parts = self.parts.iter();
        let before = parts.rfind(|part| part.kind.list_member() == kind.list_member());
        self.parts.push(StreamedPart {
            kind,
            index: before.map_or(0, |part| part.index + 1),
            stage: Stage::Added,
            text: String::new(),
            supplied: 0,
        });
        self.parts.len() - 1
    }

    fn add_part(&mut self, kind: TextKind, event: Option<Object>, sink: Sink) -> usize {
        let position = self.push_part(kind);
        let event = event.unwrap_or_else(|| part_event(kind, Stage::Added, kind.part("")));
        self.set_stage(position, Stage::Added, event, sink);
        position
    }

    fn finish_text(&mut self, position: usize, sink: Sink) {
        let StreamedPart {
            kind, stage, text, ..
        } = &self.parts[position];
        if *stage == Stage::Added {
            let event = Object::default().with("type", kind.stage_event(Stage::TextDone));
            let event = event.with(kind.text_member(), text);
            self.set_stage(position, Stage::TextDone, event, sink);
        }
    }

    fn finish_part(&mut self, position: usize, json: impl Serialize, sink: Sink) {
        let StreamedPart { kind, stage, .. } = self.parts[position];
        if stage != Stage::Done {
            self.finish_text(position, sink);
            self.set_stage(
                position,
                Stage::Done,
                part_event(kind, Stage::Done, json),
                sink,
            );
        }
    }

    fn set_stage(&mut self, position: usize, stage: Stage, event: Object, sink: Sink) {
        let part = &mut self.parts[position];
        part.stage = stage;
        let event = event.with(part.kind.index_member(), part.index);
        self.forward(event, sink);
    }
}

impl StreamedPart {
    fn is_at(&self, kind: TextKind, index: Option<u32>) -> bool {
        self.kind == kind && index.is_none_or(|index| index == self.index)
    }
}

fn digest(item: &Item) -> Digest {
    let members = item.members();
    let mut values: Vec<_> = members
        .values()
        .map(|it| Sha256::digest(it.get()))
        .collect();
    values.sort();
    Sha256::digest(values.concat()).into()
}

fn part_event(kind: TextKind, stage: Stage, part: impl Serialize) -> Object<'static> {
    let event = Object::default().with("type", kind.stage_event(stage));
    event.with("part", part)
}

/// What `whole` adds to the text that was `streamed`, or `None` if it contradicts that.
///
/// Servers trim an item after they have streamed it, so white space at its edges is no contradiction.
pub fn rest_of<'a>(whole: &'a str, streamed: &str) -> Option<&'a str> {
    (whole.strip_prefix(streamed))
        .or_else(|| whole.trim_start().strip_prefix(streamed.trim_start()))
        .or_else(|| (whole.trim() == streamed.trim()).then_some(""))
}
