//! The Rust client and the commands built on it, against a scripted server on loopback.

#![allow(clippy::unwrap_used, clippy::panic)]

mod calls;
#[cfg(unix)]
mod commands;
mod messages;
mod script;
mod streams;
mod tls;
