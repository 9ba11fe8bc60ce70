//! Committing, for many runs in one statement.

use std::{
    collections::HashSet,
    sync::atomic::{AtomicI64, Ordering},
};

use bytes::Bytes;
use parking_lot::Mutex;
use sqlx::query;

use super::{
    batch::{Batcher, Rows, Statement},
    database::Pool,
    rows::{self, Id, bigint},
};
use crate::{
    run::{EncodedEntries, EncodedEntry, Generation, Record, RunId},
    store::{Commit, Filter, Result, StoreError, Term},
};

pub struct Appender {
    pool: Pool,
    batcher: Batcher<Append>,
    /// The runs whose last commit failed in a way that leaves open whether it was applied.
    in_doubt: Mutex<HashSet<RunId>>,
}

impl Appender {
    pub fn new(pool: Pool) -> Self {
        let append = Append {
            pool: pool.clone(),
            next_batch: AtomicI64::new(1),
        };
        Self {
            pool,
            batcher: Batcher::new(append),
            in_doubt: Mutex::default(),
        }
    }

    pub async fn commit(&self, commit: &Commit) -> Result<()> {
        match self.attempt(commit).await {
            Ok(is_applied) => {
                self.in_doubt.lock().remove(&commit.run);
                is_applied.then_some(()).ok_or(StoreError::Fenced)
            }
            Err(error) => {
                self.in_doubt.lock().insert(commit.run);
                Err(error)
            }
        }
    }

    async fn attempt(&self, commit: &Commit) -> Result<bool> {
        let prepared = Prepared::new(commit)?;
        let size = prepared.size();
        let is_accepted = self.batcher.write(prepared, size).await?;
        if is_accepted || !self.in_doubt.lock().contains(&commit.run) {
            return Ok(is_accepted);
        }
        self.is_stored(commit).await
    }

    /// Entries carry their owner's mark, and records its epoch, so no one else's write can match.
    async fn is_stored(&self, commit: &Commit) -> Result<bool> {
        let question = match commit.entries.last() {
            Some(entry) => query("SELECT body = $3 FROM entries WHERE run = $1 AND last = $2")
                .bind(commit.run.0)
                .bind(bigint(entry.last))
                .bind(entry.bytes()),
            None => query("SELECT record = $2 FROM runs WHERE id = $1")
                .bind(commit.run.0)
                .bind(rows::to_json(&commit.record)?),
        };
        self.pool.ask(question).await
    }
}

struct Append {
    pool: Pool,
    /// Turns away a statement that was given up on, should it arrive after its repeat.
    next_batch: AtomicI64,
}

impl Statement for Append {
    type Write = Prepared;
    /// Whether the commit was applied.
    type Outcome = bool;

    const MOST: usize = 1_000;

    async fn run(&self, commits: &[Prepared]) -> Result<Vec<bool>> {
        let heads = Rows::new(commits, |commit| [commit]);
        let entries = Rows::new(commits, |commit| &commit.entries);
        let blobs = Rows::new(commits, |commit| &commit.blobs);
        let records = Rows::new(commits, |commit| &commit.record);
        let terms = Rows::new(commits, |commit| &commit.terms);
        let sessions = Rows::new(commits, |commit| &commit.session);
        let statement = query(include_str!("append.sql"))
            .bind(self.next_batch.fetch_add(1, Ordering::Relaxed))
            .bind(&heads.numbers)
            .bind(heads.column(|commit| commit.run))
            .bind(heads.column(|commit| commit.epoch))
            .bind(heads.column(|commit| commit.after))
            .bind(heads.column(|commit| commit.entries.last().map(|entry| bigint(entry.last))))
            .bind(heads.column(|commit| commit.seals))
            .bind(heads.column(|commit| commit.finishes))
            .bind(&entries.numbers)
            .bind(entries.column(|entry| bigint(entry.last)))
            .bind(entries.column(|entry| bigint(entry.weight())))
            .bind(entries.column(EncodedEntry::bytes))
            .bind(&blobs.numbers)
            .bind(blobs.column(|((holder, _, _), _)| *holder))
            .bind(blobs.column(|((_, place, _), _)| *place))
            .bind(blobs.column(|((_, _, part), _)| *part))
            .bind(blobs.column(|(_, data)| &data[..]))
            .bind(&records.numbers)
            .bind(records.column(|record| record.expiry))
            .bind(records.column(|record| record.is_generating))
            .bind(records.column(|record| record.json.as_str()))
            .bind(&terms.numbers)
            .bind(terms.column(|term| *term))
            .bind(&sessions.numbers)
            .bind(sessions.column(String::as_str));
        let accepted: HashSet<(i32,)> = self.pool.all(statement).await?.into_iter().collect();
        Ok(heads
            .numbers
            .iter()
            .map(|&number| accepted.contains(&(number,)))
            .collect())
    }
}

/// A [`Commit`] in the form of its rows.
struct Prepared {
    run: Id,
    epoch: i64,
    /// Where the journal has to end, if the commit adds to it.
    after: Option<i64>,
    seals: bool,
    finishes: bool,
    entries: EncodedEntries,
    blobs: Vec<((Id, i64, i64), Bytes)>,
    record: Option<PreparedRecord>,
    terms: Vec<Term>,
    session: Option<String>,
}

struct PreparedRecord {
    expiry: Option<i64>,
    is_generating: bool,
    json: String,
}

impl Prepared {
    fn new(commit: &Commit) -> Result<Self> {
        let (entries, record) = (&commit.entries, commit.record.as_deref());
        let continues = |[a, b]: &[EncodedEntry; 2]| !a.settles && b.first == a.last + 1;
        if !entries.array_windows().all(continues) {
            return Err(StoreError::Fenced);
        }
        let prepare_record = |record: &Record| {
            rows::to_json(record).map(|json| PreparedRecord {
                expiry: rows::expiry(record),
                is_generating: record.generation != Generation::None,
                json,
            })
        };
        let blobs = commit.blobs();
        let session = commit.session.as_ref();
        Ok(Self {
            run: commit.run.0,
            epoch: bigint(commit.epoch),
            after: entries.first().map(|entry| bigint(entry.first) - 1),
            seals: commit.settles(),
            finishes: record.is_some_and(Record::is_finished),
            entries: entries.clone(),
            blobs: (blobs.map(|(blob, data)| (rows::blob_key(blob), data.clone()))).collect(),
            record: record.map(prepare_record).transpose()?,
            terms: record.map_or_else(Vec::new, |record| Filter::from(record).terms()),
            session: session.map(|it| rows::session(&it.session)).transpose()?,
        })
    }

    fn size(&self) -> usize {
        let entries = self.entries.iter().map(|entry| entry.bytes().len());
        let blobs = self.blobs.iter().map(|(_, data)| data.len());
        entries.chain(blobs).sum()
    }
}
