//! The client of the MCP servers whose tools the service runs.

mod connection;
mod process;
mod result;
mod server;

pub use self::server::{Listing, Server, Tool};
