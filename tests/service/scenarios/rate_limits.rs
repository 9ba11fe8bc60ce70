//! One request's rate limit stays its own.

use std::time::Duration;

use continuo::simulator::{ErrorEvent, ErrorShape, Failure, HttpError, Reply, Script};
use serde_json::json;

use super::{lifecycle, stream};
use crate::{
    harness::conversation::{With, delete_run},
    rig::{HALFWAY, Rig, each, halting, millis},
};

fn limited_in_stream() -> Failure {
    Failure::new("rate_limit_exceeded", "Slow down.")
}

#[tokio::test]
async fn a_request_over_the_whole_limit_fails_at_once_and_slows_nobody() {
    let words = "Request too large on tokens per min (TPM): Limit 30000, Requested 91000.";
    let refusals = [
        Reply::refuse(
            HttpError::rate_limit()
                .message(words)
                .retry_after(Duration::from_secs(200)),
        ),
        Reply::new()
            .ending(Failure::new("rate_limit_exceeded", words))
            .header("retry-after", "200"),
    ];
    each(refusals, async |refusal| {
        let rig = Rig::new(Script::from(refusal).reply(Reply::words(5))).await;
        assert!(
            !rig.run("Large")
                .await
                .failed("UPSTREAM_RATE_LIMITED")
                .retryable
        );
        // A pacer that held would do so for a minute.
        rig.run_whole("Small".with(|it| it.timeout = millis(30_000)))
            .await;
        assert_eq!(rig.sim.counts().calls, 2);
    })
    .await;
}

#[tokio::test]
async fn a_limit_on_one_model_holds_up_no_other() {
    let script = Script::new().reply_with(|request| match request["model"] == "busy" {
        true => Reply::refuse(HttpError::rate_limit().retry_after(Duration::from_secs(200))),
        false => Reply::words(5),
    });
    let rig = Rig::new(script).await;
    let on =
        |model: &str| "Hello".with(|it| (it.model, it.timeout) = (model.into(), millis(30_000)));
    rig.until_waiting(&rig.start(on("busy")).await, "429").await;
    rig.until_waiting(&rig.start(on("busy")).await, "limiting the rate")
        .await;

    rig.run_whole(on("free")).await;
    assert_eq!(rig.sim.counts().calls, 2);
}

#[tokio::test]
async fn a_rate_limit_in_the_stream_is_waited_out_and_uses_no_attempt() {
    let events = [ErrorEvent::Before, ErrorEvent::After, ErrorEvent::Alone];
    let told = events.map(|place| {
        limited_in_stream()
            .null_error()
            .error_event(place(ErrorShape::Nested))
    });
    each(
        told.into_iter().chain([limited_in_stream()]),
        async |failure| {
            let limited = Reply::new().ending(failure);
            let mut rig = Rig::new(
                Script::from(limited.clone())
                    .reply(limited)
                    .reply(halting()),
            )
            .await;
            let (run, head) = rig.start_halfway("Hello").await;
            rig.service.crash_and_restart().await;
            rig.sim.open(HALFWAY);
            assert_eq!(rig.resumes_whole(&run, &head).await.text_deltas(), 20);

            delete_run(&rig.rpc(), &run).await.unwrap();
            assert_eq!((rig.creates(), rig.sim.counts().deletes), (3, 3));
        },
    )
    .await;
}

#[tokio::test]
async fn a_rate_limit_in_the_stream_ends_the_run_if_it_lasts() {
    let rig = Rig::with(
        Reply::new().ending(limited_in_stream()),
        &[("create-retry", "100ms")],
    )
    .await;
    assert!(
        rig.run("Hello")
            .await
            .failed("UPSTREAM_RATE_LIMITED")
            .retryable
    );
}

#[tokio::test]
async fn a_generation_that_was_billed_is_no_refusal() {
    let error = json!({"code": "rate_limit_exceeded"});
    let failed = json!({"error": error, "usage": {"input_tokens": 9}});
    let events = [lifecycle("created", json!({})), lifecycle("failed", failed)];
    let rig = Rig::new(stream(events)).await;
    rig.run("Hello").await.failed("UPSTREAM_RATE_LIMITED");
    assert_eq!(rig.creates(), 1);
}
