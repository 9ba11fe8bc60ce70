//! The endpoints, on connections that work.

use continuo::simulator::{
    At, Dialect, Ending, ErrorEvent, ErrorShape, Failure, HttpError, Item, OnCancel, Reply, Script,
    Status,
};
use futures::future::join_all;
use reqwest::Method;
use serde_json::json;

use crate::client::{MOMENT, Stream, background, json_of, start};

#[tokio::test]
async fn a_response_replays_from_every_cursor() {
    let reply = Reply::of([Item::reasoning("Hm."), Item::text("é \"two\"\n three")]);
    let (_sim, client) = start(reply.pace(MOMENT)).await;
    let whole = client.stream().await;
    assert_eq!(whole.text(), "Hm.é \"two\"\n three");
    for (number, event) in whole.events.iter().enumerate() {
        assert_eq!(event["sequence_number"], number);
        let rest = Stream::read(client.resume(whole.id(), number).await).await;
        assert_eq!(rest.events, whole.events[number + 1..]);
    }
    let polled = json_of(client.poll(whole.id()).await).await;
    assert_eq!(polled, whole.last()["response"]);
}

#[tokio::test]
async fn a_polled_response_waits_at_its_gate_and_cannot_be_streamed() {
    let (sim, client) = start(Reply::text("a b").gate("half", At::Deltas(1))).await;
    let created = json_of(client.create(json!({"background": true})).await).await;
    assert_eq!(created["status"], "queued");
    let id = created["id"].as_str().unwrap();
    let path = format!("/v1/responses/{id}");
    sim.wait_until(|sim| sim.held("half") == 1).await.unwrap();
    let live = json_of(client.poll(id).await).await;
    assert_eq!(live["status"], "in_progress");
    assert_eq!(live["output"], json!([]));
    assert_eq!(client.resume(id, 0).await.status(), 400);
    assert_eq!(client.call(Method::DELETE, &path).await.status(), 400);

    sim.open("half");
    sim.wait_until(|sim| sim.counts().live == 0).await.unwrap();
    let done = json_of(client.poll(id).await).await;
    assert_eq!(done["output"][0]["content"][0]["text"], "a b");
    assert_eq!(client.call(Method::DELETE, &path).await.status(), 200);
    assert_eq!(client.poll(id).await.status(), 404);
}

#[tokio::test]
async fn only_a_foreground_response_ends_with_its_connection() {
    let (sim, client) = start(Reply::words(3).gate("end", At::End)).await;
    drop(client.create(background()).await);
    drop(client.create(json!({"stream": true})).await);
    let closed = sim.wait_until(|sim| sim.counts().streams == 0);
    closed.await.unwrap();
    sim.open("end");
    sim.wait_until(|sim| sim.counts().live == 0).await.unwrap();
    let statuses: Vec<_> = sim.responses().iter().map(|r| r.status).collect();
    assert_eq!(statuses, [Status::Completed, Status::Cancelled]);
}

#[tokio::test]
async fn a_failure_is_told_in_each_order_and_shape() {
    use {ErrorEvent::*, ErrorShape::*};
    for (event, tail, code) in [
        (
            Before(Nested),
            &["error", "response.failed"][..],
            "/error/code",
        ),
        (After(Flat), &["response.failed", "error"], "/code"),
        (
            Alone(Flat),
            &["response.output_text.delta", "error"],
            "/code",
        ),
    ] {
        let failure = Failure::new("slow_down", "Wait.").null_error();
        let reply = Reply::words(2).header("retry-after", "7");
        let (_sim, client) = start(reply.ending(failure.error_event(event))).await;
        let answer = client.create(background()).await;
        assert_eq!(answer.headers()["retry-after"], "7");
        let stream = Stream::read(answer).await;
        assert!(stream.types().ends_with(tail), "{event:?}");
        let error = stream.events.iter().find(|e| e["type"] == "error");
        assert_eq!(error.unwrap().pointer(code).unwrap(), "slow_down");
        let polled = json_of(client.poll(stream.id()).await).await;
        assert_eq!(polled["status"], "failed");
        assert!(polled["error"].is_null());
    }
}

#[tokio::test]
async fn an_incomplete_response_gives_its_reason_and_final_text() {
    let reply = Reply::text("a b").final_text("other");
    let (sim, client) = start(reply.ending(Ending::incomplete("content_filter"))).await;
    let stream = client.stream().await;
    let details = &stream.last()["response"]["incomplete_details"];
    assert_eq!(details["reason"], "content_filter");
    assert_eq!(stream.text(), "a b");
    assert_eq!(sim.responses()[0].text(), "other");
}

#[tokio::test]
async fn a_cancel_has_each_ending() {
    for (on_cancel, answer, last_event, status) in [
        (OnCancel::Close, 200, "output_text.delta", "cancelled"),
        (OnCancel::Hang, 200, "output_text.delta", "cancelled"),
        (OnCancel::Failed, 200, "failed", "cancelled"),
        (OnCancel::Ignore, 200, "completed", "completed"),
        (OnCancel::TooLate, 400, "completed", "completed"),
    ] {
        let reply = Reply::words(4).gate("half", At::Deltas(2));
        let (sim, client) = start(reply.on_cancel(on_cancel)).await;
        let mut open = client.create(background()).await;
        sim.wait_until(|sim| sim.held("half") == 1).await.unwrap();
        let id = &sim.responses()[0].id;
        assert_eq!(client.cancel(id).await.status(), answer);
        sim.open("half");
        if on_cancel == OnCancel::Hang {
            let end = async { while open.chunk().await.unwrap().is_some() {} };
            assert!(tokio::time::timeout(MOMENT * 10, end).await.is_err());
        } else {
            let stream = Stream::read(open).await;
            assert_eq!(stream.last()["type"], format!("response.{last_event}"));
        }
        assert_eq!(json_of(client.poll(id).await).await["status"], status);
    }
}

