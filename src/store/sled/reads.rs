//! How each read finds its answer in the key space.

use std::iter::once_with;

use super::{
    keys::{self, Key},
    values::View,
    write_buffer::take_entry,
};
use crate::{
    run::{Filter, Record, RunId, journal::EncodedEntry, session::Session},
    store::{Result, StoreError},
    time::Timestamp,
};

impl View<'_> {
    pub fn record(&self, run: RunId) -> Result<Option<Record>> {
        self.get_json(&keys::record(run), "run")
    }

    pub fn session(&self, tenant: &str, id: &str) -> Result<Option<Session>> {
        self.get_json(&keys::session(tenant, id), "session")
    }

    pub fn run_by_request(&self, tenant: &str, request_id: &str) -> Result<Option<Record>> {
        match self.get(&keys::request_id(tenant, request_id))? {
            Some(id) => self.record(run_id(&id)?),
            None => Ok(None),
        }
    }

    pub fn entries(&self, run: RunId, after: u64, weight: usize) -> Result<Vec<EncodedEntry>> {
        let (journal, start) = (keys::journal(run), after.saturating_add(1));
        let packs = self.scan(&journal, keys::entries(run, start));
        let (mut entries, mut total) = (Vec::new(), 0);
        for pack in packs.chain(once_with(|| Ok(self.buffer.of(run).to_vec()))) {
            let mut rest = &pack?[..];
            while !rest.is_empty() {
                let entry = take_entry(&mut rest)?;
                if entry.last > after {
                    total += entry.weight();
                    entries.push(entry);
                    if total >= weight {
                        return Ok(entries);
                    }
                }
            }
        }
        Ok(entries)
    }

    /// The sequence of a run's last packed update.
    pub fn last_sequence(&self, run: RunId) -> Result<u64> {
        let prefix = keys::journal(run);
        let Some(key) = self
            .tree
            .scan_prefix(&prefix)
            .keys()
            .next_back()
            .transpose()?
        else {
            return Ok(0);
        };
        let sequence = key[prefix.len()..]
            .first_chunk()
            .ok_or(StoreError::Damaged("journal key"))?;
        Ok(u64::from_be_bytes(*sequence))
    }

    pub fn list(
        &self,
        filter: &Filter,
        mut before: Option<RunId>,
        limit: usize,
    ) -> Result<Vec<Record>> {
        let indexes = keys::indexes(filter);
        let mut records = Vec::new();
        while records.len() < limit
            && let Some(run) = self.newest_in_all(&indexes, before)?
        {
            records.extend(self.record(run)?);
            before = Some(run);
        }
        Ok(records)
    }

    /// A leapfrog join: each index in turn moves the candidate back to its own newest run that is
    /// no newer, until all agree.
    fn newest_in_all(&self, indexes: &[Key], before: Option<RunId>) -> Result<Option<RunId>> {
        let newest = before.map_or(Some(u128::MAX), |run| {
            u128::from_be_bytes(run.0).checked_sub(1)
        });
        let Some(mut candidate) = newest.map(|id| RunId(id.to_be_bytes())) else {
            return Ok(None);
        };
        let mut agreeing = 0;
        for index in indexes.iter().cycle() {
            if agreeing == indexes.len() {
                break;
            }
            let mut older = self
                .tree
                .range(index.clone()..=keys::under(index, candidate.0))
                .keys();
            let Some(key) = older.next_back().transpose()? else {
                return Ok(None);
            };
            let found = run_id(&key)?;
            agreeing = if found == candidate { agreeing + 1 } else { 1 };
            candidate = found;
        }
        Ok(Some(candidate))
    }

    pub fn expired(&self, now: Timestamp, limit: usize) -> Result<Vec<RunId>> {
        let due = keys::EXPIRY.to_vec()..=keys::expiry(now, RunId([0xff; 16]));
        self.tree
            .range(due)
            .keys()
            .take(limit)
            .map(|key| run_id(&key?))
            .collect()
    }

    pub fn unfinished(&self) -> Result<Vec<RunId>> {
        self.tree
            .scan_prefix(keys::UNFINISHED)
            .keys()
            .map(|key| run_id(&key?))
            .collect()
    }

    /// The prefixes that were discarded and are not yet purged.
    pub fn trash(&self) -> Result<Vec<Key>> {
        let markers = self.tree.scan_prefix(keys::TRASH).keys();
        markers
            .map(|key| Ok(key?[keys::TRASH.len()..].to_vec()))
            .collect()
    }
}

fn run_id(bytes: &[u8]) -> Result<RunId> {
    Ok(RunId(keys::last_id(bytes)?))
}
