//! What every server is put through.

use continuo::pb::{self, RunState, StartRunRequest, item::Action};
use serde_json::{Value, json};

use crate::{
    harness::{
        Service,
        conversation::{With, delete_run, inputs, tool_output, turn},
        eventually,
        http::{final_response, id_of, last_number, streamed_text},
        text_of,
    },
    rig::{Ended, millis, token_after},
};

pub const CAPITAL: &str = "What is the capital of France?";
pub const TIDE: &str = "When is high tide in Bergen?";
pub const STORY: &str = "Write a long story about a cello, in ten paragraphs.";

const STORY_TOKENS: u32 = 60;

/// What becomes of a generation when the service is killed.
#[derive(Clone, Copy, PartialEq)]
pub enum AfterCrash {
    Lost,
    Recovered,
}

pub fn ask(request: impl With, max_output_tokens: u32) -> StartRunRequest {
    request.options(json!({"temperature": 0, "max_output_tokens": max_output_tokens}))
}

pub fn with_tool(request: impl With, max_output_tokens: u32) -> StartRunRequest {
    let parameters =
        json!({"type": "object", "properties": {"port": {"type": "string"}}, "required": ["port"]});
    let tools = json!([{"type": "function", "name": "tide", "parameters": parameters}]);
    request
        .options(json!({"temperature": 0, "max_output_tokens": max_output_tokens, "tools": tools}))
}

pub async fn run(service: &Service, request: StartRunRequest) -> Ended {
    Ended::read(&service.rpc(), &service.rpc().start(request).await).await
}

pub async fn completed(service: &Service, request: StartRunRequest) -> Ended {
    let ended = run(service, request).await;
    assert_eq!(ended.run.state(), RunState::Completed, "{:?}", ended.run);
    assert_ne!(ended.output.text, "");
    ended
}

/// Starts a story, and reads its first words.
pub async fn begin_story(service: &Service) -> (String, Vec<pb::Update>) {
    let run = service.rpc().start(ask(STORY, STORY_TOKENS)).await;
    let head = service.rpc().stream(&run).await.deltas(3).await;
    (run, head)
}

pub async fn all(service: &mut Service, after_crash: AfterCrash) {
    text_is_streamed_dropped_and_resumed(service).await;
    text_is_polled_or_waited_for(service).await;
    a_tool_is_called_and_answered(service).await;
    a_session_remembers_through_a_crash(service).await;
    a_cut_answer_is_incomplete(service).await;
    a_response_is_resumed_and_continued_over_http(service).await;
    a_run_is_cancelled_and_deleted(service).await;
    a_crash_loses_no_word_that_was_shown(service, after_crash).await;
}

async fn text_is_streamed_dropped_and_resumed(service: &Service) {
    let run = service.rpc().start(ask(CAPITAL, 100)).await;
    let head = service.rpc().stream(&run).await.deltas(2).await;
    let rest = service.rpc().stream(token_after(&head)).await.rest().await;

    let ended = Ended::read(&service.rpc(), &run).await;
    assert_eq!(ended.run.state(), RunState::Completed, "{:?}", ended.run);
    assert_eq!([head, rest].concat(), ended.updates);
    assert!(ended.output.text.contains("Paris"), "{:?}", ended.output);
    let item = service
        .client()
        .read(ended.output.items[0].payload.as_ref().unwrap())
        .await;
    let item: Value = serde_json::from_str(&item.unwrap()).unwrap();
    assert_eq!(item["content"][0]["text"], ended.output.text);
    assert_ne!(ended.run.usage.unwrap().output_tokens, 0);
    delete_run(&service.rpc(), &run).await.unwrap();
}

async fn text_is_polled_or_waited_for(service: &Service) {
    let rpc = service.rpc();
    let waited = rpc
        .try_start(ask(CAPITAL, 100).with(|it| it.wait = millis(50_000)))
        .await;
    assert!(waited.unwrap().output.unwrap().text.contains("Paris"));

    let run = rpc.start(ask(CAPITAL, 100)).await;
    eventually("an empty token", async || {
        rpc.poll(&run).await.resume_token.is_empty()
    })
    .await;
    assert!(rpc.poll(&run).await.output.unwrap().text.contains("Paris"));
}

