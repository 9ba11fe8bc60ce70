//! The events of one response, in order, written out only when someone reads them.
//!
//! Real streams repeat their text four times and spend 200 bytes on each word. Keeping closures
//! instead is what lets one process hold tens of thousands of responses.

use std::{borrow::Cow, fmt::Write, num::NonZeroUsize, sync::Arc};

use bytes::Bytes;
use serde_json::Value;

/// A JSON value that is made when it is needed.
pub(super) type Lazy = Arc<dyn Fn() -> Value + Send + Sync>;

pub(super) struct Event {
    pub kind: Cow<'static, str>,
    pub data: String,
}

impl Event {
    /// `fields` is the JSON object of the event's other members, of which there may be none.
    pub fn new(kind: &'static str, number: Option<u64>, fields: &str) -> Self {
        let mut event = Self::open(kind, number, fields.len());
        let rest = fields.trim_start_matches('{');
        if rest != "}" {
            event.data.push(',');
        }
        event.data += rest;
        event
    }

    /// `shared` is a JSON object of at least one member, without its braces.
    fn delta(kind: &'static str, number: Option<u64>, shared: &str, text: &str) -> Self {
        let text = serde_json::to_string(text).unwrap_or_default();
        let mut event = Self::open(kind, number, shared.len() + text.len());
        event.data.extend([",", shared, r#","delta":"#, &text, "}"]);
        event
    }

    /// The first members of an event, with room for about `more` bytes.
    fn open(kind: &'static str, number: Option<u64>, more: usize) -> Self {
        let mut data = String::with_capacity(kind.len() + more + 64);
        data.extend([r#"{"type":""#, kind, "\""]);
        if let Some(number) = number {
            let _ = write!(data, r#","sequence_number":{number}"#);
        }
        let kind = kind.into();
        Self { kind, data }
    }

    /// Sorts the keys, which moves `type` from the front.
    pub fn reorder_keys(&mut self) {
        if let Ok(value) = serde_json::from_str::<Value>(&self.data) {
            self.data = value.to_string();
        }
    }

    pub fn to_sse(&self) -> Bytes {
        let frame = match &*self.kind {
            "" => ["data: ", &self.data, "\n\n"].concat(),
            kind => ["event: ", kind, "\ndata: ", &self.data, "\n\n"].concat(),
        };
        frame.into()
    }
}

enum Step {
    Made {
        kind: &'static str,
        fields: Lazy,
    },
    Verbatim(Event),
    Deltas {
        kind: &'static str,
        /// The members that all the deltas share, as a JSON object without its braces.
        shared: String,
        text: Arc<str>,
        ends: Vec<usize>,
    },
}

pub(super) struct Timeline {
    /// Each step, with the index of its first event.
    steps: Vec<(usize, Step)>,
    len: usize,
    numbered: bool,
}

impl Timeline {
    pub fn new(numbered: bool) -> Self {
        Self {
            steps: Vec::new(),
            len: 0,
            numbered,
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The sequence number of the event at `index`, on a server that numbers its events.
    pub fn number(&self, index: usize) -> Option<u64> {
        self.numbered.then_some(index as u64)
    }

    pub fn push(&mut self, kind: &'static str, fields: impl Fn() -> Value + Send + Sync + 'static) {
        let fields = Arc::new(fields);
        self.add(1, Step::Made { kind, fields });
    }

    /// Adds `data` as it is. `parsed` is the same as JSON.
    pub fn push_verbatim(&mut self, data: String, parsed: &Value) {
        let kind = parsed["type"]
            .as_str()
            .unwrap_or_default()
            .to_owned()
            .into();
        self.add(1, Step::Verbatim(Event { kind, data }));
    }

    /// Adds `text` in deltas of `size` bytes, or else of one word with the space before it.
    pub fn push_deltas(
        &mut self,
        kind: &'static str,
        shared: &Value,
        text: Arc<str>,
        size: Option<NonZeroUsize>,
    ) {
        let mut ends = Vec::new();
        let mut end = 0;
        while end < text.len() {
            let step = size.map_or(1, NonZeroUsize::get);
            end = text.ceil_char_boundary(end.saturating_add(step));
            if size.is_none() {
                end = text[end..].find(' ').map_or(text.len(), |word| end + word);
            }
            ends.push(end);
        }
        ends.shrink_to_fit();
        let shared = shared.to_string();
        let shared = shared[1..shared.len() - 1].to_owned();
        let count = ends.len();
        let deltas = Step::Deltas {
            kind,
            shared,
            text,
            ends,
        };
        self.add(count, deltas);
    }

    fn add(&mut self, events: usize, step: Step) {
        self.steps.push((self.len, step));
        self.len += events;
    }

    /// The step that holds the event at `index`, and the event's place within it.
    fn step(&self, index: usize) -> Option<(&Step, usize)> {
        let after = self.steps.partition_point(|(first, _)| *first <= index);
        let (first, step) = self.steps[..after].last()?;
        (index < self.len).then_some((step, index - first))
    }

    pub fn is_delta(&self, index: usize) -> bool {
        match self.step(index) {
            Some((Step::Deltas { .. }, _)) => true,
            Some((Step::Verbatim(event), _)) => event.kind.ends_with(".delta"),
            _ => false,
        }
    }

    pub fn event(&self, index: usize) -> Option<Event> {
        let number = self.number(index);
        Some(match self.step(index)? {
            (Step::Made { kind, fields }, _) => Event::new(kind, number, &fields().to_string()),
            (Step::Verbatim(event), _) => Event {
                kind: event.kind.clone(),
                data: event.data.clone(),
            },
            (
                Step::Deltas {
                    kind,
                    shared,
                    text,
                    ends,
                },
                nth,
            ) => {
                let start = ends[..nth].last().copied().unwrap_or(0);
                Event::delta(kind, number, shared, &text[start..ends[nth]])
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn deltas_join_to_their_text(texts: [String; 3], size in 0..9usize) {
            let mut timeline = Timeline::new(true);
            for text in &texts {
                let size = NonZeroUsize::new(size);
                timeline.push_deltas("a.delta", &json!({"b": 1}), text.as_str().into(), size);
            }
            let mut joined = String::new();
            for index in 0..timeline.len() {
                let event: Value = serde_json::from_str(&timeline.event(index).unwrap().data)?;
                prop_assert_eq!(&event["sequence_number"], index);
                joined += event["delta"].as_str().unwrap();
            }
            prop_assert_eq!(joined, texts.concat());
        }
    }
}
