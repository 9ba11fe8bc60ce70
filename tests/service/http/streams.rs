//! Streams are whole, valid and the same each time, however their run went.

use std::time::Duration;

use continuo::{
    pb::RunState,
    simulator::{At, Dialect, Ending, Failure, Fault, Item, Reply, Script},
};
use serde_json::json;

use super::{hello, hello_with};
use crate::{
    harness::{conversation::With, http::*},
    rig::{HALFWAY, Rig, each, halting},
};

#[tokio::test]
async fn every_number_gives_exactly_the_rest() {
    let reply = Reply::of([
        Item::reasoning("Hm."),
        Item::text("One two"),
        Item::function_call("f", "{}"),
    ]);
    for reply in [reply, Reply::words(3).ending(Failure::default())] {
        let rig = Rig::new(reply).await;
        let (http, live) = (
            rig.http(),
            rig.http().create_streamed(hello()).await.rest().await,
        );
        let id = id_of(final_response(&live));
        assert_eq!(http.whole(id).await, live);
        for (number, event) in (0..).zip(&live) {
            assert_eq!(number_of(event), number);
            let rest = &live[number as usize + 1..];
            assert_eq!(http.stream(id, Some(number)).await.rest().await, rest);
            let reconnected = http.with("Last-Event-ID", &number.to_string());
            assert_eq!(reconnected.stream(id, Some(0)).await.rest().await, rest);
        }
        let too_far = Answer::to(http.streaming(id, Some(live.len() as u64 + 1))).await;
        assert_eq!(
            too_far.refused(400, "invalid_field")["param"],
            "starting_after"
        );
    }
}

#[tokio::test]
async fn a_stream_resumes_across_a_crash_even_if_a_poll_has_to_finish_it() {
    each([Duration::from_secs(600), Duration::ZERO], async |window| {
        let mut rig = Rig::new(halting().replay_window(window)).await;
        let mut stream = rig.http().create_streamed(hello()).await;
        let head = stream.deltas(10).await;
        rig.service.crash_and_restart().await;
        rig.sim.open(HALFWAY);

        let id = id_of(&head[0]["response"]).to_owned();
        let rest = rig
            .http()
            .stream(&id, last_number(&head))
            .await
            .rest()
            .await;
        let whole = rig.http().whole(&id).await;
        assert_eq!([head, rest].concat(), whole);
        assert_eq!(streamed_text(&whole), rig.sim.responses()[0].text());
        assert_eq!(rig.creates(), 1);
    })
    .await;
}

