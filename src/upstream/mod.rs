//! Model servers: one trait, and for each wire protocol its requests, its credentials and what its errors mean.

mod allowance;
mod answer;
mod body;
mod chat;
mod client;
mod continuation;
mod credential_error;
mod endpoint;
mod entra;
mod error;
mod events;
mod http;
mod interface;
mod llama_server;
mod recognition;
mod responses;
mod spares;

use std::sync::Arc;

use self::{chat::ChatApi, client::Client, responses::ResponsesApi};
pub use self::{
    chat::read_chunks,
    credential_error::CredentialError,
    endpoint::HttpEndpoint,
    events::{Source, read_events},
    interface::{Accepted, Body, Create, Events, Prompt, Upstream},
};
pub(crate) use self::{endpoint::secret_headers, http::client as http_client};
use crate::config::{self, Api};

/// A client of `upstream` that gives up on any event or Response larger than `max_event_size` bytes.
pub fn client_of(
    upstream: &config::Upstream,
    max_event_size: u64,
) -> reqwest::Result<Arc<dyn Upstream>> {
    let client = Client::new(upstream, max_event_size)?;
    Ok(match upstream.conduct.api {
        Api::Responses => Arc::new(ResponsesApi(client)),
        Api::ChatCompletions => Arc::new(ChatApi(client)),
    })
}
