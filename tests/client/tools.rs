//! The tool loop.

use std::future::ready;

use continuo::{
    client::{Error, Tools},
    pb::{self, input::Kind},
};
use serde_json::{Value, json};

use crate::{messages::*, script::Server};

fn arithmetic() -> Tools {
    let divide = |(a, b): (u32, u32)| ready(a.checked_div(b).ok_or("division by zero"));
    Tools::new().function("divide", "Divides", json!({"type": "object"}), divide)
}

#[tokio::test]
async fn the_loop_answers_the_pending_calls_in_the_runs_session() {
    let server = Server::start(vec![
        vec![started()],
        vec![waiting_on(vec![
            tool_call("c1", "divide", "[6, 3]"),
            tool_call("c2", "divide", "[6, 0]"),
            tool_call("c3", "divide", "[6"),
            approval_request("a1", "read"),
            approval_request("a2", "erase"),
        ])],
        vec![completed_at_once("two")],
    ]);
    let tools = arithmetic().approver(|call| ready(call.name == "read"));
    let request = pb::StartRunRequest {
        options_json: r#"{"tools": []}"#.into(),
        extra_tools_json: r#"[{"type": "mcp", "headers": {"z": 1, "a": 2}}]"#.into(),
        labels: [("team".into(), "maths".into())].into(),
        .."6 / 3?".into()
    };

    let client = server.client();
    let work = tokio::spawn(async move { client.run_with_tools(request, &tools).await });
    assert_eq!(work.await.unwrap().unwrap().text(), "two");

    let [first, second] = server.starts().try_into().unwrap();
    assert_eq!(first.options_json, r#"{"tools": []}"#);
    assert!(first.extra_tools_json.contains(r#"{"z": 1, "a": 2}"#));
    let tools: Value = serde_json::from_str(&first.extra_tools_json).unwrap();
    assert_eq!(tools[0]["type"], "mcp");
    assert_eq!(tools[1]["name"], "divide");

    assert_eq!(
        (&*second.session_id, &second.labels),
        ("chat", &first.labels)
    );
    let describe = |input: pb::Input| match input.kind.unwrap() {
        Kind::ToolOutput(it) => format!("{} {}", it.call_id, it.output),
        Kind::Approval(it) => format!("{} {}", it.approval_request_id, it.approve),
        other => panic!("{other:?}"),
    };
    let answers: Vec<_> = second.input.into_iter().map(describe).collect();
    assert_eq!(answers[..2], ["c1 2", "c2 Error: division by zero"]);
    assert!(answers[2].starts_with("c3 Error: invalid arguments"));
    assert_eq!(answers[3..], ["a1 true", "a2 false"]);
}

#[tokio::test]
async fn the_loop_stops_at_its_cap() {
    let round = |_| {
        [
            vec![started()],
            vec![waiting_on(vec![tool_call("c", "divide", "[1, 1]")])],
        ]
    };
    let server = Server::start((0..9).flat_map(round).collect());

    let tools = arithmetic().max_rounds(2);
    let error = server
        .client()
        .run_with_tools("go", &tools)
        .await
        .unwrap_err();
    assert!(matches!(error, Error::Unanswered { snapshot, .. } if snapshot.pending().count() == 1));
    assert_eq!(server.starts().len(), 3);
}

#[tokio::test]
async fn no_function_is_called_in_a_round_that_cannot_be_answered() {
    for other in [
        tool_call("c2", "unknown", "{}"),
        approval_request("a", "read"),
    ] {
        let calls = vec![tool_call("c1", "launch", "{}"), other];
        let server = Server::start(vec![vec![started()], vec![waiting_on(calls)]]);
        let launch = |_: Value| -> std::future::Ready<Result<(), String>> { panic!("launched") };

        let tools = Tools::new().handler("launch", launch);
        let error = server
            .client()
            .run_with_tools("go", &tools)
            .await
            .unwrap_err();
        assert!(matches!(error, Error::Unanswered { .. }), "{error:?}");
    }
}
