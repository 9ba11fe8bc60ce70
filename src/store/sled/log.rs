//! Where a live run's newest entries wait until there are enough to be worth a key.
//!
//! A run commits one small entry at a time, and a key for each would cost several times all the
//! other work on it. So the small entries of a group share one record of the log, and stay in
//! memory for readers. They are packed into the run's journal when they fill a value, when the run
//! settles, or when they alone keep the log long. Only recovery reads the log.

use std::{collections::VecDeque, mem};

use bytes::Buf;
use prost::{Message, encoding::encode_varint};
use rustc_hash::FxHashMap;

use super::{keys, values::View, writer::Heads};
use crate::{
    run::{Entry, RunId},
    store::{Result, StoreError},
};

/// Entries are packed at this size, so that they mostly fit one unsplit value.
pub const PACK_SIZE: usize = 3_800;
/// Past this, slow runs are packed early. It bounds the time that recovery takes.
const MAX_SIZE: usize = 16 << 20;

#[derive(Default)]
pub struct Log {
    unpacked: FxHashMap<RunId, Unpacked>,
    records: VecDeque<Record>,
    /// The bytes in `records`.
    size: usize,
    /// The record that the present group writes, and its bytes: a run id before each entry.
    open: (Record, Vec<u8>),
}

struct Unpacked {
    /// Each with its length before it, as in a journal's value.
    entries: Vec<u8>,
    /// The record that has the first of them.
    since: u64,
}

#[derive(Default)]
struct Record {
    number: u64,
    size: usize,
    /// The runs that began to gather entries here. Each holds it in the log until it is packed.
    holders: Vec<RunId>,
}

/// Adds an encoded entry, after its length, to a pack or to a record of the log.
pub fn put_entry(bytes: &mut Vec<u8>, entry: &[u8]) {
    encode_varint(entry.len() as u64, bytes);
    bytes.extend_from_slice(entry);
}

impl Log {
    /// Reads the log of a store that is being opened, and moves `heads` to its end.
    pub fn recover(view: View, heads: &mut Heads) -> Result<Self> {
        let damaged = || StoreError::Damaged("log");
        let mut log = Self::default();
        for pair in view.pairs(keys::LOG, keys::LOG.to_vec()) {
            let (key, value) = pair?;
            log.open.0.number = u64::from_be_bytes(*key.last_chunk().ok_or_else(damaged)?);
            let mut rest = &value[..];
            while !rest.is_empty() {
                let run = RunId(rest.try_get_u128().map_err(|_| damaged())?.to_be_bytes());
                let entry = Entry::decode_length_delimited(&mut rest).map_err(|_| damaged())?;
                // Any other has been packed since.
                if let Some(head) = heads.get_mut(&run)
                    && entry.first == head.last + 1
                {
                    head.last = entry.last();
                    log.add(run, &entry.encode_to_vec());
                }
            }
            log.close(value.len());
        }
        Ok(log)
    }

    /// The entries that follow a run's journal.
    pub fn unpacked(&self, run: RunId) -> &[u8] {
        self.unpacked.get(&run).map_or(&[], |it| &it.entries)
    }

    pub fn add(&mut self, run: RunId, entry: &[u8]) {
        let (record, bytes) = &mut self.open;
        bytes.extend_from_slice(&run.0);
        put_entry(bytes, entry);
        let unpacked = self.unpacked.entry(run).or_insert_with(|| {
            record.holders.push(run);
            Unpacked {
                entries: Vec::new(),
                since: record.number,
            }
        });
        put_entry(&mut unpacked.entries, entry);
    }

    pub fn note_packed(&mut self, run: RunId) {
        self.unpacked.remove(&run);
    }

    /// The number and bytes of the present group's record, if it has one.
    pub fn take_record(&mut self) -> Option<(u64, Vec<u8>)> {
        let (number, size) = (self.open.0.number, self.open.1.len());
        (size > 0).then(|| (number, self.close(size)))
    }

    fn close(&mut self, size: usize) -> Vec<u8> {
        let next = Record {
            number: self.open.0.number + 1,
            ..Record::default()
        };
        let (record, bytes) = mem::replace(&mut self.open, (next, Vec::with_capacity(size)));
        self.records.push_back(Record { size, ..record });
        self.size += size;
        bytes
    }

    /// The oldest record, if it should go, with the runs that have to be packed for that.
    pub fn surplus(&self) -> Option<(u64, Vec<RunId>)> {
        let Record {
            number, holders, ..
        } = self.records.front()?;
        let holds = |run: &RunId| self.unpacked.get(run).is_some_and(|it| it.since == *number);
        let holders: Vec<_> = holders.iter().copied().filter(holds).collect();
        (holders.is_empty() || self.size > MAX_SIZE).then_some((*number, holders))
    }

    pub fn note_trimmed(&mut self) {
        self.size -= self.records.pop_front().map_or(0, |record| record.size);
    }
}
