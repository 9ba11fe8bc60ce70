//! The store for one replica: sled in a local folder.

mod bit_flips;
mod census;
mod checked_file;
mod deliveries;
mod effects;
mod folder;
mod heads;
mod histories;
mod inventory;
mod keys;
mod log;
mod open;
mod panics;
mod reads;
mod recover;
pub mod replacement;
mod session_lists;
mod shared;
mod space;
mod totals;
mod tree;
mod values;
mod write_buffer;
mod writer;
mod writes;

#[cfg(test)]
mod tests;

use std::{io, sync::Arc, thread::JoinHandle};

use async_trait::async_trait;
use bytes::Bytes;
use tokio::{sync::mpsc, task::spawn_blocking};

pub use self::open::OpenError;
use self::{
    keys::Key,
    reads::Listing,
    shared::Shared,
    space::{LIVE_RUN_FLOOR, Purpose},
    values::{MAX_SPLIT_BLOB, Staged, View},
    write_buffer::WriteBuffer,
    writer::{Job, Transaction, Writer},
    writes::Prepared,
};
use super::{
    Blob, Claimed, Commit, NewRun, Removal, Result, Slice, Store, StoreError, error::log_unreadable,
};
use crate::{
    run::{Filter, Record, RunId, journal::EncodedEntry},
    time::Timestamp,
};

/// How many runs one write claims.
const CLAIMS: usize = 256;
/// How many keys of a deleted run or history one write removes, so that it holds up no live run for long.
const PURGED_KEYS: usize = 100;

/// A [`Store`] in a local folder, for one process at a time.
pub struct SledStore {
    shared: Arc<Shared>,
    /// Unbounded, since every caller waits for its answer. Dropping it ends the writer.
    jobs: mpsc::UnboundedSender<Job>,
    /// The free space below which new runs are refused.
    reserve: u64,
    /// Drawn at each opening, so that callers who were attached before it no longer are.
    process: u64,
    _writer: JoinOnDrop,
}

/// Makes a dropped store let go of its folder before the drop returns.
struct JoinOnDrop(Option<JoinHandle<()>>);

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        self.0.take().map(JoinHandle::join);
    }
}

impl SledStore {
    async fn with_view<T: Send + 'static>(
        &self,
        read: impl FnOnce(View) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let shared = Arc::clone(&self.shared);
        // A reader that stalls while it is next in line would hold up the writer behind it, so the
        // wait belongs to a task that nothing stalls.
        let read = tokio::spawn(async move {
            let buffer = Arc::clone(&shared.buffer).read_owned().await;
            spawn_blocking(move || {
                shared
                    .failure()
                    .map_or_else(|| read(shared.view(&buffer)), Err)
            })
            .await
        });
        match read.await.flatten() {
            Err(error) if error.is_panic() => Err(values::damaged_db()),
            read => read.map_err(io::Error::from)?,
        }
    }

    async fn write<T: Send + 'static>(
        &self,
        purpose: Purpose,
        operation: impl FnOnce(&mut Transaction) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.in_writer(move |writer, buffer| writer.stage(buffer, purpose, operation))
            .await?
    }

    /// Makes each input's operation a transaction of its own, and all of them durable together.
    async fn write_each<I: Send + 'static, T: Send + 'static>(
        &self,
        purpose: Purpose,
        inputs: Vec<I>,
        operation: fn(&mut Transaction, I) -> Result<T>,
    ) -> Vec<Result<T>> {
        let count = inputs.len();
        let outcomes = self.in_writer(move |writer, buffer| {
            let stage = |input| writer.stage(buffer, purpose, |t| operation(t, input));
            inputs.into_iter().map(stage).collect()
        });
        outcomes.await.unwrap_or_else(|error| error.for_each(count))
    }

    async fn in_writer<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Writer, &mut WriteBuffer) -> T + Send + 'static,
    ) -> Result<T> {
        let (job, reply) = writer::job(work);
        // If the writer is gone, so is the job with its sender, and `reply` says so.
        drop(self.jobs.send(job));
        reply.await.map_err(|_| writer_stopped())
    }

    /// Puts a large blob on disk ahead of its commit, if that leaves `floor` bytes free.
    async fn stage(&self, blob: Bytes, floor: u64) -> Result<Staged> {
        if blob.len() <= MAX_SPLIT_BLOB {
            return Ok(Staged::Bytes(blob));
        }
        let folder = Arc::clone(&self.shared.folder);
        let stage = spawn_blocking(move || {
            Ok(Staged::File(folder.stage(&blob, floor)?, blob.len() as u64))
        });
        stage.await.map_err(io::Error::from)?
    }

    async fn stage_all(
        &self,
        blobs: impl Iterator<Item = (Blob, &Bytes)>,
    ) -> Result<Vec<(Blob, Staged)>> {
        let mut staged = Vec::new();
        for (blob, bytes) in blobs {
            staged.push((blob, self.stage(bytes.clone(), LIVE_RUN_FLOOR).await?));
        }
        Ok(staged)
    }

    async fn prepare(&self, commit: &Commit) -> Result<Prepared> {
        let blobs = self.stage_all(commit.blobs()).await?;
        Ok(Prepared {
            run: commit.run,
            epoch: commit.epoch,
            record: commit.record.clone(),
            entries: Arc::clone(&commit.entries),
            blobs,
            effects: commit.effects.clone(),
            total: commit.total.clone(),
            session: commit
                .session
                .as_ref()
                .map(|change| Box::new(change.without_items())),
        })
    }

    /// Removes everything under the discarded `prefixes`, a little at a time.
    async fn purge(&self, mut prefixes: Vec<Key>) -> Result<()> {
        while !prefixes.is_empty() {
            let step = self.in_writer(move |writer, buffer| {
                while let Some(prefix) = prefixes.last()
                    && !writer.is_group_full()
                    && writer.stage(buffer, Purpose::Upkeep, |t| t.purge(prefix, PURGED_KEYS))?
                {
                    prefixes.pop();
                }
                Ok::<_, StoreError>(prefixes)
            });
            prefixes = step.await??;
        }
        Ok(())
    }
}

