//! The routes under `/models`.

use axum::{
    Json,
    extract::{Path, State, rejection::PathRejection},
    http::StatusCode,
};
use serde_json::{Value, json};

use super::{
    error::{HttpError, Result},
    state::Api,
};
use crate::engine::Caller;

pub async fn list(State(api): State<Api>, caller: Caller) -> Json<Value> {
    let names = api.engine.models(&caller).await;
    Json(json!({"object": "list", "data": Vec::from_iter(names.iter().map(|name| view(name)))}))
}

pub async fn retrieve(
    State(api): State<Api>,
    caller: Caller,
    name: Result<Path<String>, PathRejection>,
) -> Result<Json<Value>> {
    match name {
        Ok(Path(name)) if api.engine.models(&caller).await.contains(&name) => Ok(Json(view(&name))),
        _ => Err(HttpError::new(
            StatusCode::NOT_FOUND,
            "MODEL_NOT_FOUND",
            "there is no such model or agent",
        )),
    }
}

fn view(name: &str) -> Value {
    json!({"id": name, "object": "model", "created": 0, "owned_by": "continuo"})
}
