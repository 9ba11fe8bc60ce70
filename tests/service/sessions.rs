//! What joins a session's history and when, and who may continue it.

use continuo::{
    pb::{Run, RunState},
    simulator::{At, Dialect, Ending, Failure, HttpError, Item, OnCancel, Reply, Simulator},
};
use futures::future::join_all;
use serde_json::json;
use tonic::Code;
use tonic_types::StatusExt;

use crate::harness::{
    Service, Setup,
    conversation::{
        With, delete_session, echo, history, inputs, last_request, outline, refused, said, session,
        tool_output, turn,
    },
    eventually, text_of,
};

const TWO_TURNS: [&str; 3] = ["user: one", "assistant: re: one", "user: two"];

fn held() -> Reply {
    Reply::text("at long last").gate("held", At::Deltas(1))
}

#[tokio::test]
async fn a_conversation_continues_after_a_crash_on_every_kind_of_upstream() {
    use Dialect::*;
    let converse = async |dialect| {
        let sim = Simulator::start(echo().dialect(dialect)).await.unwrap();
        let mut service = Service::on(&sim).await;
        service.rpc().run(turn("s", "one")).await;
        service.rpc().run(turn("other", "elsewhere")).await;

        service.crash_and_restart().await;
        let (run, output) = service.rpc().run(turn("s", "two")).await;

        assert_eq!((&*run.session_id, &*output.text), ("s", "re: two"));
        let sent = last_request(&sim);
        assert_eq!(outline(&sent["input"]), TWO_TURNS, "{dialect:?}");
        assert_eq!(sent.get("previous_response_id"), None);
    };
    join_all([OpenAi, LlamaCpp, Ollama, Vllm, OpenRouter].map(converse)).await;
}

#[tokio::test]
async fn a_turn_joins_once_and_only_as_its_run_settles() {
    let sim = Simulator::start(held()).await.unwrap();
    let mut service = Service::on(&sim).await;
    let request = turn("s", "one").request_id("r");
    let id = service.rpc().start(request.clone()).await;
    service.rpc().stream(&id).await.deltas(1).await;

    service.crash_and_restart().await;
    let during = session(&service.rpc(), "s").await.unwrap();
    assert_eq!((&during.live_run_id, during.item_count), (&id, 0));
    sim.open("held");
    service.rpc().stream(&id).await.rest().await;
    service.crash_and_restart().await;
    assert_eq!(service.rpc().start(request).await, id);

    assert_eq!(session(&service.rpc(), "s").await.unwrap().live_run_id, "");
    let items = history(&service, "s").await;
    assert_eq!(outline(&items), ["user: one", "assistant: at long last"]);
}

#[tokio::test]
async fn an_incomplete_run_adds_only_its_finished_items() {
    let unfinished = json!({
        "type": "function_call", "id": "fc_1", "call_id": "c", "name": "f",
        "arguments": "{\"a", "status": "incomplete",
    });
    let output = [
        Item::text("re: one"),
        Item::reasoning("Next, a call."),
        Item::Raw(unfinished),
    ];
    let cut_short = Reply::of(output).ending(Ending::incomplete("max_output_tokens"));
    let script = echo().when("one", cut_short);
    let sim = Simulator::start(script).await.unwrap();
    let service = Service::on(&sim).await;

    let (run, _) = service.rpc().run(turn("s", "one")).await;
    assert_eq!(run.state(), RunState::Incomplete);
    service.rpc().run(turn("s", "two")).await;
    assert_eq!(outline(&last_request(&sim)["input"]), TWO_TURNS);
}

