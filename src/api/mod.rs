//! The protocols that the service speaks: authentication and translation, and no rules of their own.

pub mod grpc;
