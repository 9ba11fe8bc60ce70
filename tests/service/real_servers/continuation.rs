//! Answers of the real llama-server that are cut and continued, against those that are not.

use std::collections::HashMap;

use continuo::pb::{self, RunState, update::Kind};
use futures::future::join_all;
use rand::{RngExt, SeedableRng, rngs::SmallRng, seq::IndexedRandom};
use serde_json::{Value, json};

use super::{
    checks::{STORY, ask, begin_story, run},
    llama_server::{TEMPLATE, in_front_of, start},
    program::Program,
};
use crate::{
    harness::{Service, Setup, conversation::With},
    local_model::APIS,
    rig::{Ended, token_after},
};

const TOKENS: u32 = 48;
const TASKS: [&str; 4] = [
    "Write a long story about",
    "Explain in detail what is known about",
    "List ten facts about",
    "Write a long poem about",
];
const TOPICS: [&str; 5] = ["a cello", "the tides", "Norway", "bread", "the moon"];

/// Starts a run, and reads it up to a number of deltas of any kind.
async fn begin(
    service: &Service,
    request: pb::StartRunRequest,
    mut deltas: usize,
) -> (String, Vec<pb::Update>) {
    let run = service.rpc().start(request).await;
    let (mut stream, mut head) = (service.rpc().stream(&run).await, Vec::new());
    while deltas > 0 {
        let update = head.push_mut(stream.try_next().await.unwrap().unwrap());
        deltas -= usize::from(matches!(
            update.kind,
            Some(Kind::TextDelta(_) | Kind::ReasoningDelta(_))
        ));
    }
    (run, head)
}

async fn finish(service: &Service, run: &str, head: Vec<pb::Update>) -> Ended {
    let rest = service.rpc().stream(token_after(&head)).await.rest().await;
    let ended = Ended::read(&service.rpc(), run).await;
    assert_eq!([head, rest].concat(), ended.updates);
    service.http().whole(run).await;
    ended
}

/// Cuts `count` answers with `kill -9` of either process, and returns how many differ from the uncut ones.
async fn differing_answers(count: usize, flags: &[&str]) -> usize {
    let mut server = Program::new();
    start(&mut server, TEMPLATE, 1, flags).await;
    let mut services = join_all(APIS.map(|api| in_front_of(&server, api).start())).await;
    let (random, mut uncut) = (&mut SmallRng::seed_from_u64(1), HashMap::new());
    let (mut continued, mut differing) = (0, 0);
    while continued < count {
        let (service, kills_server) = (&mut services[continued % 2], continued % 4 < 2);
        let prompt = format!(
            "{} {}.",
            TASKS.choose(random).unwrap(),
            TOPICS.choose(random).unwrap()
        );
        if !uncut.contains_key(&prompt) {
            uncut.insert(prompt.clone(), run(service, ask(&*prompt, TOKENS)).await);
        }
        let whole = &uncut[&prompt];
        let cut = random.random_range(1..whole.text_deltas());
        let (run, head) = begin(service, ask(&*prompt, TOKENS), cut).await;
        if kills_server {
            server.kill();
            start(&mut server, TEMPLATE, 1, flags).await;
        } else {
            service.crash_and_restart().await;
        }
        let ended = finish(service, &run, head).await;
        assert_ne!(ended.run.state(), RunState::Failed, "{:?}", ended.run);
        // A kill that came after the end proves nothing.
        continued += usize::from(ended.run.continuations > 0);
        if (&ended.output.text, ended.run.state) != (&whole.output.text, whole.run.state) {
            differing += 1;
            println!(
                "{prompt} Cut after {cut}:\n  {:?}\n  {:?}",
                whole.output.text, ended.output.text
            );
        }
    }
    println!(
        "{differing} of {count} differ, from {} prompts",
        uncut.len()
    );
    differing
}

/// Rounding differs between a token that is generated and one that is read in a batch, which can tip a close choice.
const EXACT: [&str; 2] = ["--ubatch-size", "1"];

#[tokio::test]
#[ignore = "needs llama-server and CONTINUO_TEST_MODEL"]
async fn cut_answers_equal_uncut_ones() {
    // Even so, the server may split a prefix into other tokens than it generated.
    assert!(differing_answers(4, &EXACT).await <= 1);
}

