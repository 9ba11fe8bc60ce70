//! The API's endpoints.

use std::sync::Arc;

use axum::{
    Extension, Json, Router,
    body::{Body, HttpBody, to_bytes},
    extract::{ConnectInfo, Path, Query, RawQuery, Request, State, rejection::QueryRejection},
    http::{HeaderMap, HeaderValue, header::AUTHORIZATION},
    middleware::{Next, from_fn, from_fn_with_state},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Value, json};
use subtle::ConstantTimeEq;

use super::{
    Call, Dialect, HttpError, OnCancel, Status, control,
    socket::CloseHandle,
    state::{AppState, Shared},
    stream::Connection,
};

const MAX_BODY_BYTES: usize = 256 << 20;

type Answer<T = Response> = Result<T, HttpError>;

pub(super) fn router(app: &Arc<AppState>) -> Router {
    let api = Router::new()
        .route("/responses", post(create))
        .route("/responses/{id}", get(read).delete(delete))
        .route("/responses/{id}/cancel", post(cancel))
        .route("/models", get(models));
    let key = from_fn_with_state(app.clone(), require_key);
    Router::new()
        .nest("/v1", api.clone())
        .nest("/openai/v1", api.clone())
        .nest("/openai", api.layer(from_fn(require_api_version)))
        .fallback(async || HttpError::status(404).message("There is no such endpoint."))
        .layer(key.clone())
        .layer(from_fn_with_state(app.clone(), fail_during_outage))
        .layer(from_fn_with_state(app.clone(), record))
        // Continuo asks every unknown server for this, to tell llama-server. No script is about that.
        .route("/props", get(async || HttpError::status(404)))
        .nest("/simulator", control::router().layer(key))
        .with_state(app.clone())
}

/// Reads the body for the handlers, and keeps the call for inspection.
async fn record(State(app): Shared, request: Request, next: Next) -> Response {
    let (mut head, body) = request.into_parts();
    let body = read_body(body).await;
    let headers = head.headers.iter().map(|(name, value)| {
        let value = String::from_utf8_lossy(value.as_bytes());
        (name.to_string(), value.into_owned())
    });
    let call = Call {
        method: head.method.to_string(),
        path: head.uri.path().into(),
        query: head.uri.query().unwrap_or_default().into(),
        headers: headers.collect(),
        body: body.clone().unwrap_or_default(),
        status: None,
    };
    let index = {
        let mut inner = app.lock();
        app.counts.lock().calls += 1;
        inner.calls.push(call);
        inner.calls.len() - 1
    };
    let mut response = match body {
        Ok(body) => {
            head.extensions.insert(body);
            next.run(Request::from_parts(head, Body::empty())).await
        }
        Err(error) => error.into_response(),
    };
    app.lock().calls[index].status = Some(response.status().as_u16());
    if let Ok(id) = HeaderValue::try_from(format!("req_{index}")) {
        response.headers_mut().entry("x-request-id").or_insert(id);
    }
    response
}

async fn read_body(body: Body) -> Answer<Bytes> {
    let too_large = || HttpError::status(413).message("The body is cut short, or over 256 MiB.");
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(too_large());
    }
    let body = to_bytes(body, MAX_BODY_BYTES).await;
    // A copy, because a small body would otherwise keep the connection's whole buffer alive.
    body.map(|body| Bytes::copy_from_slice(&body))
        .map_err(|_| too_large())
}

async fn fail_during_outage(State(app): Shared, request: Request, next: Next) -> Answer {
    let outage = app.lock().outage.clone();
    match outage {
        Some(error) => Err(error),
        None => Ok(next.run(request).await),
    }
}

async fn require_key(State(app): Shared, request: Request, next: Next) -> Answer {
    let key = app.lock().api_key.clone();
    if key.is_some_and(|key| !carries(request.headers(), &key)) {
        let error = HttpError::status(401).code("invalid_api_key");
        return Err(error.message("Incorrect API key provided."));
    }
    Ok(next.run(request).await)
}

fn carries(headers: &HeaderMap, key: &str) -> bool {
    let header = |name| headers.get(name).map(HeaderValue::as_bytes);
    let bearer = header(AUTHORIZATION.as_str()).and_then(|value| value.strip_prefix(b"Bearer "));
    let mut given = bearer.into_iter().chain(header("api-key"));
    given.any(|given| given.ct_eq(key.as_bytes()).into())
}

