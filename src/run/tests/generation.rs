//! What a well-behaved upstream says about one generation.

use proptest::{collection::vec, prelude::*};
use serde_json::{Value, json};

/// Every lifecycle event echoes this, and no reader may get it.
pub const SECRET: &str = "the instructions";

/// An output item, with the pieces that its text streams in.
#[derive(Clone, Debug)]
pub enum Planned {
    Message(Vec<String>),
    Reasoning(Vec<String>),
    Call,
    /// Too large to go inline.
    Image,
}

#[derive(Clone, Debug)]
pub struct Generation(pub Vec<Planned>);

pub fn generation() -> impl Strategy<Value = Generation> {
    let piece = prop_oneof![
        200 => "[a-c é海🌊\"\\\\\n]{0,4}",
        1 => Just("a 海".repeat(8_000)),
    ];
    let pieces = vec(piece, 0..6).boxed();
    let item = prop_oneof![
        24 => pieces.clone().prop_map(Planned::Message),
        8 => pieces.prop_map(Planned::Reasoning),
        4 => Just(Planned::Call),
        1 => Just(Planned::Image),
    ];
    vec(item, 0..4).prop_map(Generation)
}

impl Planned {
    fn json(&self, index: usize) -> Value {
        let id = format!("item_{index}");
        match self {
            Self::Message(pieces) => json!({
                "type": "message", "id": id, "role": "assistant", "status": "completed",
                "content": [{"type": "output_text", "text": pieces.concat()}],
            }),
            Self::Reasoning(pieces) => json!({
                "type": "reasoning", "id": id,
                "summary": [{"type": "summary_text", "text": pieces.concat()}],
            }),
            Self::Call => json!({
                "type": "function_call", "id": id, "call_id": id, "name": "f", "arguments": "{}",
            }),
            Self::Image => {
                json!({"type": "image_generation_call", "id": id, "result": "A".repeat(140_000)})
            }
        }
    }

    fn deltas(&self) -> (&'static str, &[String]) {
        match self {
            Self::Message(pieces) => ("response.output_text.delta", pieces),
            Self::Reasoning(pieces) => ("response.reasoning_summary_text.delta", pieces),
            Self::Call | Self::Image => ("", &[]),
        }
    }

    /// What its deltas join to.
    pub fn text(&self) -> String {
        self.deltas().1.concat()
    }
}

impl Generation {
    pub fn output(&self) -> Vec<Value> {
        let items = self.0.iter().enumerate();
        items.map(|(index, item)| item.json(index)).collect()
    }

    pub fn response(&self, status: &str) -> Value {
        let mut response = json!({"id": "resp", "status": status, "instructions": SECRET});
        if !matches!(status, "queued" | "in_progress") {
            response["output"] = self.output().into();
            response["usage"] = json!({"input_tokens": 3, "output_tokens": 5});
        }
        response
    }

    /// Its whole stream, numbered from 0.
    pub fn events(&self) -> Vec<Value> {
        let lifecycle =
            |kind: &str, status| json!({"type": kind, "response": self.response(status)});
        let mut events = vec![
            lifecycle("response.created", "queued"),
            lifecycle("response.in_progress", "in_progress"),
        ];
        for (index, planned) in self.0.iter().enumerate() {
            let (item, (delta_kind, pieces)) = (planned.json(index), planned.deltas());
            let event = |kind: &str, field: &str, value: Value| json!({"type": kind, "output_index": index, "item_id": item["id"], field: value});
            let empty = json!({"type": item["type"], "id": item["id"], "status": "in_progress"});
            events.push(event("response.output_item.added", "item", empty));
            events.extend(
                pieces
                    .iter()
                    .map(|it| event(delta_kind, "delta", json!(it))),
            );
            events.push(event("response.yet_unknown", "anything", json!([1])));
            events.push(event("response.output_item.done", "item", item.clone()));
        }
        events.push(lifecycle("response.completed", "completed"));
        for (number, event) in events.iter_mut().enumerate() {
            event["sequence_number"] = number.into();
        }
        events
    }
}
