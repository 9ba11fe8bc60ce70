//! The Responses API: authentication, validation and conversion around the engine.
//!
//! A response is a run, and a conversation is a session.

mod access;
mod body;
mod client;
mod conversations;
mod create;
mod ending;
mod error;
mod events;
mod extract;
mod item;
mod metered;
mod models;
mod responses;
mod routes;
mod sending;
mod state;
mod view;

pub(super) use self::error::status as status_of;
pub use self::{access::Access, routes::router};
