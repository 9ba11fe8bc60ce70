//! What a request becomes, and what is refused.

use axum::{Json, http::StatusCode};
use continuo::pb::RunState;
use serde_json::json;

use super::{ChatRig, delta, finish, stream};
use crate::harness::conversation::{With, inputs, item, tool_output, turn};

#[tokio::test]
async fn every_part_of_a_request_is_translated() {
    let rig = ChatRig::new().await;
    let schema = json!({"type": "object", "properties": {}});
    let body = json!({
        "instructions": "Be brief.",
        "input": [
            {"role": "developer", "content": "In French."},
            {"role": "user", "content": [
                {"type": "input_text", "text": "What is this?"},
                {"type": "input_image", "image_url": "data:image/png;base64,AA==", "detail": "low"},
                {"type": "input_file", "filename": "a.pdf", "file_data": "data:application/pdf;base64,AA=="},
            ]},
            {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": "Hm."}]},
            {"role": "assistant", "content": [{"type": "output_text", "text": "Let me look."}]},
            {"type": "function_call", "call_id": "c1", "name": "look", "arguments": "{}"},
            {"type": "function_call", "call_id": "c2", "name": "look", "arguments": "{\"x\":1}"},
            {"type": "function_call_output", "call_id": "c1", "output": "A cello."},
            {"type": "function_call_output", "call_id": "c2", "output": [{"type": "input_text", "text": "Brown."}]},
        ],
        "tools": [{"type": "function", "name": "look", "parameters": schema, "strict": true, "description": null}],
        "tool_choice": {"type": "function", "name": "look"},
        "parallel_tool_calls": false,
        "text": {"format": {"type": "json_schema", "name": "it", "schema": schema}, "verbosity": "low"},
        "reasoning": {"effort": "low", "summary": "auto"},
        "include": ["reasoning.encrypted_content", "message.output_text.logprobs"],
        "max_output_tokens": 50, "temperature": 0.5, "top_k": 3, "metadata": {"team": "blue"}, "truncation": "disabled",
    });
    rig.service.http().create(body).await;
    let call = |id, arguments| json!({"id": id, "type": "function", "function": {"name": "look", "arguments": arguments}});
    let expected = json!({
        "model": "m", "stream": true, "stream_options": {"include_usage": true},
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "system", "content": "In French."},
            {"role": "user", "content": [
                {"type": "text", "text": "What is this?"},
                {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA==", "detail": "low"}},
                {"type": "file", "file": {"filename": "a.pdf", "file_data": "data:application/pdf;base64,AA=="}},
            ]},
            {"role": "assistant", "content": "Let me look.", "reasoning_content": "Hm.", "tool_calls": [call("c1", "{}"), call("c2", "{\"x\":1}")]},
            {"role": "tool", "tool_call_id": "c1", "content": "A cello."},
            {"role": "tool", "tool_call_id": "c2", "content": "Brown."},
        ],
        "tools": [{"type": "function", "function": {"name": "look", "parameters": schema, "strict": true}}],
        "tool_choice": {"type": "function", "function": {"name": "look"}},
        "parallel_tool_calls": false,
        "response_format": {"type": "json_schema", "json_schema": {"name": "it", "schema": schema}},
        "verbosity": "low", "reasoning_effort": "low", "logprobs": true,
        "max_tokens": 50, "temperature": 0.5, "top_k": 3,
    });
    assert_eq!(rig.last_request(), expected);
}

#[tokio::test]
async fn what_cannot_be_translated_is_refused_by_name() {
    let rig = ChatRig::new().await;
    let option = |json| "Hi".options(json);
    let part = |json| {
        inputs(
            "",
            [item(
                json!({"role": "user", "content": [{"type": "input_text", "text": "Hi"}, json]}),
            )],
        )
    };
    for (request, field) in [
        (
            option(json!({"tools": [{"type": "function", "name": "f"}, {"type": "web_search"}]})),
            "tools[1]",
        ),
        (option(json!({"tool_choice": "required"})), "tool_choice"),
        (
            option(json!({"previous_response_id": "resp_1"})),
            "previous_response_id",
        ),
        (option(json!({"truncation": "auto"})), "truncation"),
        (option(json!({"n": 2})), "n"),
        (option(json!({"audio": {"voice": "alloy"}})), "audio"),
        (
            option(json!({"include": ["file_search_call.results"]})),
            "include",
        ),
        (
            option(json!({"reasoning": {"context": "all_turns"}})),
            "reasoning.context",
        ),
        (
            option(json!({"text": {"format": {"type": "grammar"}}})),
            "text.format",
        ),
        (
            part(json!({"type": "input_image", "file_id": "file_1"})),
            "input[0].content[1]",
        ),
        (
            part(json!({"type": "input_file", "file_url": "https://example.com/a.pdf"})),
            "input[0].content[1]",
        ),
        (
            inputs(
                "",
                [item(
                    json!({"type": "web_search_call", "status": "completed"}),
                )],
            ),
            "input[0]",
        ),
    ] {
        let ended = rig.run(request).await;
        let failure = ended.failed("UPSTREAM_REJECTED");
        assert_eq!(failure.upstream_param, field);
        assert!(
            failure.message.starts_with(&format!("`{field}`")),
            "{failure:?}"
        );
    }
    let over_http = json!({"input": "Hi", "tools": [{"type": "web_search"}]});
    assert_eq!(rig.service.http().try_create(over_http).await.status, 400);
    assert_eq!(rig.script.lock().requests.len(), 0);
}

