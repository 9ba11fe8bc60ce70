//! Continuo makes long LLM calls durable.
//!
//! Programs use [`client`] to talk to a service, and [`simulator`] to test without a model. The
//! other modules are the service itself, and may change in any release. Its data flows one way:
//!
//! ```text
//! upstream ──events──▶ run ──updates──▶ store ──▶ reader ──▶ grpc
//! ```

pub mod cli;
pub mod client;
pub mod config;
mod dormant;
pub mod engine;
pub mod grpc;
pub mod limits;
pub mod pb;
pub mod responses;
pub mod run;
pub mod server;
pub mod session;
pub mod simulator;
pub mod store;
pub mod telemetry;
pub mod time;
pub mod upstream;
