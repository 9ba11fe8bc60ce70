//! Shorthand for naming runs and writing requests.

use std::{convert::Infallible, fmt, str::FromStr};

use crate::pb;

/// Names a run, by resume token or by id. Make one from either string with `into`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Target(String);

impl Target {
    /// The token or the id, for storing.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Puts the target into the right arm of a request's `oneof`.
    pub(super) fn encode<T>(&self, token: fn(String) -> T, run_id: fn(String) -> T) -> Option<T> {
        let is_run_id = self.0.starts_with("run_") || self.0.starts_with("resp_");
        let arm = if is_run_id { run_id } else { token };
        Some(arm(self.0.clone()))
    }
}

impl From<&str> for Target {
    fn from(text: &str) -> Self {
        Self(text.trim().to_owned())
    }
}

impl From<&String> for Target {
    fn from(text: &String) -> Self {
        text.as_str().into()
    }
}

impl From<String> for Target {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl From<&Target> for Target {
    fn from(target: &Target) -> Self {
        target.clone()
    }
}

impl FromStr for Target {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(text.into())
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl From<pb::input::Kind> for pb::Input {
    fn from(kind: pb::input::Kind) -> Self {
        Self { kind: Some(kind) }
    }
}

impl From<String> for pb::StartRunRequest {
    fn from(prompt: String) -> Self {
        Self {
            input: vec![pb::input::Kind::Text(prompt).into()],
            ..Self::default()
        }
    }
}

impl From<&str> for pb::StartRunRequest {
    fn from(prompt: &str) -> Self {
        prompt.to_owned().into()
    }
}