#[tokio::test]
async fn a_history_that_cannot_be_translated_is_edited_and_the_run_says_so() {
    let rig = ChatRig::new().await;
    let items = json!([
        {"role": "user", "content": "Where?"},
        {"type": "mcp_call", "name": "map", "arguments": "{}", "output": "Norway"},
    ]);
    let conversation = rig
        .service
        .http()
        .post("/conversations", json!({"items": items}))
        .await
        .ok();
    let ended = rig
        .run(turn(conversation["id"].as_str().unwrap(), "And?"))
        .await;
    assert_eq!(ended.run.history_edits.len(), 1, "{:?}", ended.run);
    assert!(
        rig.last_request()["messages"][1]["content"]
            .to_string()
            .contains("Norway")
    );
}

#[tokio::test]
async fn what_a_server_needs_back_goes_back_in_the_form_in_which_it_came() {
    let rig = ChatRig::new().await;
    let signature = json!({"google": {"thought_signature": "sig"}});
    let call = json!({"id": "c", "function": {"name": "f", "arguments": "{}"}, "extra_content": signature});
    let detail = |text, signature| json!({"type": "reasoning.text", "index": 0, "text": text, "signature": signature});
    let thinking = json!([{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}]);
    let cases = [
        (
            vec![json!({"reasoning": "Hm."})],
            json!({"content": "", "reasoning": "Hm."}),
        ),
        (
            vec![json!({"content": "<think>Hm.</think>"})],
            json!({"content": "<think>Hm.</think>\n\n"}),
        ),
        (
            vec![json!({"content": thinking})],
            json!({"content": thinking}),
        ),
        (
            vec![
                json!({"reasoning_details": [detail("H", None)]}),
                json!({"reasoning_details": [detail("m.", Some("s"))]}),
            ],
            json!({"content": "", "reasoning": "Hm.", "reasoning_details": [detail("Hm.", Some("s"))]}),
        ),
    ];
    for (deltas, mut expected) in cases {
        let deltas = deltas
            .into_iter()
            .chain([json!({"tool_calls": [call]})])
            .map(delta);
        rig.will_answer(stream(&Vec::from_iter(deltas.chain([finish("stop")]))));
        let asked = rig.run("Hi").await;
        assert_eq!(
            (asked.run.state(), &*asked.reasoning()),
            (RunState::InputRequired, "Hm.")
        );
        rig.run(inputs(&asked.run.session_id, [tool_output("c", "1")]))
            .await;
        expected["role"] = "assistant".into();
        expected["tool_calls"] = json!([call]);
        expected["tool_calls"][0]["type"] = "function".into();
        assert_eq!(rig.last_request()["messages"][1], expected);
    }
}

#[tokio::test]
async fn a_field_that_a_server_refuses_by_name_is_replaced_or_left_out() {
    let rig = ChatRig::new().await;
    let refusal = |error| (StatusCode::BAD_REQUEST, Json(json!({"error": error})));
    rig.will_answer(refusal(
        json!({"param": "max_tokens", "message": "Use 'max_completion_tokens' instead."}),
    ));
    rig.will_answer(refusal(json!({"message": "Unknown field: stream_options"})));
    let ended = rig.run("Hi".options(json!({"max_output_tokens": 9}))).await;
    assert_eq!(ended.output.text, "Fine.");
    let messages = json!([{"role": "user", "content": "Hi"}]);
    let expected =
        json!({"model": "m", "stream": true, "max_completion_tokens": 9, "messages": messages});
    assert_eq!(rig.last_request(), expected);
}

#[tokio::test]
async fn a_404_for_responses_suggests_the_setting() {
    let ended = ChatRig::speaking("responses").await.run("Hi").await;
    let message = &ended.failed("UPSTREAM_REJECTED").message;
    assert!(message.contains(r#"api = "chat_completions""#), "{message}");
}
