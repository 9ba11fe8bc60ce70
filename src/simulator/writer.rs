//! The events that stream each kind of output item.

use std::{num::NonZeroUsize, sync::Arc};

use serde_json::{Value, json};

use super::{
    Item, prose,
    timeline::{Lazy, Timeline},
};

/// How a message ends.
#[derive(Clone, Copy)]
pub(super) struct Finish<'a> {
    /// Its final text, where that is not what its deltas said.
    pub text: Option<&'a str>,
    pub status: &'static str,
    /// Whether its `.done` events are sent.
    pub announced: bool,
}

/// Writes items into a timeline, and collects their final forms.
pub(super) struct Writer<'a> {
    pub timeline: &'a mut Timeline,
    pub output: Vec<Lazy>,
    /// Makes item ids unique.
    pub nonce: &'a str,
    pub seed: u32,
    pub delta_bytes: Option<NonZeroUsize>,
    pub encrypt_reasoning: bool,
    pub obfuscated: bool,
    pub indexed: bool,
}

/// An item's address, as its events give it.
#[derive(Clone)]
struct ItemAddress {
    id: Arc<str>,
    index: Option<usize>,
    /// The member that numbers the item's one part, if it has parts.
    part: Option<&'static str>,
}

impl ItemAddress {
    fn add_to(&self, mut fields: Value) -> Value {
        fields["item_id"] = json!(*self.id);
        if let Some(index) = self.index {
            fields["output_index"] = json!(index);
            if let Some(part) = self.part {
                fields[part] = json!(0);
            }
        }
        fields
    }
}

/// A [`Lazy`] of this JSON, which keeps its own copies of the variables listed first.
macro_rules! lazy {
    ([$($kept:ident),*] $($json:tt)+) => {{
        $(let $kept = $kept.clone();)*
        Arc::new(move || json!($($json)+)) as Lazy
    }};
}

