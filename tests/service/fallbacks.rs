//! An agent's runs going to another upstream when their own cannot take them.

use std::time::Duration;

use continuo::{
    pb::{self, RunState},
    simulator::{self, At, Fault, HttpError, Item, Reply, Script, Simulator},
};
use serde_json::json;
use tokio::net::TcpSocket;

use crate::{
    harness::{
        Service, Setup,
        conversation::{With, delete_run, echo, inputs, item, last_request, outline, turn},
        eventually,
    },
    local_model::{APIS, LocalModel, Mishap},
    rig::{Ended, HALFWAY, each, halting},
};

fn setup(first: &str, second: &str, more: &str) -> Setup {
    Setup::new().config(&format!(
        r#"default_upstream = "a"
        upstreams.a.base_url = "{first}"
        upstreams.b.base_url = "{second}"
        agents.chat.model = "large"
        agents.chat.fallbacks = [{{ upstream = "b", model = "small" }}]
        {more}"#
    ))
}

struct Pair {
    a: Simulator,
    b: Simulator,
    service: Service,
}

impl Pair {
    async fn new(a: impl Into<Script>, b: impl Into<Script>, more: &str) -> Self {
        let a = Simulator::start(a).await.unwrap();
        let b = Simulator::start(b).await.unwrap();
        let service = setup(&a.base_url(), &b.base_url(), more).start().await;
        Self { a, b, service }
    }

    async fn run(&self, request: impl With) -> Ended {
        let rpc = self.service.rpc();
        Ended::read(&rpc, &rpc.start(request.agent("chat")).await).await
    }
}

#[track_caller]
fn assert_answered_by(ended: &Ended, upstream: &str, model: &str) {
    let pb::Run { state, .. } = ended.run;
    assert_eq!(state, RunState::Completed as i32, "{:?}", ended.run);
    assert_eq!((&*ended.run.upstream, &*ended.run.model), (upstream, model));
}

#[tokio::test]
async fn a_run_moves_at_once_when_that_is_free() {
    let a_minute = Duration::from_secs(60);
    let in_stream = |code| {
        Reply::new()
            .ending(simulator::Failure::new(code, "No."))
            .usage(0, 0)
    };
    let refusals = [
        HttpError::status(503).retry_after(a_minute),
        HttpError::status(401),
        HttpError::status(404).message("The model does not exist."),
        HttpError::rate_limit().retry_after(a_minute),
        HttpError::quota(),
        HttpError::invalid("Too long.").code("context_length_exceeded"),
    ];
    let replies = refusals.map(Reply::refuse).into_iter();
    let codes = [
        "rate_limit_exceeded",
        "insufficient_quota",
        "context_length_exceeded",
        "503",
    ];
    let replies = replies.chain(codes.map(in_stream));
    each(replies, async |reply| {
        let pair = Pair::new(reply, echo(), "").await;
        let ended = pair.run("Hello").await;
        assert_answered_by(&ended, "b", "small");
        assert_eq!(ended.output.text, "re: Hello");
        assert_eq!(last_request(&pair.b)["model"], "small");
        assert_eq!(pair.a.counts().calls, 1);
        let response = pair.service.http().retrieve(&ended.run.id).await.ok();
        assert_eq!(response["continuo"]["upstream"], "b");

        // Each upstream is asked to delete only what it has made.
        delete_run(&pair.service.rpc(), &ended.run.id)
            .await
            .unwrap();
        assert_eq!(pair.a.counts().deletes, pair.a.counts().creates);
        assert_eq!(pair.b.counts().deletes, 1);
    })
    .await;
}

#[tokio::test]
async fn a_run_moves_on_from_an_upstream_that_takes_no_connection() {
    let closed = TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let (a, b) = (
        closed.local_addr().unwrap(),
        Simulator::start(echo()).await.unwrap(),
    );
    let service = setup(&format!("http://{a}/v1"), &b.base_url(), "")
        .start()
        .await;
    let (run, output) = service.rpc().run("Hello".agent("chat")).await;
    assert_eq!((&*run.upstream, &*output.text), ("b", "re: Hello"));
}