async fn require_api_version(request: Request, next: Next) -> Answer {
    let mut query = request.uri().query().unwrap_or_default().split('&');
    if !query.any(|pair| pair.starts_with("api-version=")) {
        return Err(HttpError::status(404).message("This path needs an api-version."));
    }
    Ok(next.run(request).await)
}

async fn create(
    State(app): Shared,
    ConnectInfo(closer): ConnectInfo<CloseHandle>,
    Extension(body): Extension<Bytes>,
) -> Answer {
    let generation = app.create(body)?;
    let streamed = generation.streamed;
    let headers = <HeaderMap>::try_from(&generation.reply.headers);
    let connection = Connection::new(app, generation, closer);
    let headers = headers.map_err(|cause| {
        HttpError::status(500).message(format!("The scripted headers cannot be sent: {cause}"))
    })?;
    let answer = match streamed {
        true => connection.answer_stream(0).await,
        false => connection.answer_whole().await,
    };
    Ok((headers, answer).into_response())
}

#[derive(Deserialize)]
struct Read {
    #[serde(default)]
    stream: bool,
    starting_after: Option<u64>,
}

async fn read(
    State(app): Shared,
    ConnectInfo(closer): ConnectInfo<CloseHandle>,
    Path(id): Path<String>,
    query: Result<Query<Read>, QueryRejection>,
    RawQuery(raw_query): RawQuery,
) -> Answer {
    let Query(read) = query.map_err(|error| HttpError::invalid(error.body_text()))?;
    match read.stream {
        true => app.counts.lock().resumes += 1,
        false => app.counts.lock().polls += 1,
    }
    let generation = app.stored(&id)?;
    if generation.lags() {
        return Err(app.dialect.not_found(&id));
    }
    if raw_query.is_some_and(|it| it.contains("reasoning.encrypted_content")) {
        return Err(HttpError::invalid("Encrypted content cannot be read later.").param("include"));
    }
    if !read.stream {
        return Ok(Json(generation.response(generation.status())).into_response());
    }
    if !(generation.background && generation.streamed) {
        let message = "Only a response created with background and stream can be streamed.";
        return Err(HttpError::invalid(message).param("stream"));
    }
    if generation.is_too_old_to_stream() {
        return Err(HttpError::too_old());
    }
    let from = read.starting_after.map_or(0, |n| generation.plan.after(n));
    let connection = Connection::new(app, generation, closer);
    Ok(connection.answer_stream(from).await)
}

async fn cancel(State(app): Shared, Path(id): Path<String>) -> Answer<Json<Value>> {
    let answer = try_cancel(&app, &id);
    // Counted last, so that a test that waits for the count also sees the effect.
    app.counts.lock().cancels += 1;
    answer.map(Json)
}

fn try_cancel(app: &AppState, id: &str) -> Answer<Value> {
    let generation = app.stored(id)?;
    if !generation.background {
        return Err(HttpError::invalid("Cannot cancel a synchronous response."));
    }
    match generation.reply.on_cancel {
        OnCancel::Ignore => {}
        OnCancel::TooLate => generation.finish(),
        OnCancel::Close | OnCancel::Hang | OnCancel::Failed => generation.cancel(),
    }
    let ended = match generation.status() {
        Status::Completed => "a completed",
        Status::Incomplete => "an incomplete",
        Status::Failed => "a failed",
        _ => return Ok(generation.plan.bare_response(Status::Cancelled)),
    };
    let status = match app.dialect {
        Dialect::LlamaStack => 409,
        _ => 400,
    };
    Err(HttpError::status(status).message(format!("Cannot cancel {ended} response.")))
}

async fn delete(State(app): Shared, Path(id): Path<String>) -> Answer<Json<Value>> {
    let answer = app.stored(&id).and_then(|generation| {
        if generation.status().is_live() {
            return Err(HttpError::invalid("Cannot delete a live response."));
        }
        generation.forget();
        Ok(json!({"id": id, "object": "response.deleted", "deleted": true}))
    });
    app.counts.lock().deletes += 1;
    answer.map(Json)
}

async fn models() -> Json<Value> {
    let model = json!({"id": "simulated", "object": "model", "created": 0, "owned_by": "continuo"});
    Json(json!({"object": "list", "data": [model]}))
}
