//! Answers that are continued from their stored text, on a stand-in for a local server.

use axum::http::StatusCode;
use continuo::pb::{self, RunState, item::Action};
use futures::future::join_all;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    harness::{
        Service,
        conversation::{With, history, outline, turn},
        eventually,
        http::{final_response, output_text, streamed_text},
    },
    local_model::{ANSWER, APIS, LocalModel, Mishap::*, PROMPT_TOKENS, THOUGHT, tokens},
    rig::{Ended, each, token_after},
};

async fn run(service: &Service, request: impl Into<pb::StartRunRequest>) -> Ended {
    Ended::read(&service.rpc(), &service.rpc().start(request).await).await
}

/// The run has one message with the whole answer, after one with the whole thought if there is any, on both APIs.
async fn assert_unbroken(service: &Service, ended: &Ended, thought: &str) {
    assert_eq!(ended.run.state(), RunState::Completed, "{:?}", ended.run);
    assert_eq!(
        (&*ended.output.text, &*ended.reasoning()),
        (ANSWER, thought)
    );
    let events = service.http().whole(&ended.run.id).await;
    let response = final_response(&events);
    assert_eq!(streamed_text(&events), ANSWER);
    assert_eq!(output_text(response), ANSWER);
    let items = response["output"].as_array().unwrap();
    assert_eq!(items.len(), 1 + usize::from(!thought.is_empty()));
    assert_eq!(items.last().unwrap()["status"], "completed");
    assert_eq!(
        response["continuo"]["continuations"],
        ended.run.continuations
    );
}

#[tokio::test]
async fn a_cut_after_any_token_changes_no_word() {
    let count = tokens(THOUGHT).len() + tokens(ANSWER).len();
    let servers = APIS.into_iter().flat_map(|api| [(api, true), (api, false)]);
    each(servers, async |(api, is_llama_server)| {
        let server = LocalModel::unknown().await;
        server.model().thinks = true;
        server.model().slots = is_llama_server.then_some(2);
        let setting = if is_llama_server { "auto" } else { "prefill" };
        let service = server
            .setup(api)
            .set("upstream-continuation", setting)
            .start()
            .await;
        for cut in 0..=count {
            server.model().mishaps.push_back(Cut(cut));
            let ended = run(&service, turn(&cut.to_string(), "Tell.")).await;
            assert_unbroken(&service, &ended, THOUGHT).await;
            assert_eq!(ended.run.continuations, 1);
            let usage = ended.run.usage.unwrap();
            assert_eq!(usage.output_tokens, count as u64);
            assert_eq!(usage.input_tokens, 2 * PROMPT_TOKENS + cut as u64);
            let stored = outline(&history(&service, &cut.to_string()).await);
            assert_eq!(
                stored,
                ["user: Tell.", "reasoning", &format!("assistant: {ANSWER}")]
            );
        }
    })
    .await;
}

#[tokio::test]
async fn a_reader_keeps_its_token_through_a_crash_and_a_drain() {
    each(APIS, async |api| {
        let server = LocalModel::llama_server().await;
        server.model().mishaps.extend([Hold(3), Hold(2)]);
        let mut service = server.setup(api).start().await;
        let run = service.rpc().start("Tell.").await;
        let mut read = service.rpc().stream(&run).await.deltas(3).await;
        service.crash_and_restart().await;
        read.extend(
            service
                .rpc()
                .stream(token_after(&read))
                .await
                .deltas(2)
                .await,
        );
        // The server is silent, so a drain that waited for it would not end.
        service.stop().await;
        service.launch().await;
        read.extend(service.rpc().stream(token_after(&read)).await.rest().await);

        let ended = Ended::read(&service.rpc(), &run).await;
        assert_eq!(read, ended.updates);
        assert_unbroken(&service, &ended, "").await;
        assert_eq!((ended.run.continuations, server.creates()), (2, 3));
    })
    .await;
}

