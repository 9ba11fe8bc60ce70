//! What each write does to the key space.

use std::{collections::BTreeSet, mem, sync::Arc};

use super::{
    heads::Head,
    keys::{self, Key},
    values::{Edit, Staged},
    write_buffer::{PACK_SIZE, put_entry},
    writer::Transaction,
};
use crate::{
    run::{
        Record, RunId, Total,
        journal::EncodedEntry,
        session::{Session, Turn},
    },
    store::{Blob, Claimed, Effect, Removal, Result, SessionClaim, StoreError},
};

/// A [`Commit`](crate::store::Commit), with its large blobs already on disk.
pub struct Prepared {
    pub run: RunId,
    pub epoch: u64,
    pub record: Option<Box<Record>>,
    pub entries: Arc<[EncodedEntry]>,
    pub blobs: Vec<(Blob, Staged)>,
    pub session: Option<Box<(Session, Vec<Turn>)>>,
    pub effects: Vec<Effect>,
    pub total: Option<Box<Total>>,
}

impl Transaction<'_> {
    pub fn insert(
        &mut self,
        record: &Record,
        request: Staged,
        session: Option<SessionClaim>,
    ) -> Result<()> {
        let view = self.edit.view;
        if !record.request_id.is_empty()
            && view
                .run_by_request(&record.tenant, &record.request_id)?
                .is_some()
        {
            return Err(StoreError::Conflict);
        }
        if let Some(SessionClaim { expected, claimed }) = session {
            if view.session(&claimed.tenant, &claimed.id)? != expected {
                return Err(StoreError::Conflict);
            }
            self.edit.put_session(&claimed)?;
        }
        if !record.request_id.is_empty() {
            self.edit.add(
                keys::request_id(&record.tenant, &record.request_id),
                &record.id.0,
            );
        }
        self.edit
            .add_blob(keys::blob(Blob::Request(record.id)), request);
        self.edit.put_record(record)?;
        self.set_head(
            record.id,
            Some(Head {
                epoch: record.epoch,
                last: 0,
                sealed: false,
            }),
        );
        Ok(())
    }

    pub fn commit(&mut self, commit: Prepared) -> Result<()> {
        let owned = self
            .head(commit.run)
            .filter(|head| head.epoch == commit.epoch);
        let mut head = owned.ok_or(StoreError::Fenced)?;
        let last_before = head.last;
        for entry in &*commit.entries {
            if head.sealed || entry.first != head.last + 1 {
                return Err(StoreError::Fenced);
            }
            (head.last, head.sealed) = (entry.last, entry.settles);
        }
        let is_ending = head.sealed || commit.record.as_deref().is_some_and(Record::is_settled);
        let room = PACK_SIZE.saturating_sub(self.edit.view.buffer.of(commit.run).len());
        let size: usize = commit.entries.iter().map(|it| it.bytes().len()).sum();
        if is_ending || (size >= room && size > 0) {
            self.edit.pack(commit.run, last_before, &commit.entries);
        } else {
            self.edit.changes.logged = Some((commit.run, commit.entries));
        }
        self.edit.add_blobs(commit.blobs);
        if let Some((session, turns)) = commit.session.as_deref() {
            self.edit.put_session(session)?;
            turns.iter().try_for_each(|turn| self.edit.put_turn(turn))?;
        }
        (commit.effects.iter()).try_for_each(|it| self.edit.put_effect(it))?;
        if let Some(total) = commit.total {
            self.edit.add_to_total(*total)?;
        }
        if let Some(record) = &commit.record {
            self.edit.put_record(record)?;
        }
        let finished = commit.record.is_some_and(|record| record.is_finished());
        self.set_head(commit.run, (!finished).then_some(head));
        Ok(())
    }

    pub fn claim(&mut self, run: RunId) -> Result<Option<Claimed>> {
        let (Some(head), Some(mut record)) = (self.head(run), self.edit.view.record(run)?) else {
            return Ok(None);
        };
        record.epoch += 1;
        self.edit.put_record(&record)?;
        self.set_head(
            run,
            Some(Head {
                epoch: record.epoch,
                ..head
            }),
        );
        Ok(Some(Claimed {
            record,
            end: head.last,
        }))
    }

    /// Returns the prefixes that are left to be purged.
    pub fn delete(&mut self, run: RunId, removal: Removal) -> Result<Vec<Key>> {
        let Some(record) = self.edit.view.record(run)? else {
            return Ok(Vec::new());
        };
        if !record.is_settled() {
            return Err(StoreError::Conflict);
        }
        let request_id = keys::request_id(&record.tenant, &record.request_id);
        for key in markers(&record).into_iter().chain([
            keys::record(run),
            request_id,
            keys::delivery(&record),
        ]) {
            self.edit.remove(key)?;
        }
        self.set_head(run, None);

        let mut trash = self.edit.release_turns(&record, removal)?;
        trash.push(self.edit.discard(keys::contents(run)));
        Ok(trash)
    }

    /// Packs what a run has buffered so far, so that it no longer needs the log.
    pub fn pack_early(&mut self, run: RunId) -> Result<()> {
        let head = self.head(run).ok_or(StoreError::Damaged("log"))?;
        self.edit.pack(run, head.last, &[]);
        Ok(())
    }

    /// Removes some of what is under a discarded prefix, and says whether that was all.
    pub fn purge(&mut self, prefix: &[u8], limit: usize) -> Result<bool> {
        let done = self.edit.purge(prefix, limit)?;
        if done {
            self.edit.remove(keys::trash(prefix))?;
        }
        Ok(done)
    }
}

