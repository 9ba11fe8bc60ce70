//! Continuo makes long LLM calls durable.
//!
//! Programs use [`client`] to talk to a service, and `simulator` to test without a model. The
//! other modules are the service itself, and may change in any release. Its data flows one way:
//!
//! ```text
//! upstream ──events──▶ run ──entries──▶ store ──▶ reader ──▶ api
//! ```
//!
//! With `default-features = false, features = ["client"]` there are only [`client`] and [`pb`].

#[cfg(feature = "client")]
pub mod client;
#[cfg(feature = "client")]
mod codec;
#[cfg(feature = "client")]
pub mod pb;

#[cfg(feature = "server")]
pub mod api;
#[cfg(feature = "server")]
pub mod budget;
#[cfg(feature = "server")]
pub mod cli;
#[cfg(feature = "server")]
pub mod config;
#[cfg(feature = "server")]
pub mod engine;
#[cfg(feature = "server")]
pub mod limits;
#[cfg(feature = "server")]
pub mod mcp;
#[cfg(feature = "server")]
pub mod responses;
#[cfg(feature = "server")]
pub mod run;
#[cfg(feature = "server")]
pub mod server;
#[cfg(feature = "server")]
pub mod simulator;
#[cfg(feature = "server")]
pub mod store;
#[cfg(feature = "server")]
pub mod telemetry;
#[cfg(feature = "server")]
pub mod time;
#[cfg(feature = "server")]
pub mod upstream;
#[cfg(feature = "server")]
pub mod webhook;