#[tokio::test]
async fn failed_and_discarded_runs_add_nothing() {
    let script = echo()
        .when("refused", Reply::refuse(HttpError::quota()))
        .when("fails", Reply::words(3).ending(Failure::default()))
        .when("cancelled", held().on_cancel(OnCancel::Ignore));
    let sim = Simulator::start(script).await.unwrap();
    let service = Service::on(&sim).await;
    let rpc = service.rpc();
    rpc.run(turn("s", "one")).await;

    for prompt in ["refused", "fails"] {
        assert_eq!(rpc.run(turn("s", prompt)).await.0.state(), RunState::Failed);
    }
    // The upstream confirms this cancel, and then completes the response all the same.
    let id = rpc.start(turn("s", "cancelled")).await;
    rpc.stream(&id).await.deltas(1).await;
    service.client().discard(&id).await.unwrap();
    sim.wait_until(|it| it.counts().cancels > 0).await.unwrap();
    sim.open("held");
    sim.wait_until(|it| it.counts().live == 0).await.unwrap();

    rpc.run(turn("s", "two")).await;
    assert_eq!(outline(&last_request(&sim)["input"]), TWO_TURNS);
    assert_eq!(rpc.outcome(&id).await.0.state(), RunState::Cancelled);
}

#[tokio::test]
async fn a_stopped_run_adds_its_question_and_the_text_that_it_has_shown() {
    let silent = Reply::text("never").gate("silent", At::Deltas(0));
    let script = (echo().when("one", held().on_cancel(OnCancel::Ignore))).when("silent", silent);
    let sim = Simulator::start(script).await.unwrap();
    let mut service = Service::on(&sim).await;
    let unheard = service.rpc().start(turn("s", "silent")).await;
    service.rpc().cancel(&unheard).await;

    let id = service.rpc().start(turn("s", "one")).await;
    let shown = text_of(&service.rpc().stream(&id).await.deltas(1).await);
    service.rpc().cancel(&id).await;
    sim.open("held");
    service.crash_and_restart().await;

    service.rpc().run(turn("s", "shorter")).await;
    let expected = ["user: one", &format!("assistant: {shown}"), "user: shorter"];
    assert_eq!(outline(&last_request(&sim)["input"]), expected);
}

#[tokio::test]
async fn nothing_from_before_the_latest_compaction_is_sent() {
    let summed_up = |id: &str| {
        let compaction = json!({"type": "compaction", "id": id, "encrypted_content": id});
        Reply::of([Item::Raw(compaction), Item::text("Noted.")])
    };
    let script = (echo().when("two", summed_up("cmp_1"))).when("three", summed_up("cmp_2"));
    let sim = Simulator::start(script).await.unwrap();
    let service = Service::on(&sim).await;
    for prompt in ["one", "two", "three", "four"] {
        service.rpc().run(turn("s", prompt)).await;
    }

    let sent = &last_request(&sim)["input"];
    assert_eq!(
        outline(sent),
        ["compaction", "assistant: Noted.", "user: four"]
    );
    assert_eq!(sent[0]["id"], "cmp_2");
    assert_eq!(said(&service, "s").await.len(), 10);
}

#[tokio::test]
async fn of_many_starts_at_once_one_gets_the_session() {
    let sim = Simulator::start(held()).await.unwrap();
    let service = Service::on(&sim).await;
    let rpc = service.rpc();
    let request = |number: usize| turn("s", "Hi").request_id(&number.to_string());

    let mut starts = join_all((0..20).map(|number| rpc.try_start(request(number)))).await;
    let winner = starts.iter().position(Result::is_ok).unwrap();
    let live = starts.remove(winner).unwrap().run.unwrap().id;
    for start in starts {
        let status = refused(start, Code::Aborted, "SESSION_BUSY");
        assert!(status.message().contains(&live));
        let info = status.get_details_error_info().unwrap();
        assert_eq!(info.metadata["run_id"], live);
    }
    assert_eq!(rpc.start(request(winner)).await, live);
    let deletion = delete_session(&rpc, "s").await;
    refused(deletion, Code::Aborted, "SESSION_BUSY");

    sim.open("held");
    rpc.outcome(&live).await;
    // A refused request id was not used up, and a repeat finds its own run, not the live one.
    let next = rpc.start(request((winner + 1) % 20)).await;
    assert_eq!(rpc.start(request(winner)).await, live);
    rpc.outcome(&next).await;
    assert_eq!(sim.counts().creates, 2);
}

