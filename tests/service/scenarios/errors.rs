//! An error is neither leaked nor mislaid.

use std::{fs, time::Duration};

use continuo::simulator::{At, Fault, HttpError, Item, Reply, Script};
use serde_json::json;

use super::{delta, http_error, lifecycle, stream};
use crate::rig::{Rig, each};

#[tokio::test]
async fn the_key_reaches_neither_the_caller_nor_the_store() {
    const KEY: &str = "sk-hush/hush";
    let error = json!({"code": "bad", "message": format!("Bad key {KEY}."), "more": {"key": KEY}});
    let created = || lifecycle("created", json!({}));
    let failed = stream([
        created(),
        delta("So"),
        lifecycle("failed", json!({"error": error})),
    ]);
    let mcp_call = json!({"type": "mcp_call", "id": "mcp_1", "error": error});
    let escaped = json!({"error": error}).to_string().replace('/', r"\/");
    let replies = [
        failed.clone(),
        failed
            .fault(Fault::Cut(At::Deltas(1)))
            .replay_window(Duration::ZERO),
        stream([json!({"type": "error", "error": error})]),
        stream([
            created(),
            json!({"type": "error", "message": KEY}),
            lifecycle("failed", json!({})),
        ]),
        Reply::of([Item::Raw(mcp_call)]),
        Reply::of([Item::Event(
            json!({"type": "response.mcp_call.failed", "output_index": 0, "error": KEY}),
        )]),
        Reply::recording(&format!(
            "{}\n{{\"type\":\"response.failed\",\"response\":{escaped}}}",
            created()
        )),
        Reply::refuse(http_error(200, error.clone())),
        Reply::refuse(http_error(502, error.clone())),
        Reply::of([Item::Raw(
            json!({"type": "mcp_call", "status": "failed", "output": KEY}),
        )]),
        // The second key lies across the place where a long message is cut.
        Reply::refuse(HttpError::invalid(format!("{KEY:<4086}{KEY}"))),
    ];
    let count = replies.len();
    let script = replies.into_iter().fold(Script::new(), Script::reply);
    let mut rig = Rig::on_sled(script, &[("upstream-api-key", KEY)]).await;
    for _ in 0..count {
        let told = format!("{:?}", rig.run("Hello").await.updates);
        assert!(
            told.contains("[redacted]") && !told.contains("hush"),
            "{told}"
        );
    }

    rig.service.stop().await;
    assert!(
        rig.service
            .cli(&["export", "backup"])
            .await
            .status
            .success()
    );
    let stored = fs::read(rig.service.setup.path("backup")).unwrap();
    let stored = String::from_utf8_lossy(&stored);
    assert!(stored.contains("[redacted]") && !stored.contains("hush"));
    assert!(!rig.service.log().contains("hush"));
}

#[tokio::test]
async fn an_error_event_and_the_failed_response_are_read_together() {
    let cases = [
        (
            "too_many_requests",
            "crowded",
            "UPSTREAM_RATE_LIMITED",
            true,
        ),
        ("", "no_capacity", "UPSTREAM_RATE_LIMITED", true),
        (
            "image_generation_user_error",
            "moderation_blocked",
            "CONTENT_FILTERED",
            false,
        ),
        (
            "invalid_request_error",
            "new_rule",
            "UPSTREAM_REJECTED",
            false,
        ),
    ];
    each(cases, async |(kind, code, reason, retryable)| {
        let events = [
            lifecycle("created", json!({})),
            delta("So"),
            json!({"type": "error", "error": {"type": kind, "message": "Why."}}),
            lifecycle("failed", json!({"error": {"code": code}})),
        ];
        let ended = Rig::new(stream(events)).await.run("Hello").await;
        let failure = ended.failed(reason);
        assert_eq!(
            (
                &*failure.message,
                &*failure.upstream_code,
                failure.retryable
            ),
            ("Why.", code, retryable)
        );
    })
    .await;
}

