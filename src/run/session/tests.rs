//! Whatever an upstream objects to, the search ends, and in a history that it takes.

use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};
use serde_json::{Value, json};

use super::{Conversation, RepairSearch};
use crate::{
    responses::{Call, Item},
    run::{CallError, CallErrorKind, Failure, Reason},
};

/// Something in an item's JSON that an upstream may object to. Plain text has none of these.
const MARKS: [&str; 9] = [
    "\"encrypted_content\"",
    "\"image_url\"",
    "\"container_id\"",
    "\"created_by\"",
    "\"call_id\"",
    "\"id\"",
    "\"mcp_call\"",
    "\"novelty\"",
    "loooooooooooooooooooooooooooooooooooooooooong",
];

fn items_of(kind: usize, number: usize) -> Vec<Value> {
    let (id, words) = (format!("id_{number}"), format!("words {number}."));
    let call_id = format!("{}{number}", MARKS[8]);
    match kind {
        0 => vec![json!({"type": "reasoning", "id": id, "encrypted_content": "x"})],
        1 => vec![json!({"role": "user", "content": [
            {"type": "input_image", "image_url": format!("https://a.test/{number}")},
            {"type": "input_text", "text": words},
        ]})],
        2 => vec![json!({"type": "code_interpreter_call", "id": id, "container_id": "cntr_1"})],
        3 => vec![
            json!({"type": "message", "role": "assistant", "id": id, "created_by": "me",
            "content": [{"type": "output_text", "text": words}]}),
        ],
        4 => vec![
            json!({"type": "function_call", "id": id, "call_id": call_id, "name": "f", "arguments": "{}"}),
            json!({"type": "function_call_output", "call_id": call_id, "output": words}),
        ],
        5 => vec![json!({"type": "mcp_call", "id": id, "name": "f", "output": words})],
        _ => vec![json!({"type": "novelty", "id": id})],
    }
}

/// `style` chooses how much the error says, and whether it misleads.
fn refusal(style: usize, position: usize, item: &Item) -> CallError {
    let message = match style {
        0 => "No.".to_owned(),
        1 => format!("Unknown parameter: 'input[{position}].created_by'."),
        2 => format!("Item '{}' not found.", item.id),
        3 => format!("The image at input.{} is encrypted.", position + 1),
        _ => format!("Bad input[{position}]."),
    };
    CallError::new(
        CallErrorKind::Invalid,
        Failure::new(Reason::UpstreamRejected, message),
    )
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn an_upstream_that_takes_plain_text_takes_a_repaired_history(
        kinds in vec(0..7_usize, 0..40),
        objections in vec((select(&MARKS[..]), 0..5_usize), 0..4),
    ) {
        let stored = kinds.iter().enumerate().flat_map(|(number, kind)| items_of(*kind, number));
        let conversation = Conversation {
            history: stored.map(|json| Item::parse(&json.to_string()).unwrap()).collect(),
            input: vec![Item::parse(r#"{"role":"user","content":"Next."}"#).unwrap()],
            repairs: Vec::new(),
        };
        let (mut search, mut creates) = (RepairSearch::default(), 0);
        let sent = loop {
            let sent = search.replay(conversation.clone()).into_items();
            let sent: Vec<_> = sent.iter().map(|json| Item::parse(json).unwrap()).collect();
            prop_assert!(Call::open_among(sent.iter().enumerate()).is_empty());
            let error = sent.iter().enumerate().find_map(|(position, item)| {
                let (_, style) = objections.iter().find(|(mark, _)| item.json.contains(mark))?;
                Some(refusal(*style, position, item))
            });
            let Some(error) = error else { break sent };
            creates += 1;
            prop_assert!(creates <= 50 && search.refused(&error, conversation.clone()));
        };

        let all: String = sent.iter().map(|item| &*item.json).collect();
        for (number, kind) in kinds.iter().enumerate() {
            let has_words = all.contains(&format!("words {number}."));
            prop_assert_eq!(has_words, matches!(kind, 1 | 3..=5));
        }
        prop_assert_eq!(&sent.last().unwrap().json, &conversation.input[0].json);
    }
}