#[tokio::test]
async fn every_kind_of_server_gives_a_valid_stream() {
    use Dialect::*;
    each(
        [OpenAi, LlamaCpp, Ollama, Vllm, OpenRouter, LlamaStack],
        async |dialect| {
            let output = [
                Item::reasoning("Hm."),
                Item::text("Let me look."),
                Item::function_call("f", r#"{"a":1}"#),
            ];
            let rig = Rig::new(Script::from(Reply::of(output)).dialect(dialect)).await;
            let started = rig.http().create(hello_with("background", true)).await;
            let events = rig.http().whole(id_of(&started)).await;

            assert_eq!(streamed_text(&events), "Let me look.", "{dialect:?}");
            let response = final_response(&events);
            assert_eq!(
                (&response["status"], &response["background"]),
                (&json!("completed"), &json!(true))
            );
            assert_eq!(
                response["output"][1]["content"][0]["annotations"],
                json!([])
            );
            assert_eq!(response["output"][2]["arguments"], r#"{"a":1}"#);
        },
    )
    .await;
}

#[tokio::test]
async fn a_run_is_one_thing_on_both_apis() {
    let rig = Rig::new(halting()).await;
    let (run, updates) = rig.start_halfway("Hello".label("team", "blue")).await;
    let live = rig.http().retrieve(&run).await.ok();
    assert_eq!(
        (&live["status"], &live["metadata"]),
        (&json!("in_progress"), &json!({"team": "blue"}))
    );
    let events = rig.http().stream(id_of(&live), None).await.deltas(10).await;
    for (event, update) in events[1..].iter().zip(&updates) {
        assert_eq!(number_of(event), update.sequence);
        assert_eq!(streamed_text(std::slice::from_ref(event)), update.text());
    }
    assert_eq!(
        rig.http().cancel(id_of(&live)).await.ok()["status"],
        "cancelled"
    );
    assert_eq!(rig.ended(&run).await.run.state(), RunState::Cancelled);

    let body = json!({"input": "Hello", "background": true, "metadata": {"team": "red"}});
    let response = rig.http().create(body).await;
    let listed = rig
        .service
        .cli(&["list", "--label", "team=red", "--json"])
        .await
        .stdout;
    let run = id_of(&response).replace("resp_", "run_");
    assert!(String::from_utf8(listed).unwrap().contains(&run));
    assert!(
        rig.service
            .cli(&["cancel", id_of(&response)])
            .await
            .status
            .success()
    );
    assert_eq!(rig.http().retrieve(&run).await.ok()["status"], "cancelled");
}

#[tokio::test]
async fn no_bad_ending_looks_like_a_success() {
    let script = Script::new()
        .when(
            "Fail",
            Reply::words(3).ending(Failure::new("server_error", "It broke.")),
        )
        .when(
            "Cut",
            Reply::words(3).ending(Ending::incomplete("max_output_tokens")),
        )
        .when("Refuse", Reply::of([Item::refusal("No.")]))
        .reply(halting());
    let (rig, background) = (
        Rig::new(script).await,
        |input| json!({"input": input, "background": true}),
    );
    let http = rig.http();

    let cancelled = http.create(background("Hello")).await;
    http.stream(id_of(&cancelled), None).await.deltas(10).await;
    http.cancel(id_of(&cancelled)).await.ok();
    http.cancel(id_of(&cancelled)).await.ok();
    let failed = http.create(background("Fail")).await;
    for (response, status, code) in [
        (&cancelled, "cancelled", "cancelled"),
        (&failed, "failed", "server_error"),
    ] {
        let events = http.whole(id_of(response)).await;
        let [.., error, last] = &events[..] else {
            panic!()
        };
        assert_eq!(
            [type_of(error), type_of(last)],
            ["error", "response.failed"]
        );
        assert_eq!(
            [
                &error["code"],
                &error["error"]["code"],
                &last["response"]["error"]["code"]
            ],
            [code; 3]
        );
        assert_eq!(last["response"]["status"], status);
        assert_eq!(output_text(&last["response"]), streamed_text(&events));
    }
    http.cancel(id_of(&failed))
        .await
        .refused(400, "run_settled");

    let cut = http.create(json!({"input": "Cut"})).await;
    assert_eq!(cut["incomplete_details"]["reason"], "max_output_tokens");
    assert_eq!(
        type_of(http.whole(id_of(&cut)).await.last().unwrap()),
        "response.incomplete"
    );
    let refused = http.create(json!({"input": "Refuse"})).await;
    assert_eq!(refused["output"][0]["content"][0]["refusal"], "No.");
}

#[tokio::test]
async fn a_second_attempt_keeps_the_stream_valid() {
    let script = Script::new()
        .reply(Reply::words(3).fault(Fault::Cut(At::Events(4))))
        .reply(Reply::text("Fine."));
    let rig = Rig::new(script.dialect(Dialect::Ollama)).await;
    let response = rig
        .http()
        .with("Continuo-Max-Attempts", "2")
        .create(hello())
        .await;
    let events = rig.http().whole(id_of(&response)).await;
    assert!(
        events
            .iter()
            .any(|event| type_of(event) == "response.queued")
    );
    assert_eq!((streamed_text(&events), rig.creates()), ("Fine.".into(), 2));
}

#[tokio::test]
async fn large_items_come_whole_and_odd_events_stay_on_one_line() {
    let (bytes, partials) = (5 << 20, 1);
    let odd = |name: &str| Item::Event(json!({"type": name}));
    let output = [
        odd("gateway.note"),
        odd("response.x\ndata: {}\n\n"),
        Item::Image { bytes, partials },
    ];
    let rig = Rig::new(Reply::of(output)).await;
    let response = rig.http().create(hello()).await;
    assert!(response["output"][0]["result"] == rig.sim.responses()[0].output()[0]["result"]);
    let events = rig.http().whole(id_of(&response)).await;
    assert!(
        events
            .iter()
            .all(|event| type_of(event).starts_with("response.") && !type_of(event).contains(".x"))
    );
}

#[tokio::test]
async fn a_quiet_stream_gets_comments_and_a_drain_ends_it_with_an_error() {
    let mut rig = Rig::with(halting(), &[("heartbeat", "20ms")]).await;
    let mut stream = rig.http().create_streamed(hello()).await;
    let head = stream.deltas(10).await;
    while stream.comments < 2 {
        assert!(
            tokio::time::timeout(Duration::from_millis(50), stream.try_next())
                .await
                .is_err()
        );
    }
    rig.service.stop().await;
    let [error] = &stream.rest().await[..] else {
        panic!()
    };
    assert_eq!(
        (&error["error"]["code"], Some(number_of(error))),
        (&json!("draining"), last_number(&head))
    );

    rig.service.launch().await;
    rig.sim.open(HALFWAY);
    let whole = rig.http().whole(id_of(&head[0]["response"])).await;
    assert_eq!(final_response(&whole)["status"], "completed");
}
