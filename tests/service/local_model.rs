//! A stand-in for a local model server, which speaks both APIs and goes on from a prefix as llama-server does.

use std::{collections::VecDeque, future::pending, io, net::SocketAddr, sync::Arc};

use async_stream::try_stream;
use axum::{
    Json, Router,
    body::Body,
    extract::State,
    http::{
        StatusCode,
        header::{CONTENT_TYPE, SERVER},
    },
    middleware::{Next, from_fn_with_state},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::watch, task::yield_now};

use crate::harness::{Setup, eventually};

pub const APIS: [&str; 2] = ["responses", "chat_completions"];
pub const ANSWER: &str = "Once there was a cello, and it lived by the sea.";
/// The one that it calls, which an MCP server named `box` may have.
pub const FUNCTION: &str = "box__read";
pub const THOUGHT: &str = "They want a story about music.";
/// The tokens of any prompt.
pub const PROMPT_TOKENS: u64 = 100;

/// What befalls one generation, after so many of its tokens.
#[derive(Clone, Copy)]
pub enum Mishap {
    /// Its connection breaks.
    Cut(usize),
    /// It says no more until [`LocalModel::release`].
    Hold(usize),
}

#[derive(Default)]
pub struct Model {
    /// With slots, it answers as llama-server does beside `/v1`.
    pub slots: Option<usize>,
    /// Whether it begins again, whatever it is given.
    pub ignores_prefix: bool,
    /// Whether its template closes the reasoning that it is given.
    pub closes_reasoning: bool,
    pub thinks: bool,
    pub answer: String,
    /// The arguments of a call after the answer, for each generation in turn.
    pub calls: VecDeque<&'static str>,
    pub mishaps: VecDeque<Mishap>,
    /// The status with which it answers everything.
    pub outage: Option<StatusCode>,
    /// How many requests have met that.
    pub turned_away: usize,
    /// The body of each create.
    pub creates: Vec<Value>,
}

#[derive(Clone)]
pub struct LocalModel {
    address: SocketAddr,
    model: Arc<Mutex<Model>>,
    is_released: watch::Sender<bool>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Thought,
    Text,
    Arguments,
}

/// One generation: for each kind, what it was given and the tokens that it adds.
struct Generation {
    parts: Vec<(Kind, String, Vec<String>)>,
    id: String,
    is_at_limit: bool,
    repeats_prefix: bool,
}

impl LocalModel {
    pub async fn llama_server() -> Self {
        let server = Self::unknown().await;
        server.model().slots = Some(2);
        server
    }

    /// One that does not say what it is.
    pub async fn unknown() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = Self {
            address: listener.local_addr().unwrap(),
            model: Arc::default(),
            is_released: watch::Sender::new(false),
        };
        server.model().answer = ANSWER.into();
        let router = Router::new()
            .route("/props", get(props))
            .route("/apply-template", post(apply_template))
            .route("/tokenize", post(tokenize))
            .route("/v1/responses", post(create))
            .route("/v1/chat/completions", post(create))
            .fallback(async || StatusCode::NOT_FOUND)
            .layer(from_fn_with_state(server.clone(), fail_in_outage))
            .with_state(server.clone());
        tokio::spawn(axum::serve(listener, router).into_future());
        server
    }

    pub fn base_url(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    pub fn setup(&self, api: &str) -> Setup {
        let setup = Setup::new().set("base-url", self.base_url());
        setup.set("upstream-api", api)
    }

    pub fn model(&self) -> MutexGuard<'_, Model> {
        self.model.lock()
    }

    pub fn release(&self) {
        self.is_released.send_replace(true);
    }

    pub fn creates(&self) -> usize {
        self.model().creates.len()
    }

    pub async fn until_creates(&self, count: usize) {
        eventually("a create", async || self.creates() >= count).await;
    }
}

/// A word with the space before it is a token.
pub fn tokens(text: &str) -> Vec<String> {
    let marked = text.replace(' ', "\0 ");
    let words = marked.split('\0').filter(|it| !it.is_empty());
    words.map(Into::into).collect()
}

