//! The protocols that the service speaks: authentication and translation, and no rules of their own.

mod body_size;
mod checks;
pub mod console;
mod digest;
pub mod grpc;
mod heartbeat;
pub mod http;
pub mod uploads;
