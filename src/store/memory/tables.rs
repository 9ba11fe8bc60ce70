//! What a database in memory holds, and what each operation does to that.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use bytes::Bytes;
use tokio::time::Instant;

use crate::{
    run::{
        Admission, Filter, Generation, Keep, Record, RunId, Total,
        journal::EncodedEntry,
        session::{NewTurn, Session, Turn, TurnId},
    },
    store::{
        Blob, Claimed, Commit, Effect, EffectId, NewRun, Place, Removal, Result, SessionChange,
        SessionClaim, Slice, StoreError, terms::terms, writes::items_of,
    },
};

pub type ReplicaId = usize;

#[derive(Default)]
pub struct Tables {
    pub records: BTreeMap<RunId, Record>,
    pub heads: BTreeMap<RunId, Head>,
    pub admission: Admission,
    pub effects: BTreeMap<EffectId, Effect>,
    pub totals: BTreeMap<Place, Total>,
    pub blobs: BTreeMap<Blob, Bytes>,
    pub sessions: BTreeMap<(String, String), Session>,
    pub turns: BTreeMap<TurnId, Turn>,
    pub turns_to_check: BTreeSet<TurnId>,
    /// The number of each undelivered run's last recipient, and the replica where that lasts.
    pub deliveries: BTreeMap<RunId, (i32, Option<ReplicaId>)>,
    pub lease_ends: BTreeMap<ReplicaId, Instant>,
    journals: BTreeMap<RunId, Vec<EncodedEntry>>,
    replicas_so_far: usize,
    pub departed: BTreeSet<ReplicaId>,
}

/// What is kept about a run until it is finished.
pub struct Head {
    pub owner: Option<ReplicaId>,
    pub has_slot: bool,
    pub cancel: Option<Keep>,
}

impl Tables {
    pub fn add_replica(&mut self, replaces_others: bool) -> ReplicaId {
        if replaces_others {
            self.heads.values_mut().for_each(|head| head.owner = None);
            self.deliveries.values_mut().for_each(|(_, at)| *at = None);
        }
        self.replicas_so_far += 1;
        self.replicas_so_far
    }

    /// Renews one lease, and ends those that have run out.
    pub fn renew_lease(&mut self, replica: ReplicaId, lease: Duration) {
        let now = Instant::now();
        if !self.departed.contains(&replica) {
            self.lease_ends.insert(replica, now + lease);
        }
        self.lease_ends.retain(|_, end| *end > now);
        for head in self.heads.values_mut() {
            head.owner = head.owner.filter(|it| self.lease_ends.contains_key(it));
        }
        for (_, at) in self.deliveries.values_mut() {
            *at = at.filter(|it| self.lease_ends.contains_key(it));
        }
    }

    pub fn insert(&mut self, run: NewRun, owner: ReplicaId, has_slot: bool) -> Result<()> {
        let NewRun {
            record,
            request,
            session,
            is_undelivered,
        } = run;
        if self
            .by_request(&record.tenant, &record.request_id)
            .is_some()
        {
            return Err(StoreError::Conflict);
        }
        if let Some(SessionClaim { expected, claimed }) = session {
            if self.session(&claimed.tenant, &claimed.id) != expected.as_ref() {
                return Err(StoreError::Conflict);
            }
            self.put_session(claimed);
        }
        let has_slot = has_slot || record.generation != Generation::None;
        self.admission.enter(&record, has_slot);
        let head = Head {
            owner: Some(owner),
            has_slot,
            cancel: None,
        };
        self.heads.insert(record.id, head);
        if is_undelivered {
            self.deliveries.insert(record.id, (0, Some(owner)));
        }
        self.blobs.insert(Blob::Request(record.id), request);
        self.records.insert(record.id, record);
        Ok(())
    }

    pub fn commit(&mut self, commit: &Commit) -> Result<()> {
        let run = commit.run;
        if !self.accepts(commit) {
            return self
                .has_applied(commit)
                .then_some(())
                .ok_or(StoreError::Fenced);
        }
        self.journals
            .entry(run)
            .or_default()
            .extend_from_slice(&commit.entries);
        self.put_blobs(commit.blobs());
        self.put_effects(&commit.effects);
        if let Some(total) = commit.total.as_deref() {
            (self.totals.entry((&total.bucket).into()))
                .and_modify(|stored| stored.counts += total.counts)
                .or_insert_with(|| total.clone());
        }
        if let Some(change) = &commit.session {
            self.change_session(change);
        }
        if let Some(record) = &commit.record {
            self.records.insert(run, Record::clone(record));
            if record.is_finished() {
                self.heads.remove(&run);
                self.admission.leave(run);
            }
        }
        Ok(())
    }

    fn accepts(&self, commit: &Commit) -> bool {
        let run = commit.run;
        let is_owned = self
            .records
            .get(&run)
            .is_some_and(|it| it.epoch == commit.epoch);
        let mut end = (self.journal_end(run), self.is_sealed(run));
        let continues = |entry: &EncodedEntry| {
            std::mem::replace(&mut end, (entry.last, entry.settles)) == (entry.first - 1, false)
        };
        is_owned && self.heads.contains_key(&run) && commit.entries.iter().all(continues)
    }