impl Edit<'_> {
    /// Adds to a run's journal its buffered entries, which end at `last`, and then `entries`.
    fn pack(&mut self, run: RunId, mut last: u64, entries: &[EncodedEntry]) {
        let mut pack = self.view.buffer.of(run).to_vec();
        for entry in entries {
            if pack.len() >= PACK_SIZE {
                self.add(keys::entries(run, last), &mem::take(&mut pack));
            }
            put_entry(&mut pack, entry.bytes());
            last = entry.last;
        }
        if !pack.is_empty() {
            self.add(keys::entries(run, last), &pack);
        }
        self.changes.packed.push(run);
    }

    pub fn add_blobs(&mut self, blobs: Vec<(Blob, Staged)>) {
        for (blob, staged) in blobs {
            self.add_blob(keys::blob(blob), staged);
        }
    }

    fn put_record(&mut self, record: &Record) -> Result<()> {
        let before = self
            .view
            .record(record.id)?
            .as_ref()
            .map(markers)
            .unwrap_or_default();
        self.replace_markers(&before, &markers(record))?;
        self.put_json(keys::record(record.id), record)
    }

    pub fn replace_markers(&mut self, before: &BTreeSet<Key>, after: &BTreeSet<Key>) -> Result<()> {
        for key in after.difference(before) {
            self.add(key.clone(), &[]);
        }
        (before.difference(after)).try_for_each(|key| self.remove(key.clone()))
    }

    /// Marks a prefix for removal in steps, since one batch of that size would stall every run.
    pub fn discard(&mut self, prefix: Key) -> Key {
        self.add(keys::trash(&prefix), &[]);
        prefix
    }
}

/// The empty keys by which a run is found.
fn markers(record: &Record) -> BTreeSet<Key> {
    let indexes = keys::indexes(&record.into()).into_iter();
    indexes
        .map(|index| keys::under(&index, record.id.0))
        .chain((record.parent).map(|it| keys::under(&keys::children(it), record.id.0)))
        .chain((!record.is_finished()).then(|| keys::unfinished(record.id)))
        .chain(
            record
                .settlement()
                .map(|settlement| keys::expiry(settlement.expiry, record.id)),
        )
        .collect()
}
