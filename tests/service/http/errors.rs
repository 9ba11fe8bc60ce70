//! Refusals and failures, and whether an SDK is told to try again.

use continuo::simulator::{Failure, Fault, HttpError, Reply};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use super::{hello, hello_with};
use crate::{
    harness::{conversation::echo, http::*},
    rig::{Rig, each, halting},
};

#[tokio::test]
async fn a_bad_field_is_named_and_nothing_is_stored() {
    let rig = Rig::new(echo()).await;
    let deep = (0..101).fold(json!(1), |inner, _| json!([inner]));
    let both = json!({"input": "Hi", "conversation": "c", "previous_response_id": "p"});
    let stray = json!([{"type": "function_call_output", "call_id": "c", "output": ""}]);
    for (body, param) in [
        (json!([]), "body"),
        (json!({}), "input"),
        (json!({"input": 1}), "input"),
        (json!({"prompt": null}), "input"),
        (json!({"input": [{"text": "Hi"}]}), "input[0]"),
        (json!({"input": ["Hi"]}), "input[0]"),
        (json!({"input": stray}), "input[0]"),
        (json!({"input": vec![json!({}); 10_001]}), "input"),
        (hello_with("model", 1), "model"),
        (hello_with("model", "a\0b"), "model"),
        (hello_with("instructions", json!([])), "instructions"),
        (hello_with("stream", "yes"), "stream"),
        (hello_with("metadata", json!({"a": 1})), "metadata"),
        (hello_with("conversation", 1), "conversation"),
        (hello_with("conversation", "a\0b"), "conversation"),
        (hello_with("deep", deep), "body"),
        (both, "conversation"),
    ] {
        let refusal = rig.http().try_create(body).await;
        assert_eq!(refusal.refused(400, "invalid_field")["param"], param);
        assert_eq!(refusal.header("x-should-retry"), Some("false"));
    }
    for header in ["Continuo-Max-Attempts", "Continuo-Timeout"] {
        let refusal = rig.http().with(header, "many").try_create(hello()).await;
        assert_eq!(refusal.refused(400, "invalid_field")["param"], header);
    }
    for id in ["resp_123", "", "resp_00000000000000000000000000000000"] {
        let refusal = rig
            .http()
            .try_create(hello_with("previous_response_id", id))
            .await;
        refusal.refused(400, "previous_response_not_found");
    }
    for id in ["conv_123", ""] {
        let refusal = rig.http().try_create(hello_with("conversation", id)).await;
        refusal.refused(404, "conversation_not_found");
    }
    assert_eq!((rig.runs().await.len(), rig.sim.counts().calls), (0, 0));
}

#[tokio::test]
async fn a_body_over_the_limit_is_refused_before_it_is_sent() {
    let rig = Rig::new(echo()).await;
    let mut socket = TcpStream::connect(rig.service.address).await.unwrap();
    let head =
        "POST /v1/responses HTTP/1.1\r\nHost: localhost\r\nContent-Length: 134217729\r\n\r\n";
    socket.write_all(head.as_bytes()).await.unwrap();
    let mut status = [0; 12];
    socket.read_exact(&mut status).await.unwrap();
    assert_eq!(&status, b"HTTP/1.1 413");
    rig.http()
        .create(json!({"input": "Hi", "padding": "x".repeat(3 << 20)}))
        .await;
}

#[tokio::test]
async fn a_route_that_is_not_served_says_so() {
    let rig = Rig::new(echo()).await;
    let http = rig.http();
    let chat = http.post("/chat/completions", json!({})).await;
    assert!(
        chat.refused(404, "unknown_url")["message"]
            .to_string()
            .contains("Responses API")
    );
    for path in [
        "/responses/compact",
        "/responses/input_tokens",
        "/files",
        "",
    ] {
        http.post(path, json!({})).await.refused(404, "unknown_url");
    }
    http.get("/responses")
        .await
        .refused(405, "method_not_allowed");
    Answer::to(http.request(Method::PUT, "/conversations/c"))
        .await
        .refused(405, "method_not_allowed");
    for id in ["resp_1", "%ff", "%00"] {
        http.retrieve(id).await.refused(404, "response_not_found");
    }
}