    /// Whether this is the repeat of a commit whose answer was lost.
    fn has_applied(&self, commit: &Commit) -> bool {
        match commit.entries.last() {
            Some(entry) => self.journal(commit.run).contains(entry),
            None => {
                commit.record.is_some() && self.records.get(&commit.run) == commit.record.as_deref()
            }
        }
    }

    pub fn claim(&mut self, owner: ReplicaId) -> Vec<Claimed> {
        let mut records = Vec::new();
        for (run, head) in &mut self.heads {
            if let (None, Some(record)) = (head.owner, self.records.get_mut(run)) {
                head.owner = Some(owner);
                record.epoch += 1;
                records.push(record.clone());
            }
        }
        let claimed = |record: Record| Claimed {
            end: self.journal_end(record.id),
            record,
        };
        records.into_iter().map(claimed).collect()
    }

    pub fn by_request(&self, tenant: &str, request_id: &str) -> Option<&Record> {
        let mut records = self.records.values().filter(|_| !request_id.is_empty());
        records.find(|it| it.tenant == tenant && it.request_id == request_id)
    }

    fn journal(&self, run: RunId) -> &[EncodedEntry] {
        self.journals.get(&run).map_or(&[], Vec::as_slice)
    }

    pub fn journal_end(&self, run: RunId) -> u64 {
        self.journal(run).last().map_or(0, |entry| entry.last)
    }

    pub fn is_sealed(&self, run: RunId) -> bool {
        self.records.get(&run).is_none_or(Record::is_settled)
    }

    pub fn entries(&self, run: RunId, after: u64, weight: usize) -> Vec<EncodedEntry> {
        let (mut page, mut total) = (Vec::new(), 0);
        for entry in self.journal(run).iter().filter(|entry| entry.last > after) {
            page.push(entry.clone());
            total += entry.weight();
            if total >= weight {
                break;
            }
        }
        page
    }

    pub fn put_effects(&mut self, effects: &[Effect]) {
        (self.effects).extend(effects.iter().map(|it| (it.id(), it.clone())));
    }

    fn put_blobs<'a>(&mut self, blobs: impl Iterator<Item = (Blob, &'a Bytes)>) {
        self.blobs
            .extend(blobs.map(|(blob, data)| (blob, data.clone())));
    }

    pub fn slice(&self, blob: Blob, offset: u64, len: usize) -> Option<Slice> {
        let whole = self.blobs.get(&blob)?;
        let start = offset.min(whole.len() as u64) as usize;
        Some(Slice {
            data: whole.slice(start..start.saturating_add(len).min(whole.len())),
            size: whole.len() as u64,
        })
    }

    pub fn list(&self, filter: &Filter, before: Option<RunId>, limit: usize) -> Vec<Record> {
        let wanted = terms(filter);
        let matches = |record: &&Record| {
            let own = terms(&Filter::from(*record));
            filter.ids(before).contains(&record.id)
                && wanted.iter().all(|it| own.contains(it))
                && (!filter.is_unanswered
                    || (self.sessions.values()).any(|it| it.waiting_run() == Some(record.id)))
        };
        self.records
            .values()
            .rev()
            .filter(matches)
            .take(limit)
            .cloned()
            .collect()
    }

    pub fn delete(&mut self, run: RunId, removal: Removal) -> Result<()> {
        if !self.is_sealed(run) {
            return Err(StoreError::Conflict);
        }
        let Some(record) = self.records.remove(&run) else {
            return Ok(());
        };
        self.heads.remove(&run);
        self.admission.leave(run);
        self.journals.remove(&run);
        self.deliveries.remove(&run);
        self.blobs.retain(|blob, _| match blob {
            Blob::Request(holder) => *holder != run,
            Blob::Output(id) => id.update.run != run,
            Blob::History(..) => true,
        });

        let key = (record.tenant, record.session_id);
        if self
            .sessions
            .get(&key)
            .is_some_and(|it| it.made_for == Some(run))
            && let Some(session) = self.sessions.remove(&key)
        {
            self.erase_turn(session.released_turn_id());
        }
        let own = TurnId::of(run);
        let is_in_session = (self.turns.get(&own))
            .is_some_and(|turn| self.session(&turn.tenant, &turn.session_id).is_some());
        if removal == Removal::Deletion && !is_in_session {
            self.erase_turn(own);
        }
        self.turns_to_check
            .extend(record.parent.into_iter().chain([own]));
        Ok(())
    }

    pub fn session(&self, tenant: &str, id: &str) -> Option<&Session> {
        self.sessions.get(&(tenant.to_owned(), id.to_owned()))
    }

    fn put_session(&mut self, session: Session) {
        self.sessions
            .insert((session.tenant.clone(), session.id.clone()), session);
    }

    pub fn change_session(&mut self, change: &SessionChange) {
        self.put_session(change.session.clone());
        change.turns.iter().for_each(|turn| self.put_turn(turn));
        (self.blobs).extend(change.removed.map(|item| (item, Bytes::new())));
    }

    pub fn put_turn(&mut self, new: &NewTurn) {
        self.put_blobs(items_of(new));
        self.turns.insert(new.turn.id, new.turn.clone());
    }

    pub fn erase_turn(&mut self, id: TurnId) {
        let parent = self.turns.remove(&id).and_then(|turn| turn.parent);
        self.turns_to_check.extend(parent);
        (self.blobs).retain(|blob, _| !matches!(blob, Blob::History(turn, _) if *turn == id));
    }
}
