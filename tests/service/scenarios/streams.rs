//! A stream is irregular.

use std::time::Duration;

use continuo::{
    pb::RunState,
    simulator::{At, Dialect, Ending, Fault, Item, Reply, Script},
};
use serde_json::{Value, json};

use super::{delta, lifecycle, message, stream};
use crate::{
    harness::conversation::With,
    rig::{Ended, HALFWAY, Rig, each, halting},
};

fn numbered(mut event: Value, number: u64) -> Value {
    event["sequence_number"] = number.into();
    event
}

#[tokio::test]
async fn a_message_that_is_never_ended_leaves_its_text_once_and_the_call_open() {
    let reply = Reply::text("Let me look. ").and(Item::function_call("tide", "{}"));
    let rig = Rig::new(Script::from(reply).dialect(Dialect::Ollama)).await;
    let ended = rig.run("Hello").await;

    assert_eq!(ended.run.state(), RunState::InputRequired);
    assert_eq!(ended.output.text, "Let me look. ");
    assert_eq!(ended.run.pending_output_indexes, [1]);
}

#[tokio::test]
async fn white_space_that_the_final_response_trims_is_no_divergence() {
    each(
        [("Look.\n\n", "Look."), ("\n\n", ""), (" So", "So")],
        async |(streamed, last)| {
            let reply = Reply::text(streamed)
                .final_text(last)
                .and(Item::function_call("f", "{}"));
            let ended = Rig::new(reply).await.run("Hello").await;
            assert_eq!(ended.run.state(), RunState::InputRequired);
            assert_eq!(ended.output.text, streamed);
        },
    )
    .await;
}

#[tokio::test]
async fn a_message_in_the_short_form_of_input_gives_its_text() {
    let parts = json!([{"type": "output_text", "text": "Hi."}]);
    let items = [
        json!({"role": "assistant", "content": "Hi."}),
        json!({"role": "assistant", "content": parts}),
        json!({"type": "message", "role": "assistant", "content": "Hi."}),
    ];
    each(items, async |item| {
        let done = json!({"type": "response.output_item.done", "output_index": 0, "item": item});
        let end = lifecycle("completed", json!({"output": [item]}));
        for middle in [None, Some(delta("Hi")), Some(done)] {
            let events = [lifecycle("created", json!({}))].into_iter().chain(middle);
            let rig = Rig::new(stream(events.chain([end.clone()]))).await;
            let Ended { run, output, .. } = rig.run("Hello").await;
            assert_eq!((run.state(), &*output.text), (RunState::Completed, "Hi."));
            assert_eq!(output.items.len(), 1);
        }
    })
    .await;
}

#[tokio::test]
async fn reused_numbers_lose_no_word_and_repeated_events_add_none() {
    let cases: [(&[(u64, &str)], &str); 5] = [
        (&[(1, "a"), (1, "b"), (2, "c"), (2, "c")], "abcc"),
        (&[(1, "a"), (2, "b"), (0, "c"), (1, "a"), (2, "d")], "abcad"),
        (&[(0, "a"), (0, "a"), (0, "a")], "aaa"),
        (&[(1, "a"), (1, "a"), (2, "b")], "ab"),
        (
            &[
                (1, "a"),
                (3, "b"),
                (4, "c"),
                (1, "a"),
                (3, "b"),
                (4, "c"),
                (5, "d"),
            ],
            "abcd",
        ),
    ];
    each(cases, async |(deltas, whole)| {
        let deltas = deltas
            .iter()
            .map(|(number, text)| numbered(delta(text), *number));
        let events = [lifecycle("created", json!({}))].into_iter().chain(deltas);
        let end = lifecycle("completed", json!({"output": []}));
        let ended = Rig::new(stream(events.chain([end])))
            .await
            .run("Hello")
            .await;
        assert_eq!(
            (ended.run.state(), &*ended.output.text),
            (RunState::Completed, whole)
        );
    })
    .await;
}

#[tokio::test]
async fn a_stream_with_a_hole_that_nothing_confirms_is_not_completed() {
    let done = |index, text| json!({"type": "response.output_item.done", "output_index": index, "item": message(text)});
    let events = [
        lifecycle("created", json!({})),
        done(0, "One."),
        done(1, "Two."),
        lifecycle("completed", json!({"output": []})),
    ];
    let reply = stream(events)
        .fault(Fault::Cut(At::Events(2)))
        .replay_window(Duration::ZERO);
    Rig::new(reply)
        .await
        .run("Hello")
        .await
        .incomplete("OUTPUT_DIVERGED");
}

