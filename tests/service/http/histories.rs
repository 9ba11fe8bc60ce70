//! `previous_response_id`.

use continuo::simulator::{At, Dialect, HttpError, Item, Reply, Script, Simulator};
use serde_json::{Value, json};
use tonic::Code;

use super::{after, hello, hello_with, repeats::send};
use crate::{
    harness::{
        Setup,
        conversation::{self, With, echo, inputs, last_request, outline, tool_output, turn},
        eventually,
        http::*,
    },
    rig::{HALFWAY, Rig, each, halting},
};

fn calling() -> Script {
    echo().when(
        "Weather?",
        Reply::of([Item::function_call("weather", "{}")]),
    )
}

fn answer_to(asked: &Value) -> Value {
    json!([{"type": "function_call_output", "call_id": asked["output"][0]["call_id"], "output": "Sleet"}])
}

#[tokio::test]
async fn histories_branch_on_any_upstream_and_inherit_no_settings() {
    each([Dialect::OpenAi, Dialect::LlamaCpp], async |dialect| {
        let mut rig = Rig::new(calling().dialect(dialect)).await;
        let tools = json!([{"type": "function", "name": "weather"}]);
        let body = json!({"input": "Weather?", "instructions": "Be brief.", "tools": tools, "model": "small"});
        let asked = rig.http().create(body).await;
        let answered = rig.http().create(after(&asked, answer_to(&asked))).await;
        let sent = last_request(&rig.sim);
        for field in ["instructions", "tools", "previous_response_id"] {
            assert_eq!(sent.get(field), None);
        }
        assert_eq!((&sent["model"], &answered["previous_response_id"]), (&json!("small"), &asked["id"]));

        let left = rig.http().create(after(&answered, "Left")).await;
        rig.http().create(after(&answered, "Right")).await;
        assert_eq!(rig.sent()[4..], ["user: Right"]);
        rig.service.crash_and_restart().await;
        rig.http().create(after(&left, "On")).await;
        assert_eq!(rig.sent()[..3], ["user: Weather?", "function_call", "function_call_output"]);
        assert_eq!(rig.sent()[4..], ["user: Left", "assistant: re: Left", "user: On"]);
    })
    .await;
}

#[tokio::test]
async fn a_history_crosses_between_the_apis() {
    let rig = Rig::new(calling()).await;
    let first = rig.run_whole("One").await.run;
    let asked = rig
        .http()
        .create(json!({"previous_response_id": first.id, "input": "Weather?"}))
        .await;
    assert_eq!(asked.get("conversation"), None);

    let session = rig.ended(&rig.runs().await[0]).await.run.session_id;
    let call_id = asked["output"][0]["call_id"].as_str().unwrap();
    let answered = rig
        .run_whole(inputs(&session, [tool_output(call_id, "Sleet")]))
        .await
        .run;
    let so_far = [
        "user: One",
        "assistant: re: One",
        "user: Weather?",
        "function_call",
        "function_call_output",
    ];
    assert_eq!(rig.sent(), so_far);
    rig.http()
        .create(json!({"previous_response_id": answered.id, "input": "On"}))
        .await;
    assert_eq!(
        (&rig.sent()[..5], rig.sent().len()),
        (&so_far.map(String::from)[..], 7)
    );
}

#[tokio::test]
async fn a_live_response_is_waited_for_and_a_cancelled_one_keeps_its_input() {
    let mute = Reply::words(1).gate("never", At::Deltas(0));
    let rig = Rig::new(echo().when("Hello", halting()).when("Hush", mute)).await;
    let cancelled = (rig
        .http()
        .create(json!({"input": "Hush", "background": true})))
    .await;
    rig.until(|sim| sim.counts().creates == 1).await;
    rig.http().cancel(id_of(&cancelled)).await.ok();
    rig.http().create(after(&cancelled, "Shorter")).await;
    assert_eq!(rig.sent(), ["user: Hush", "user: Shorter"]);

    let live = rig.http().create(hello_with("background", true)).await;
    let next = send(&rig.http(), after(&live, "On"));
    rig.http().stream(id_of(&live), None).await.deltas(10).await;
    rig.sim.open(HALFWAY);
    assert_eq!(next.await.unwrap().unwrap().status(), 200);
    let text = streamed_text(&rig.http().whole(id_of(&live)).await);
    assert_eq!(
        rig.sent(),
        ["user: Hello", &format!("assistant: {text}"), "user: On"]
    );
}

#[tokio::test]
async fn deleted_means_deleted() {
    let rig = Rig::with(echo().when("Hold", halting()), &[("max-concurrent", "1")]).await;
    let http = rig.http();
    let first = http.create(hello()).await;
    let second = http.create(after(&first, "Two")).await;
    let chat = http.post("/conversations", json!({})).await.ok();
    let in_chat = http.create(hello_with("conversation", id_of(&chat))).await;
    let branch = http.create(after(&in_chat, "Two")).await;

    http.create(json!({"input": "Hold", "background": true}))
        .await;
    let queued = http
        .create(json!({"previous_response_id": second["id"], "input": "Three", "background": true}))
        .await;
    http.delete(&format!("/responses/{}", id_of(&first)))
        .await
        .ok();
    http.delete(&format!("/conversations/{}", id_of(&chat)))
        .await
        .ok();
    rig.sim.open(HALFWAY);

    rig.ended(id_of(&queued)).await.failed("HISTORY_DELETED");
    for response in [&first, &second, &in_chat, &branch] {
        http.try_create(after(response, "On"))
            .await
            .refused(400, "previous_response_not_found");
    }
    let own = http
        .get(&format!("/responses/{}/input_items", id_of(&second)))
        .await
        .ok();
    assert_eq!(outline(&own["data"]), ["user: Two"]);
    assert_eq!(rig.creates(), 5);
}

