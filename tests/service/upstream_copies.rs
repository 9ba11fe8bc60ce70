//! What an upstream keeps only because the service asked it to is deleted when the run expires.

use continuo::simulator::{At, Fault, HttpError, Item, Reply, Script, Simulator, Status};
use serde_json::json;

use crate::{
    harness::{
        conversation::{With, delete_run, delete_session, echo, turn},
        eventually,
    },
    rig::{Rig, each, halting, millis, request},
};

fn is_deleted(sim: &Simulator, id: &str) -> bool {
    let calls = sim.calls();
    (calls.iter())
        .any(|it| it.method == "DELETE" && it.path.ends_with(id) && it.status == Some(200))
}

async fn until_deleted(rig: &Rig, id: &str) {
    eventually("the delete", async || is_deleted(&rig.sim, id)).await;
}

async fn response_id(rig: &Rig, request: impl Into<continuo::pb::StartRunRequest>) -> String {
    let started = rig
        .rpc()
        .try_start(request.with(|it| it.wait = millis(50_000)))
        .await;
    started.unwrap().run.unwrap().upstream_response_id
}

#[tokio::test]
async fn a_copy_goes_at_expiry_unless_it_was_asked_for_or_a_session_goes_on_from_it() {
    let call = Reply::of([Item::function_call("look", "{}")]);
    let rig = Rig::with(echo().when("Call", call), &[("retention", "4s")]).await;
    let asked_for = response_id(&rig, "Keep".options(json!({"store": true}))).await;
    let followed = response_id(&rig, "Begin").await;
    let on_top = "Call".options(json!({"previous_response_id": followed}));
    let chat = rig.run(on_top).await.run.session_id;
    let in_session = response_id(&rig, turn(&chat, "Never mind")).await;

    // Runs expire in order, so the earlier two have been judged once a later one has gone twice.
    until_deleted(&rig, &in_session).await;
    until_deleted(&rig, &response_id(&rig, turn(&chat, "More")).await).await;
    assert!(!is_deleted(&rig.sim, &followed));

    delete_session(&rig.rpc(), &chat).await.unwrap();
    until_deleted(&rig, &followed).await;
    assert!(!is_deleted(&rig.sim, &asked_for));
}

#[tokio::test]
async fn a_delete_outlasts_an_outage_a_crash_and_its_run() {
    let mut rig = Rig::with(echo(), &[("retention", "2s")]).await;
    let id = response_id(&rig, "Hi").await;
    rig.sim.begin_outage(HttpError::status(503));
    let is_put_off = async || rig.service.log().matches("still has a response").count() >= 2;
    eventually("two tries", is_put_off).await;

    rig.service.crash_and_restart().await;
    rig.sim.end_outage();
    until_deleted(&rig, &id).await;
}

#[tokio::test]
async fn a_run_that_ends_before_its_create_is_answered_frees_its_slot_and_can_be_deleted() {
    let unanswered = [
        halting().fault(Fault::HoldHeaders("id".into())),
        halting().gate("id", At::Start),
    ];
    let cases = unanswered
        .into_iter()
        .flat_map(|it| [(it.clone(), None), (it, millis(3_000))]);
    each(cases, async |(reply, timeout)| {
        let script = Script::from(reply).reply(Reply::words(3));
        let rig = Rig::with(script, &[("max-concurrent", "1")]).await;
        let run = rig.start(request(|it| it.timeout = timeout)).await;
        rig.until(|sim| sim.held("id") == 1).await;
        match timeout {
            Some(_) => drop(rig.ended(&run).await.failed("TIMED_OUT").clone()),
            None => drop(rig.rpc().cancel(&run).await),
        }

        rig.run_whole("Next").await;
        delete_run(&rig.rpc(), &run).await.unwrap();
        rig.sim.open("id");
        let first = rig.sim.responses().remove(0);
        until_deleted(&rig, &first.id).await;
        assert_eq!(rig.sim.responses()[0].status, Status::Cancelled);
    })
    .await;
}
