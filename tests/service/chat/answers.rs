//! What a completion becomes, in each dialect and however it ends.

use axum::Json;
use continuo::pb::{self, RunState};
use serde_json::{Value, json};

use super::{ChatRig, delta, finish, sse, stream};

fn text(text: &str) -> Value {
    delta(json!({"content": text}))
}

#[tokio::test]
async fn only_a_finish_reason_completes_a_run() {
    let rig = ChatRig::new().await;
    let error = json!({"error": {"code": 502, "message": "The provider has gone."}});
    let cases = [
        (vec![finish("stop")], ""),
        (vec![finish("eos"), finish("")], ""),
        (vec![], "UPSTREAM_LOST"),
        (vec![finish("")], "UPSTREAM_LOST"),
        (
            vec![json!({"choices": [], "usage": {"prompt_tokens": 1}})],
            "UPSTREAM_LOST",
        ),
        (vec![finish("length"), finish("stop")], "MAX_OUTPUT_TOKENS"),
        (vec![finish("content_filter")], "CONTENT_FILTERED"),
        (vec![finish("recitation")], "STOPPED_EARLY"),
        (vec![finish("error")], "UPSTREAM_ERROR"),
        (vec![error.clone()], "UPSTREAM_ERROR"),
        (vec![finish("stop"), error], "UPSTREAM_ERROR"),
        (
            vec![delta(json!({"content": 7})), finish("stop")],
            "UPSTREAM_LOST",
        ),
    ];
    for (ending, reason) in cases {
        rig.will_answer(stream(&[vec![text("Half "), text("way")], ending].concat()));
        let ended = rig.run("Hi").await;
        let failure = ended.run.failure.clone().unwrap_or_default();
        assert_eq!(
            (&*failure.reason, &*ended.output.text),
            (reason, "Half way")
        );
        rig.response(&ended).await;
    }

    let resumed = stream(&[text("One."), finish("stop"), text(" And")]);
    rig.will_answer(resumed)
        .run("Hi")
        .await
        .failed("UPSTREAM_LOST");
    let unclosed = sse(format!(
        "data: {}\n\ndata: {}\n\n",
        text("Done."),
        finish("stop")
    ));
    assert_eq!(
        rig.will_answer(unclosed).run("Hi").await.run.state(),
        RunState::Completed
    );
}

#[tokio::test]
async fn usage_is_found_wherever_a_server_puts_it() {
    let rig = ChatRig::new().await;
    let usage = json!({
        "prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15,
        "prompt_tokens_details": {"cached_tokens": 4}, "completion_tokens_details": {"reasoning_tokens": 2},
    });
    let mut apart = usage.clone();
    apart["completion_tokens"] = 3.into();
    let beside = |name: &str, value| {
        let mut chunk = finish("stop");
        chunk[name] = value;
        vec![chunk]
    };
    for ending in [
        vec![finish("stop"), json!({"choices": [], "usage": usage})],
        beside("usage", usage.clone()),
        beside("usage", apart),
        beside("x_groq", json!({"usage": usage})),
    ] {
        // Azure begins with a chunk that has neither an id nor a choice.
        let first = json!({"id": "", "choices": [], "prompt_filter_results": []});
        rig.will_answer(stream(&[vec![first, text("Hi")], ending].concat()));
        let run = rig.run("Hi").await.run;
        let expected = pb::Usage {
            input_tokens: 10,
            cached_input_tokens: 4,
            output_tokens: 5,
            reasoning_tokens: 2,
        };
        assert_eq!(
            (run.usage, &*run.upstream_response_id),
            (Some(expected), "chat-1")
        );
    }
}