impl Writer<'_> {
    pub fn write(&mut self, item: &Item, finish: Finish) {
        match item {
            Item::Text(text) => self.message(text, finish),
            Item::Words(count) => self.message(&prose::words(self.seed, *count), finish),
            Item::Bytes(size) => self.message(&prose::bytes(self.seed, *size), finish),
            Item::Answer => self.message(&prose::answer(self.seed), finish),
            Item::Refusal(text) => self.refusal(text.as_str().into()),
            Item::Reasoning(summary) => self.reasoning(summary.as_str().into()),
            Item::FunctionCall {
                name,
                arguments,
                call_id,
            } => {
                let call_id = call_id.clone().unwrap_or_else(|| self.id("call"));
                self.function_call(name.clone(), arguments.as_str().into(), call_id);
            }
            Item::Approval {
                server_label,
                name,
                arguments,
            } => self.whole(json!({
                "id": self.id("mcpr"), "type": "mcp_approval_request",
                "server_label": server_label, "name": name, "arguments": arguments,
            })),
            Item::Image { bytes, partials } => self.image(*bytes, *partials),
            Item::Raw(item) => self.whole(item.clone()),
            Item::Event(event) => {
                let mut event = event.clone();
                let number = self.timeline.number(self.timeline.len());
                if let (Some(fields), Some(number)) = (event.as_object_mut(), number) {
                    fields.entry("sequence_number").or_insert(number.into());
                }
                self.timeline.push_verbatim(event.to_string(), &event);
            }
        }
    }

    fn message(&mut self, streamed: &str, finish: Finish) {
        let streamed: Arc<str> = streamed.into();
        let text = finish.text.map_or_else(|| streamed.clone(), Into::into);
        let at = self.address("msg", Some("content_index"));
        let part = lazy!([text] output_text(&text));
        self.added(message(&at, "in_progress", None));
        let empty = lazy!([] { "part": output_text("") });
        self.event("response.content_part.added", &at, empty);
        let shared = at.add_to(json!({"logprobs": []}));
        self.deltas("response.output_text.delta", shared, &streamed);
        let item = message(&at, finish.status, Some(part.clone()));
        if !finish.announced {
            return self.output.push(item);
        }
        let whole = lazy!([] {"text": *text, "logprobs": []});
        self.event("response.output_text.done", &at, whole);
        self.event(
            "response.content_part.done",
            &at,
            lazy!([] {"part": part()}),
        );
        self.done(item);
    }

    fn refusal(&mut self, text: Arc<str>) {
        let at = self.address("msg", Some("content_index"));
        let part = lazy!([text] {"type": "refusal", "refusal": *text});
        self.added(message(&at, "in_progress", None));
        let empty = lazy!([] {"part": {"type": "refusal", "refusal": ""}});
        self.event("response.content_part.added", &at, empty);
        self.deltas("response.refusal.delta", at.add_to(json!({})), &text);
        self.event("response.refusal.done", &at, lazy!([] {"refusal": *text}));
        let whole = lazy!([part] {"part": part()});
        self.event("response.content_part.done", &at, whole);
        self.done(message(&at, "completed", Some(part)));
    }

    fn reasoning(&mut self, summary: Arc<str>) {
        let at = self.address("rs", Some("summary_index"));
        let encrypt = self.encrypt_reasoning;
        // Like the real thing, the ciphertext differs in each copy of the item.
        let item = |copy: &'static str, part: Option<Lazy>| -> Lazy {
            let id = at.id.clone();
            Arc::new(move || {
                let summary = Vec::from_iter(part.as_ref().map(|part| part()));
                let mut item = json!({"id": *id, "type": "reasoning", "summary": summary});
                if encrypt {
                    item["encrypted_content"] = json!(format!("gAAAAA-{copy}-{id}"));
                }
                item
            })
        };
        self.added(item("added", None));
        let part = lazy!([summary] {"type": "summary_text", "text": *summary});
        let part = (!summary.is_empty()).then_some(part);
        if let Some(part) = &part {
            let empty = lazy!([] {"part": {"type": "summary_text", "text": ""}});
            self.event("response.reasoning_summary_part.added", &at, empty);
            let shared = at.add_to(json!({}));
            self.deltas("response.reasoning_summary_text.delta", shared, &summary);
            let text = lazy!([] {"text": *summary});
            self.event("response.reasoning_summary_text.done", &at, text);
            let whole = lazy!([part] {"part": part()});
            self.event("response.reasoning_summary_part.done", &at, whole);
        }
        self.item_event("response.output_item.done", item("done", part.clone()));
        self.output.push(item("final", part));
    }

    fn function_call(&mut self, name: String, arguments: Arc<str>, call_id: String) {
        let at = self.address("fc", None);
        let item = |status: &'static str, arguments: Arc<str>| {
            lazy!([at, name, call_id] {
                "id": *at.id, "type": "function_call", "status": status,
                "call_id": call_id, "name": name, "arguments": *arguments,
            })
        };
        self.added(item("in_progress", "".into()));
        // Arguments seldom have spaces, and should still come in pieces.
        let size = self.delta_bytes.or(NonZeroUsize::new(4));
        let kind = "response.function_call_arguments.delta";
        let shared = self.pad(at.add_to(json!({})));
        self.timeline
            .push_deltas(kind, &shared, arguments.clone(), size);
        let whole = lazy!([arguments] {"arguments": *arguments});
        self.event("response.function_call_arguments.done", &at, whole);
        self.done(item("completed", arguments));
    }

    fn image(&mut self, size: usize, partials: u8) {
        let (at, seed) = (self.address("ig", None), self.seed);
        let kind = "image_generation_call";
        self.added(lazy!([at] {"id": *at.id, "type": kind, "status": "in_progress"}));
        let bare = || lazy!([] {});
        self.event("response.image_generation_call.in_progress", &at, bare());
        self.event("response.image_generation_call.generating", &at, bare());
        for index in 0..partials {
            let partial = lazy!([] {
                "partial_image_index": index, "output_format": "png",
                "background": "opaque", "quality": "low", "size": "1024x1024",
                "partial_image_b64": prose::image(!seed ^ u32::from(index), size),
            });
            self.event("response.image_generation_call.partial_image", &at, partial);
        }
        self.event("response.image_generation_call.completed", &at, bare());
        self.done(lazy!([] {
            "id": *at.id, "type": kind, "status": "completed", "output_format": "png",
            "background": "opaque", "quality": "low", "size": "1024x1024",
            "revised_prompt": "A simulated image.", "result": prose::image(seed, size),
        }));
    }

    fn whole(&mut self, item: Value) {
        let item: Lazy = Arc::new(move || item.clone());
        self.added(item.clone());
        self.done(item);
    }

    fn id(&self, prefix: &str) -> String {
        format!("{prefix}_{}{:02}", self.nonce, self.output.len())
    }

    fn index(&self) -> Option<usize> {
        self.indexed.then_some(self.output.len())
    }

    fn address(&self, prefix: &str, part: Option<&'static str>) -> ItemAddress {
        let (id, index) = (self.id(prefix).into(), self.index());
        ItemAddress { id, index, part }
    }

    fn event(&mut self, kind: &'static str, at: &ItemAddress, fields: Lazy) {
        let at = at.clone();
        self.timeline.push(kind, move || at.add_to(fields()));
    }

    fn deltas(&mut self, kind: &'static str, shared: Value, text: &Arc<str>) {
        let shared = self.pad(shared);
        self.timeline
            .push_deltas(kind, &shared, text.clone(), self.delta_bytes);
    }

    fn pad(&self, mut delta: Value) -> Value {
        if self.obfuscated {
            delta["obfuscation"] = json!("Xq3vTn8LbR0w");
        }
        delta
    }

    fn added(&mut self, item: Lazy) {
        self.item_event("response.output_item.added", item);
    }

    fn done(&mut self, item: Lazy) {
        self.item_event("response.output_item.done", item.clone());
        self.output.push(item);
    }

    fn item_event(&mut self, kind: &'static str, item: Lazy) {
        let index = self.index();
        self.timeline.push(kind, move || match index {
            Some(index) => json!({"output_index": index, "item": item()}),
            None => json!({"item": item()}),
        });
    }
}

fn output_text(text: &str) -> Value {
    json!({"type": "output_text", "text": text, "annotations": [], "logprobs": []})
}

fn message(at: &ItemAddress, status: &'static str, part: Option<Lazy>) -> Lazy {
    lazy!([at] {
        "id": *at.id, "type": "message", "role": "assistant", "status": status,
        "content": Vec::from_iter(part.as_ref().map(|part| part())),
    })
}
