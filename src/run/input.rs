//! What can happen to a run.

use super::failure::{Failure, Reason};
use crate::responses::{Event, EventKind, Snapshot};

/// Something that happened to a run.
#[derive(Clone, Debug)]
pub enum Input {
    /// The run is held up for this reason; empty when it no longer is.
    Waiting(String),
    /// A create is about to be sent. This has to be durable first.
    Sending {
        /// Whether it asks for background mode.
        background: bool,
    },
    /// The create is certain not to have started anything.
    NotStarted,
    /// The next event of the generation's stream.
    Event(Event),
    /// The generation as a poll found it.
    Polled(Box<Snapshot>),
    /// The generation ended, or slipped out of reach, without a final response.
    Lost(Failure),
    /// The run cannot go on, whatever attempts it has left.
    Fail(Failure),
    /// The caller cancelled the run.
    Cancel,
    /// The run's deadline passed.
    TimeOut,
    /// There is nothing more to do about the generation of a settled run.
    Released,
}

impl Input {
    /// Whether a rate limit has ended the generation. Azure accepts a create, and only then reports one.
    pub fn ends_in_rate_limit(&self) -> bool {
        let is_rate_limit = |failure: &Failure| failure.reason == Reason::UpstreamRateLimited;
        match self {
            Self::Lost(failure) => is_rate_limit(failure),
            Self::Polled(snapshot)
            | Self::Event(Event {
                kind: EventKind::Lifecycle(snapshot),
                ..
            }) => {
                let error = snapshot
                    .error
                    .as_ref()
                    .filter(|_| snapshot.status.is_final());
                error.is_some_and(|error| is_rate_limit(&Failure::of_generation(error)))
            }
            _ => false,
        }
    }
}
