//! A plain client of the Responses API.

use std::net::SocketAddr;

use reqwest::{
    Method, RequestBuilder, Response,
    header::{CONTENT_TYPE, HeaderMap, HeaderName},
};
use serde_json::Value;

use super::in_time;

/// Each call has a connection of its own, so dropping it hangs up.
#[derive(Clone)]
pub struct Http {
    pub client: reqwest::Client,
    pub base_url: String,
    headers: HeaderMap,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub json: Value,
}

impl Http {
    pub fn new(address: SocketAddr) -> Self {
        Self::over(format!("http://{address}/v1"), [])
    }

    pub fn over(base_url: String, roots: impl IntoIterator<Item = reqwest::Certificate>) -> Self {
        let client = reqwest::Client::builder().no_proxy().tls_certs_only(roots);
        Self {
            client: client.pool_max_idle_per_host(0).build().unwrap(),
            base_url,
            headers: HeaderMap::new(),
        }
    }

    /// The same client, with one more header.
    pub fn with(&self, name: &str, value: &str) -> Self {
        let mut other = self.clone();
        let name: HeaderName = name.parse().unwrap();
        other.headers.insert(name, value.parse().unwrap());
        other
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self
            .client
            .request(method, format!("{}{path}", self.base_url));
        request.headers(self.headers.clone())
    }

    pub fn posting(&self, path: &str, body: &Value) -> RequestBuilder {
        let request = self.request(Method::POST, path).body(body.to_string());
        request.header(CONTENT_TYPE, "application/json")
    }

    pub async fn get(&self, path: &str) -> Answer {
        Answer::to(self.request(Method::GET, path)).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Answer {
        Answer::to(self.posting(path, &body)).await
    }

    pub async fn delete(&self, path: &str) -> Answer {
        Answer::to(self.request(Method::DELETE, path)).await
    }

    pub async fn try_create(&self, body: Value) -> Answer {
        self.post("/responses", body).await
    }

    pub async fn create(&self, body: Value) -> Value {
        self.try_create(body).await.ok()
    }

    pub async fn create_streamed(&self, mut body: Value) -> Events {
        body["stream"] = true.into();
        Events::of(self.posting("/responses", &body)).await
    }

    pub async fn retrieve(&self, id: &str) -> Answer {
        self.get(&format!("/responses/{id}")).await
    }

    pub async fn cancel(&self, id: &str) -> Answer {
        Answer::to(self.request(Method::POST, &format!("/responses/{id}/cancel"))).await
    }

    pub fn streaming(&self, id: &str, after: Option<u64>) -> RequestBuilder {
        let cursor = after.map_or(String::new(), |it| format!("&starting_after={it}"));
        self.request(Method::GET, &format!("/responses/{id}?stream=true{cursor}"))
    }

    pub async fn stream(&self, id: &str, after: Option<u64>) -> Events {
        Events::of(self.streaming(id, after)).await
    }

    /// All of a response's events, which have to be valid and to end in what a GET gives.
    pub async fn whole(&self, id: &str) -> Vec<Value> {
        let events = self.stream(id, None).await.rest().await;
        assert_valid(&events);
        assert_eq!(*final_response(&events), self.retrieve(id).await.ok());
        events
    }
}

impl Answer {
    pub async fn to(request: RequestBuilder) -> Self {
        let response = in_time("an answer", request.send()).await.unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let body = response.bytes().await.unwrap();
        let json = serde_json::from_slice(&body).unwrap_or_default();
        Self {
            status,
            headers,
            json,
        }
    }

    #[track_caller]
    pub fn ok(self) -> Value {
        assert_eq!(self.status, 200, "{}", self.json);
        self.json
    }

    /// Expects an error in OpenAI's shape, and returns that.
    #[track_caller]
    pub fn refused(&self, status: u16, code: &str) -> &Value {
        let error = &self.json["error"];
        assert_eq!(
            (self.status, error["code"].as_str()),
            (status, Some(code)),
            "{}",
            self.json
        );
        assert!(error["type"].is_string() && error.get("param").is_some());
        assert_ne!(error["message"].as_str().unwrap(), "");
        error
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|it| it.to_str().unwrap())
    }
}

/// One stream, event by event.
pub struct Events {
    response: Response,
    unread: Vec<u8>,
    /// How much of that is known to hold no end of an event.
    searched: usize,
    pub comments: usize,
}

impl Events {
    pub async fn of(request: RequestBuilder) -> Self {
        Self::from(in_time("a stream", request.send()).await.unwrap())
    }