async fn a_tool_is_called_and_answered(service: &Service) {
    let asked = run(service, with_tool(TIDE, 100)).await;
    assert_eq!(
        asked.run.state(),
        RunState::InputRequired,
        "{:?}",
        asked.run
    );
    assert!(
        asked.output.text.matches("Let me look.").count() <= 1,
        "{:?}",
        asked.output
    );
    let [pending] = asked.run.pending_output_indexes[..] else {
        panic!("{:?}", asked.run)
    };
    let item = asked
        .output
        .items
        .iter()
        .find(|it| it.output_index == pending);
    let Some(Action::ToolCall(call)) = &item.unwrap().action else {
        panic!("{:?}", asked.output)
    };
    let arguments = service
        .client()
        .read(call.arguments.as_ref().unwrap())
        .await;
    assert_eq!(
        serde_json::from_str::<Value>(&arguments.unwrap()).unwrap(),
        json!({"port": "Bergen"})
    );

    let answer = inputs(
        &asked.run.session_id,
        [tool_output(&call.call_id, "At six.")],
    );
    let answered = completed(service, answer).await;
    assert!(
        answered.output.text.contains("six"),
        "{:?}",
        answered.output
    );
    assert!(answered.run.history_edits.is_empty());
}

async fn a_session_remembers_through_a_crash(service: &mut Service) {
    let first = completed(service, ask(turn("s", CAPITAL), 100)).await.run;
    service.crash_and_restart().await;
    let second = completed(service, ask(turn("s", CAPITAL), 100)).await.run;

    // The server's own count shows that it put the earlier turn before the model.
    let (first, second) = (first.usage.unwrap(), second.usage.unwrap());
    assert!(second.input_tokens > first.input_tokens + first.output_tokens);
}

async fn a_cut_answer_is_incomplete(service: &Service) {
    let ended = run(service, ask(STORY, 16)).await;
    ended.incomplete("MAX_OUTPUT_TOKENS");
    assert_ne!(ended.output.text, "");
}

async fn a_response_is_resumed_and_continued_over_http(service: &Service) {
    let http = service.http();
    let mut body =
        json!({"input": CAPITAL, "temperature": 0, "max_output_tokens": 100, "background": true});
    let head = http.create_streamed(body.clone()).await.deltas(2).await;
    let id = id_of(&head[0]["response"]).to_owned();
    let rest = http.stream(&id, last_number(&head)).await.rest().await;
    let events = http.whole(&id).await;
    assert_eq!([head, rest].concat(), events);
    assert!(streamed_text(&events).contains("Paris"));

    // The server's own count shows that it put the earlier turn before the model, either way.
    let first = final_response(&events);
    let question = json!({"role": "user", "content": CAPITAL});
    body["background"] = false.into();
    let (mut chained, mut resent) = (body.clone(), body);
    chained["previous_response_id"] = id.into();
    resent["input"] = json!([question, first["output"][0], question]);
    for body in [chained, resent] {
        let tokens = http.create(body).await["usage"]["input_tokens"].as_u64();
        assert!(tokens > first["usage"]["total_tokens"].as_u64());
    }
}

async fn a_run_is_cancelled_and_deleted(service: &Service) {
    let (run, _) = begin_story(service).await;
    assert_eq!(
        service.rpc().cancel(&run).await.state(),
        RunState::Cancelled
    );
    delete_run(&service.rpc(), &run).await.unwrap();
    assert!(service.rpc().try_poll(&run).await.is_err());
}

pub async fn a_crash_loses_no_word_that_was_shown(service: &mut Service, after_crash: AfterCrash) {
    let (run, head) = begin_story(service).await;
    service.crash_and_restart().await;
    let rest = service.rpc().stream(token_after(&head)).await.rest().await;
    let has_gone_on = !text_of(&rest).is_empty();

    let ended = Ended::read(&service.rpc(), &run).await;
    assert_eq!(text_of(&[head, rest].concat()), ended.output.text);
    match after_crash {
        AfterCrash::Lost => assert!(ended.failed("UPSTREAM_LOST").retryable),
        AfterCrash::Recovered => {
            let reason = ended.run.failure.clone().unwrap_or_default().reason;
            assert!(
                matches!(&*reason, "" | "MAX_OUTPUT_TOKENS"),
                "{:?}",
                ended.run
            );
            assert!(
                has_gone_on && ended.output.items.len() == 1,
                "{:?}",
                ended.output
            );
        }
    }
}