#[tokio::test]
async fn a_gateways_wrapping_does_not_change_the_reason() {
    let wrapped = |code: &str| json!({"code": "429", "message": "No.", "provider_specific_fields": {"code": code}});
    let said = |words: &str| json!({"code": 400, "message": words});
    let quoted = json!({"error": {"code": "context_length_exceeded", "message": "Too long."}});
    let cases = [
        (
            400,
            json!({"message": "Provider error", "metadata": {"raw": quoted.to_string()}}),
            "CONTEXT_FULL",
        ),
        (
            429,
            json!({"code": "rate_limit_exceeded", "message": "You exceeded your current quota."}),
            "UPSTREAM_QUOTA",
        ),
        (
            403,
            said("Request blocked: prompt injection patterns detected"),
            "CONTENT_FILTERED",
        ),
        (
            403,
            said("Your input was flagged for violence"),
            "CONTENT_FILTERED",
        ),
        (
            403,
            said("This key may not use that model"),
            "UPSTREAM_AUTH",
        ),
        (429, wrapped("insufficient_quota"), "UPSTREAM_QUOTA"),
        (
            429,
            said("RateLimitError: You exceeded your current quota"),
            "UPSTREAM_QUOTA",
        ),
        (400, wrapped("content_filter"), "CONTENT_FILTERED"),
        (
            400,
            said("litellm.ContentPolicyViolationError: no"),
            "CONTENT_FILTERED",
        ),
        (400, wrapped("context_length_exceeded"), "CONTEXT_FULL"),
        (
            400,
            said("This model's maximum context length is 4096 tokens."),
            "CONTEXT_FULL",
        ),
    ];
    let replies = cases
        .iter()
        .map(|(status, error, _)| Reply::refuse(http_error(*status, error.clone())));
    let rig = Rig::new(replies.fold(Script::new(), Script::reply)).await;
    for (_, _, reason) in &cases {
        let ended = rig.run("Hello").await;
        let failure = ended.failed(reason);
        assert!(!failure.retryable);
        assert_eq!(
            failure.message.contains("begin a new session"),
            *reason == "CONTEXT_FULL"
        );
    }
    assert_eq!(rig.sim.counts().calls, cases.len());
}

#[tokio::test]
async fn a_200_that_is_no_response_says_what_it_was() {
    let ok = |body: &str| HttpError::status(200).body(body);
    let cases = [
        (ok("<html>Sign in</html>"), "UPSTREAM_REJECTED", "text/html"),
        (
            http_error(200, json!("No such route.")),
            "UPSTREAM_ERROR",
            "No such route.",
        ),
        (
            http_error(
                200,
                json!({"code": "insufficient_quota", "message": "Pay."}),
            ),
            "UPSTREAM_QUOTA",
            "Pay.",
        ),
        (
            ok("OK").header("content-type", "text/plain"),
            "UPSTREAM_OUTCOME_UNKNOWN",
            "text/plain",
        ),
        (ok("{}"), "UPSTREAM_OUTCOME_UNKNOWN", "application/json"),
    ];
    each(cases, async |(answer, reason, words)| {
        let rig = Rig::new(Reply::refuse(answer)).await;
        let ended = rig.run("Hello").await;
        assert!(
            ended.failed(reason).message.contains(words),
            "{:?}",
            ended.run
        );
        assert_eq!(rig.sim.counts().calls, 1);
    })
    .await;
}

#[tokio::test]
async fn a_failure_has_the_blamed_field_and_the_request_id() {
    let error = json!({"code": "invalid_value", "param": "tools[0].name", "message": "No."});
    let in_stream = stream([
        lifecycle("created", json!({})),
        lifecycle("failed", json!({"error": error})),
    ]);
    let replies = [
        Reply::refuse(http_error(400, error.clone()).header("x-request-id", "req_7")),
        Reply::refuse(http_error(504, error).header("x-request-id", "req_7")),
        in_stream.header("x-request-id", "req_7"),
    ];
    each(replies, async |reply| {
        let rig = Rig::new(reply).await;
        let failure = rig.run("Hello").await.run.failure.unwrap();
        assert_eq!(
            (&*failure.upstream_param, &*failure.upstream_request_id),
            ("tools[0].name", "req_7")
        );

        let printed = String::from_utf8(rig.service.cli(&["run", "Hello"]).await.stderr).unwrap();
        assert!(
            printed.contains("tools[0].name") && printed.contains("req_7"),
            "{printed}"
        );
    })
    .await;
}
