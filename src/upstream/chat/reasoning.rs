//! Where servers put a model's reasoning. It goes back to them in the form in which it came.

use std::mem;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::responses::{Item, Prefix, TextKind};

pub const OPENING_TAG: &str = "<think>";
pub const CLOSING_TAG: &str = "</think>";
/// The member of a reasoning item that names its [`Form`].
pub const FORM_MEMBER: &str = "chat_form";

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Form {
    /// In a member of this name, as from DeepSeek and llama.cpp.
    #[default]
    ReasoningContent,
    /// Likewise, as from Groq, Ollama and OpenRouter.
    Reasoning,
    /// Between tags at the start of the text.
    Tags,
    /// In parts of the content, as from Mistral.
    Parts,
}

impl Form {
    pub fn of(item: &Item) -> Self {
        let members = item.members();
        let form = members.get(FORM_MEMBER).map(Self::deserialize);
        form.and_then(Result::ok).unwrap_or_default()
    }
}

/// Whether a server has to go on from reasoning. That between tags is plain text to it.
pub fn ends_in_reasoning(prefix: &Prefix) -> bool {
    (prefix.items.last()).is_some_and(|it| it.kind == "reasoning" && Form::of(it) != Form::Tags)
}

/// Parts a stream of text into reasoning and answer. Only a tag at the very start opens reasoning.
#[derive(Clone)]
pub struct TagSplitter {
    place: Place,
    /// What may be the beginning of a tag.
    pending: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Start,
    InReasoning,
    /// Up to the first word, which follows a blank line that is no part of the answer.
    AfterReasoning,
    InAnswer,
}

impl TagSplitter {
    pub fn at(place: Place) -> Self {
        let pending = String::new();
        Self { place, pending }
    }

    pub fn split(&mut self, text: &str) -> Vec<(TextKind, String)> {
        self.pending.push_str(text);
        let mut pieces = Vec::new();
        if self.place == Place::Start {
            let text = self.pending.trim_start();
            if let Some(rest) = text.strip_prefix(OPENING_TAG) {
                (self.pending, self.place) = (rest.to_owned(), Place::InReasoning);
            } else if !OPENING_TAG.starts_with(text) || self.pending.len() > 1024 {
                self.place = Place::InAnswer;
            }
        }
        if self.place == Place::InReasoning {
            let (thought, rest) = match self.pending.split_once(CLOSING_TAG) {
                Some(parts) => {
                    self.place = Place::AfterReasoning;
                    parts
                }
                None => {
                    let start = self.pending.rfind('<');
                    let start = start.filter(|it| CLOSING_TAG.starts_with(&self.pending[*it..]));
                    self.pending.split_at(start.unwrap_or(self.pending.len()))
                }
            };
            pieces.push((TextKind::Reasoning, thought.to_owned()));
            self.pending = rest.to_owned();
        }
        if self.place == Place::AfterReasoning {
            self.pending = self.pending.trim_start().to_owned();
            if !self.pending.is_empty() {
                self.place = Place::InAnswer;
            }
        }
        if self.place == Place::InAnswer {
            pieces.push(self.rest());
        }
        pieces
    }

    /// What it still has, once no tag can follow.
    pub fn rest(&mut self) -> (TextKind, String) {
        let kind = match self.place {
            Place::InReasoning => TextKind::Reasoning,
            _ => TextKind::Answer,
        };
        (kind, mem::take(&mut self.pending))
    }
}

/// Adds a piece of OpenRouter's `reasoning_details`, which have to go back whole.
pub fn add_detail(details: &mut Vec<Value>, piece: Value) {
    let is_same = |last: &&mut Value| {
        ["type", "index"].iter().all(|it| last[it] == piece[it]) && piece.get("data").is_none()
    };
    match (details.last_mut().filter(is_same), piece) {
        (Some(Value::Object(last)), Value::Object(piece)) => {
            for (name, value) in piece {
                match (name.as_str(), last.get_mut(&name), value) {
                    ("text" | "summary", Some(Value::String(text)), Value::String(more)) => {
                        text.push_str(&more);
                    }
                    (_, _, Value::Null) => {}
                    (_, _, value) => drop(last.insert(name, value)),
                }
            }
        }
        (_, piece) => details.push(piece),
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn split(pieces: impl IntoIterator<Item = String>) -> [String; 2] {
        let mut splitter = TagSplitter::at(Place::Start);
        let mut split: Vec<_> = (pieces.into_iter())
            .flat_map(|it| splitter.split(&it))
            .collect();
        split.push(splitter.rest());
        [TextKind::Reasoning, TextKind::Answer].map(|kind| {
            let of_kind = split.iter().filter(|it| it.0 == kind);
            of_kind.map(|it| it.1.as_str()).collect()
        })
    }

    #[test]
    fn only_a_tag_at_the_start_opens_reasoning() {
        for (text, expected) in [
            (
                "\n<think>a < b</think>\n\nSo <think>.",
                ["a < b", "So <think>."],
            ),
            ("<think>cut </thi", ["cut </thi", ""]),
            (" <b>Use <think></think>", ["", " <b>Use <think></think>"]),
            (" <th", ["", " <th"]),
        ] {
            assert_eq!(split([text.to_owned()]), expected);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_size_of_the_chunks_changes_nothing(text in "( |<think>)(<think>|</think>|<|</t|é|a| ){0,8}") {
            prop_assert_eq!(split(text.chars().map(String::from)), split([text.clone()]));
        }
    }
}
