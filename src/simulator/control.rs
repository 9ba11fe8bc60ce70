//! Inspection and controls over HTTP, for tests in other languages.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{Path, State},
    http::StatusCode,
    routing::{get, post, put},
};
use bytes::Bytes;
use serde_json::{Value, json};

use super::{
    Counts, HttpError,
    state::{AppState, Shared},
};

pub(super) fn router() -> Router<Arc<AppState>> {
    Router::new()
        .route("/counts", get(counts))
        .route("/calls", get(calls))
        .route("/responses", get(responses))
        .route("/responses/{id}/forget", post(forget))
        .route("/gates/{name}", get(held))
        .route("/gates/{name}/open", post(open))
        .route("/cut", post(cut))
        .route("/outage", put(begin_outage).delete(end_outage))
}

async fn counts(State(app): Shared) -> Json<Counts> {
    Json(*app.counts.lock())
}

async fn calls(State(app): Shared) -> Json<Value> {
    let calls = app.lock().calls.clone();
    let calls = calls.iter().map(|call| {
        // Anyone may read this list when no key is required, and clients send real keys regardless.
        let mut headers = call.headers.clone();
        headers.retain(|name, _| name != "authorization" && name != "api-key");
        json!({
            "method": call.method, "path": call.path, "query": call.query,
            "headers": headers, "body": call.json(), "status": call.status,
        })
    });
    Json(calls.collect())
}

async fn responses(State(app): Shared) -> Json<Value> {
    let responses = app.responses().into_iter().map(|response| {
        json!({
            "id": response.id, "status": response.status, "events": response.events,
            "request": response.request(), "text": response.text(),
        })
    });
    Json(responses.collect())
}

async fn forget(State(app): Shared, Path(id): Path<String>) -> Result<StatusCode, HttpError> {
    match app.forget(&id) {
        true => Ok(StatusCode::NO_CONTENT),
        false => Err(app.dialect.not_found(&id)),
    }
}

async fn held(State(app): Shared, Path(gate): Path<String>) -> Json<Value> {
    Json(json!({"held": app.gates.held(&gate)}))
}

async fn open(State(app): Shared, Path(gate): Path<String>) -> StatusCode {
    app.gates.open(&gate);
    StatusCode::NO_CONTENT
}

async fn cut(State(app): Shared) -> StatusCode {
    app.cut_streams();
    StatusCode::NO_CONTENT
}

async fn begin_outage(State(app): Shared, body: Bytes) -> Result<StatusCode, HttpError> {
    let error: HttpError =
        serde_json::from_slice(&body).map_err(|cause| HttpError::invalid(cause.to_string()))?;
    error
        .to_response()
        .map_err(|cause| HttpError::invalid(cause.to_string()))?;
    app.lock().outage = Some(error);
    Ok(StatusCode::NO_CONTENT)
}

async fn end_outage(State(app): Shared) -> StatusCode {
    app.lock().outage = None;
    StatusCode::NO_CONTENT
}
