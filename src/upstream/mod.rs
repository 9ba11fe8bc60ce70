//! Model servers: one trait, and for each wire protocol its requests, its credentials and what its errors mean.

mod allowance;
mod credential_error;
mod endpoint;
mod entra;
mod events;
mod http;
mod interface;
mod llama_server;
mod responses;

pub use self::{
    credential_error::CredentialError,
    endpoint::HttpEndpoint,
    events::{Source, read_events},
    interface::{Accepted, Create, Events, Prompt, Upstream},
    responses::ResponsesApi,
};
