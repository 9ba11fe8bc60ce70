//! Committing, for many runs in one statement.

use std::{
    collections::HashSet,
    sync::atomic::{AtomicI64, Ordering},
};

use bytes::Bytes;
use parking_lot::Mutex;
use sqlx::query;

use super::{
    columns::Rows,
    pool::Pool,
    rows::{self, Id, bigint},
};
use crate::{
    run::{Generation, Record, RunId, journal::EncodedEntry},
    store::{
        Commit, Effect, Result, StoreError,
        terms::{Term, terms},
    },
};

pub struct Appender {
    pool: Pool,
    replica: Id,
    /// Turns away a statement that was given up on, should it arrive after its repeat.
    next_batch: AtomicI64,
    /// The runs whose last commit failed in a way that leaves open whether it was applied.
    in_doubt: Mutex<HashSet<RunId>>,
}

impl Appender {
    pub fn new(pool: Pool, replica: Id) -> Self {
        Self {
            pool,
            replica,
            next_batch: AtomicI64::new(1),
            in_doubt: Mutex::default(),
        }
    }

    pub async fn commit_each(&self, commits: &[Commit]) -> Vec<Result<()>> {
        let accepted = match self.append(commits).await {
            Ok(accepted) => accepted,
            Err(error) => {
                self.in_doubt.lock().extend(commits.iter().map(|it| it.run));
                return error.for_each(commits.len());
            }
        };
        let mut outcomes = Vec::with_capacity(commits.len());
        for (number, commit) in (0..).zip(commits) {
            outcomes.push(self.outcome(commit, accepted.contains(&(number,))).await);
        }
        outcomes
    }

    async fn outcome(&self, commit: &Commit, is_accepted: bool) -> Result<()> {
        let is_in_doubt = !is_accepted && self.in_doubt.lock().contains(&commit.run);
        let is_applied = is_accepted || (is_in_doubt && self.is_stored(commit).await?);
        self.in_doubt.lock().remove(&commit.run);
        is_applied.then_some(()).ok_or(StoreError::Fenced)
    }

    /// Entries carry their owner's mark, and records its epoch, so no one else's write can match.
    async fn is_stored(&self, commit: &Commit) -> Result<bool> {
        let question = match commit.entries.last() {
            Some(entry) => query("SELECT body = $3 FROM journals WHERE run = $1 AND last = $2")
                .bind(commit.run.0)
                .bind(bigint(entry.last))
                .bind(entry.bytes()),
            None => query("SELECT record = $2 FROM runs WHERE id = $1")
                .bind(commit.run.0)
                .bind(rows::to_json(&commit.record)?),
        };
        self.pool.ask(question).await
    }

    /// Returns the positions of the commits that were applied.
    async fn append(&self, commits: &[Commit]) -> Result<HashSet<(i32,)>> {
        let commits = &commits
            .iter()
            .map(|commit| Prepared::new(commit, self.replica))
            .collect::<Result<Vec<_>>>()?;
        let heads = Rows::new(commits, |commit| commit.is_gapless.then_some(commit));
        let entries = Rows::new(commits, |commit| commit.entries);
        let blobs = Rows::new(commits, |commit| &commit.blobs);
        let records = Rows::new(commits, |commit| &commit.record);
        let terms = Rows::new(commits, |commit| &commit.terms);
        let sessions = Rows::new(commits, |commit| &commit.session);
        let turns = Rows::new(commits, |commit| &commit.turns);
        let effects = Rows::new(commits, |commit| &commit.effects);
        let totals = Rows::new(commits, |commit| &commit.total);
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
            .bind(sessions.column(String::as_str))
            .bind(&turns.numbers)
            .bind(turns.column(String::as_str))
            .bind(&effects.numbers)
            .bind(effects.column(|(effect, _)| effect.id()))
            .bind(effects.column(|(effect, _)| bigint(effect.due.0)))
            .bind(effects.column(|(_, json)| json.as_str()))
            .bind(&totals.numbers)
            .bind(totals.column(String::as_str));
        Ok(self.pool.all(statement).await?.into_iter().collect())
    }
}

/// A [`Commit`] in the form of its rows.
struct Prepared<'a> {
    run: Id,
    epoch: i64,
    /// Where the journal has to end, if the commit adds to it.
    after: Option<i64>,
    seals: bool,
    finishes: bool,
    is_gapless: bool,
    entries: &'a [EncodedEntry],
    blobs: Vec<((Id, i64, i64), Bytes)>,
    record: Option<PreparedRecord>,
    terms: Vec<Term>,
    session: Option<String>,
    turns: Vec<String>,
    effects: Vec<(&'a Effect, String)>,
    total: Option<String>,
}

struct PreparedRecord {
    expiry: Option<i64>,
    is_generating: bool,
    json: String,
}

impl<'a> Prepared<'a> {
    fn new(commit: &'a Commit, replica: Id) -> Result<Self> {
        let (entries, record) = (&commit.entries, commit.record.as_deref());
        let continues = |[a, b]: &[EncodedEntry; 2]| !a.settles && b.first == a.last + 1;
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
            is_gapless: entries.array_windows().all(continues),
            entries,
            blobs: (blobs.map(|(blob, data)| (rows::blob_key(blob), data.clone()))).collect(),
            record: record.map(prepare_record).transpose()?,
            terms: record.map_or_else(Vec::new, |record| terms(&record.into())),
            session: session.map(|it| rows::session(&it.session)).transpose()?,
            turns: session.map_or(Ok(Vec::new()), |it| rows::turns(&it.turns))?,
            effects: (commit.effects.iter().map(|it| Ok((it, rows::to_json(it)?))))
                .collect::<Result<_>>()?,
            total: (commit.total.as_ref().map(|it| rows::total(it, replica))).transpose()?,
        })
    }
}
