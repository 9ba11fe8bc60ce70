//! `after_run_id`: edits, regenerations and forks.

use continuo::{
    pb::{self, RunState},
    simulator::{Failure, Reply, Simulator},
};
use tonic::Code;

use crate::{
    harness::{
        Service,
        conversation::{
            With, delete_run, delete_session, echo, inputs, last_request, outline, refused, said,
            session, session_page, tool_output, turn,
        },
    },
    tenants::{callers, two_tenants},
    tools::two_calls,
};

const FIRST: [&str; 2] = ["user: one", "assistant: re: one"];

/// A service whose session "s" has the turns "one" and "two".
async fn two_turns() -> (Simulator, Service, [pb::Run; 2]) {
    let fails = Reply::words(3).ending(Failure::default());
    let script = echo().when("fails", fails).when("ask", two_calls());
    let sim = Simulator::start(script).await.unwrap();
    let service = Service::on(&sim).await;
    let (one, _) = service.rpc().run(turn("s", "one")).await;
    let (two, _) = service.rpc().run(turn("s", "two")).await;
    (sim, service, [one, two])
}

#[tokio::test]
async fn an_edit_becomes_the_head_and_the_old_branch_can_be_taken_up_again() {
    let (sim, mut service, [one, two]) = two_turns().await;
    assert_eq!((&*one.after_run_id, &two.after_run_id), ("start", &one.id));

    service.rpc().run(turn("s", "deux").after(&one.id)).await;
    assert_eq!(outline(&last_request(&sim)["input"])[2..], ["user: deux"]);
    service.crash_and_restart().await;
    let edited = said(&service, "s").await;
    assert_eq!(
        edited,
        [FIRST, ["user: deux", "assistant: re: deux"]].concat()
    );

    service.rpc().run(turn("s", "three").after(&two.id)).await;
    assert_eq!(
        said(&service, "s").await[2..5],
        ["user: two", "assistant: re: two", "user: three"]
    );
}

#[tokio::test]
async fn the_first_turn_can_be_replaced() {
    let (sim, service, [one, _]) = two_turns().await;
    service
        .rpc()
        .run(turn("s", "un").after(&one.after_run_id))
        .await;
    assert_eq!(outline(&last_request(&sim)["input"]), ["user: un"]);
    assert_eq!(said(&service, "s").await, ["user: un", "assistant: re: un"]);
}

#[tokio::test]
async fn an_edit_that_fails_leaves_the_session_as_it_was() {
    let (_sim, service, [one, _]) = two_turns().await;
    let before = said(&service, "s").await;
    let (run, _) = service.rpc().run(turn("s", "fails").after(&one.id)).await;
    assert_eq!(
        (run.state(), said(&service, "s").await),
        (RunState::Failed, before)
    );
}

#[tokio::test]
async fn each_item_names_its_run_even_after_that_is_deleted() {
    let (_sim, service, [one, two]) = two_turns().await;
    let rpc = service.rpc();
    delete_run(&rpc, &one.id).await.unwrap();

    let origins = session_page(&rpc, "s", 0, "").await.unwrap().origins;
    let found: Vec<_> = origins
        .iter()
        .map(|it| (&*it.run_id, &*it.after_run_id))
        .collect();
    let (first, second) = ((&*one.id, "start"), (&*two.id, &*one.id));
    assert_eq!(found, [first, first, second, second]);

    rpc.run(turn("s", "deux").after(&one.id)).await;
    assert_eq!(
        said(&service, "s").await[..3],
        [FIRST[0], FIRST[1], "user: deux"]
    );
}

#[tokio::test]
async fn a_fork_leaves_its_source_alone_and_outlives_it() {
    let (sim, service, [one, _]) = two_turns().await;
    let (rpc, before) = (service.rpc(), said(&service, "s").await);
    let request = turn("fork", "deux").after(&one.id).request_id("r");

    let (run, _) = rpc.run(request.clone()).await;
    assert_eq!(rpc.start(request).await, run.id);
    assert_eq!(said(&service, "s").await, before);

    delete_session(&rpc, "s").await.unwrap();
    rpc.run(turn("fork", "trois")).await;
    let sent = outline(&last_request(&sim)["input"]);
    assert_eq!(sent[..2], FIRST);
    assert_eq!(
        sent[2..],
        ["user: deux", "assistant: re: deux", "user: trois"]
    );

    // The copy can be edited by the names that it shows.
    let origins = session_page(&rpc, "fork", 0, "").await.unwrap().origins;
    rpc.run(turn("fork", "zwei").after(&origins[2].after_run_id))
        .await;
    assert_eq!(said(&service, "fork").await[1..3], [FIRST[1], "user: zwei"]);
}