#[tokio::test]
async fn a_failure_has_its_status_and_invites_only_a_free_repeat() {
    let refuse = Reply::refuse;
    let too_long = HttpError::invalid("Too long.").code("context_length_exceeded");
    let cases = [
        (
            refuse(HttpError::invalid("No.").code("bad_value")),
            400,
            "bad_value",
            "false",
        ),
        (refuse(too_long), 400, "context_length_exceeded", "false"),
        (
            refuse(HttpError::status(404).code("model_not_found")),
            404,
            "model_not_found",
            "false",
        ),
        (
            refuse(HttpError::quota()),
            429,
            "insufficient_quota",
            "false",
        ),
        (
            refuse(HttpError::rate_limit()),
            429,
            "rate_limit_exceeded",
            "true",
        ),
        (
            refuse(HttpError::status(401)),
            502,
            "upstream_auth",
            "false",
        ),
        (
            Reply::words(3).fault(Fault::Drop),
            502,
            "upstream_outcome_unknown",
            "false",
        ),
        (
            Reply::words(3).ending(Failure::new("server_error", "Oops.")),
            502,
            "server_error",
            "false",
        ),
    ];
    each(cases, async |(reply, status, code, should_retry)| {
        let rig = Rig::with(reply, &[("create-retry", "1ms")]).await;
        let failure = rig.http().try_create(hello()).await;
        failure.refused(status, code);
        assert_eq!(
            failure.header("x-should-retry"),
            Some(should_retry),
            "{code}"
        );
        let stored = rig
            .http()
            .retrieve(failure.header("x-request-id").unwrap())
            .await
            .ok();
        assert_eq!(
            (&stored["status"], &stored["error"]),
            (&json!("failed"), &failure.json["error"])
        );

        let vercel = rig
            .http()
            .with("user-agent", "ai-sdk/openai/4")
            .try_create(hello())
            .await;
        vercel.refused(if status == 502 { 424 } else { status }, code);
    })
    .await;
}

#[tokio::test]
async fn a_refusal_that_is_known_already_is_the_status_of_a_stream() {
    let rig = Rig::new(Reply::refuse(
        HttpError::invalid("No.").code("bad_value").param("top_p"),
    ))
    .await;
    let http = rig.http().with("Idempotency-Key", "once");
    // On a slow machine the first is answered with events.
    http.try_create(hello_with("stream", true)).await;
    let refusal = http.try_create(hello_with("stream", true)).await;
    assert_eq!(refusal.refused(400, "bad_value")["param"], "top_p");
}

#[tokio::test]
async fn a_completed_response_with_nothing_but_an_error_has_failed() {
    let error = json!({"code": "server_error", "message": "Oops."});
    let last = json!({"type": "response.completed", "response": {"id": "r", "status": "completed", "output": [], "error": error}});
    let rig = Rig::new(Reply::recording(&last.to_string())).await;
    rig.http()
        .try_create(hello())
        .await
        .refused(502, "server_error");
}

#[tokio::test]
async fn limits_and_timeouts_hold_as_on_grpc() {
    let rig = Rig::with(halting(), &[("max-concurrent", "1"), ("max-queued", "1")]).await;
    let live: Value = rig.http().create(hello_with("background", true)).await;
    rig.http().create(hello_with("background", true)).await;
    let full = rig.http().try_create(hello()).await;
    full.refused(429, "rate_limit_exceeded");
    assert_eq!(full.header("retry-after"), Some("2"));
    let path = format!("/responses/{}", id_of(&live));
    rig.http()
        .delete(&path)
        .await
        .refused(400, "run_not_settled");

    let rig = Rig::new(halting()).await;
    let hurried = rig.http().with("Continuo-Timeout", "100ms");
    hurried.try_create(hello()).await.refused(504, "timed_out");
}