#[async_trait]
impl Store for SledStore {
    async fn insert_each(&self, runs: Vec<NewRun>) -> Vec<Result<()>> {
        let mut staged = Vec::with_capacity(runs.len());
        for run in runs {
            let request = self.stage(run.request, self.reserve).await;
            let waiter = run.is_undelivered.then_some(self.process);
            staged.push((run.record, request, run.session, waiter));
        }
        let inserts = self.write_each(
            Purpose::NewRun,
            staged,
            |t, (record, request, session, waiter)| {
                t.insert(&record, request?, session)?;
                waiter.map_or(Ok(()), |process| {
                    t.edit.attach_creator(keys::delivery(&record), process)
                })
            },
        );
        inserts.await
    }

    async fn commit_each(&self, commits: &[Commit]) -> Vec<Result<()>> {
        let mut prepared = Vec::with_capacity(commits.len());
        for commit in commits {
            prepared.push(self.prepare(commit).await);
        }
        self.write_each(Purpose::LiveRun, prepared, |t, commit| t.commit(commit?))
            .await
    }

    async fn claim(&self) -> Result<Vec<Claimed>> {
        let mut claimed = Vec::new();
        for runs in self
            .with_view(|view| view.unfinished())
            .await?
            .chunks(CLAIMS)
        {
            let claims = self.write_each(Purpose::Upkeep, runs.into(), |t, run| t.claim(run));
            for (run, claim) in runs.iter().zip(claims.await) {
                match claim {
                    Err(error @ StoreError::Damaged(_)) => log_unreadable(*run, &error),
                    claim => claimed.extend(claim?),
                }
            }
        }
        Ok(claimed)
    }

    async fn run(&self, id: RunId) -> Result<Option<Record>> {
        self.with_view(move |view| view.record(id)).await
    }

    async fn run_by_request(&self, tenant: &str, request_id: &str) -> Result<Option<Record>> {
        let (tenant, request_id) = (tenant.to_owned(), request_id.to_owned());
        self.with_view(move |view| view.run_by_request(&tenant, &request_id))
            .await
    }

    async fn entries(&self, run: RunId, after: u64, weight: usize) -> Result<Vec<EncodedEntry>> {
        self.with_view(move |view| view.entries(run, after, weight))
            .await
    }

    async fn grown(&self, _: RunId, _: u64) {
        // There is no other replica.
        std::future::pending().await
    }

    async fn read(&self, blob: Blob, offset: u64, len: usize) -> Result<Option<Slice>> {
        self.with_view(move |view| view.slice(&keys::blob(blob), offset, len))
            .await
    }

    async fn list(
        &self,
        filter: &Filter,
        before: Option<RunId>,
        limit: usize,
    ) -> Result<Vec<Record>> {
        let mut listing = Listing::new(filter, before, limit);
        while !listing.is_over() {
            let step = move |view: View| view.continue_listing(&mut listing).map(|()| listing);
            listing = self.with_view(step).await?;
        }
        Ok(listing.records)
    }

    async fn expired(&self, now: Timestamp, limit: usize) -> Result<Vec<RunId>> {
        self.with_view(move |view| view.expired(now, limit)).await
    }

    async fn delete_each(&self, runs: &[RunId], removal: Removal) -> Vec<Result<()>> {
        let inputs = runs.iter().map(|run| (*run, removal)).collect();
        let deletes = self
            .write_each(Purpose::Upkeep, inputs, |t, (run, removal)| {
                t.delete(run, removal)
            })
            .await;
        let discarded = deletes.iter().flatten().flatten().cloned().collect();
        match self.purge(discarded).await {
            Ok(()) => deletes.into_iter().map(|it| it.map(drop)).collect(),
            Err(error) => error.for_each(runs.len()),
        }
    }

    async fn broken(&self) -> StoreError {
        // The writer lets go of its end when it fails, and also if sled panics under it.
        self.jobs.closed().await;
        self.shared.failure().unwrap_or_else(writer_stopped)
    }
}

fn writer_stopped() -> StoreError {
    StoreError::Backend("its writer has stopped".into())
}
