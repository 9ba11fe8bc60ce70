//! `if_busy`: runs that wait for their session, and runs that interrupt it.

use continuo::{
    pb::{
        IfBusy::{Enqueue, Interrupt},
        RunState,
    },
    simulator::{At, Failure, Reply, Script, Simulator},
};
use futures::future::join_all;
use tonic::Code;

use crate::{
    backup::copy,
    harness::{
        Rpc, Service, Setup, Storage,
        conversation::{
            With, blob_id, delete_run, delete_session, echo, inputs, last_request, outline,
            refused, said, session_page, tool_output, turn,
        },
        eventually,
    },
    tools::two_calls,
};

/// The prompt "one" is answered with "at ", and the rest once "held" opens.
fn script() -> Script {
    let held = Reply::text("at last").gate("held", At::Deltas(1));
    let fails = Reply::words(3).ending(Failure::default());
    (echo().when("one", held).when("fails", fails)).when("ask", two_calls())
}

async fn hold(rpc: &Rpc) -> String {
    let id = rpc.start(turn("s", "one")).await;
    rpc.stream(&id).await.deltas(1).await;
    id
}

async fn enqueue(rpc: &Rpc, text: &str) -> String {
    rpc.start(turn("s", text).if_busy(Enqueue)).await
}

async fn until_waiting_for(rpc: &Rpc, id: &str, cause: &str) {
    let waits = async || rpc.poll(id).await.run.unwrap().wait_reason.contains(cause);
    eventually(cause, waits).await;
}

fn turns(prompts: &[&str]) -> Vec<String> {
    let answer = |it: &str| {
        if it == "one" {
            "at last".into()
        } else {
            format!("re: {it}")
        }
    };
    let turn = |it: &&str| [format!("user: {it}"), format!("assistant: {}", answer(it))];
    prompts.iter().flat_map(turn).collect()
}

#[tokio::test]
async fn enqueued_runs_go_in_order_through_a_crash() {
    let sim = Simulator::start(script()).await.unwrap();
    let mut service = Service::on(&sim).await;
    let mut ids = vec![hold(&service.rpc()).await];
    for prompt in ["two", "fails", "dropped", "three"] {
        ids.push(enqueue(&service.rpc(), prompt).await);
    }
    service.rpc().cancel(&ids[3]).await;

    service.crash_and_restart().await;
    let rpc = service.rpc();
    ids.push(enqueue(&rpc, "four").await);
    refused(
        rpc.try_start(turn("s", "No")).await,
        Code::Aborted,
        "SESSION_BUSY",
    );
    refused(
        delete_session(&rpc, "s").await,
        Code::Aborted,
        "SESSION_BUSY",
    );
    assert_eq!(sim.counts().creates, 1);
    sim.open("held");

    let (last, _) = rpc.outcome(&ids[5]).await;
    assert_eq!(last.after_run_id, ids[4]);
    let all = turns(&["one", "two", "three", "four"]);
    assert_eq!(outline(&last_request(&sim)["input"]), all[..7]);
    assert_eq!(said(&service, "s").await, all);
    assert_eq!(sim.counts().creates, 5);
}

#[tokio::test]
async fn of_many_enqueued_at_once_each_sees_all_before_it() {
    let sim = Simulator::start(script()).await.unwrap();
    let service = Service::on(&sim).await;
    let rpc = service.rpc();
    let prompts: Vec<_> = (0..20).map(|number| number.to_string()).collect();

    for id in join_all(prompts.iter().map(|it| enqueue(&rpc, it))).await {
        assert_eq!(rpc.outcome(&id).await.0.state(), RunState::Completed);
    }
    let responses = sim.responses();
    let sent = responses
        .iter()
        .map(|it| outline(&it.request()["input"]).len());
    assert!(sent.eq((1..40).step_by(2)));
}

