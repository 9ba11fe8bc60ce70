//! Mutated tokens and event streams. Nothing may panic, and what is accepted has to be right.

use proptest::{collection::vec, prelude::*, sample::Index};
use serde_json::{Value, json};

use super::{
    generation::generation,
    stored_run::StoredRun,
    tokens::{sealed, token},
};
use crate::{
    responses::Snapshot,
    run::{Input, RunId, Token, journal::BlobId},
};

/// Replaces a few bytes by a few others.
#[derive(Clone, Debug)]
struct Splice(Index, usize, Vec<u8>);

impl Splice {
    fn apply(&self, text: &str) -> String {
        let Self(at, len, with) = self;
        let mut bytes = text.as_bytes().to_vec();
        let at = at.index(bytes.len() + 1);
        bytes.splice(at..bytes.len().min(at + len), with.iter().copied());
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

fn splice() -> impl Strategy<Value = Splice> {
    let byte = prop_oneof![
        any::<u8>(),
        prop::sample::select(&b"{}[]\",:\\u09-.eA_"[..])
    ];
    (any::<Index>(), 0..4_usize, vec(byte, 0..4)).prop_map(|(at, len, with)| Splice(at, len, with))
}

/// What is done to one event of a stream.
#[derive(Clone, Debug)]
enum Mutation {
    Drop,
    CopyTo(Index),
    SwapWith(Index),
    /// One value anywhere in it becomes another.
    Replace(Index, Value),
    /// It loses a field, and so does every later event.
    Strip(&'static str),
    Splice(Splice),
    /// The service crashes after it, with or without having committed.
    Crash(bool),
}

fn mutation() -> impl Strategy<Value = Mutation> {
    let values = json!([
        null, true, -1, 0, 1, 2, 0.5, u32::MAX, u64::MAX, "", "a", "\u{0}", [], [null], [{}], {},
        "item_0", "item_1", "message", "reasoning", "function_call", "mcp_approval_request",
        "output_text", "reasoning_text", "refusal", "queued", "in_progress", "completed",
        "incomplete", "failed", "cancelled", "error", "keepalive", "response.created",
        "response.completed", "response.failed", "response.incomplete", "response.refusal.delta",
        "response.output_text.delta", "response.output_item.added", "response.output_item.done",
        {"type": "message", "content": [{"type": "output_text", "text": "a"}]},
        {"code": "server_error", "message": "no"},
    ]);
    let value = prop::sample::select(values.as_array().unwrap().clone());
    let field = prop::sample::select(vec!["sequence_number", "output_index", "item_id"]);
    prop_oneof![
        2 => Just(Mutation::Drop),
        2 => any::<Index>().prop_map(Mutation::CopyTo),
        2 => any::<Index>().prop_map(Mutation::SwapWith),
        8 => (any::<Index>(), value).prop_map(|(at, value)| Mutation::Replace(at, value)),
        3 => field.prop_map(Mutation::Strip),
        2 => splice().prop_map(Mutation::Splice),
        2 => any::<bool>().prop_map(Mutation::Crash),
    ]
}

/// The JSON pointer of every value within `value`.
fn pointers(value: &Value, to_here: String) -> Vec<String> {
    let children: Vec<(String, _)> = match value {
        Value::Object(fields) => fields.iter().map(|(k, v)| (k.clone(), v)).collect(),
        Value::Array(items) => (0_u32..).map(|i| i.to_string()).zip(items).collect(),
        _ => Vec::new(),
    };
    let below = |(step, child)| pointers(child, format!("{to_here}/{step}"));
    let below: Vec<_> = children.into_iter().flat_map(below).collect();
    [below, vec![to_here]].concat()
}

#[derive(Clone)]
struct Sent {
    event: Value,
    splice: Option<Splice>,
    crash: Option<bool>,
}

fn mutate(stream: &mut Vec<Sent>, at: Index, mutation: Mutation) {
    let (len, at) = (stream.len(), at.index(stream.len()));
    match mutation {
        Mutation::Drop if len == 1 => {}
        Mutation::Drop => drop(stream.remove(at)),
        Mutation::CopyTo(to) => stream.insert(to.index(len), stream[at].clone()),
        Mutation::SwapWith(other) => stream.swap(at, other.index(len)),
        Mutation::Replace(which, value) => {
            let pointers = pointers(&stream[at].event, String::new());
            *stream[at]
                .event
                .pointer_mut(which.get::<String>(&pointers))
                .unwrap() = value;
        }
        Mutation::Strip(field) => {
            for fields in stream[at..]
                .iter_mut()
                .flat_map(|it| it.event.as_object_mut())
            {
                fields.remove(field);
            }
        }
        Mutation::Splice(splice) => stream[at].splice = Some(splice),
        Mutation::Crash(commits) => stream[at].crash = Some(commits),
    }
}

proptest! {
    #![proptest_config(super::config(1_000))]

    #[test]
    fn tokens(token in token(), splices in vec(splice(), 1..4), body in vec(0..3_u8, 0..140)) {
        let blob = BlobId { update: token, part: 0 };
        let originals = [token.to_string(), blob.to_string(), token.run.to_string()];
        for original in originals {
            let text = splices.iter().fold(original, |text, splice| splice.apply(&text));
            let _ = text.parse::<RunId>();
            let found = text.parse().ok().or(text.parse().ok().map(|id: BlobId| id.update));
            prop_assert!(found.is_none_or(|found| found == token), "{text} is another position");
        }
        // Past the checksum, which mutation alone would never get.
        let text = sealed(&body);
        if let Ok(found) = text.parse::<Token>() {
            prop_assert_eq!(found.to_string(), text);
        }
    }

    #[test]
    fn events(generation in generation(), mutations in vec((any::<Index>(), mutation()), 1..8)) {
        let sent = |event| Sent { event, splice: None, crash: None };
        let mut stream: Vec<_> = generation.events().into_iter().map(sent).collect();
        for (at, mutation) in mutations {
            mutate(&mut stream, at, mutation);
        }

        let mut run = StoredRun::sent();
        for Sent { event, splice, crash } in stream {
            let data = event.to_string();
            run.receive(&splice.map_or(data.clone(), |splice| splice.apply(&data)));
            if let Some(commits) = crash {
                if commits {
                    run.commit();
                }
                run.crash();
            }
        }
        let last = Snapshot::parse(&generation.response("completed").to_string());
        run.apply(Input::Polled(Box::new(last.unwrap())));
        run.commit();
        prop_assert!(run.record.is_settled());
        run.assert_whole();
    }
}