#[tokio::test]
async fn a_run_stays_after_a_doubt_or_a_refusal_that_is_its_own_fault() {
    let cases = [
        (
            Reply::refuse(HttpError::status(502)),
            "UPSTREAM_OUTCOME_UNKNOWN",
        ),
        (
            Reply::words(3).fault(Fault::Cut(At::Events(0))),
            "UPSTREAM_OUTCOME_UNKNOWN",
        ),
        (
            Reply::refuse(HttpError::invalid("Bad.").param("temperature")),
            "UPSTREAM_REJECTED",
        ),
        (
            Reply::refuse(HttpError::content_filter()),
            "CONTENT_FILTERED",
        ),
    ];
    each(cases, async |(reply, reason)| {
        let pair = Pair::new(reply, echo(), "").await;
        let ended = pair.run("Hello").await;
        ended.failed(reason);
        assert_eq!((&*ended.run.upstream, pair.b.counts().calls), ("a", 0));

        let allowed = pair.run("Hello".with(|it| it.max_attempts = 2)).await;
        let moves = reason == "UPSTREAM_OUTCOME_UNKNOWN";
        assert_eq!(allowed.run.upstream, if moves { "b" } else { "a" });
    })
    .await;
}

#[tokio::test]
async fn a_fallback_that_refuses_the_request_does_not_end_the_wait_for_the_first() {
    let busy = Reply::refuse(HttpError::status(503));
    let recovering = Script::new()
        .reply(busy.clone())
        .reply(busy)
        .reply(Reply::words(3));
    let picky = Reply::refuse(HttpError::invalid("No tools here.").param("tools"));
    let pair = Pair::new(recovering, picky.clone(), "").await;
    assert_answered_by(&pair.run("Hello").await, "a", "large");
    assert_eq!(pair.b.counts().calls, 1);

    let pair = Pair::new(
        Reply::refuse(HttpError::quota().message("Pay up.")),
        picky,
        "",
    )
    .await;
    let ended = pair.run("Hello").await;
    let expected = "No tools here.; before that, at the upstream a: Pay up.";
    assert_eq!(ended.failed("UPSTREAM_REJECTED").message, expected);
}

#[tokio::test]
async fn an_upstream_that_keeps_failing_is_rested_and_then_tried_again() {
    let pair = Pair::new(echo(), echo(), "").await;
    pair.a.begin_outage(HttpError::status(503));
    for _ in 0..10 {
        assert_answered_by(&pair.run("Hello").await, "b", "small");
    }
    // One more, should a slow machine outlast the rest.
    assert!((3..=4).contains(&pair.a.counts().calls));

    // A run that has no fallback still goes there, and its success ends the rest.
    pair.a.end_outage();
    assert_eq!(pair.service.rpc().run("Hello").await.0.upstream, "a");
    assert_answered_by(&pair.run("Hello").await, "a", "large");
}

#[tokio::test]
async fn an_upstream_that_keeps_refusing_in_its_stream_is_rested() {
    let empty = Reply::new().ending(simulator::Failure::new("insufficient_quota", "No."));
    let pair = Pair::new(empty.usage(0, 0), echo(), "").await;
    for _ in 0..10 {
        assert_answered_by(&pair.run("Hello").await, "b", "small");
    }
    assert!((3..=4).contains(&pair.a.counts().creates));
}

#[tokio::test]
async fn input_that_cannot_be_translated_goes_to_a_fallback_that_takes_it() {
    let pair = Pair::new(echo(), echo(), "upstreams.a.api = 'chat_completions'").await;
    let image = json!({"role": "user", "content": [{"type": "input_image", "file_id": "file_1"}]});
    assert_answered_by(&pair.run(inputs("", [item(image)])).await, "b", "small");
}

#[tokio::test]
async fn a_fallback_keeps_background_mode_after_a_lost_generation() {
    let (local, hosted) = (
        LocalModel::llama_server().await,
        Simulator::start(echo()).await.unwrap(),
    );
    local.model().mishaps.push_back(Mishap::Cut(0));
    let service = setup(&local.base_url(), &hosted.base_url(), "")
        .start()
        .await;

    let (run, _) = service
        .rpc()
        .run("Hi".agent("chat").with(|it| it.max_attempts = 2))
        .await;

    assert_eq!((run.state(), &*run.upstream), (RunState::Completed, "b"));
    assert_eq!(last_request(&hosted)["background"], true);
}

