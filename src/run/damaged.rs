//! The error of decoding what a store holds.

/// Stored bytes that cannot be decoded, with what they should have been.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the store holds a damaged {0}")]
pub struct Damaged(pub &'static str);