#[tokio::test]
async fn the_token_limit_covers_the_whole_answer() {
    let cases = APIS.into_iter().flat_map(|api| [(api, 3, 2), (api, 5, 1)]);
    each(cases, async |(api, cut, creates)| {
        let server = LocalModel::llama_server().await;
        server.model().mishaps.push_back(Cut(cut));
        let service = server.setup(api).start().await;
        let ended = run(&service, "Tell.".options(json!({"max_output_tokens": 5}))).await;
        ended.incomplete("MAX_OUTPUT_TOKENS");
        assert_eq!(ended.output.text, "Once there was a cello,");
        assert_eq!(ended.run.usage.unwrap().output_tokens, 5);
        assert_eq!((ended.output.items.len(), server.creates()), (1, creates));
    })
    .await;
}

#[tokio::test]
async fn half_a_call_is_never_shown_and_is_written_anew() {
    each(APIS, async |api| {
        let (lost, kept) = (
            r#"{"port": "Oslo", "day": 1}"#,
            r#"{"day": 2, "port": "Bergen"}"#,
        );
        let server = LocalModel::llama_server().await;
        server.model().calls.extend([lost, kept]);
        server
            .model()
            .mishaps
            .push_back(Cut(tokens(ANSWER).len() + 2));
        let service = server.setup(api).start().await;
        let ended = run(&service, "Tell.").await;

        assert_eq!(ended.run.pending_output_indexes, [1], "{:?}", ended.run);
        assert_eq!((&*ended.output.text, ended.output.items.len()), (ANSWER, 2));
        let Some(Action::ToolCall(call)) = &ended.output.items[1].action else {
            panic!("{:?}", ended.output)
        };
        assert_eq!(
            service
                .client()
                .read(call.arguments.as_ref().unwrap())
                .await
                .unwrap(),
            kept
        );
        let events = service.http().whole(&ended.run.id).await;
        let deltas = events
            .iter()
            .filter(|it| it["type"] == "response.function_call_arguments.delta");
        assert_eq!(
            String::from_iter(deltas.flat_map(|it| it["delta"].as_str())),
            kept
        );
    })
    .await;
}

#[tokio::test]
async fn a_server_that_begins_again_fails_the_run_and_repeats_nothing() {
    let cases = APIS.into_iter().flat_map(|api| {
        [
            (api, false, 1),
            (api, false, 8),
            (api, true, 3),
            (api, true, 8),
        ]
    });
    each(cases, async |(api, thinks, cut)| {
        let server = LocalModel::unknown().await;
        server.model().ignores_prefix = true;
        server.model().thinks = thinks;
        server.model().mishaps.push_back(Cut(cut));
        let service = server
            .setup(api)
            .set("upstream-continuation", "prefill")
            .start()
            .await;
        let ended = run(&service, "Tell.").await;
        assert!(
            ended
                .failed("UPSTREAM_LOST")
                .message
                .contains("began it again")
        );
        let all = [
            if thinks { tokens(THOUGHT) } else { Vec::new() },
            tokens(ANSWER),
        ]
        .concat();
        assert_eq!(ended.reasoning() + &ended.output.text, all[..cut].concat());
    })
    .await;
}

#[tokio::test]
async fn json_is_continued_and_has_to_be_json_in_the_end() {
    let server = LocalModel::unknown().await;
    let setup = server
        .setup(APIS[1])
        .set("upstream-continuation", "prefill");
    let service = setup.start().await;
    let request = || "Tell.".options(json!({"text": {"format": {"type": "json_object"}}}));
    server.model().answer = r#"{"city": "Paris", "rank": 1}"#.into();
    server.model().mishaps.extend([Cut(2)]);
    let whole = run(&service, request()).await;
    assert_eq!(whole.run.state(), RunState::Completed);
    assert_eq!(whole.output.text, server.model().answer);

    server.model().mishaps.extend([Hold(2)]);
    let mut service = service;
    let run = service.rpc().start(request()).await;
    service.rpc().stream(&run).await.deltas(2).await;
    server.model().ignores_prefix = true;
    server.model().answer = r#"{"rank": 1, "city": "Paris"}"#.into();
    service.crash_and_restart().await;
    Ended::read(&service.rpc(), &run)
        .await
        .incomplete("OUTPUT_DIVERGED");
}

