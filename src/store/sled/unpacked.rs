//! Where a live run's newest entries wait until there are enough to be worth a key.
//!
//! A run commits one small entry at a time, and a key for each would cost several times all the
//! other work on it. So small entries go only to the [log](super::log), and stay in memory for
//! readers. They are packed into the run's journal when they fill a value, when the run settles, or
//! when they alone keep the log long.

use std::{cmp::Ordering, collections::VecDeque};

use bytes::Buf;
use prost::{Message, encoding::encode_varint};
use rustc_hash::FxHashMap;

use super::{log::damaged, writer::Heads};
use crate::{
    run::{Entry, RunId},
    store::Result,
};

/// Entries are packed at this size, so that they mostly fit one unsplit value.
pub const PACK_SIZE: usize = 3_800;

#[derive(Default)]
pub struct Unpacked {
    runs: FxHashMap<RunId, Gathered>,
    /// Each time that a run began to gather entries, with the segment, oldest first.
    beginnings: VecDeque<(u64, RunId)>,
}

struct Gathered {
    /// Each with its length before it, as in a journal's value.
    entries: Vec<u8>,
    /// The segment of the log that has the first of them.
    since: u64,
}

/// Adds an encoded entry, after its length, to a pack or to a frame of the log.
pub fn put_entry(bytes: &mut Vec<u8>, entry: &[u8]) {
    encode_varint(entry.len() as u64, bytes);
    bytes.extend_from_slice(entry);
}

impl Unpacked {
    /// Takes the entries of a frame that continue their journals, and moves `heads` past them.
    pub fn recover(&mut self, segment: u64, mut entries: &[u8], heads: &mut Heads) -> Result<()> {
        while !entries.is_empty() {
            let run = RunId(entries.try_get_u128().map_err(|_| damaged())?.to_be_bytes());
            let entry = Entry::decode_length_delimited(&mut entries).map_err(|_| damaged())?;
            let Some(head) = heads.get_mut(&run) else {
                // The run is finished.
                continue;
            };
            match entry.first.cmp(&(head.last + 1)) {
                // It has been packed since.
                Ordering::Less => {}
                Ordering::Equal => {
                    head.last = entry.last();
                    self.add(segment, run, &entry.encode_to_vec());
                }
                Ordering::Greater => return Err(damaged()),
            }
        }
        Ok(())
    }

    /// The entries that follow a run's journal.
    pub fn of(&self, run: RunId) -> &[u8] {
        self.runs.get(&run).map_or(&[], |it| &it.entries)
    }

    pub fn add(&mut self, segment: u64, run: RunId, entry: &[u8]) {
        let gathered = self.runs.entry(run).or_insert_with(|| {
            self.beginnings.push_back((segment, run));
            Gathered {
                entries: Vec::new(),
                since: segment,
            }
        });
        put_entry(&mut gathered.entries, entry);
    }

    pub fn note_packed(&mut self, run: RunId) {
        self.runs.remove(&run);
    }

    /// The oldest segment that is still needed, and a run that needs it.
    pub fn oldest(&mut self) -> Option<(u64, RunId)> {
        let is_packed = |(segment, run): &mut (u64, RunId)| {
            self.runs.get(run).is_none_or(|it| it.since != *segment)
        };
        while self.beginnings.pop_front_if(is_packed).is_some() {}
        self.beginnings.front().copied()
    }
}
