//! Asking for an answer and reading its words, over either API.

use std::{net::SocketAddr, pin::pin};

use continuo::pb::{self, stream_run_request::Target, update::Kind};
use futures::TryStreamExt;
use serde::Deserialize;
use serde_json::json;
use sse_stream::SseByteStream;

use crate::harness::Rpc;

#[derive(Clone, Copy, PartialEq)]
pub enum Api {
    Grpc,
    Http,
}

/// Clones share one connection over gRPC, and one pool of them over HTTP.
#[derive(Clone)]
pub enum Caller {
    Grpc(Rpc),
    Http(reqwest::Client, String),
}

impl Api {
    pub fn name(self) -> &'static str {
        match self {
            Self::Grpc => "gRPC",
            Self::Http => "HTTP",
        }
    }

    pub fn caller(self, address: SocketAddr) -> Caller {
        match self {
            Self::Grpc => Caller::Grpc(Rpc::new(address, None)),
            Self::Http => Caller::over_http(&format!("http://{address}/v1"), None),
        }
    }
}

impl Caller {
    pub fn over_http(base_url: &str, certificate: Option<&str>) -> Self {
        let roots = certificate.map(|pem| reqwest::Certificate::from_pem(pem.as_bytes()).unwrap());
        let client = reqwest::Client::builder().no_proxy().tls_certs_only(roots);
        Self::Http(client.build().unwrap(), format!("{base_url}/responses"))
    }

    /// Gives `take` each delta of the answer to `prompt`.
    pub async fn ask(&self, prompt: String, take: impl FnMut(&str)) {
        match self {
            Self::Grpc(rpc) => over_grpc(rpc.clone(), prompt, take).await,
            Self::Http(client, url) => over_http(client.post(url), prompt, take).await,
        }
    }
}

async fn over_grpc(mut rpc: Rpc, prompt: String, mut take: impl FnMut(&str)) {
    let token = rpc.try_start(prompt).await.unwrap().resume_token;
    let target = Some(Target::ResumeToken(token));
    let stream = rpc.stream_run(pb::StreamRunRequest { target }).await;
    let mut messages = stream.unwrap().into_inner();
    while let Some(message) = messages.message().await.unwrap() {
        for update in message.updates {
            if let Some(Kind::TextDelta(delta)) = update.kind {
                take(&delta.text);
            }
        }
    }
}

async fn over_http(request: reqwest::RequestBuilder, prompt: String, mut take: impl FnMut(&str)) {
    #[derive(Deserialize)]
    struct Event<'a> {
        #[serde(rename = "type")]
        kind: &'a str,
        #[serde(default)]
        delta: &'a str,
    }

    let body = json!({"model": "simulated", "input": prompt, "stream": true, "stream_options": {"include_obfuscation": false}});
    let request = request
        .header("content-type", "application/json")
        .body(body.to_string());
    let answer = request.send().await.unwrap().error_for_status().unwrap();
    let mut records = pin!(SseByteStream::new(answer.bytes_stream()));
    while let Some(record) = records.try_next().await.unwrap() {
        if let Ok(Event {
            kind: "response.output_text.delta",
            delta,
        }) = serde_json::from_str(&record.data.unwrap_or_default())
        {
            take(delta);
        }
    }
}