#[tokio::test]
async fn only_a_cancel_ends_a_response_that_stays_queued() {
    let (sim, client) = start(Reply::new().ending(Ending::StaysQueued)).await;
    let created = json_of(client.create(json!({"background": true})).await).await;
    let id = created["id"].as_str().unwrap();
    assert_eq!(json_of(client.poll(id).await).await["status"], "queued");
    for _ in 0..2 {
        let answer = json_of(client.cancel(id).await).await;
        assert_eq!(answer["status"], "cancelled");
    }
    assert_eq!(sim.counts().live, 0);
}

#[tokio::test]
async fn tool_calls_and_outputs_must_pair_up() {
    let script = Script::new()
        .reply(Reply::of([Item::function_call("weather", "{}")]))
        .when("function_call_output", Reply::text("Rain."));
    let (sim, client) = start(script).await;
    let first = json_of(client.create(json!({"input": "Weather?"})).await).await;
    let call = &first["output"][0];
    let output = json!({"type": "function_call_output", "call_id": call["call_id"], "output": ""});
    for (request, status) in [
        (json!({"input": [call]}), 400),
        (json!({"input": [output]}), 400),
        (json!({"previous_response_id": first["id"]}), 400),
        (json!({"previous_response_id": "unknown"}), 400),
        (json!("not an object"), 400),
        (json!({"input": [call, output]}), 200),
        (
            json!({"input": [output], "previous_response_id": first["id"]}),
            200,
        ),
    ] {
        assert_eq!(client.create(request).await.status(), status);
    }
    assert_eq!(sim.counts().creates, 3);
    assert_eq!(sim.responses()[2].text(), "Rain.");
}

#[tokio::test]
async fn refusals_and_outages_create_nothing() {
    let script = Script::new()
        .reply(Reply::refuse(HttpError::rate_limit().retry_after(MOMENT)))
        .reply(Reply::refuse(HttpError::quota()))
        .reply(Reply::new());
    let (sim, client) = start(script).await;
    let limited = client.create(background()).await;
    assert_eq!(limited.status(), 429);
    assert_eq!(limited.headers()["retry-after-ms"], "10");
    let unpaid = json_of(client.create(background()).await).await;
    assert_eq!(unpaid["error"]["type"], "insufficient_quota");
    sim.begin_outage(HttpError::status(502).body("<html>"));
    let page = client.create(background()).await.text().await.unwrap();
    assert_eq!(page, "<html>");
    sim.end_outage();
    client.stream().await;
    let statuses: Vec<_> = sim.calls().iter().flat_map(|call| call.status).collect();
    assert_eq!(statuses, [429, 429, 502, 200]);
    assert_eq!(sim.counts().creates, 1);
}

#[tokio::test]
async fn the_key_is_required_on_every_path() {
    let (_sim, client) = start(Script::new().api_key("secret")).await;
    for path in [
        "/v1/models",
        "/openai/v1/models",
        "/openai/models?api-version=1",
        "/simulator/counts",
    ] {
        for (name, value, status) in [
            ("authorization", "Bearer secret", 200),
            ("api-key", "secret", 200),
            ("api-key", "wrong", 401),
        ] {
            let request = client.request(Method::GET, path).header(name, value);
            assert_eq!(request.send().await.unwrap().status(), status, "{path}");
        }
    }
}

#[tokio::test]
async fn other_servers_ignore_or_refuse_background() {
    let speaking = |dialect| start(Script::from(Reply::text("a b")).dialect(dialect));
    for dialect in [Dialect::LlamaCpp, Dialect::Ollama, Dialect::OpenRouter] {
        let (_sim, client) = speaking(dialect).await;
        let stream = client.stream().await;
        assert_eq!(stream.text(), "a b");
        let echoed = &stream.last()["response"]["background"];
        let expected = (dialect != Dialect::LlamaCpp).then_some(dialect == Dialect::Ollama);
        assert_eq!(echoed.as_bool(), expected);
        let numbered = stream.wire.contains("sequence_number");
        assert_eq!(numbered, dialect != Dialect::LlamaCpp);
        let done = stream.wire.ends_with("data: [DONE]\n\n");
        assert_eq!(done, dialect == Dialect::OpenRouter);
        assert_eq!(client.poll(stream.id()).await.status(), 404);
    }
    for dialect in [Dialect::Vllm, Dialect::LlamaStack] {
        let (_sim, client) = speaking(dialect).await;
        assert_eq!(client.create(background()).await.status(), 400);
    }
}

#[tokio::test]
async fn an_event_can_be_many_megabytes() {
    let (bytes, partials) = (9 << 20, 1);
    let (_sim, client) = start(Reply::of([Item::Image { bytes, partials }])).await;
    let stream = client.stream().await;
    let image = &stream.last()["response"]["output"][0]["result"];
    assert_eq!(image.as_str().unwrap().len(), 12 << 20);
}

#[tokio::test]
async fn many_streams_are_live_at_once() {
    let (sim, client) = start(Reply::text("a b").gate("half", At::Deltas(1))).await;
    let open = join_all((0..200).map(|_| client.create(background()))).await;
    sim.wait_until(|sim| sim.held("half") == 200).await.unwrap();
    assert_eq!((sim.counts().live, sim.counts().streams), (200, 200));
    sim.open("half");
    for stream in join_all(open.into_iter().map(Stream::read)).await {
        assert_eq!(stream.text(), "a b");
    }
}
