//! What a refusal says about which items are at fault, and why.

use std::ops::Range;

use super::{history::Replay, repair::Edit};
use crate::run::failure::Failure;

/// Words in an error, and the edits that they call for.
const HINTS: [(&[&str], &[Edit]); 7] = [
    (&["call_id", "call id"], &[Edit::CallIds]),
    (&["container"], &[Edit::Containers]),
    (
        &["encrypted", "decrypt", "signature"],
        &[Edit::Reasoning, Edit::Compaction],
    ),
    (&["download", "fetch", "url"], &[Edit::Links]),
    (
        &[
            "image",
            "file",
            "audio",
            "multimodal",
            "payload too large",
            "entity too large",
        ],
        &[Edit::Links, Edit::Media],
    ),
    (
        &["item with id", "persisted", "reasoning"],
        &[Edit::BareReasoning, Edit::Reasoning, Edit::ItemIds],
    ),
    (&["item type", "type of", "].type"], &[Edit::OtherItems]),
];
/// With these, an error says that a field should not be there at all.
const UNWANTED: [&str; 6] = [
    "unknown",
    "unsupported",
    "unrecognized",
    "unexpected",
    "extra",
    "not permitted",
];
/// Without these, an item has lost its meaning.
const ESSENTIAL: [&str; 10] = [
    "arguments",
    "call_id",
    "content",
    "file_url",
    "image_url",
    "name",
    "output",
    "role",
    "text",
    "type",
];
/// A shorter word in an error is no id or address.
const MIN_QUOTE: usize = 4;
/// How many quoted ids and addresses are looked for, since each takes a pass over the history.
const MAX_QUOTES: usize = 4;

/// A refusal, read against the items that were sent.
pub struct Blame {
    /// The item that it names, by its place or by something in it.
    pub item: Option<Range<u64>>,
    /// The edits that its words call for, mildest first.
    pub edits: Vec<Edit>,
}

impl Blame {
    pub fn of(refusal: &Failure, sent: &Replay) -> Self {
        let Failure {
            upstream_param,
            upstream_code,
            message,
            ..
        } = refusal;
        let all = format!("{upstream_param} {upstream_code} {message}");
        let words = all.to_lowercase();
        let place = place_in(&all).and_then(|(at, path)| Some((sent.slot_sent_at(at)?, path)));

        let mut edits = Vec::new();
        if let Some((slot, path)) = &place
            && path
                .last()
                .is_some_and(|name| !ESSENTIAL.contains(&name.as_str()))
            && UNWANTED.iter().any(|word| words.contains(word))
        {
            edits.push(Edit::Field {
                item_type: sent.slots[*slot].item.kind.clone(),
                path: path.clone(),
            });
        }
        for (phrases, called_for) in HINTS {
            if phrases
                .iter()
                .any(|phrase| has_word_starting(&words, phrase))
            {
                edits.extend_from_slice(called_for);
            }
        }
        let slot = place
            .map(|(slot, _)| slot)
            .or_else(|| quoted_slot(message, sent));
        Self {
            item: slot.map(|slot| slot as u64..slot as u64 + 1),
            edits,
        }
    }
}

fn has_word_starting(text: &str, phrase: &str) -> bool {
    let mut found = text.match_indices(phrase);
    found.any(|(at, _)| !text[..at].ends_with(char::is_alphabetic))
}

/// The first place such as `input[3].content[0].logprobs` in `text`: the 3, and the names after it.
fn place_in(text: &str) -> Option<(usize, Vec<String>)> {
    let is_in_path = |c: char| c.is_ascii_alphanumeric() || "_.[]".contains(c);
    text.split(|c| !is_in_path(c)).find_map(|word| {
        let mut steps = word.split(['.', '[', ']']).filter(|step| !step.is_empty());
        steps.find(|step| *step == "input")?;
        let position = steps.next()?.parse().ok()?;
        let names = steps.filter(|step| step.parse::<usize>().is_err());
        Some((position, names.map(str::to_owned).collect()))
    })
}

/// The item that has an id, or else holds an id or an address, which `message` quotes.
fn quoted_slot(message: &str, sent: &Replay) -> Option<usize> {
    let words = message.split(|c: char| c.is_whitespace() || "'\"`()<>,".contains(c));
    let words = words.map(|word| word.trim_end_matches(['.', ':', ';']));
    let is_id = |word: &str| word.contains('_') && word.contains(|c: char| c.is_ascii_digit());
    let quotes =
        words.filter(|word| word.len() >= MIN_QUOTE && (is_id(word) || word.contains("://")));
    quotes.take(MAX_QUOTES).find_map(|quote| {
        let mut slots = sent.slots.iter();
        (slots
            .clone()
            .position(|it| !it.is_text && it.item.id == quote))
        .or_else(|| slots.position(|it| !it.is_text && it.item.json.contains(quote)))
    })
}