async fn fail_in_outage(
    State(it): State<LocalModel>,
    request: axum::extract::Request,
    next: Next,
) -> Response {
    let outage = it.model().outage;
    it.model().turned_away += usize::from(outage.is_some());
    let slots = it.model().slots;
    match outage {
        Some(status @ StatusCode::SERVICE_UNAVAILABLE) if slots.is_some() => {
            (status, [(SERVER, "llama.cpp")]).into_response()
        }
        Some(status) => status.into_response(),
        None => next.run(request).await,
    }
}

async fn props(State(it): State<LocalModel>) -> Result<Json<Value>, StatusCode> {
    let slots = it.model().slots.ok_or(StatusCode::NOT_FOUND)?;
    let settings = json!({"n_ctx": 4096});
    Ok(Json(
        json!({"default_generation_settings": settings, "total_slots": slots}),
    ))
}

async fn apply_template(State(it): State<LocalModel>, Json(body): Json<Value>) -> Json<Value> {
    let (thought, text) = prefix_of(&body);
    let model = it.model();
    let is_closed = model.ignores_prefix || (model.closes_reasoning && text.is_empty());
    let end = if is_closed { "<end>" } else { "" };
    Json(json!({"prompt": format!("{thought}{text}{end}")}))
}

async fn tokenize(Json(body): Json<Value>) -> Json<Value> {
    Json(json!({"tokens": tokens(body["content"].as_str().unwrap())}))
}

/// The reasoning and the text at the end of a request.
fn prefix_of(body: &Value) -> (String, String) {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    if let Some(messages) = body["messages"].as_array() {
        let last = messages.last().filter(|it| it["role"] == "assistant");
        let both = last.map(|it| (text(&it["reasoning_content"]), text(&it["content"])));
        return both.unwrap_or_default();
    }
    let items = body["input"].as_array().unwrap().iter().rev();
    let is_own = |it: &&Value| it["role"] == "assistant" || it["type"] == "reasoning";
    let own = Vec::from_iter(items.take_while(is_own));
    let of_type = |name| own.iter().find(|it| it["type"] == name);
    let [thought, answer] =
        ["reasoning", "message"].map(|it| of_type(it).map(|it| text(&it["content"][0]["text"])));
    (thought.unwrap_or_default(), answer.unwrap_or_default())
}

async fn create(State(it): State<LocalModel>, Json(body): Json<Value>) -> Response {
    let generation = Generation::new(&mut it.model(), &body);
    let events = match body.get("messages") {
        Some(_) => generation.chunks(),
        None => generation.events(),
    };
    let (mishap, mut is_released) = (it.model().mishaps.pop_front(), it.is_released.subscribe());
    it.model().creates.push(body);
    let frames = try_stream! {
        let mut sent = 0;
        for (is_token, event) in events {
            yield format!("data: {event}\n\n");
            sent += usize::from(is_token);
            match mishap {
                Some(Mishap::Cut(count)) if count == sent => {
                    // What was written has to leave before the connection breaks.
                    yield_now().await;
                    Err(io::Error::other("cut"))?;
                }
                Some(Mishap::Hold(count)) if count == sent && is_released.wait_for(|it| *it).await.is_err() => pending().await,
                _ => {}
            }
        }
    };
    let body = Body::from_stream(futures::TryStreamExt::map_err(frames, |it: io::Error| it));
    ([(CONTENT_TYPE, "text/event-stream")], body).into_response()
}

impl Generation {
    fn new(model: &mut Model, body: &Value) -> Self {
        let (thought, text) = match model.ignores_prefix {
            true => Default::default(),
            false => prefix_of(body),
        };
        let limit = body["max_output_tokens"]
            .as_u64()
            .or(body["max_tokens"].as_u64());
        let mut room = limit.map_or(usize::MAX, |it| it as usize);
        let wholes = [
            (
                Kind::Thought,
                if model.thinks { THOUGHT } else { "" },
                thought,
            ),
            (Kind::Text, &*model.answer.clone(), text),
            (
                Kind::Arguments,
                model.calls.pop_front().unwrap_or_default(),
                String::new(),
            ),
        ]
        .map(|(kind, whole, given)| {
            let mut rest = tokens(
                whole
                    .strip_prefix(&given)
                    .expect("a prefix that was not said"),
            );
            rest.truncate(room);
            room -= rest.len();
            (kind, given, rest)
        });
        Self {
            parts: wholes
                .into_iter()
                .filter(|it| !(it.1.is_empty() && it.2.is_empty()))
                .collect(),
            id: model.creates.len().to_string(),
            is_at_limit: room == 0,
            repeats_prefix: model.slots.is_some(),
        }
    }

