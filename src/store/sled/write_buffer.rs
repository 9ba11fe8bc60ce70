//! Where a live run's newest entries wait until there are enough to be worth a key.
//!
//! A run commits one small entry at a time, and a key for each would cost a quarter of the
//! throughput. So small entries go only to the [log](super::log), and stay in memory for
//! readers. They are packed into the run's journal when they fill a value, when the run settles, or
//! when they alone keep the log long.

use std::{
    cmp::Ordering,
    collections::{HashMap, VecDeque},
};

use bytes::Buf;
use prost::encoding::{decode_varint, encode_varint};

use super::{heads::Heads, log::damaged};
use crate::{
    run::{RunId, journal::EncodedEntry},
    store::{Result, StoreError},
};

/// Entries are packed at this size, so that they mostly fit one unsplit value.
pub const PACK_SIZE: usize = 3_800;

#[derive(Default)]
pub struct WriteBuffer {
    runs: HashMap<RunId, Buffered>,
    /// Each time that a run began to buffer entries, with the segment, oldest first.
    beginnings: VecDeque<(u64, RunId)>,
}

struct Buffered {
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

/// Takes the next entry off the front of a pack or of a frame.
pub fn take_entry(bytes: &mut &[u8]) -> Result<EncodedEntry> {
    let len = decode_varint(bytes)
        .ok()
        .and_then(|len| usize::try_from(len).ok());
    let entry = len.and_then(|len| bytes.split_off(..len));
    Ok(EncodedEntry::from_stored(
        entry.ok_or(StoreError::Damaged("journal entry"))?,
    )?)
}

impl WriteBuffer {
    /// Takes the entries of a frame that continue their journals, and moves `heads` past them.
    pub fn recover(&mut self, segment: u64, mut entries: &[u8], heads: &mut Heads) -> Result<()> {
        while !entries.is_empty() {
            let run = RunId(entries.try_get_u128().map_err(|_| damaged())?.to_be_bytes());
            let entry = take_entry(&mut entries).map_err(|_| damaged())?;
            let Some(head) = heads.get_mut(&run) else {
                // The run is finished.
                continue;
            };
            match entry.first.cmp(&(head.last + 1)) {
                // It has been packed since.
                Ordering::Less => {}
                Ordering::Equal => {
                    head.last = entry.last;
                    self.add(segment, run, entry.bytes());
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
        let buffered = self.runs.entry(run).or_insert_with(|| {
            self.beginnings.push_back((segment, run));
            Buffered {
                entries: Vec::new(),
                since: segment,
            }
        });
        put_entry(&mut buffered.entries, entry);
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
