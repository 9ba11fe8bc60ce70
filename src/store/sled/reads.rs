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

/// How many seeks a listing makes before it lets the writer in. It is more than a filter has conditions.
const SEEKS: usize = 500;

/// A search for the newest runs that match a filter.
pub struct Listing {
    indexes: Vec<Key>,
    /// The newest id that is not yet ruled out, until the search is over.
    candidate: Option<RunId>,
    oldest: RunId,
    limit: usize,
    pub records: Vec<Record>,
}

impl Listing {
    pub fn new(filter: &Filter, before: Option<RunId>, limit: usize) -> Self {
        let ids = filter.ids(before);
        Self {
            indexes: keys::indexes(filter),
            candidate: just_before(ids.end).filter(|_| limit > 0),
            oldest: ids.start,
            limit,
            records: Vec::new(),
        }
    }

    pub fn is_over(&self) -> bool {
        self.candidate.is_none()
    }
}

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

    /// Takes a listing some steps further, in a leapfrog join: each index in turn moves the
    /// candidate back to its own newest run that is no newer, until all agree.
    pub fn continue_listing(&self, listing: &mut Listing) -> Result<()> {
        let mut agreeing = 0;
        for index in listing.indexes.iter().cycle().take(SEEKS) {
            let Some(candidate) = listing.candidate else {
                break;
            };
            let older = self
                .tree
                .range(index.clone()..=keys::under(index, candidate.0));
            let found = older.keys().next_back().transpose()?;
            let found = found.map(|key| run_id(&key)).transpose()?;
            listing.candidate = found.filter(|it| *it >= listing.oldest);
            agreeing = if listing.candidate == Some(candidate) {
                agreeing + 1
            } else {
                1
            };
            if let Some(run) = listing
                .candidate
                .filter(|_| agreeing == listing.indexes.len())
            {
                listing.records.extend(self.record(run)?);
                let is_full = listing.records.len() >= listing.limit;
                (listing.candidate, agreeing) = (just_before(run).filter(|_| !is_full), 0);
            }
        }
        Ok(())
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

fn just_before(run: RunId) -> Option<RunId> {
    let id = u128::from_be_bytes(run.0).checked_sub(1)?;
    Some(RunId(id.to_be_bytes()))
}

fn run_id(bytes: &[u8]) -> Result<RunId> {
    Ok(RunId(keys::last_id(bytes)?))
}