#[tokio::test]
async fn expiry_waits_for_descendants_and_then_leaves_nothing() {
    let mut rig = Rig::with(calling().when("Hold", halting()), &[("retention", "3s")]).await;
    let asked = rig.http().create(json!({"input": "Weather?"})).await;
    let answered = rig.http().create(after(&asked, answer_to(&asked))).await;
    let held = send(&rig.http(), after(&answered, "Hold"));
    rig.until(|sim| sim.held(HALFWAY) == 1).await;
    eventually("both to expire", async || rig.runs().await.len() == 1).await;
    rig.sim.open(HALFWAY);
    let held: Value =
        serde_json::from_slice(&held.await.unwrap().unwrap().bytes().await.unwrap()).unwrap();
    rig.http().create(after(&held, "On")).await;
    assert_eq!((&*rig.sent()[0], rig.sent().len()), ("user: Weather?", 7));

    let is_forgotten = async || {
        let reference =
            json!({"items": [{"type": "item_reference", "id": asked["output"][0]["id"]}]});
        rig.http().post("/conversations", reference).await.status == 404
    };
    eventually("the first turn to go", is_forgotten).await;
    rig.service.stop().await;
    let export = rig
        .service
        .setup
        .command(&["export", "-"])
        .output()
        .await
        .unwrap();
    assert!(export.status.success() && !String::from_utf8_lossy(&export.stdout).contains("Sleet"));
}

#[tokio::test]
async fn a_history_stays_with_its_upstream_until_an_agent_moves_it() {
    let [hosted, local] = [
        Simulator::start(echo()).await.unwrap(),
        Simulator::start(echo()).await.unwrap(),
    ];
    let upstream =
        |name, sim: &Simulator| format!("upstreams.{name}.base_url = '{}'\n", sim.base_url());
    let hosted_only = format!(
        "default_upstream = 'hosted'\nagents.public.upstream = 'hosted'\n{}",
        upstream("hosted", &hosted)
    );
    let both = format!(
        "{hosted_only}agents.private.upstream = 'local'\n{}",
        upstream("local", &local)
    );
    let mut service = Setup::new().config(&both).start().await;
    let http = service.http();

    let first = http.create(hello_with("model", "private")).await;
    let second = http
        .create(json!({"previous_response_id": first["id"], "input": "Two", "model": "other"}))
        .await;
    assert_eq!(last_request(&local)["model"], "other");
    http.create(json!({"input": [{"id": first["output"][0]["id"]}]}))
        .await;
    service
        .rpc()
        .run(turn("chat", "One").agent("private"))
        .await;
    service.rpc().run(turn("chat", "Two")).await;
    http.create(hello_with("conversation", "chat")).await;
    assert_eq!((local.counts().creates, hosted.counts().calls), (6, 0));

    service.setup = service
        .setup
        .clone()
        .config(&format!("{hosted_only}agents.private.upstream = 'hosted'"));
    service.crash_and_restart().await;
    assert_eq!(
        http.try_create(after(&second, "On"))
            .await
            .refused(400, "invalid_field")["param"],
        "model"
    );
    conversation::refused(
        service.rpc().try_start(turn("chat", "On")).await,
        Code::InvalidArgument,
        "INVALID_FIELD",
    );
    http.create(json!({"previous_response_id": second["id"], "input": "Three", "model": "public"}))
        .await;
    assert_eq!(outline(&last_request(&hosted)["input"]).len(), 5);
}

#[tokio::test]
async fn a_history_that_is_refused_is_repaired() {
    let script = Script::new().reply_with(|request| match request["input"].to_string() {
        input if input.contains("rs_") => {
            Reply::refuse(HttpError::invalid("The reasoning is gone."))
        }
        _ => Reply::of([Item::reasoning("Hm."), Item::text("Fine.")]),
    });
    let rig = Rig::new(script).await;
    let first = rig.http().create(hello()).await;
    rig.http().create(after(&first, "On")).await;
    assert_eq!(rig.sent(), ["user: Hello", "assistant: Fine.", "user: On"]);
}

#[tokio::test]
async fn a_backup_keeps_turns_and_conversations() {
    let mut rig = Rig::new(echo()).await;
    let first = rig.http().create(hello()).await;
    let second = rig.http().create(after(&first, "x".repeat(3 << 20))).await;
    let third = rig.http().create(after(&second, "Three")).await;
    let chat = rig
        .http()
        .post("/conversations", json!({"metadata": {"a": "b"}}))
        .await
        .ok();
    rig.http()
        .create(hello_with("conversation", id_of(&chat)))
        .await;
    let paths = [
        format!("/conversations/{}", id_of(&chat)),
        format!("/conversations/{}/items", id_of(&chat)),
        format!("/responses/{}", id_of(&third)),
        format!("/responses/{}/input_items", id_of(&third)),
    ];
    let read = async |rig: &Rig| {
        futures::future::join_all(paths.iter().map(async |it| rig.http().get(it).await.ok())).await
    };
    let before = read(&rig).await;

    rig.service.stop().await;
    let copy = rig
        .service
        .setup
        .clone()
        .storage(crate::harness::Storage::new().await);
    for (setup, command) in [(&rig.service.setup, "export"), (&copy, "import")] {
        assert!(
            setup
                .command(&[command, "backup"])
                .output()
                .await
                .unwrap()
                .status
                .success()
        );
    }
    rig.service = copy.start().await;
    assert!(read(&rig).await == before);
    rig.http().create(after(&third, "On")).await;
    assert_eq!(rig.sent().len(), 7);
}