#[tokio::test]
async fn a_run_without_a_session_can_go_on_from_any_run_or_be_forked() {
    let (sim, service, [one, _]) = two_turns().await;
    let (alone, _) = service.rpc().run("deux".after(&one.id)).await;
    service
        .rpc()
        .run(turn("fork", "trois").after(&alone.id))
        .await;
    assert_eq!(outline(&last_request(&sim)["input"]).len(), 5);
    assert_eq!(said(&service, "s").await.len(), 4);
}

#[tokio::test]
async fn calls_can_be_answered_anew_with_the_settings_of_the_run_that_made_them() {
    let (sim, service, _) = two_turns().await;
    let rpc = service.rpc();
    let (asking, _) = rpc
        .run(turn("s", "ask").with(|it| it.instructions = "Be brief.".into()))
        .await;
    let answers = |session, sky| inputs(session, ["oslo", "rome"].map(|id| tool_output(id, sky)));
    rpc.run(answers("s", "Sleet")).await;

    for id in ["s", "fork"] {
        rpc.run(answers(id, "Sun").after(&asking.id)).await;
        let sent = last_request(&sim);
        assert_eq!(sent["instructions"], "Be brief.");
        assert!(!sent.to_string().contains("Sleet") && sent.to_string().contains("Sun"));
    }
}

#[tokio::test]
async fn a_run_of_another_history_is_refused_and_leaves_no_session() {
    let (_sim, service, [one, _]) = two_turns().await;
    let rpc = service.rpc();
    rpc.run(turn("other", "Hi")).await;
    let unknown = format!("run_{}", "0".repeat(32));

    for (request, code, why) in [
        (
            turn("other", "x").after(&one.id),
            Code::InvalidArgument,
            "INVALID_FIELD",
        ),
        (
            turn("new", "x").after("first"),
            Code::InvalidArgument,
            "INVALID_FIELD",
        ),
        (
            turn("new", "x").after(&unknown),
            Code::NotFound,
            "RUN_NOT_FOUND",
        ),
        (
            turn("new", "x").after(&one.id).agent("nobody"),
            Code::NotFound,
            "AGENT_NOT_FOUND",
        ),
    ] {
        refused(rpc.try_start(request).await, code, why);
    }
    refused(
        session(&rpc, "new").await,
        Code::NotFound,
        "SESSION_NOT_FOUND",
    );
}

#[tokio::test]
async fn no_tenant_goes_on_from_another_s_run() {
    let sim = Simulator::start(echo()).await.unwrap();
    let service = two_tenants(&sim, "").start().await;
    let [ann, bob] = callers(&service);
    let (hers, _) = ann.run(turn("s", "secret")).await;

    for is_deleted in [false, true] {
        if is_deleted {
            delete_run(&ann, &hers.id).await.unwrap();
        }
        for session in ["s", ""] {
            let started = bob.try_start(turn(session, "Hi").after(&hers.id)).await;
            assert_eq!(started.unwrap_err().code(), Code::NotFound);
        }
    }
    assert_eq!(sim.counts().creates, 1);
}

#[tokio::test]
async fn a_fork_can_begin_after_a_failed_run_and_be_forked_once_its_source_is_gone() {
    let (_sim, service, _) = two_turns().await;
    let rpc = service.rpc();
    let (failed, _) = rpc.run(turn("s", "fails")).await;
    rpc.run(turn("fork", "three").after(&failed.id)).await;
    delete_session(&rpc, "s").await.unwrap();

    let origins = session_page(&rpc, "fork", 0, "").await.unwrap().origins;
    rpc.run(turn("second", "deux").after(&origins[2].after_run_id))
        .await;
    assert_eq!(
        said(&service, "second").await[1..3],
        [FIRST[1], "user: deux"]
    );

    // A replaced turn of the copy can be taken up again.
    rpc.run(turn("fork", "un").after("start")).await;
    rpc.run(turn("fork", "trois").after(&origins[4].after_run_id))
        .await;
    assert_eq!(
        said(&service, "fork").await[3..5],
        ["assistant: re: two", "user: trois"]
    );
}

#[tokio::test]
async fn a_reply_to_saved_answers_can_be_regenerated() {
    let (sim, service, [one, _]) = two_turns().await;
    let rpc = service.rpc();
    let (asking, _) = rpc.run(turn("s", "ask").label("user", "ann")).await;
    let answers = ["oslo", "rome"].map(|id| tool_output(id, "Sun").into());
    service
        .client()
        .save_answers(&asking.id, &answers)
        .await
        .unwrap();
    let (reply, _) = rpc.run(inputs("s", []).answer_to(&asking.id)).await;
    let first = last_request(&sim)["input"].clone();

    for session in ["s", "fork"] {
        let (again, _) = rpc
            .run(inputs(session, []).after(&reply.after_run_id))
            .await;
        assert_eq!(
            (&last_request(&sim)["input"], again.labels),
            (&first, asking.labels.clone())
        );
    }
    let empty = rpc.try_start(inputs("s", []).after(&one.id)).await;
    refused(empty, Code::InvalidArgument, "INVALID_FIELD");
}
