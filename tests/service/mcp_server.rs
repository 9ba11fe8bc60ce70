//! A stand-in for an MCP server over HTTP, which counts its calls.

use std::{net::SocketAddr, sync::Arc};

use axum::{
    Json, Router,
    extract::State,
    http::{HeaderMap, HeaderValue, StatusCode},
    response::{IntoResponse, Response},
    routing::post,
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::watch};

use crate::harness::eventually;

/// Has the tools `read`, which is read-only, `put`, which is idempotent, and `send`. Each answers with
/// its name and its count of calls. The arguments `hold`, `fail` and `size` have it do otherwise.
#[derive(Clone)]
pub struct McpServer {
    address: SocketAddr,
    calls: Arc<Mutex<Vec<String>>>,
    cancels: Arc<Mutex<usize>>,
    /// The `x-key` header of the last request.
    pub key: Arc<Mutex<Option<HeaderValue>>>,
    is_released: watch::Sender<bool>,
}

impl McpServer {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = Self {
            address: listener.local_addr().unwrap(),
            calls: Arc::default(),
            cancels: Arc::default(),
            key: Arc::default(),
            is_released: watch::Sender::new(false),
        };
        let router = Router::new().route("/mcp", post(answer));
        tokio::spawn(axum::serve(listener, router.with_state(server.clone())).into_future());
        server
    }

    pub fn url(&self) -> String {
        format!("http://{}/mcp", self.address)
    }

    /// The name of each tool that has been called, sorted.
    pub fn calls(&self) -> Vec<String> {
        let mut calls = self.calls.lock().clone();
        calls.sort();
        calls
    }

    pub async fn until_calls(&self, count: usize) {
        eventually("a call", async || self.calls().len() >= count).await;
    }

    pub async fn until_cancelled(&self) {
        eventually("a cancel", async || *self.cancels.lock() > 0).await;
    }

    pub fn release(&self) {
        self.is_released.send_replace(true);
    }

    async fn call(&self, name: &str, arguments: &Value) -> Value {
        self.calls.lock().push(name.into());
        let count = self.calls().iter().filter(|it| *it == name).count();
        if arguments["hold"] == true {
            drop(self.is_released.subscribe().wait_for(|it| *it).await);
        }
        let text = match arguments["size"].as_u64() {
            Some(size) => "é".repeat(size as usize / 2),
            None => format!("{name} {count}"),
        };
        json!({"content": [{"type": "text", "text": text}], "isError": arguments["fail"] == true})
    }
}

async fn answer(
    State(server): State<McpServer>,
    headers: HeaderMap,
    Json(message): Json<Value>,
) -> Response {
    *server.key.lock() = headers.get("x-key").cloned();
    let tool = |name, marks| json!({"name": name, "inputSchema": {"type": "object"}, "annotations": marks});
    let (method, params) = (message["method"].as_str().unwrap(), &message["params"]);
    let result = match method {
        "initialize" => json!({
            "protocolVersion": "2025-11-25",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "counter", "version": "1"},
        }),
        "tools/list" => json!({"tools": [
            tool("read", json!({"readOnlyHint": true})),
            tool("put", json!({"idempotentHint": true})),
            tool("send", json!({})),
        ]}),
        "tools/call" => {
            server
                .call(params["name"].as_str().unwrap(), &params["arguments"])
                .await
        }
        _ if message["id"].is_null() => {
            *server.cancels.lock() += usize::from(method == "notifications/cancelled");
            return StatusCode::ACCEPTED.into_response();
        }
        _ => {
            let error = json!({"code": -32601, "message": "Method not found"});
            return Json(json!({"jsonrpc": "2.0", "id": message["id"], "error": error}))
                .into_response();
        }
    };
    Json(json!({"jsonrpc": "2.0", "id": message["id"], "result": result})).into_response()
}
