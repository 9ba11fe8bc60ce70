//! The unit in which a journal is stored and read.

use std::{fmt, str::FromStr};

use prost::Message;

use super::{InvalidId, RunId, Token};
use crate::pb::{self, update::Kind};

/// One or more consecutive updates, with the upstream position that they lead up to.
#[derive(Clone, PartialEq, Message)]
pub struct Entry {
    /// The sequence of the first update.
    #[prost(uint64, tag = "1")]
    pub first: u64,
    /// Drawn at random by each owner of the run, and carried in tokens. A store that was restored
    /// from a backup reuses sequences for other updates, but under another mark.
    #[prost(fixed32, tag = "2")]
    pub mark: u32,
    /// Which generation `cursor` belongs to.
    #[prost(uint32, tag = "3")]
    pub attempt: u32,
    /// The upstream [`Cursor`](crate::responses::Cursor) at the end of the commit.
    #[prost(uint64, optional, tag = "4")]
    pub cursor: Option<u64>,
    /// Without sequences and tokens, which follow from the fields above.
    #[prost(message, repeated, tag = "5")]
    pub updates: Vec<pb::Update>,
}

impl Entry {
    /// The sequence of the last update.
    pub fn last(&self) -> u64 {
        (self.first + self.updates.len() as u64).saturating_sub(1)
    }

    /// Whether the last update is the run's last.
    pub fn settles(&self) -> bool {
        matches!(self.kinds().next_back(), Some(Kind::Settled(_)))
    }

    /// What its updates say.
    pub fn kinds(&self) -> impl DoubleEndedIterator<Item = &Kind> {
        self.updates
            .iter()
            .filter_map(|update| update.kind.as_ref())
    }

    /// The updates of consecutive entries after the sequence `after`, as readers get them.
    pub fn join(
        entries: impl IntoIterator<Item = Self>,
        run: RunId,
        after: u64,
    ) -> Vec<pb::Update> {
        let mut parts = entries.into_iter().map(|it| it.into_updates(run, after));
        let mut updates = parts.next().unwrap_or_default();
        parts.for_each(|part| updates.extend(part));
        updates
    }

    fn into_updates(mut self, run: RunId, after: u64) -> Vec<pb::Update> {
        let had = (self.first..=after.min(self.last())).count();
        self.updates.drain(..had);
        for (sequence, update) in (self.first + had as u64..).zip(&mut self.updates) {
            update.sequence = sequence;
            if !matches!(update.kind, Some(Kind::Settled(_))) {
                let mark = self.mark;
                update.resume_token = Token {
                    run,
                    sequence,
                    mark,
                }
                .encode();
            }
        }
        self.updates
    }

    /// About how many bytes its updates take on the wire.
    pub fn weight(&self) -> usize {
        self.kinds().map(weight).sum()
    }
}

/// About how many bytes an update takes on the wire, with its sequence and token.
pub(super) fn weight(kind: &Kind) -> usize {
    kind.encoded_len() + 56
}

/// The name of a payload that was too large to go inline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlobId {
    /// The update that refers to it.
    pub update: Token,
    /// Which of that update's payloads it is.
    pub part: u8,
}

impl fmt::Display for BlobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.update, self.part)
    }
}

impl FromStr for BlobId {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        let (update, part) = text.split_once('.').ok_or(InvalidId)?;
        Ok(Self {
            update: update.parse().map_err(|_| InvalidId)?,
            part: part.parse().map_err(|_| InvalidId)?,
        })
    }
}
