//! What llama-server says about itself.

use std::time::Duration;

use reqwest::{
    RequestBuilder,
    header::{HeaderMap, SERVER},
};
use serde_json::Value;

use super::http;

const PROPS_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_PROPS_SIZE: usize = 1 << 20;

/// Whether an answer with these headers came straight from llama-server.
pub fn has_answered(headers: &HeaderMap) -> bool {
    headers.get(SERVER).is_some_and(|name| name == "llama.cpp")
}

/// Sends a request for `/props`. That is done for each answer, since a restart can change the size.
pub async fn context_size(props: RequestBuilder) -> Option<u64> {
    let response = props.timeout(PROPS_TIMEOUT).send().await.ok()?;
    let body = http::read_up_to(response, MAX_PROPS_SIZE).await.ok()??;
    let props: Value = serde_json::from_slice(&body).ok()?;
    let size = props["default_generation_settings"]["n_ctx"].as_u64();
    size.filter(|size| *size > 0)
}