#[tokio::test]
async fn a_fallback_that_has_left_the_configuration_is_passed_over() {
    let mut pair = Pair::new(echo(), echo(), "").await;
    pair.a.begin_outage(HttpError::status(503));
    pair.b.begin_outage(HttpError::status(503));
    let id = pair.service.rpc().start("Hello".agent("chat")).await;
    eventually("both to refuse", async || pair.b.counts().calls > 0).await;
    pair.service.stop().await;

    let alone = format!(
        "upstreams.a.base_url = '{}'\nagents.chat = {{}}",
        pair.a.base_url()
    );
    let calls = pair.a.counts().calls;
    let service = Setup::new()
        .config(&alone)
        .storage(pair.service.storage())
        .start()
        .await;
    eventually("another refusal", async || pair.a.counts().calls > calls).await;
    pair.a.end_outage();

    assert_answered_by(&Ended::read(&service.rpc(), &id).await, "a", "large");
}

#[tokio::test]
async fn a_session_returns_to_its_own_upstream_without_the_fallbacks_ids() {
    let thinking = || Reply::of([Item::reasoning("Hm."), Item::text("Fine.")]);
    let pair = Pair::new(thinking(), thinking(), "").await;
    pair.run(turn("s", "One")).await;
    pair.a.begin_outage(HttpError::status(503));
    assert_answered_by(&pair.run(turn("s", "Two")).await, "b", "small");
    pair.a.end_outage();
    let (run, _) = pair.service.rpc().run(turn("s", "Three")).await;
    assert_eq!((&*run.upstream, &*run.model), ("a", "large"));

    let all = [
        "user: One",
        "assistant: Fine.",
        "user: Two",
        "assistant: Fine.",
        "user: Three",
    ];
    for (upstream, count) in [(&pair.b, 3), (&pair.a, 5)] {
        let sent = last_request(upstream)["input"].clone();
        assert_eq!(outline(&sent), all[..count]);
        assert!(
            sent.as_array()
                .unwrap()
                .iter()
                .all(|it| it.get("id").is_none())
        );
    }
}

#[tokio::test]
async fn a_run_that_continues_a_response_of_its_upstream_has_no_fallback() {
    let pair = Pair::new(echo(), echo(), "").await;
    pair.a.begin_outage(HttpError::quota());
    let ended = pair
        .run("Hello".options(json!({"previous_response_id": "resp_1"})))
        .await;
    ended.failed("UPSTREAM_QUOTA");
    assert_eq!(pair.b.counts().calls, 0);
}

#[tokio::test]
async fn a_run_takes_a_slot_where_it_goes_and_is_found_there_after_a_crash() {
    let limits = "upstreams.a.max_concurrent = 1\nupstreams.b.max_concurrent = 1";
    let a = Script::from(Reply::words(3)).when("Move", Reply::refuse(HttpError::status(404)));
    let mut pair = Pair::new(a, halting(), limits).await;
    let rpc = pair.service.rpc();
    let first = rpc.start("Move".agent("chat")).await;
    rpc.stream(&first).await.deltas(10).await;
    let second = rpc.start("Move".agent("chat")).await;
    let waits_at_b = async |service: &Service| {
        let run = service.rpc().poll(&second).await.run.unwrap();
        run.upstream == "b" && run.wait_reason.contains("limit")
    };
    eventually("the move", async || waits_at_b(&pair.service).await).await;
    assert_answered_by(&pair.run("Stay").await, "a", "large");

    pair.service.crash_and_restart().await;
    eventually("the queue", async || waits_at_b(&pair.service).await).await;
    assert_eq!(pair.b.counts().creates, 1);
    pair.b.open(HALFWAY);
    for run in [&first, &second] {
        assert_answered_by(&Ended::read(&pair.service.rpc(), run).await, "b", "small");
    }
    assert_eq!(pair.b.counts().creates, 2);
}

#[tokio::test]
async fn an_answer_that_has_begun_waits_for_its_own_server() {
    let (a, b) = (
        LocalModel::llama_server().await,
        Simulator::start(echo()).await.unwrap(),
    );
    a.model().mishaps.push_back(Mishap::Hold(3));
    let api = format!("upstreams.a.api = {:?}", APIS[1]);
    let mut service = setup(&a.base_url(), &b.base_url(), &api).start().await;
    let run = service
        .rpc()
        .start("Tell.".agent("chat").with(|it| it.max_attempts = 5))
        .await;
    service.rpc().stream(&run).await.deltas(3).await;
    a.model().outage = Some(axum::http::StatusCode::SERVICE_UNAVAILABLE);
    service.crash_and_restart().await;
    eventually("several tries", async || a.model().turned_away >= 4).await;
    a.model().outage = None;
    assert_answered_by(&Ended::read(&service.rpc(), &run).await, "a", "large");
    assert_eq!(b.counts().calls, 0);
}
