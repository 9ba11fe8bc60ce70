//! The Responses API: authentication, validation and conversion around the engine.
//!
//! A response is a run, and a conversation is a session.

mod access;
mod conversations;
mod create;
mod error;
mod events;
mod extract;
mod failure;
mod item;
mod metered;
mod models;
mod response;
mod responses;
mod routes;
mod state;
mod stream;

pub use self::{access::Access, routes::router};
