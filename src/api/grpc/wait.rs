//! How long a call is held for its run to settle.

use std::time::Duration;

use tokio::time::Instant;
use tonic::metadata::MetadataMap;

use super::request;
use crate::{engine::Error, limits};

/// When to stop waiting, if the caller asked to wait at all.
pub struct Wait(Option<Instant>);

impl Wait {
    /// Ends early enough for the answer to reach the caller before the call's deadline.
    pub fn new(wait: Option<prost_types::Duration>, headers: &MetadataMap) -> Result<Self, Error> {
        let deadline = headers
            .get("grpc-timeout")
            .and_then(|value| parse_timeout(value.to_str().ok()?));
        let usable = deadline.map_or(limits::WAIT, |deadline| {
            deadline - (deadline / 4).min(Duration::from_secs(1))
        });
        let wait = wait
            .map(|wait| request::duration("wait", wait))
            .transpose()?;
        Ok(Self(wait.map(|wait| {
            Instant::now() + wait.min(usable).min(limits::WAIT)
        })))
    }

    pub fn was_asked_for(&self) -> bool {
        self.0.is_some()
    }

    pub fn time_left(&self) -> Duration {
        self.0
            .map(|end| end.saturating_duration_since(Instant::now()))
            .unwrap_or_default()
    }
}

/// tonic enforces this header, but keeps its reading of it private.
fn parse_timeout(header: &str) -> Option<Duration> {
    let (count, unit) = header.split_at_checked(header.len().checked_sub(1)?)?;
    let unit = match unit {
        "H" => Duration::from_secs(3600),
        "M" => Duration::from_secs(60),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(count.parse().ok()?)
}
