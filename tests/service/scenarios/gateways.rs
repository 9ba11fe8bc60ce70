//! A gateway may have passed the create on.

use continuo::simulator::{Fault, HttpError, Reply};
use serde_json::json;

use super::http_error;
use crate::rig::{Rig, each};

#[tokio::test]
async fn an_error_that_may_come_after_a_bill_is_not_tried_again() {
    let errors = [
        http_error(
            408,
            json!({"type": "invalid_request_error", "message": "Gave up."}),
        ),
        http_error(
            500,
            json!({"type": "internal_server_error", "message": "Gave up."}),
        ),
        http_error(500, json!("Gave up.")).header("x-should-retry", "true"),
    ];
    each(errors, async |error| {
        let rig = Rig::new(Reply::words(5).fault(Fault::Answer(error))).await;
        let ended = rig.run("Hello").await;
        let failure = ended.failed("UPSTREAM_OUTCOME_UNKNOWN");
        assert!(failure.message.contains("Gave up.") && !failure.retryable);
        assert_eq!(rig.creates(), 1);
    })
    .await;
}

#[tokio::test]
async fn a_providers_own_500_is_tried_three_times_and_keeps_its_words() {
    let rig = Rig::new(Reply::refuse(
        HttpError::status(500).message("No images here."),
    ))
    .await;
    assert_eq!(
        rig.run("Hello").await.failed("UPSTREAM_ERROR").message,
        "No images here."
    );
    assert_eq!(rig.sim.counts().calls, 3);
}

#[tokio::test]
async fn every_5xx_of_a_marked_gateway_is_doubtful() {
    each([500, 501, 503, 529], async |status| {
        let reply = Reply::words(5).fault(Fault::Answer(HttpError::status(status)));
        let rig = Rig::with(reply, &[("upstream-gateway", "true")]).await;
        rig.run("Hello").await.failed("UPSTREAM_OUTCOME_UNKNOWN");
        assert_eq!(rig.sim.counts().calls, 1);
    })
    .await;
}