#[tokio::test]
async fn two_calls_stay_apart_however_a_server_numbers_them() {
    let rig = ChatRig::new().await;
    let piece = |index: Option<u32>, id: &str, name: &str, arguments: Value| json!({"index": index, "id": id, "function": {"name": name, "arguments": arguments}});
    let (a, b) = (|| json!(r#"{"a":1}"#), || json!(r#"{"b":2}"#));
    let interleaved = vec![
        piece(Some(0), "x", "f", json!(r#"{"a":"#)),
        piece(Some(1), "y", "g", json!(r#"{"b":"#)),
        piece(Some(0), "", "", json!("1}")),
        piece(Some(1), "y", "g", json!("2}")),
    ];
    for pieces in [
        interleaved,
        vec![
            piece(None, "x", "f", a()),
            piece(None, "y", "g", json!("")),
            piece(None, "", "", b()),
        ],
        vec![piece(Some(0), "x", "f", a()), piece(Some(0), "y", "g", b())],
        vec![piece(Some(0), "", "f", a()), piece(Some(0), "", "g", b())],
        [("f", json!("")), ("", a()), ("g", json!("")), ("", b())]
            .map(|(name, arguments)| piece(Some(0), "", name, arguments))
            .into(),
        vec![
            piece(Some(0), "x", "f", a()),
            piece(Some(0), "x", "f", a()),
            piece(Some(1), "y", "g", b()),
        ],
        vec![
            piece(Some(0), "x", "f", json!({"a": 1})),
            piece(Some(1), "x", "g", json!({"b": 2})),
        ],
    ] {
        let chunks = pieces.iter().map(|it| delta(json!({"tool_calls": [it]})));
        rig.will_answer(stream(&Vec::from_iter(chunks.chain([finish("stop")]))));
        let ended = rig.run("Hi").await;
        assert_eq!(ended.run.pending_output_indexes, [0, 1], "{pieces:?}");
        let output = rig.response(&ended).await["output"].clone();
        let call =
            |index: usize| [&output[index]["name"], &output[index]["arguments"]].map(Value::clone);
        assert_eq!([call(0), call(1)], [[json!("f"), a()], [json!("g"), b()]]);
        assert_ne!(output[0]["call_id"], output[1]["call_id"]);
    }
}

#[tokio::test]
async fn a_call_without_arguments_gets_none_of_the_next_one_s() {
    let rig = ChatRig::new().await;
    let call = |name, arguments| {
        delta(
            json!({"tool_calls": [{"index": 0, "function": {"name": name, "arguments": arguments}}]}),
        )
    };
    let pieces = [
        ("list", ""),
        ("delete", "{}"),
        ("delete", ""),
        ("", r#"{"p":1}"#),
    ];
    let chunks = pieces
        .into_iter()
        .map(|(name, arguments)| call(name, arguments));
    rig.will_answer(stream(&Vec::from_iter(chunks.chain([finish("stop")]))));

    let output = rig.response(&rig.run("Hi").await).await["output"].take();
    let calls = (0..3).map(|it| [&output[it]["name"], &output[it]["arguments"]]);
    assert_eq!(
        Vec::from_iter(calls),
        [["list", "{}"], ["delete", "{}"], ["delete", r#"{"p":1}"#]]
    );
}

#[tokio::test]
async fn citations_and_a_call_in_the_older_form_come_through() {
    let rig = ChatRig::new().await;
    let cited =
        json!({"url": "https://example.com", "title": "A page", "start_index": 0, "end_index": 2});
    rig.will_answer(stream(&[
        text("So"),
        delta(json!({"annotations": [{"type": "url_citation", "url_citation": cited}]})),
        delta(json!({"function_call": {"name": "f", "arguments": "{}"}})),
        finish("function_call"),
    ]));

    let output = rig.response(&rig.run("Hi").await).await["output"].take();
    let annotation = &output[0]["content"][0]["annotations"][0];
    assert_eq!(
        [&annotation["type"], &annotation["title"]],
        ["url_citation", "A page"]
    );
    assert_eq!(output[1]["name"], "f");
}

#[tokio::test]
async fn a_refusal_log_probabilities_and_an_unstreamed_completion_come_through() {
    let rig = ChatRig::new().await;
    rig.will_answer(stream(&[delta(json!({"refusal": "No."})), finish("stop")]));
    rig.run("Hi").await.incomplete("REFUSED");

    let logprobs =
        json!([{"token": "Hi", "logprob": -0.5, "bytes": [72, 105], "top_logprobs": []}]);
    let mut chunk = text("Hi");
    chunk["choices"][0]["logprobs"] = json!({"content": logprobs});
    let ended = rig
        .will_answer(stream(&[chunk, finish("stop")]))
        .run("Hi")
        .await;
    let events = rig.service.http().whole(&ended.run.id).await;
    assert!(
        events
            .iter()
            .any(|it| it["delta"] == "Hi" && it["logprobs"] == logprobs)
    );

    let message = json!({"role": "assistant", "content": "Whole.", "reasoning_content": "Hm."});
    rig.will_answer(Json(
        json!({"id": "c", "choices": [{"message": message, "finish_reason": "stop"}]}),
    ));
    let ended = rig.run("Hi").await;
    assert_eq!(
        (&*ended.output.text, &*ended.reasoning()),
        ("Whole.", "Hm.")
    );
    assert_eq!(ended.run.state(), RunState::Completed);
}
