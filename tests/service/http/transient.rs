//! `store: false`.

use std::time::Duration;

use continuo::simulator::{Item, Reply};
use serde_json::json;

use super::{after, hello_with, repeats::first_try};
use crate::{
    harness::{
        conversation::{echo, last_request, session},
        eventually,
        http::*,
    },
    rig::{HALFWAY, Rig, halting},
};

#[tokio::test]
async fn it_is_erased_on_delivery_and_makes_no_turn() {
    let rig = Rig::new(echo().when("Call", Reply::of([Item::function_call("f", "{}")]))).await;
    let http = rig.http();
    let items = json!([{"role": "user", "content": [{"type": "input_text", "text": "Earlier"}]}]);
    let chat = http
        .post("/conversations", json!({ "items": items }))
        .await
        .ok();

    let plain = http
        .create(json!({"input": "Hi", "store": false, "conversation": chat["id"]}))
        .await;
    assert_eq!(
        (&last_request(&rig.sim)["store"], &plain["store"]),
        (&json!(false), &json!(false))
    );
    assert_eq!(rig.sent(), ["user: Earlier", "user: Hi"]);
    let streamed = http
        .create_streamed(json!({"input": "Call", "store": false}))
        .await
        .rest()
        .await;
    assert_valid(&streamed);

    eventually("both to be erased", async || rig.runs().await.is_empty()).await;
    http.retrieve(id_of(&plain))
        .await
        .refused(404, "response_not_found");
    assert_eq!(
        session(&rig.rpc(), id_of(&chat)).await.unwrap().item_count,
        1
    );
}

#[tokio::test]
async fn it_is_paid_once_under_an_idempotency_key() {
    let rig = Rig::new(echo()).await;
    let http = rig.http().with("Idempotency-Key", "once");
    let first = http.create(hello_with("store", false)).await;
    rig.http().create(hello_with("store", false)).await;
    eventually("the other to be erased", async || {
        rig.runs().await.len() < 2
    })
    .await;
    assert_eq!(http.create(hello_with("store", false)).await, first);
}

#[tokio::test]
async fn it_is_kept_for_ten_minutes_in_background_mode_or_undelivered() {
    let rig = Rig::with(
        halting().and(Item::function_call("f", "{}")),
        &[("hang-up-grace", "10m")],
    )
    .await;
    first_try(&rig, &rig.http(), hello_with("store", false))
        .await
        .abort();
    let mut stream = rig
        .http()
        .create_streamed(json!({"input": "Hi", "store": false, "background": true}))
        .await;
    rig.sim.open(HALFWAY);
    stream.rest().await;

    let runs = rig.runs().await;
    assert_eq!(runs.len(), 2);
    for id in runs {
        let events = rig.http().whole(&id).await;
        let run = rig.ended(&id).await.run;
        let kept = run.expire_time.unwrap().seconds - run.settle_time.unwrap().seconds;
        assert_eq!(
            (kept as u64, &*run.session_id),
            (Duration::from_mins(10).as_secs(), "")
        );
        let refusal = rig
            .http()
            .try_create(after(final_response(&events), "Go on."))
            .await;
        refusal.refused(400, "previous_response_not_found");
    }
}
