//! One connection's events: each once, in order, and with none after a hole.

use super::{
    cursor::Cursor,
    error::ApiError,
    event::{Change, Event, EventKind, OutputEvent, Position},
    json::Malformed,
    secrets::Secrets,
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
    /// Of each numbered event that it has given, to tell a repeated event from a reused number.
    checksums: Vec<u32>,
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
            continuity: Continuity::Unbroken,
            ..Self::from_cursor(Cursor::START)
        }
    }

    /// For a replay that was asked to begin at `cursor`.
    pub fn from_cursor(cursor: Cursor) -> Self {
        Self {
            cursor,
            continuity: Continuity::Seeking,
            last_error: None,
            checksums: Vec::new(),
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
            EventKind::Lifecycle(ref mut snapshot) if snapshot.status == Status::Failed => {
                if let Some(cause) = self.last_error.take() {
                    snapshot.explain(&cause);
                }
            }
            EventKind::Lifecycle(_) => {}
            // The generation has outlived any error.
            EventKind::Output(_) => self.last_error = None,
        }
        let checksum = checksum(&event, data);
        if self.cursor.has_passed(&event) {
            if self.continuity != Continuity::Unbroken || self.has_given(&event, checksum) {
                return None;
            }
            event.position = match event.kind {
                // The server reuses its numbers, so from here on they mean nothing.
                EventKind::Output(_) => Position::Unnumbered,
                _ => Position::Aside,
            };
        }
        if self.is_next(&event) {
            self.continuity = Continuity::Unbroken;
            self.cursor.advance(&event);
            if self.cursor.is_just_after(&event) {
                self.checksums.push(checksum);
            }
            return Some(Received::Next(event));
        }
        match event.kind {
            EventKind::Lifecycle(snapshot) => Some(Received::State(snapshot)),
            _ => None,
        }
    }

    /// Whether an event with a number that has passed is the one that had it before.
    fn has_given(&self, event: &Event, checksum: u32) -> bool {
        let (Position::At(number), Cursor(Some(next))) = (event.position, self.cursor) else {
            return false;
        };
        // Gaps in the numbers bring it closer to the end than its number says.
        let age = usize::try_from(next - number).unwrap_or(usize::MAX);
        self.checksums[self.checksums.len().saturating_sub(age)..].contains(&checksum)
    }

    fn is_next(&self, event: &Event) -> bool {
        match self.continuity {
            Continuity::Unbroken => true,
            Continuity::Seeking => matches!(event.position, Position::At(_)),
            Continuity::Broken => self.cursor.is_just_before(event),
        }
    }
}

/// A delta's padding differs each time that it is sent, so only its number and its text count.
fn checksum(event: &Event, data: &str) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    match &event.kind {
        EventKind::Output(OutputEvent {
            change: Change::Delta(_, text) | Change::Arguments(_, text),
            ..
        }) if let Position::At(number) = event.position => {
            hasher.update(&number.to_le_bytes());
            hasher.update(text.as_bytes());
        }
        _ => hasher.update(data.as_bytes()),
    }
    hasher.finalize()
}

impl Received {
    /// Replaces each of `secrets` wherever an error may quote it.
    pub fn redact(&mut self, secrets: &Secrets) {
        match self {
            Self::State(snapshot) => snapshot.redact(secrets),
            Self::Error(error) => error.redact(secrets),
            Self::Next(event) => match &mut event.kind {
                EventKind::Lifecycle(snapshot) => snapshot.redact(secrets),
                EventKind::Error(error) => error.redact(secrets),
                EventKind::Output(event) => {
                    secrets.redact_failure(&mut event.members);
                    if let Change::ItemAdded(item) | Change::ItemDone(item) = &mut event.change {
                        secrets.redact_item(item);
                    }
                }
            },
        }
    }

    /// The error that it reports, if any.
    pub fn error_mut(&mut self) -> Option<&mut ApiError> {
        match self {
            Self::Error(error) => Some(error),
            _ => self.snapshot_mut()?.error.as_mut(),
        }
    }

    /// The Response that it holds, if any.
    pub fn snapshot_mut(&mut self) -> Option<&mut Snapshot> {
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
        let snapshot = self.snapshot_mut();
        snapshot.filter(|it| it.status == Status::Failed && it.error.is_none())
    }
}