#[tokio::test]
#[ignore = "needs llama-server and CONTINUO_TEST_MODEL, and takes ten minutes"]
async fn a_hundred_cut_answers() {
    assert!(differing_answers(100, &[]).await <= 10);
}

#[tokio::test]
#[ignore = "needs llama-server and CONTINUO_TEST_MODEL"]
async fn reasoning_and_json_are_continued() {
    let mut server = Program::new();
    start(&mut server, include_str!("thinking.jinja"), 1, &EXACT).await;
    for api in APIS {
        let mut service = in_front_of(&server, api).start().await;
        let (id, head) = begin(&service, ask(STORY, 24), 5).await;
        service.crash_and_restart().await;
        let (ended, uncut) = (
            finish(&service, &id, head).await,
            run(&service, ask(STORY, 24)).await,
        );
        assert_eq!((ended.run.continuations, ended.output.items.len()), (1, 1));
        // The tags count against the limit, and are in no text that could be counted.
        assert!(
            ended.reasoning().starts_with(&uncut.reasoning()),
            "{:?} {:?}",
            ended.reasoning(),
            uncut.reasoning()
        );
    }

    server.kill();
    start(&mut server, TEMPLATE, 1, &[]).await;
    let mut service = in_front_of(&server, APIS[1]).start().await;
    let text = json!({"type": "string", "maxLength": 12});
    let schema = json!({"type": "object", "properties": {"city": text, "river": text, "food": text}, "required": ["city", "river", "food"], "additionalProperties": false});
    let format = json!({"type": "json_schema", "name": "it", "schema": schema});
    let request = "Describe France.".options(json!({"temperature": 0, "text": {"format": format}}));
    let (id, head) = begin(&service, request, 5).await;
    service.crash_and_restart().await;
    let ended = finish(&service, &id, head).await;
    assert_eq!(
        (ended.run.state(), ended.run.continuations),
        (RunState::Completed, 1)
    );
    let answer: Value = serde_json::from_str(&ended.output.text).unwrap();
    assert!(answer["food"].is_string(), "{answer}");
}

#[tokio::test]
#[ignore = "needs llama-server and CONTINUO_TEST_MODEL"]
async fn a_sigterm_loses_none_of_twenty_runs() {
    let mut server = Program::new();
    start(&mut server, TEMPLATE, 2, &[]).await;
    let mut service = in_front_of(&server, APIS[0]).start().await;
    let (first, _) = begin_story(&service).await;
    let mut runs = vec![first];
    for _ in 1..20 {
        runs.push(service.rpc().start(ask(STORY, 6)).await);
    }
    let last = service.rpc().poll(&runs[19]).await.run.unwrap();
    assert!(last.wait_reason.contains("limit"), "{last:?}");
    service.stop().await;
    service.launch().await;
    for run in &runs {
        Ended::read(&service.rpc(), run)
            .await
            .incomplete("MAX_OUTPUT_TOKENS");
    }
}

#[tokio::test]
#[ignore = "needs llama-server and CONTINUO_TEST_MODEL"]
async fn a_server_without_prefill_is_not_asked_to_continue() {
    let mut server = Program::new();
    start(&mut server, TEMPLATE, 1, &["--no-prefill-assistant"]).await;
    let mut service = in_front_of(&server, APIS[0]).start().await;
    let (run, _) = begin_story(&service).await;
    service.crash_and_restart().await;
    let ended = Ended::read(&service.rpc(), &run).await;
    ended.failed("UPSTREAM_LOST");
    assert_eq!(ended.run.continuations, 0);
}

#[tokio::test]
#[ignore = "needs llama-server and CONTINUO_TEST_MODEL"]
async fn the_demo_survives_its_crash() {
    let mut server = Program::new();
    start(&mut server, TEMPLATE, 1, &[]).await;
    let setup = Setup::new().set("base-url", server.base_url());
    let demo = setup.command(&["demo", STORY]).output().await.unwrap();
    let shown = String::from_utf8(demo.stdout).unwrap();
    assert!(
        demo.status.success(),
        "{shown}{}",
        String::from_utf8_lossy(&demo.stderr)
    );
    assert!(
        shown.contains("another went on from the stored text"),
        "{shown}"
    );
}