#[tokio::test]
async fn an_answer_that_is_called_completed_at_its_limit_is_incomplete() {
    each([Dialect::LlamaCpp, Dialect::Ollama], async |dialect| {
        for reply in [
            Reply::words(16),
            Reply::of([Item::reasoning("Hm.")]),
            Reply::new(),
        ] {
            let cut = reply.ending(Ending::incomplete("max_output_tokens"));
            let rig = Rig::new(Script::from(cut).dialect(dialect)).await;
            let ended = rig
                .run("Hello".options(json!({"max_output_tokens": 16})))
                .await;
            ended.incomplete("MAX_OUTPUT_TOKENS");
        }
    })
    .await;
}

#[tokio::test]
async fn an_answer_within_its_limit_is_completed() {
    // xAI counts reasoning as output, but not against the limit.
    let reasoned = Reply::words(5).usage(1, 105).usage_details(0, 100);
    // The second server has ignored the limit.
    each(
        [Reply::words(15), Reply::words(50), reasoned],
        async |reply| {
            let limited = "Hello".options(json!({"max_output_tokens": 16}));
            Rig::new(reply).await.run_whole(limited).await;
        },
    )
    .await;
}

#[tokio::test]
async fn a_new_owner_knows_the_limit_and_asks_for_what_was_to_be_included() {
    let mut rig = Rig::new(halting().replay_window(Duration::ZERO)).await;
    let include = [
        "web_search_call.action.sources",
        "reasoning.encrypted_content",
    ];
    let request = "Hello".options(json!({"include": include, "max_output_tokens": 20}));
    let (run, _) = rig.start_halfway(request).await;
    rig.service.crash_and_restart().await;
    rig.sim.open(HALFWAY);
    rig.ended(&run).await.incomplete("MAX_OUTPUT_TOKENS");

    let reads: Vec<_> = rig
        .sim
        .calls()
        .into_iter()
        .filter(|it| it.method == "GET")
        .collect();
    assert!(reads.len() >= 2);
    for read in reads {
        assert!(
            read.query
                .starts_with("include%5B%5D=web_search_call.action.sources")
        );
        assert!(!read.query.contains("encrypted"));
    }
}

#[tokio::test]
async fn text_that_a_filter_replaces_is_filtered_and_not_diverged() {
    let refusal = json!({"type": "message", "content": [{"type": "refusal", "refusal": "No."}]});
    let cases = [
        (
            "incomplete",
            json!({"output": [message("Sorry.")], "incomplete_details": {"reason": "content_filter"}}),
        ),
        (
            "completed",
            json!({"output": [message("Sorry.")], "content_filters": [{"blocked": true}]}),
        ),
        ("completed", json!({"output": [refusal]})),
    ];
    each(cases, async |(status, response)| {
        let events = [
            lifecycle("created", json!({})),
            delta("Here is how"),
            lifecycle(status, response),
        ];
        Rig::new(stream(events))
            .await
            .run("Hello")
            .await
            .incomplete("CONTENT_FILTERED");
    })
    .await;
}

#[tokio::test]
async fn a_repeat_is_known_by_its_number_and_text_even_after_a_reused_lifecycle_number() {
    let padded = |number, text, padding| {
        let mut event = numbered(delta(text), number);
        event["obfuscation"] = json!(padding);
        event
    };
    let events = [
        lifecycle("created", json!({})),
        numbered(lifecycle("in_progress", json!({})), 0),
        padded(1, "a", "x"),
        padded(1, "a", "y"),
        padded(2, "b", "z"),
        lifecycle("completed", json!({"output": []})),
    ];
    assert_eq!(
        Rig::new(stream(events))
            .await
            .run("Hello")
            .await
            .output
            .text,
        "ab"
    );
}

#[tokio::test]
async fn an_error_that_the_stream_outlives_is_forgotten() {
    let error = Item::Event(json!({"type": "error", "message": "A hiccup."}));
    let reply = Reply::of([error, Item::Words(20)]).gate(HALFWAY, At::Deltas(10));
    let rig = Rig::with(
        Script::from(reply).dialect(Dialect::LlamaCpp),
        &[("silence", "20ms")],
    )
    .await;
    let (run, head) = rig.start_halfway("Hello").await;
    let polls = rig.sim.counts().polls;
    rig.until(|sim| sim.counts().polls > polls + 2).await;
    rig.sim.open(HALFWAY);
    rig.resumes_whole(&run, &head).await;
}