    pub async fn try_next(&mut self) -> reqwest::Result<Option<Value>> {
        loop {
            let mut pairs = self.unread[self.searched..].windows(2);
            let Some(end) = pairs.position(|pair| pair == b"\n\n") else {
                self.searched = self.unread.len().saturating_sub(1);
                match in_time("an event", self.response.chunk()).await? {
                    Some(chunk) => self.unread.extend_from_slice(&chunk),
                    None => return Ok(None),
                }
                continue;
            };
            let block = self
                .unread
                .drain(..std::mem::take(&mut self.searched) + end + 2);
            let block = String::from_utf8(block.collect()).unwrap();
            if block.starts_with(':') {
                self.comments += 1;
                continue;
            }
            let (head, data) = block.split_once("data: ").unwrap();
            assert_eq!(data.trim_end().lines().count(), 1);
            let event: Value = serde_json::from_str(data).unwrap();
            assert_eq!(
                head,
                format!("event: {}\nid: {}\n", type_of(&event), number_of(&event))
            );
            return Ok(Some(event));
        }
    }

    /// The events up to and including the next `count` text deltas.
    pub async fn deltas(&mut self, mut count: usize) -> Vec<Value> {
        let mut events = Vec::new();
        while count > 0 {
            let event = self.try_next().await.unwrap().expect("a delta");
            count -= usize::from(type_of(&event) == TEXT_DELTA);
            events.push(event);
        }
        events
    }

    /// The events to the end of the stream.
    pub async fn rest(&mut self) -> Vec<Value> {
        let mut events = Vec::new();
        while let Some(event) = self.try_next().await.unwrap() {
            events.push(event);
        }
        events
    }
}

impl From<Response> for Events {
    fn from(response: Response) -> Self {
        assert_eq!(response.status(), 200);
        assert!(
            response.headers()[CONTENT_TYPE]
                .as_bytes()
                .starts_with(b"text/event-stream")
        );
        Self {
            response,
            unread: Vec::new(),
            searched: 0,
            comments: 0,
        }
    }
}

pub const TEXT_DELTA: &str = "response.output_text.delta";

pub fn id_of(object: &Value) -> &str {
    object["id"].as_str().unwrap()
}

pub fn type_of(object: &Value) -> &str {
    object["type"].as_str().unwrap()
}

pub fn number_of(event: &Value) -> u64 {
    event["sequence_number"].as_u64().unwrap()
}

pub fn last_number(events: &[Value]) -> Option<u64> {
    events.last().map(number_of)
}

pub fn final_response(events: &[Value]) -> &Value {
    &events.last().unwrap()["response"]
}

pub fn streamed_text(events: &[Value]) -> String {
    let deltas = events.iter().filter(|event| type_of(event) == TEXT_DELTA);
    deltas.flat_map(|event| event["delta"].as_str()).collect()
}

pub fn output_text(response: &Value) -> String {
    let items = response["output"].as_array().unwrap().iter();
    let parts = items.flat_map(|item| item["content"].as_array()).flatten();
    let texts = parts.filter(|part| type_of(part) == "output_text");
    texts.flat_map(|part| part["text"].as_str()).collect()
}

/// Checks what the stream helpers of SDKs rely on.
pub fn assert_valid(events: &[Value]) {
    assert_eq!(
        (type_of(&events[0]), number_of(&events[0])),
        ("response.created", 0)
    );
    assert!(events.is_sorted_by(|a, b| number_of(a) < number_of(b)));
    let (mut ids, mut parts) = (Vec::new(), Vec::new());
    for event in events {
        let index = event["output_index"].as_u64().map(|it| it as usize);
        let part = (index, event["content_index"].as_u64());
        match (type_of(event), index) {
            ("response.output_item.added", Some(index)) => {
                assert_eq!(index, ids.len());
                ids.push(id_of(&event["item"]));
            }
            ("response.output_item.done", Some(index)) => {
                assert_eq!(id_of(&event["item"]), ids[index])
            }
            (_, Some(index)) => assert_eq!(event["item_id"], ids[index], "{event}"),
            (_, None) if event["response"].is_object() => {
                assert_eq!(event["response"]["id"], events[0]["response"]["id"]);
                let output = event["response"]["output"].as_array().unwrap();
                assert_eq!(Vec::from_iter(output.iter().map(id_of)), ids);
            }
            (_, None) => {}
        }
        match type_of(event) {
            "response.content_part.added" => parts.push(part),
            TEXT_DELTA => assert!(parts.contains(&part), "{event}"),
            _ => {}
        }
    }
    let last = final_response(events);
    assert!(
        ["completed", "incomplete", "failed", "cancelled"]
            .contains(&last["status"].as_str().unwrap())
    );
    if last["status"] == "completed" {
        assert_eq!(streamed_text(events).trim(), output_text(last).trim());
    }
}