    fn usage(&self) -> (u64, usize) {
        let given: usize = self.parts.iter().map(|it| tokens(&it.1).len()).sum();
        let added = self.parts.iter().map(|it| it.2.len()).sum();
        (PROMPT_TOKENS + given as u64, added)
    }

    /// Its Responses events, each with whether it is a token.
    fn events(&self) -> Vec<(bool, Value)> {
        let mut response = json!({"id": format!("resp_{}", self.id), "status": "in_progress"});
        let mut events = vec![(
            false,
            json!({"type": "response.created", "response": response}),
        )];
        let mut output = Vec::new();
        for (kind, given, added) in &self.parts {
            let id = format!("item_{}_{}", self.id, output.len());
            let item = |text: &str| match kind {
                Kind::Thought => {
                    json!({"type": "reasoning", "id": id, "summary": [], "content": [{"type": "reasoning_text", "text": text}]})
                }
                Kind::Text => {
                    json!({"type": "message", "id": id, "role": "assistant", "content": [{"type": "output_text", "text": text}]})
                }
                Kind::Arguments => {
                    json!({"type": "function_call", "call_id": id, "name": FUNCTION, "arguments": text})
                }
            };
            let name = ["reasoning_text", "output_text", "function_call_arguments"][*kind as usize];
            let delta = |text| json!({"type": format!("response.{name}.delta"), "item_id": id, "delta": text});
            if !added.is_empty() {
                events.push((
                    false,
                    json!({"type": "response.output_item.added", "item": item("")}),
                ));
            }
            events.extend(added.iter().map(|text| (true, delta(text))));
            let given = if self.repeats_prefix { given } else { "" };
            output.push(item(&format!("{given}{}", added.concat())));
        }
        let done = |item| {
            (
                false,
                json!({"type": "response.output_item.done", "item": item}),
            )
        };
        events.extend(output.iter().map(done));
        let (input_tokens, output_tokens) = self.usage();
        response["status"] = "completed".into();
        response["output"] = output.into();
        response["usage"] = json!({"input_tokens": input_tokens, "output_tokens": output_tokens});
        events.push((
            false,
            json!({"type": "response.completed", "response": response}),
        ));
        events
    }

    /// The same in Chat Completions.
    fn chunks(&self) -> Vec<(bool, Value)> {
        let chunk = |choice| json!({"id": format!("chat_{}", self.id), "choices": [choice]});
        let mut chunks = vec![(false, chunk(json!({"delta": {"role": "assistant"}})))];
        for (kind, _, added) in &self.parts {
            let delta = |(position, text)| match (kind, position) {
                (Kind::Thought, _) => json!({"reasoning_content": text}),
                (Kind::Text, _) => json!({"content": text}),
                (Kind::Arguments, 0) => {
                    json!({"tool_calls": [{"index": 0, "id": self.id, "function": {"name": FUNCTION, "arguments": text}}]})
                }
                (Kind::Arguments, _) => {
                    json!({"tool_calls": [{"index": 0, "function": {"arguments": text}}]})
                }
            };
            let deltas = added.iter().enumerate().map(delta);
            chunks.extend(deltas.map(|it| (true, chunk(json!({"delta": it})))));
        }
        let reason = if self.is_at_limit { "length" } else { "stop" };
        let mut last = chunk(json!({"delta": {}, "finish_reason": reason}));
        let (input, output) = self.usage();
        last["usage"] = json!({"prompt_tokens": input, "completion_tokens": output});
        chunks.push((false, last));
        chunks
    }
}
