//! The Rust client's tool loop, against the real service.

use std::{
    future::{pending, ready},
    sync::{Arc, Mutex},
};

use continuo::{
    client::{Call, Error, Tools},
    pb,
    simulator::{At, Failure, Fault, Item, Reply, Script, Simulator},
};
use futures::TryStreamExt;
use serde_json::{Value, json};

use crate::{
    harness::{
        Service,
        conversation::{With, last_request},
        eventually, text_of,
    },
    tools::{call, open_calls, two_calls},
};

/// The ids of the calls that a function has had.
#[derive(Clone, Default)]
struct Calls(Arc<Mutex<Vec<String>>>);

impl Calls {
    /// Has a function `weather`, which never returns from the call `stuck`.
    fn tools(&self, stuck: &'static str) -> Tools {
        let calls = self.clone();
        Tools::new().function(
            "weather",
            "The weather.",
            json!({}),
            move |call: Call<Value>| {
                calls.0.lock().unwrap().push(call.id.clone());
                async move {
                    if call.id == stuck {
                        pending::<()>().await;
                    }
                    Ok::<_, String>(json!({"sun": call.arguments["city"] == "Rome"}))
                }
            },
        )
    }

    fn sorted(&self) -> Vec<String> {
        let mut ids = self.0.lock().unwrap().clone();
        ids.sort();
        ids
    }
}

async fn serve(replies: impl IntoIterator<Item = Reply>) -> (Simulator, Service) {
    let script = replies.into_iter().fold(Script::new(), Script::reply);
    let sim = Simulator::start(script).await.unwrap();
    let service = Service::on(&sim).await;
    (sim, service)
}

fn advice() -> Reply {
    Reply::text("Go to Rome.")
}

/// What the last request says in answer to this call or approval request.
fn answer_to(sim: &Simulator, id: &str) -> String {
    let sent = last_request(sim);
    let mut items = sent["input"].as_array().unwrap().iter();
    let answer = items.rfind(|it| it["call_id"] == id || it["approval_request_id"] == id);
    match answer.unwrap() {
        answer if answer["output"].is_null() => answer["approve"].to_string(),
        answer => answer["output"].as_str().unwrap().to_owned(),
    }
}

