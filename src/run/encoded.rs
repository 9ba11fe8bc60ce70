//! An entry on its way from the driver, through the store, to the readers.

use prost::Message;
use smallvec::{SmallVec, smallvec};

use super::Entry;

/// An [`Entry`] in protobuf, with what is needed to place it in a journal.
///
/// The entry of a word or two needs no allocation, which another thread would have to fetch and free.
#[derive(Debug)]
pub struct EncodedEntry {
    /// The sequence of the first update.
    pub first: u64,
    /// The sequence of the last.
    pub last: u64,
    /// Whether that is the run's last.
    pub settles: bool,
    weight: u32,
    bytes: SmallVec<[u8; 32]>,
}

/// The entries of one commit, which mostly has one.
pub type EncodedEntries = SmallVec<[EncodedEntry; 1]>;

impl From<&Entry> for EncodedEntry {
    fn from(entry: &Entry) -> Self {
        let mut bytes: SmallVec<_> = smallvec![0; entry.encoded_len()];
        entry.encode_raw(&mut &mut bytes[..]);
        Self {
            first: entry.first,
            last: entry.last(),
            settles: entry.settles(),
            weight: u32::try_from(entry.weight()).unwrap_or(u32::MAX),
            bytes,
        }
    }
}

impl Clone for EncodedEntry {
    fn clone(&self) -> Self {
        // The derived clone would copy byte by byte.
        let bytes = SmallVec::from_slice(&self.bytes);
        Self { bytes, ..*self }
    }
}

impl EncodedEntry {
    /// The protobuf.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The entry's [weight](Entry::weight).
    pub fn weight(&self) -> usize {
        self.weight as usize
    }

    /// The entry that this was made from.
    #[expect(clippy::expect_used, reason = "only `from` makes these bytes")]
    pub fn decode(&self) -> Entry {
        Entry::decode(self.bytes()).expect("an entry decodes as it was encoded")
    }
}