#[tokio::test]
async fn a_session_shows_the_live_question_and_then_the_enqueued_ones() {
    let sim = Simulator::start(script()).await.unwrap();
    let service = Service::on(&sim).await;
    let (rpc, long) = (service.rpc(), "x".repeat(1 << 20));
    let ids = [hold(&rpc).await, enqueue(&rpc, &long).await];

    let questions = session_page(&rpc, "s", 0, "").await.unwrap().questions;
    assert!(questions.iter().map(|it| &it.run_id).eq(&ids));
    let first = service.client().read(&questions[0].items[0]).await.unwrap();
    assert!(first.contains(r#""one""#), "{first}");
    let second = rpc.blob(&blob_id(&questions[1].items[0]), 0).await.unwrap();
    assert!(String::from_utf8(second).unwrap().contains(&long));

    sim.open("held");
    rpc.outcome(&ids[1]).await;
    let page = session_page(&rpc, "s", 0, "").await.unwrap();
    assert_eq!((page.items.len(), page.questions), (4, Vec::new()));
}

#[tokio::test]
async fn an_interrupt_cancels_what_is_live_or_waiting_and_keeps_the_questions() {
    let sim = Simulator::start(script()).await.unwrap();
    let service = Service::on(&sim).await;
    let rpc = service.rpc();
    let before = [hold(&rpc).await, enqueue(&rpc, "two").await];

    let (run, _) = rpc.run(turn("s", "three").if_busy(Interrupt)).await;

    assert_eq!(run.state(), RunState::Completed);
    for id in &before {
        assert_eq!(rpc.outcome(id).await.0.state(), RunState::Cancelled);
    }
    let sent = outline(&last_request(&sim)["input"]);
    assert_eq!(
        sent,
        ["user: one", "assistant: at", "user: two", "user: three"]
    );
    assert_eq!(sim.counts().creates, 2);
}

#[tokio::test]
async fn an_enqueued_run_waits_while_calls_are_open_and_their_answer_goes_first() {
    let sim = Simulator::start(script()).await.unwrap();
    let service = Service::on(&sim).await;
    let rpc = service.rpc();
    rpc.run(turn("s", "ask")).await;
    let next = enqueue(&rpc, "two").await;
    until_waiting_for(&rpc, &next, "open calls").await;

    let answers = [tool_output("oslo", "Sleet"), tool_output("rome", "Sun")];
    let (answer, _) = rpc.run(inputs("s", answers)).await;

    assert_eq!(rpc.outcome(&next).await.0.after_run_id, answer.id);
    let sent = last_request(&sim);
    assert_eq!(sent["input"][3]["output"], "Sleet");
    assert_eq!(outline(&sent["input"]).last().unwrap(), "user: two");
}

#[tokio::test]
async fn open_calls_hold_nobody_once_they_are_dismissed_or_interrupted() {
    let sim = Simulator::start(script()).await.unwrap();
    let service = Service::on(&sim).await;
    let rpc = service.rpc();

    let (asking, _) = rpc.run(turn("s", "ask")).await;
    let next = enqueue(&rpc, "two").await;
    until_waiting_for(&rpc, &next, "open calls").await;
    service.client().dismiss(&asking.id).await.unwrap();
    assert_eq!(rpc.outcome(&next).await.1.text, "re: two");

    rpc.run(turn("s", "ask")).await;
    let next = enqueue(&rpc, "three").await;
    let (_, output) = rpc.run(turn("s", "four").if_busy(Interrupt)).await;
    assert_eq!(output.text, "re: four");
    assert_eq!(rpc.outcome(&next).await.0.state(), RunState::Cancelled);
    let sent = outline(&last_request(&sim)["input"]);
    let closed = sent.iter().filter(|it| *it == "function_call_output");
    assert_eq!(closed.count(), 4);
}

#[tokio::test]
async fn an_enqueued_run_keeps_its_session_and_goes_once_the_asking_run_is_gone() {
    let sim = Simulator::start(script()).await.unwrap();
    let service = Setup::on(&sim).set("session-retention", "4s").start().await;
    let rpc = service.rpc();
    let (asking, _) = rpc.run(turn("s", "ask")).await;
    let next = enqueue(&rpc, "two").await;
    rpc.run(turn("later", "Hi")).await;
    eventually("an expiry", async || {
        session_page(&rpc, "later", 1, "").await.is_err()
    })
    .await;

    delete_run(&rpc, &asking.id).await.unwrap();

    assert_eq!(rpc.outcome(&next).await.1.text, "re: two");
    assert_eq!(outline(&last_request(&sim)["input"])[0], "user: ask");
}

#[tokio::test]
async fn an_edit_can_interrupt_the_answer_that_it_replaces() {
    let sim = Simulator::start(script()).await.unwrap();
    let service = Service::on(&sim).await;
    let rpc = service.rpc();
    let (first, _) = rpc.run(turn("s", "zero")).await;
    hold(&rpc).await;

    rpc.run(turn("s", "two").after(&first.id).if_busy(Interrupt))
        .await;

    assert_eq!(said(&service, "s").await, turns(&["zero", "two"]));
}

#[tokio::test]
async fn a_queue_has_a_limit_and_a_run_in_it_times_out() {
    let sim = Simulator::start(script()).await.unwrap();
    let service = Service::on(&sim).await;
    let rpc = service.rpc();
    hold(&rpc).await;
    let hasty = turn("s", "two").with(|it| it.timeout = crate::rig::millis(1000));
    let (run, _) = rpc.run(hasty.if_busy(Enqueue)).await;
    assert_eq!(run.failure.unwrap().reason, "TIMED_OUT");

    join_all((0..100).map(|_| enqueue(&rpc, "more"))).await;
    let full = rpc.try_start(turn("s", "too many").if_busy(Enqueue)).await;
    refused(full, Code::ResourceExhausted, "QUEUE_FULL");
    let (_, output) = rpc.run(turn("s", "stop").if_busy(Interrupt)).await;
    assert_eq!((&*output.text, sim.counts().creates), ("re: stop", 2));
}

#[tokio::test]
async fn a_queue_is_exported_and_imported() {
    let sim = Simulator::start(script()).await.unwrap();
    let mut service = Service::on(&sim).await;
    hold(&service.rpc()).await;
    enqueue(&service.rpc(), "two").await;
    let last = enqueue(&service.rpc(), "three").await;
    service.stop().await;

    let (file, target) = (service.setup.path("export"), Storage::new().await);
    copy("export", &service.storage(), &file).await.unwrap();
    copy("import", &target, &file).await.unwrap();
    let service = Setup::on(&sim).storage(target).start().await;
    sim.open("held");

    service.rpc().outcome(&last).await;
    assert_eq!(said(&service, "s").await, turns(&["one", "two", "three"]));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_order_holds_across_replicas_when_one_of_them_dies() {
    let sim = Simulator::start(script()).await.unwrap();
    let setup = Setup::on(&sim).storage(Storage::postgres().await);
    let (mut a, b) = tokio::join!(setup.clone().start(), setup.start());
    let rpcs = [a.rpc(), b.rpc()];
    hold(&rpcs[0]).await;
    let mut last = String::new();
    for (number, prompt) in ["two", "three", "four", "five"].iter().enumerate() {
        last = enqueue(&rpcs[number % 2], prompt).await;
    }

    a.kill().await;
    sim.open("held");
    b.rpc().outcome(&last).await;

    assert_eq!(
        said(&b, "s").await,
        turns(&["one", "two", "three", "four", "five"])
    );
    assert_eq!(sim.counts().creates, 5);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_interrupt_reaches_the_runs_of_another_replica() {
    let sim = Simulator::start(script()).await.unwrap();
    let setup = Setup::on(&sim).storage(Storage::postgres().await);
    let (a, b) = tokio::join!(setup.clone().start(), setup.start());
    hold(&a.rpc()).await;
    enqueue(&a.rpc(), "two").await;

    b.rpc().run(turn("s", "three").if_busy(Interrupt)).await;

    let sent = outline(&last_request(&sim)["input"]);
    assert_eq!(
        sent,
        ["user: one", "assistant: at", "user: two", "user: three"]
    );
}
