//! Paying once when a request is sent again.

use continuo::simulator::{Reply, Script};
use futures::future::join_all;
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use super::{hello, hello_with};
use crate::{
    harness::{Storage, conversation::echo, http::*},
    rig::{HALFWAY, Rig, halting},
    tenants::two_tenants,
};

const PATIENT: [(&str, &str); 1] = [("hang-up-grace", "10m")];

pub fn repeating(http: &Http) -> Http {
    http.with("x-stainless-retry-count", "1")
}

/// Sends a create that goes on until the handle is aborted or awaited.
pub fn send(http: &Http, body: Value) -> JoinHandle<reqwest::Result<reqwest::Response>> {
    tokio::spawn(http.posting("/responses", &body).send())
}

/// Sends a first try, and returns once the service could find its generation again.
pub async fn first_try(
    rig: &Rig,
    http: &Http,
    body: Value,
) -> JoinHandle<reqwest::Result<reqwest::Response>> {
    let before = rig.sim.held(HALFWAY);
    let call = send(http, body);
    rig.until(|sim| sim.held(HALFWAY) > before).await;
    call
}

async fn until_stored(rig: &Rig) {
    rig.rpc()
        .stream(&rig.runs().await[0])
        .await
        .deltas(10)
        .await;
}

async fn assert_takes_over(rig: &Rig, http: &Http) {
    rig.sim.open(HALFWAY);
    let response = repeating(http).create(hello()).await;
    assert_eq!(output_text(&response), rig.sim.responses()[0].text());
    assert_eq!(rig.creates(), 1);
}

#[tokio::test]
async fn a_repeat_takes_over_after_a_timeout() {
    let rig = Rig::with(halting(), &PATIENT).await;
    first_try(&rig, &rig.http(), hello()).await.abort();
    assert_takes_over(&rig, &rig.http()).await;

    // That one has been delivered.
    repeating(&rig.http()).create(hello()).await;
    assert_eq!(rig.creates(), 2);
}

#[tokio::test]
async fn a_repeat_takes_over_after_a_crash() {
    let mut rig = Rig::with(halting(), &[("hang-up-grace", "1ms")]).await;
    let call = first_try(&rig, &rig.http(), hello()).await;
    until_stored(&rig).await;
    rig.service.crash_and_restart().await;
    assert!(call.await.unwrap().is_err());
    assert_takes_over(&rig, &rig.http()).await;
}

#[tokio::test]
async fn a_repeat_takes_over_after_a_drain() {
    let mut rig = Rig::with(halting(), &[("hang-up-grace", "1ms")]).await;
    let call = first_try(&rig, &rig.http(), hello()).await;
    rig.service.stop().await;
    let answer = call.await.unwrap().unwrap();
    assert_eq!(
        (
            answer.status().as_u16(),
            answer.headers()["x-should-retry"].to_str().unwrap()
        ),
        (503, "true")
    );
    rig.service.launch().await;
    assert_takes_over(&rig, &rig.http()).await;
}

#[tokio::test]
async fn a_client_that_would_not_mark_its_repeat_is_not_invited_to_one() {
    let mut rig = Rig::new(halting()).await;
    let call = first_try(
        &rig,
        &rig.http().with("user-agent", "ai-sdk/openai/4"),
        hello(),
    )
    .await;
    rig.service.stop().await;
    assert_eq!(call.await.unwrap().unwrap().status(), 424);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_repeat_on_another_replica_outwaits_the_lease_of_one_that_has_crashed() {
    let mut rig = Rig::on(Storage::postgres().await, halting(), &PATIENT).await;
    let other = rig.service.setup.clone().start().await;
    let _call = first_try(&rig, &rig.http(), hello()).await;
    until_stored(&rig).await;
    rig.service.kill().await;
    assert_takes_over(&rig, &other.http()).await;
}

#[tokio::test]
async fn only_a_repeat_of_the_same_tenant_and_body_takes_over() {
    let sim = continuo::simulator::Simulator::start(halting())
        .await
        .unwrap();
    let service = two_tenants(&sim, "")
        .set("hang-up-grace", "10m")
        .start()
        .await;
    let [ann, bob] = ["ann", "bob"].map(|key| service.http().with("api-key", key));
    let rig = Rig { sim, service };
    first_try(&rig, &ann, hello()).await.abort();
    rig.sim.open(HALFWAY);

    ann.with("x-stainless-retry-count", "0")
        .create(hello())
        .await;
    repeating(&ann).create(hello_with("user", "ann")).await;
    repeating(&bob).create(hello()).await;
    assert_eq!(rig.creates(), 4);
    repeating(&ann).create(hello()).await;
    assert_eq!(rig.creates(), 4);
}

#[tokio::test]
async fn each_run_that_was_left_goes_to_one_repeat_and_an_attended_one_to_none() {
    let rig = Rig::with(halting(), &PATIENT).await;
    let attended = first_try(&rig, &rig.http(), hello()).await;
    for _ in 0..3 {
        first_try(&rig, &rig.http(), hello()).await.abort();
    }
    let repeats = Vec::from_iter((0..4).map(|_| send(&repeating(&rig.http()), hello())));
    rig.until(|sim| sim.held(HALFWAY) == 5).await;
    rig.sim.open(HALFWAY);

    let answers = join_all(repeats.into_iter().chain([attended]))
        .await
        .into_iter();
    let ids = answers.map(|answer| answer.unwrap().unwrap().headers()["x-request-id"].clone());
    assert_eq!(ids.collect::<std::collections::HashSet<_>>().len(), 5);
    assert_eq!(rig.creates(), 5);
}

#[tokio::test]
async fn a_repeat_takes_over_in_a_busy_conversation() {
    let rig = Rig::with(halting(), &PATIENT).await;
    let chat = rig.http().post("/conversations", json!({})).await.ok();
    let body = hello_with("conversation", id_of(&chat));
    first_try(&rig, &rig.http(), body.clone()).await.abort();
    rig.http()
        .try_create(body.clone())
        .await
        .refused(409, "conversation_locked");
    let repeat = send(&repeating(&rig.http()), body);
    rig.sim.open(HALFWAY);
    assert_eq!(repeat.await.unwrap().unwrap().status(), 200);
    assert_eq!(rig.creates(), 1);
}

#[tokio::test]
async fn an_idempotency_key_is_a_request_id() {
    let mut rig = Rig::new(echo()).await;
    let http = rig.http().with("Idempotency-Key", "once");
    let answers = join_all((0..5).map(|_| http.create(hello()))).await;
    rig.service.crash_and_restart().await;
    assert_eq!(answers, vec![http.create(hello()).await; 5]);
    assert_eq!(rig.creates(), 1);
    let reuse = http.try_create(hello_with("user", "ann")).await;
    assert!(
        reuse.refused(422, "request_id_reused")["message"]
            .to_string()
            .contains("Idempotency-Key")
    );
}

#[tokio::test]
async fn a_large_answer_that_is_not_read_stays_undelivered() {
    let script = Script::from(Reply::of([continuo::simulator::Item::Image {
        bytes: 24 << 20,
        partials: 0,
    }]));
    let rig = Rig::with(script, &PATIENT).await;
    let unread = send(&rig.http(), hello()).await.unwrap().unwrap();
    let id = unread.headers()["x-request-id"].clone();
    drop(unread);
    assert_eq!(id_of(&repeating(&rig.http()).create(hello()).await), id);
}
