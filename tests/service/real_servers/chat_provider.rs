//! A scripted provider of Chat Completions, for a gateway to translate.

use std::{convert::Infallible, time::Duration};

use async_stream::stream;
use axum::{
    Json, Router, body::Body, http::header::CONTENT_TYPE, response::IntoResponse, routing::post,
};
use serde_json::{Value, json};
use tokio::{net::TcpListener, time::sleep};

use super::checks::{CAPITAL, STORY, TIDE};

/// Returns its base URL.
pub async fn start() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    let router = Router::new().route("/v1/chat/completions", post(complete));
    tokio::spawn(axum::serve(listener, router).into_future());
    url
}

async fn complete(Json(request): Json<Value>) -> impl IntoResponse {
    let messages = request["messages"].as_array().unwrap();
    let last = messages.last().unwrap()["content"].to_string();
    let limit = request["max_tokens"].as_u64().unwrap() as usize;
    let (text, finish_reason) = match [CAPITAL, TIDE, STORY]
        .into_iter()
        .find(|it| last.contains(it))
    {
        Some(CAPITAL) => ("It is Paris, of course.".into(), "stop"),
        Some(TIDE) => ("Let me look.".into(), "tool_calls"),
        Some(_) => ("la ".repeat(limit), "length"),
        None => (format!("The tool says: {last}"), "stop"),
    };
    let mut deltas: Vec<_> = text
        .split_inclusive(' ')
        .map(|word| json!({ "content": word }))
        .collect();
    if finish_reason == "tool_calls" {
        let function = json!({"name": "tide", "arguments": r#"{"port":"Bergen"}"#});
        deltas.push(json!({"tool_calls": [{"index": 0, "id": "call_1", "type": "function", "function": function}]}));
    }
    let (input, output) = (20 * messages.len(), deltas.len());
    let usage = json!({"prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output});

    let body = stream! {
        for delta in deltas {
            sleep(Duration::from_millis(30)).await;
            yield chunk(json!({"index": 0, "delta": delta}), Value::Null);
        }
        yield chunk(json!({"index": 0, "delta": {}, "finish_reason": finish_reason}), usage);
        yield Ok("data: [DONE]\n\n".into());
    };
    (
        [(CONTENT_TYPE, "text/event-stream")],
        Body::from_stream(body),
    )
}

fn chunk(choice: Value, usage: Value) -> Result<String, Infallible> {
    let chunk = json!({"id": "chat-1", "object": "chat.completion.chunk", "created": 1, "model": "scripted", "choices": [choice], "usage": usage});
    Ok(format!("data: {chunk}\n\n"))
}