#[tokio::test]
async fn a_session_outlives_its_runs_unless_nobody_asked_for_it() {
    let call = Reply::of([Item::function_call("weather", "{}")]).gate("call", At::End);
    let sim = Simulator::start(echo().when("call", call)).await.unwrap();
    let service = Setup::on(&sim).set("retention", "1ms").start().await;
    let rpc = service.rpc();
    let expiry = async |id: String| {
        eventually("the run to expire", async || {
            rpc.try_poll(&id).await.is_err()
        })
        .await;
    };

    expiry(rpc.start(turn("s", "one")).await).await;
    let asking = rpc.start("call").await;
    sim.open("call");
    expiry(asking.clone()).await;
    eventually("its session to go with it", async || {
        let id = format!("session-of-{asking}");
        session(&rpc, &id).await.is_err()
    })
    .await;

    expiry(rpc.start(turn("s", "two")).await).await;
    assert_eq!(outline(&last_request(&sim)["input"]), TWO_TURNS);
}

#[tokio::test]
async fn a_deleted_session_leaves_its_runs_and_begins_anew() {
    let sim = Simulator::start(echo()).await.unwrap();
    let mut service = Service::on(&sim).await;
    let (first, _) = service.rpc().run(turn("s", "one")).await;

    delete_session(&service.rpc(), "s").await.unwrap();
    service.crash_and_restart().await;
    let rpc = service.rpc();
    let (read, deletion) = (session(&rpc, "s").await, delete_session(&rpc, "s").await);
    refused(read, Code::NotFound, "SESSION_NOT_FOUND");
    refused(deletion, Code::NotFound, "SESSION_NOT_FOUND");
    assert_eq!(rpc.outcome(&first.id).await.1.text, "re: one");

    rpc.run(turn("s", "two")).await;
    assert_eq!(outline(&last_request(&sim)["input"]), ["user: two"]);
}

#[tokio::test]
async fn a_session_cannot_also_chain_upstream() {
    let sim = Simulator::start(echo()).await.unwrap();
    let agent = "agents.chained.options.conversation = 'conv_1'";
    let service = Setup::on(&sim).config(agent).start().await;
    let with = |options| turn("s", "Hi").options(options);

    for (request, field) in [
        (
            with(json!({"previous_response_id": "resp_1"})),
            "previous_response_id",
        ),
        (with(json!({"conversation": {"id": "c"}})), "conversation"),
        (turn("s", "Hi").agent("chained"), "conversation"),
    ] {
        let start = service.rpc().try_start(request).await;
        let status = refused(start, Code::InvalidArgument, "INVALID_FIELD");
        assert!(status.message().contains(field), "{status}");
    }
    assert_eq!(sim.counts().calls, 0);
    let unset = with(json!({"conversation": null})).agent("chained");
    assert_eq!(service.rpc().run(unset).await.1.text, "re: Hi");
}

#[tokio::test]
async fn a_session_made_for_a_chained_run_keeps_what_came_before() {
    let call = || Reply::of([Item::function_call("f", "{}")]);
    let script = echo().when("call first", call()).when("again", call());
    let sim = Simulator::start(script).await.unwrap();
    let service = Service::on(&sim).await;
    let rpc = service.rpc();
    let answer = async |run: &Run, output| {
        let calls = session(&rpc, &run.session_id).await.unwrap();
        tool_output(&calls.pending_call_ids[0], output)
    };

    // This session's history begins with an answer, whose call only the upstream has.
    let (first, _) = rpc.run("call first").await;
    let chain = json!({"previous_response_id": first.upstream_response_id});
    let chained = inputs("", [answer(&first, "again").await]).options(chain);
    let (second, _) = rpc.run(chained).await;
    let id = &second.session_id;
    for request in [inputs(id, [answer(&second, "Sun").await]), turn(id, "Hi")] {
        assert_eq!(rpc.run(request).await.0.state(), RunState::Completed);
        let sent = last_request(&sim);
        assert_eq!(sent["previous_response_id"], first.upstream_response_id);
    }

    // A conversation has the turn already, so there is no way to add a history to it.
    let in_conversation = "call first".options(json!({"conversation": "conv_1"}));
    let (asking, _) = rpc.run(in_conversation).await;
    let start = rpc.try_start(turn(&asking.session_id, "Hi")).await;
    let status = refused(start, Code::InvalidArgument, "INVALID_FIELD");
    assert!(status.message().contains("`conversation`"));
}
