//! The parts of an item that hold text, and the names of the events that stream them.

use serde_json::{Value, json, value::RawValue};

use super::{
    json::{prose, short},
    object::Object,
};

/// What a piece of text is. The numbers are stored in journals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
pub enum TextKind {
    /// The answer.
    Answer = 0,
    /// The words of a refusal.
    Refusal = 1,
    /// The model's reasoning.
    Reasoning = 2,
    /// A summary of its reasoning.
    Summary = 3,
}

/// What text is compared as. Servers stream reasoning as one kind and then list it as the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Channel {
    Answer,
    Refusal,
    Reasoning,
}

/// How far a part has been streamed. Each stage begins with an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// It takes deltas.
    Added,
    /// Its text is complete.
    TextDone,
    /// All of it is complete.
    Done,
}

impl TextKind {
    pub(super) const ALL: [Self; 4] = [Self::Answer, Self::Refusal, Self::Reasoning, Self::Summary];

    /// What it is compared as.
    pub fn channel(self) -> Channel {
        match self {
            Self::Answer => Channel::Answer,
            Self::Refusal => Channel::Refusal,
            Self::Reasoning | Self::Summary => Channel::Reasoning,
        }
    }

    /// The type of the items that hold it.
    pub fn item_type(self) -> &'static str {
        match self {
            Self::Answer | Self::Refusal => "message",
            Self::Reasoning | Self::Summary => "reasoning",
        }
    }

    /// The type of the events that add to it.
    pub fn delta_event(self) -> &'static str {
        match self {
            Self::Answer => "response.output_text.delta",
            Self::Refusal => "response.refusal.delta",
            Self::Reasoning => "response.reasoning_text.delta",
            Self::Summary => "response.reasoning_summary_text.delta",
        }
    }

    /// The type of the event that takes its part to `stage`.
    pub fn stage_event(self, stage: Stage) -> &'static str {
        match (self, stage) {
            (Self::Summary, Stage::Added) => "response.reasoning_summary_part.added",
            (Self::Summary, Stage::Done) => "response.reasoning_summary_part.done",
            (_, Stage::Added) => "response.content_part.added",
            (_, Stage::Done) => "response.content_part.done",
            (Self::Answer, Stage::TextDone) => "response.output_text.done",
            (Self::Refusal, Stage::TextDone) => "response.refusal.done",
            (Self::Reasoning, Stage::TextDone) => "response.reasoning_text.done",
            (Self::Summary, Stage::TextDone) => "response.reasoning_summary_text.done",
        }
    }

    /// The member of an item that lists such parts.
    pub fn list_member(self) -> &'static str {
        match self {
            Self::Summary => "summary",
            _ => "content",
        }
    }

    /// The member of an event that gives the part's place in that list.
    pub fn index_member(self) -> &'static str {
        match self {
            Self::Summary => "summary_index",
            _ => "content_index",
        }
    }

    /// The member of a part, or of its `done` event, that holds the text.
    pub fn text_member(self) -> &'static str {
        match self {
            Self::Refusal => "refusal",
            _ => "text",
        }
    }

    /// A part with `text` and nothing else.
    pub fn part(self, text: &str) -> Value {
        match self {
            Self::Answer => json!({"type": "output_text", "text": text, "annotations": []}),
            Self::Refusal => json!({"type": "refusal", "refusal": text}),
            Self::Reasoning => json!({"type": "reasoning_text", "text": text}),
            Self::Summary => json!({"type": "summary_text", "text": text}),
        }
    }

    /// The text that a part of this kind, or its `done` event, holds.
    pub(super) fn text_of(self, object: &Object) -> String {
        let text = object.get(self.text_member()).and_then(prose);
        text.unwrap_or_default()
    }

    /// The kind of a part in an item's `content`, unless it is one without text.
    pub(super) fn of_content(part: &Object) -> Option<Self> {
        let has = |name| part.get(name).is_some_and(|it| it.get().starts_with('"'));
        let name = part.get("type").and_then(|it| short(it).ok());
        match name.as_deref() {
            Some("reasoning_text") => Some(Self::Reasoning),
            Some("refusal") => Some(Self::Refusal),
            Some("output_text") => Some(Self::Answer),
            _ if has("text") => Some(Self::Answer),
            _ => has("refusal").then_some(Self::Refusal),
        }
    }
}

/// One part of a finished item.
#[derive(Debug)]
pub struct Part {
    /// What its text is.
    pub kind: TextKind,
    /// Its place in its list.
    pub index: u32,
    /// Its text.
    pub text: String,
    /// All of it.
    pub json: Box<RawValue>,
}
