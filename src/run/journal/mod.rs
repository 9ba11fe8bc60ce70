//! A run's journal: what it holds, and how that is encoded.
//!
//! A journal is a gapless series of [`Update`]s, numbered from 1 and stored in [`Entry`]s. Each is
//! one event of a regular Responses stream. The `response.created` before them follows from the
//! run's record. Only keepalives, padding and the echo of the request are left out.

mod appender;
mod entry;
mod output;
mod released;
mod transcript;
mod update;

pub(super) use self::{appender::Appender, transcript::restore};
pub use self::{
    entry::{EncodedEntry, Entry},
    output::Output,
    transcript::Transcript,
    update::{BlobId, CallDetails, Delta, Event, Item, Kind, Payload, Settled, Update},
};