#[tokio::test]
async fn nothing_is_continued_that_the_server_would_not_go_on_from() {
    type Case = (&'static str, bool, bool, Value);
    let cases: [Case; 4] = [
        ("auto", false, false, json!({})),
        ("off", true, false, json!({})),
        ("auto", true, true, json!({})),
        ("auto", true, false, json!({"grammar": "root ::= .*"})),
    ];
    each(
        cases,
        async |(setting, is_llama_server, ignores_prefix, options)| {
            let server = LocalModel::unknown().await;
            server.model().slots = is_llama_server.then_some(2);
            server.model().ignores_prefix = ignores_prefix;
            server.model().mishaps.extend([Cut(3), Cut(0)]);
            let service = server
                .setup(APIS[0])
                .set("upstream-continuation", setting)
                .start()
                .await;
            let ended = run(&service, "Tell.".options(options.clone())).await;
            assert!(ended.failed("UPSTREAM_LOST").retryable);
            assert_eq!(
                (&*ended.output.text, server.creates()),
                ("Once there was", 1)
            );

            // A local server bills nothing, so it can at least be asked again before its first word.
            let ended = run(&service, "Tell.".options(options)).await;
            let is_repeated = is_llama_server && setting == "auto";
            assert_eq!(ended.output.text, if is_repeated { ANSWER } else { "" });
        },
    )
    .await;
}

#[tokio::test]
async fn the_tries_are_bounded_unless_they_gain_text() {
    let server = LocalModel::llama_server().await;
    let service = server.setup(APIS[0]).start().await;
    server.model().mishaps.extend([Cut(1); 6]);
    assert_unbroken(&service, &run(&service, "Tell.").await, "").await;

    server
        .model()
        .mishaps
        .extend([Cut(1), Cut(0), Cut(0), Cut(0), Cut(0)]);
    let ended = run(&service, "Tell.").await;
    ended.failed("UPSTREAM_LOST");
    assert_eq!((&*ended.output.text, server.creates()), ("Once", 7 + 5));
}

#[tokio::test]
async fn waiting_for_a_server_behind_a_proxy_uses_no_try() {
    let server = LocalModel::llama_server().await;
    server.model().mishaps.push_back(Hold(3));
    let mut service = server.setup(APIS[0]).start().await;
    let run = service.rpc().start("Tell.").await;
    service.rpc().stream(&run).await.deltas(3).await;
    server.model().outage = Some(StatusCode::BAD_GATEWAY);
    service.crash_and_restart().await;
    eventually("several tries", async || server.model().turned_away >= 5).await;
    assert!(
        service
            .rpc()
            .poll(&run)
            .await
            .run
            .unwrap()
            .wait_reason
            .contains("502")
    );
    server.model().outage = None;

    let ended = Ended::read(&service.rpc(), &run).await;
    assert_unbroken(&service, &ended, "").await;
    assert_eq!(ended.run.continuations, 1);
}

#[tokio::test]
async fn each_dialect_marks_the_message_that_is_to_be_continued() {
    each(
        ["prefill", "continue_final_message", "prefix"],
        async |setting| {
            let server = LocalModel::unknown().await;
            server.model().mishaps.push_back(Cut(2));
            let service = server
                .setup(APIS[1])
                .set("upstream-continuation", setting)
                .start()
                .await;
            assert_unbroken(&service, &run(&service, "Tell.").await, "").await;
            let marks = |body: &Value| {
                let last = body["messages"].as_array().unwrap().last().unwrap();
                let is_open = body["continue_final_message"] == true
                    && body["add_generation_prompt"] == false;
                (is_open, last["prefix"] == true)
            };
            let creates = server.model().creates.clone();
            assert_eq!(marks(&creates[0]), (false, false));
            assert_eq!(
                marks(&creates[1]),
                (setting == "continue_final_message", setting == "prefix")
            );
        },
    )
    .await;
}

#[tokio::test]
async fn runs_wait_here_for_llama_servers_slots_and_outlast_a_restart() {
    let server = LocalModel::llama_server().await;
    server.model().mishaps.extend([Hold(1); 4]);
    let mut service = server.setup(APIS[0]).start().await;
    eventually("the limit", async || {
        service.log().contains("slots are its limit")
    })
    .await;
    let mut runs = Vec::new();
    for _ in 0..20 {
        runs.push(service.rpc().start("Tell.").await);
    }
    for creates in [2, 4] {
        server.until_creates(creates).await;
        let rpc = service.rpc();
        let is_queued = async |run| {
            rpc.poll(run)
                .await
                .run
                .unwrap()
                .wait_reason
                .contains("limit")
        };
        for run in &runs[2..] {
            eventually("the run to queue", async || is_queued(run).await).await;
        }
        assert_eq!(server.creates(), creates);
        service.stop().await;
        service.launch().await;
    }
    for run in &runs {
        assert_unbroken(&service, &Ended::read(&service.rpc(), run).await, "").await;
    }
    assert_eq!(server.creates(), 24);
}

#[tokio::test]
async fn runs_that_were_admitted_while_llama_server_loaded_queue_for_its_slots() {
    let server = LocalModel::llama_server().await;
    server.model().mishaps.extend([Hold(1); 6]);
    server.model().outage = Some(StatusCode::SERVICE_UNAVAILABLE);
    let service = server.setup(APIS[0]).start().await;
    let (rpc, mut runs) = (service.rpc(), Vec::new());
    for _ in 0..6 {
        runs.push(rpc.start("Tell.").await);
    }
    server.model().outage = None;
    let four_are_queued = async || {
        let runs = join_all(runs.iter().map(|run| rpc.poll(run)))
            .await
            .into_iter();
        runs.flat_map(|it| it.run)
            .filter(|it| it.wait_reason.contains("limit"))
            .count()
            == 4
    };
    eventually("the queue", four_are_queued).await;
    server.until_creates(2).await;
    assert_eq!(server.creates(), 2);
    server.release();
    for run in &runs {
        assert_eq!(rpc.outcome(run).await.1.text, ANSWER);
    }
}

#[tokio::test]
async fn an_operators_limit_outranks_the_slots() {
    let server = LocalModel::llama_server().await;
    server.model().mishaps.extend([Hold(1); 5]);
    let service = server.setup(APIS[0]).set("max-concurrent", 5).start().await;
    for _ in 0..5 {
        service.rpc().start("Tell.").await;
    }
    server.until_creates(5).await;
    assert!(!service.log().contains("slots are its limit"));
}

#[tokio::test]
async fn a_drain_waits_for_what_cannot_be_continued_until_a_second_signal() {
    each([false, true], async |is_impatient| {
        let server = LocalModel::unknown().await;
        server.model().mishaps.push_back(Hold(3));
        let mut service = server.setup(APIS[1]).start().await;
        let run = service.rpc().start("Tell.").await;
        service.rpc().stream(&run).await.deltas(3).await;
        service.signal(Signal::TERM);
        eventually("the drain", async || service.log().contains("draining")).await;
        match is_impatient {
            true => service.signal(Signal::INT),
            false => server.release(),
        }
        assert!(service.exit().await.success());
        service.launch().await;
        let ended = Ended::read(&service.rpc(), &run).await;
        match is_impatient {
            true => assert!(ended.failed("UPSTREAM_LOST").retryable),
            false => assert_unbroken(&service, &ended, "").await,
        }
    })
    .await;
}

#[tokio::test]
async fn a_drain_waits_for_reasoning_that_the_template_would_close() {
    let server = LocalModel::llama_server().await;
    server.model().thinks = true;
    server.model().closes_reasoning = true;
    let mut service = server.setup(APIS[1]).start().await;
    server.model().mishaps.push_back(Hold(2));
    let run = service.rpc().start("Tell.").await;
    let mut updates = service.rpc().stream(&run).await;
    let is_thought = |it: pb::Update| matches!(it.kind, Some(pb::update::Kind::ReasoningDelta(_)));
    while !is_thought(updates.try_next().await.unwrap().unwrap()) {}

    service.signal(Signal::TERM);
    eventually("the drain", async || service.log().contains("draining")).await;
    server.release();
    assert!(service.exit().await.success());
    service.launch().await;

    assert_unbroken(&service, &Ended::read(&service.rpc(), &run).await, THOUGHT).await;
}

#[tokio::test]
async fn a_tag_just_after_the_seam_is_text() {
    let server = LocalModel::llama_server().await;
    server.model().answer = "Wrap it in <think>x</think> tags".into();
    server.model().mishaps.push_back(Cut(3));
    let ended = run(&server.setup(APIS[1]).start().await, "Tell.").await;
    assert_eq!(ended.output.text, server.model().answer);
}
