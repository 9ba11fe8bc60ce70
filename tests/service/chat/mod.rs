//! Upstreams that speak Chat Completions.

mod answers;
mod recordings;
mod requests;

use std::{collections::VecDeque, sync::Arc};

use axum::{
    Json, Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::post,
};
use continuo::pb;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::{
    harness::{Service, Setup, http::final_response},
    rig::Ended,
};

#[derive(Default)]
struct Script {
    /// After these, each request gets "Fine."
    answers: VecDeque<Response>,
    requests: Vec<Value>,
}

/// A service in front of a server that sends what it is told to.
struct ChatRig {
    service: Service,
    script: Arc<Mutex<Script>>,
}

impl ChatRig {
    async fn new() -> Self {
        Self::speaking("chat_completions").await
    }

    async fn speaking(api: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let script = Arc::<Mutex<Script>>::default();
        let complete = async |State(script): State<Arc<Mutex<Script>>>, Json(request)| {
            let mut script = script.lock();
            script.requests.push(request);
            let fine = || stream(&[delta(json!({"content": "Fine."})), finish("stop")]);
            script.answers.pop_front().unwrap_or_else(fine)
        };
        let router = Router::new().route("/v1/chat/completions", post(complete));
        tokio::spawn(axum::serve(listener, router.with_state(Arc::clone(&script))).into_future());
        let setup = Setup::new().set("base-url", url).set("upstream-api", api);
        let service = setup.set("model", "m").start().await;
        Self { service, script }
    }

    fn will_answer(&self, answer: impl IntoResponse) -> &Self {
        self.script.lock().answers.push_back(answer.into_response());
        self
    }

    async fn run(&self, request: impl Into<pb::StartRunRequest>) -> Ended {
        let rpc = self.service.rpc();
        Ended::read(&rpc, &rpc.start(request).await).await
    }

    /// The run's Response, once its stream has been found valid.
    async fn response(&self, ended: &Ended) -> Value {
        final_response(&self.service.http().whole(&ended.run.id).await).clone()
    }

    fn last_request(&self) -> Value {
        self.script.lock().requests.last().unwrap().clone()
    }
}

fn sse(body: String) -> Response {
    (StatusCode::OK, [(CONTENT_TYPE, "text/event-stream")], body).into_response()
}

fn stream(chunks: &[Value]) -> Response {
    let frames = chunks.iter().map(|chunk| format!("data: {chunk}\n\n"));
    sse(String::from_iter(frames) + "data: [DONE]\n\n")
}

fn delta(delta: Value) -> Value {
    json!({"id": "chat-1", "model": "m", "choices": [{"index": 0, "delta": delta}]})
}

fn finish(reason: &str) -> Value {
    json!({"id": "chat-1", "choices": [{"index": 0, "delta": {}, "finish_reason": reason}]})
}
