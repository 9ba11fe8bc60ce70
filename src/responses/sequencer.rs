//! One connection's events: each once, in order, and with none after a hole.

use super::{
    cursor::Cursor,
    error::ApiError,
    event::{Event, EventKind, Position},
    json::Malformed,
    snapshot::{Snapshot, Status},
};

/// What a connection has to say about its generation.
#[derive(Clone, Debug)]
pub enum Received {
    /// The event that comes next.
    Next(Event),
    /// The state of the generation, with events missing before it.
    State(Box<Snapshot>),
    /// An `error` event. On its own, it does not show that the generation is over.
    Error(Box<ApiError>),
}

/// Decides which of a connection's events continue those that were received before.
pub struct Sequencer {
    cursor: Cursor,
    continuity: Continuity,
    last_error: Option<Box<ApiError>>,
}

/// Whether the next event is known to continue those before it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Continuity {
    Unbroken,
    /// A replay has not yet got past the cursor. Some servers start over, whatever they are asked.
    Seeking,
    /// An event was unreadable, and may have been a delta.
    Broken,
}

impl Sequencer {
    /// For the stream that answers a create.
    pub fn from_start() -> Self {
        Self {
            cursor: Cursor::START,
            continuity: Continuity::Unbroken,
            last_error: None,
        }
    }

    /// For a replay that was asked to begin at `cursor`.
    pub fn from_cursor(cursor: Cursor) -> Self {
        Self {
            cursor,
            continuity: Continuity::Seeking,
            last_error: None,
        }
    }

    /// Takes the `data` of the connection's next event.
    pub fn receive(&mut self, data: &str) -> Option<Received> {
        let mut event = match Event::parse(data) {
            Ok(event) => event?,
            Err(Malformed) => {
                self.continuity = Continuity::Broken;
                return None;
            }
        };
        match event.kind {
            EventKind::Error(error) => {
                self.last_error = Some(error.clone());
                return Some(Received::Error(error));
            }
            EventKind::Lifecycle(ref mut snapshot) if lacks_cause(snapshot) => {
                snapshot.error = self.last_error.take().map(|error| *error);
            }
            _ if self.cursor.has_passed(&event) => return None,
            _ => {}
        }
        if self.is_next(&event) {
            self.continuity = Continuity::Unbroken;
            self.cursor.advance(&event);
            return Some(Received::Next(event));
        }
        match event.kind {
            EventKind::Lifecycle(snapshot) => Some(Received::State(snapshot)),
            _ => None,
        }
    }

    fn is_next(&self, event: &Event) -> bool {
        match self.continuity {
            Continuity::Unbroken => true,
            Continuity::Seeking => matches!(event.position, Position::At(_)),
            Continuity::Broken => self.cursor.is_just_before(event),
        }
    }
}

impl Received {
    /// Replaces each of `secrets` wherever an error may quote it.
    pub fn redact(&mut self, secrets: &[String]) {
        if let Self::Error(error) = self {
            error.redact(secrets);
        } else if let Some(snapshot) = self.snapshot_mut() {
            snapshot.redact(secrets);
        }
    }

    fn snapshot_mut(&mut self) -> Option<&mut Snapshot> {
        match self {
            Self::State(snapshot)
            | Self::Next(Event {
                kind: EventKind::Lifecycle(snapshot),
                ..
            }) => Some(snapshot),
            _ => None,
        }
    }

    /// The Response, if it failed and names no cause. Azure sends that in the next event.
    pub fn unexplained_failure(&mut self) -> Option<&mut Snapshot> {
        self.snapshot_mut().filter(|snapshot| lacks_cause(snapshot))
    }
}

fn lacks_cause(snapshot: &Snapshot) -> bool {
    snapshot.status == Status::Failed && snapshot.error.is_none()
}
