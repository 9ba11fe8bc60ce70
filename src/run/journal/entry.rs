//! The unit in which a journal is stored and read.

use prost::Message;

use super::{
    released,
    update::{BlobId, Kind, Update},
};
use crate::run::{damaged::Damaged, id::RunId, token::Token};

/// About what a sequence and a token add to an update on its way to a reader.
pub(super) const UPDATE_OVERHEAD: usize = 56;

const DAMAGED: Damaged = Damaged("journal entry");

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
    /// Released entries have theirs under tag 5.
    #[prost(message, repeated, tag = "6")]
    pub updates: Vec<Update>,
}

/// An entry as stores keep it, with what they need to place it in a journal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EncodedEntry {
    /// The sequence of the first update.
    pub first: u64,
    /// The sequence of the last.
    pub last: u64,
    /// Whether that is the run's last.
    pub settles: bool,
    bytes: Box<[u8]>,
}

/// As much of an entry, of any format, as an [`EncodedEntry`] shows.
#[derive(Message)]
struct Outline {
    #[prost(uint64, tag = "1")]
    first: u64,
    #[prost(message, repeated, tag = "5")]
    released_updates: Vec<UpdateOutline>,
    #[prost(message, repeated, tag = "6")]
    updates: Vec<UpdateOutline>,
}

#[derive(Message)]
struct UpdateOutline {
    #[prost(message, optional, tag = "9")]
    settled: Option<()>,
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
        self.updates.iter().flat_map(|update| &update.kind)
    }

    /// The position of each update in turn, as an entry of `run`.
    pub fn tokens(&self, run: RunId) -> impl Iterator<Item = Token> + use<> {
        let mark = self.mark;
        (self.first..=self.last()).map(move |sequence| Token {
            run,
            sequence,
            mark,
        })
    }

    /// Its updates with their positions, as an entry of `run`.
    pub fn into_updates(self, run: RunId) -> impl Iterator<Item = (Token, Update)> {
        self.tokens(run).zip(self.updates)
    }

    /// The blobs that it refers to, as an entry of `run`.
    pub fn blobs(&self, run: RunId) -> impl Iterator<Item = BlobId> {
        self.tokens(run)
            .zip(&self.updates)
            .flat_map(|(token, update)| {
                let payloads = update.kind.iter().flat_map(Kind::payloads);
                payloads.filter_map(move |payload| payload.blob(token))
            })
    }
}

impl From<&Entry> for EncodedEntry {
    fn from(entry: &Entry) -> Self {
        Self {
            first: entry.first,
            last: entry.last(),
            settles: entry.settles(),
            bytes: entry.encode_to_vec().into(),
        }
    }
}

impl EncodedEntry {
    /// Takes the stored bytes of an entry of any format, and keeps them as they are.
    pub fn from_stored(bytes: &[u8]) -> Result<Self, Damaged> {
        let mut outline = Outline::decode(bytes).map_err(|_| DAMAGED)?;
        outline.updates.append(&mut outline.released_updates);
        let Outline { first, updates, .. } = outline;
        let settles = updates.last().ok_or(DAMAGED)?.settled.is_some();
        let end = first.checked_add(updates.len() as u64).ok_or(DAMAGED)?;
        Ok(Self {
            first,
            last: end - 1,
            settles,
            bytes: bytes.into(),
        })
    }

    /// What is stored.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// About how many bytes its updates take on their way to a reader.
    pub fn weight(&self) -> usize {
        let updates = (self.last + 1 - self.first) as usize;
        self.bytes.len() + updates * UPDATE_OVERHEAD
    }

    /// The entry, whichever release wrote it.
    pub fn decode(&self) -> Result<Entry, Damaged> {
        let mut entry = Entry::decode(self.bytes()).map_err(|_| DAMAGED)?;
        if entry.updates.is_empty() {
            entry.updates = released::updates(self.bytes()).ok_or(DAMAGED)?;
        }
        Ok(entry)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_update_of_an_unknown_kind_keeps_its_number() {
        // An entry that begins at 7, with a `Running`, a message under tag 15, and a `Queued`.
        let bytes = [8, 7, 50, 2, 18, 0, 50, 3, 122, 1, 0, 50, 2, 10, 0];
        let encoded = EncodedEntry::from_stored(&bytes).unwrap();
        assert_eq!((encoded.first, encoded.last), (7, 9));
        let updates = encoded.decode().unwrap().into_updates(RunId([0; 16]));
        let updates: Vec<_> = updates.map(|(at, it)| (at.sequence, it.kind)).collect();
        let (running, queued) = (Some(Kind::Running(())), Some(Kind::Queued(())));
        assert_eq!(updates, [(7, running), (8, None), (9, queued)]);
    }
}