#[tokio::test]
async fn it_gets_through_broken_streams_and_reports_all_usage() {
    let (sim, service) = serve([
        two_calls()
            .usage(5, 1)
            .fault(Fault::CutMidEvent(At::Deltas(2))),
        advice().usage(7, 2).fault(Fault::Cut(At::Deltas(1))),
    ])
    .await;
    let own = r#"[{"type": "mcp", "server_label": "files"}]"#;
    let request = "Where to?".with(|it| it.extra_tools_json = own.into());

    let tools = Calls::default().tools("");
    let done = service
        .client()
        .run_with_tools(request, &tools)
        .await
        .unwrap();

    assert_eq!(
        (done.text(), done.usage().unwrap().input_tokens),
        ("Go to Rome.", 12)
    );
    assert_eq!(answer_to(&sim, "rome"), r#"{"sun":true}"#);
    let tools = &last_request(&sim)["tools"];
    assert_eq!([&tools[0]["type"], &tools[1]["name"]], ["mcp", "weather"]);
    assert_eq!(sim.counts().creates, 2);
}

#[tokio::test]
async fn the_model_is_told_of_errors_and_refusals() {
    let approval = |id: &str| {
        Item::Raw(
            json!({"type": "mcp_approval_request", "id": id, "name": id, "server_label": "files", "arguments": "{}"}),
        )
    };
    let calls = [
        call("fine", "[6, 3]"),
        call("zero", "[6, 0]"),
        call("torn", "[6"),
        call("barred", "[6, 6]"),
        approval("read"),
        approval("erase"),
    ];
    let (sim, service) = serve([Reply::of(calls), advice()]).await;
    let divide = |(a, b): (u32, u32)| ready(a.checked_div(b).ok_or("division by zero"));
    let tools = (Tools::new()
        .handler("weather", divide)
        .ask_before("weather"))
    .approver(|it| ready(it.name != "erase" && it.arguments != "[6, 6]"));

    service.client().run_with_tools("Go", &tools).await.unwrap();

    assert_eq!(
        ["fine", "zero", "barred", "read", "erase"].map(|id| answer_to(&sim, id)),
        [
            "2",
            "Error: division by zero",
            "Error: the user did not allow this call",
            "true",
            "false"
        ]
    );
    assert!(answer_to(&sim, "torn").starts_with("Error: invalid arguments"));
}

#[tokio::test]
async fn after_a_crash_only_the_open_call_is_made_again() {
    let (sim, service) = serve([Reply::of([call("bern", "{}")]), two_calls(), advice()]).await;
    let (client, calls) = (service.client(), Calls::default());
    let request = "Where to?"
        .request_id("trip")
        .with(|it| it.session_id = "s".into());

    let stuck = calls.tools("rome");
    let is_saved =
        async || sim.counts().creates == 2 && open_calls(&service, "s").await == ["rome"];
    tokio::select! {
        _ = client.run_with_tools(request.clone(), &stuck) => panic!("the loop has ended"),
        () = eventually("an answer", is_saved) => {}
    }
    for _ in 0..2 {
        let done = client
            .run_with_tools(request.clone(), &calls.tools(""))
            .await;
        assert_eq!(done.unwrap().text(), "Go to Rome.");
    }

    assert_eq!(calls.sorted(), ["bern", "oslo", "rome", "rome"]);
    assert_eq!(sim.counts().creates, 3);
}

#[tokio::test]
async fn two_loops_at_once_pay_once() {
    let (sim, service) = serve([two_calls(), advice()]).await;
    let (client, tools) = (service.client(), Calls::default().tools(""));
    let work = || client.run_with_tools("Where to?".request_id("trip"), &tools);
    let (a, b) = tokio::try_join!(work(), work()).unwrap();
    assert_eq!((a, sim.counts().creates), (b, 2));
}

#[tokio::test]
async fn a_failed_answer_is_retried_within_max_attempts() {
    let fails = || Reply::words(2).ending(Failure::default());
    let (sim, service) = serve([two_calls(), fails(), fails(), advice()]).await;
    let (client, calls) = (service.client(), Calls::default());
    let request = "Where to?".with(|it| it.max_attempts = 2);

    let Err(Error::RunFailed(failed)) = client.run_with_tools(request, &calls.tools("")).await
    else {
        panic!("the loop has not failed");
    };
    assert_eq!(sim.counts().creates, 3);
    let tools = calls.tools("").max_attempts(3);
    let done = client
        .wait_with_tools(&failed.run.id, &tools)
        .await
        .unwrap();

    assert_eq!(done.text(), "Go to Rome.");
    assert_eq!(calls.sorted(), ["oslo", "rome"]);
}

#[tokio::test]
async fn every_token_resumes_through_the_later_rounds() {
    let asks = Reply::of([Item::text("Let me look. "), call("oslo", "{}")]);
    let (sim, service) = serve([asks, advice()]).await;
    let (client, calls) = (service.client(), Calls::default());
    let tools = calls.tools("");

    let stream = client.stream_with_tools("Where to?", &tools).await.unwrap();
    let all: Vec<pb::Update> = stream.try_collect().await.unwrap();

    assert_eq!(text_of(&all), "Let me look. Go to Rome.");
    for (index, update) in all
        .iter()
        .enumerate()
        .filter(|it| !it.1.resume_token.is_empty())
    {
        let rest = client.resume_with_tools(&update.resume_token, &tools);
        assert_eq!(
            rest.try_collect::<Vec<_>>().await.unwrap(),
            all[index + 1..]
        );
    }
    assert_eq!((calls.sorted().len(), sim.counts().creates), (1, 2));
}

#[tokio::test]
async fn nothing_is_called_in_a_round_that_cannot_be_answered() {
    let unknown = Reply::of([call("oslo", "{}"), Item::function_call("launch", "{}")]);
    let (_sim, service) = serve([unknown, two_calls()]).await;
    let (client, calls) = (service.client(), Calls::default());

    let mut last = String::new();
    for (tools, expected) in [
        (calls.tools(""), "no function is named"),
        (calls.tools("").ask_before_all(), "no approver"),
        (calls.tools("").max_rounds(0), "the cap of 0 rounds"),
    ] {
        let Err(Error::Unanswered { why, snapshot }) = client.run_with_tools("Go", &tools).await
        else {
            panic!("the loop has not stopped");
        };
        assert!(why.contains(expected), "{why}");
        last = snapshot.run.id;
    }
    client.dismiss(&last).await.unwrap();
    let dismissed = client.wait_with_tools(last, &calls.tools("")).await;

    assert!(
        matches!(dismissed, Err(Error::Unanswered { .. })),
        "{dismissed:?}"
    );
    assert_eq!(calls.sorted(), [""; 0]);
}
