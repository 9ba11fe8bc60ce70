//! What can happen to a run.

use std::time::Duration;

use super::{
    continuation::Terms,
    failure::Failure,
    session::{Repair, TurnId},
    tools::{Offer, ToolCall, ToolResult},
};
use crate::responses::{Event, EventKind, Snapshot, Status, Usage};

/// Something that happened to a run.
#[derive(Clone, Debug)]
pub enum Input {
    /// The run is held up for this reason; empty when it no longer is.
    Waiting(String),
    /// The run has left its session's queue, and continues the turn `parent`, after so many bytes of history.
    TurnBegan(Option<TurnId>, usize),
    /// The run goes to the route with this index.
    Moved(usize),
    /// The text so far has this many tokens, which leaves none to continue it with.
    OutOfTokens(u64),
    /// A create is about to be sent. This has to be durable first.
    Sending {
        /// What its upstream says of it.
        terms: Terms,
        /// How its history differs from the stored one.
        repairs: Vec<Repair>,
    },
    /// The next generation is offered these tools of the service's, for at most so many rounds.
    Offering(Vec<Offer>, usize),
    /// The run's input approves these calls, which come before its first generation.
    Approved(Vec<ToolCall>),
    /// The open calls are about to be sent. This has to be durable first.
    Calling {
        /// Whether any is of a tool that is not read-only.
        have_side_effects: bool,
    },
    /// The call with this output index has ended.
    Called(u32, ToolResult),
    /// The create is certain not to have started anything.
    NotStarted,
    /// The upstream took the create, and then refused it at no cost. With the id that it gave, if any.
    Refused(String),
    /// The next event of the generation's stream.
    Event(Event),
    /// The generation as a poll found it.
    Polled(Box<Snapshot>),
    /// The generation ended, or slipped out of reach, without a final response.
    Lost(Failure),
    /// The run cannot go on, whatever attempts it has left.
    Fail(Failure),
    /// The caller cancelled the run.
    Cancel(Keep),
    /// The run's deadline passed.
    TimeOut,
    /// There is nothing more to do about the generation of a settled run, which used this much if that is known.
    Released(Option<Usage>),
    /// Something that changes only the run's timeline.
    Noted(Note),
}

/// What a run's owner has seen. Its texts hold nothing that the upstream wrote.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Note {
    /// The upstream has taken the create.
    Accepted { request_id: String },
    /// A create has come to nothing, at no cost.
    Refused { cause: String, request_id: String },
    /// The generation's stream has ended early, for this cause.
    Broke(String),
    /// The generation has been found again, in this way, perhaps after its stream had stalled for so long.
    Recovered {
        how: &'static str,
        stall: Option<Duration>,
    },
    /// The run has a new owner.
    TakenOver,
}

/// What a cancelled run adds to its session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr)]
#[repr(i16)]
pub enum Keep {
    /// Nothing.
    Nothing = 0,
    /// Its input and the text that it has shown, if it has shown any.
    Answer = 1,
    /// Its input in any case, and that text.
    Question = 2,
}

impl Input {
    /// The Response that it holds, if any.
    pub fn snapshot(&self) -> Option<&Snapshot> {
        match self {
            Self::Polled(snapshot)
            | Self::Event(Event {
                kind: EventKind::Lifecycle(snapshot),
                ..
            }) => Some(snapshot),
            _ => None,
        }
    }

    /// Why the generation has failed, if this says that it has.
    pub fn failure(&self) -> Option<Failure> {
        if let Self::Lost(failure) = self {
            return Some(failure.clone());
        }
        let failed = self
            .snapshot()
            .filter(|it| it.status == Status::Failed && !it.filtered)?;
        failed.error.as_ref().map(Failure::of_generation)
    }

    /// Whether it reports neither output nor usage.
    pub fn reports_no_work(&self) -> bool {
        self.snapshot().is_none_or(|it| {
            it.output.is_empty() && it.usage.is_none_or(|usage| usage == Default::default())
        })
    }
}
