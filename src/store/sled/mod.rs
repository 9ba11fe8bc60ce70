//! The store for one replica: sled in a local folder.

mod folder;
mod inventory;
mod keys;
mod log;
mod open;
mod reads;
mod recover;
mod space;
mod tree;
mod unpacked;
mod upgrade;
mod values;
mod writer;
mod writes;

#[cfg(test)]
mod tests;

use std::{
    fs::File,
    io,
    ops::Range,
    sync::{Arc, OnceLock},
    thread::JoinHandle,
};

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::try_join_all;
use tokio::{
    sync::{RwLock, mpsc},
    task::spawn_blocking,
};

pub use self::open::OpenError;
use self::{
    folder::Folder,
    keys::Key,
    space::{LIVE_RUN_FLOOR, Purpose},
    unpacked::Unpacked,
    values::{MAX_SPLIT_BLOB, Staged, View, Writes},
    writer::{Job, Transaction, Writer},
    writes::Prepared,
};
use super::{Blob, Commit, Filter, NewRun, Result, Slice, Store, StoreError};
use crate::{
    run::{Entry, Record, RunId},
    session::{HistoryId, Session},
    time::Timestamp,
};

/// A [`Store`] in a local folder, for one process at a time.
pub struct SledStore {
    shared: Arc<Shared>,
    /// Unbounded, since every caller waits for its answer. Dropping it ends the writer.
    jobs: mpsc::UnboundedSender<Job>,
    /// The free space below which new runs are refused.
    reserve: u64,
    _writer: JoinOnDrop,
}

struct Shared {
    db: sled::Db,
    folder: Arc<Folder>,
    /// Held by the writer from staging a group until it is durable and in sled. The lock is fair, so neither
    /// side starves the other.
    gate: Arc<RwLock<Unpacked>>,
    /// Set when a write fails. sled may then show data that it has lost, so nothing more is read.
    failure: OnceLock<String>,
    _lock: File,
}

impl Shared {
    fn view<'a>(&'a self, unpacked: &'a Unpacked) -> View<'a> {
        static NONE: Writes = Writes::new();
        View {
            tree: &self.db,
            folder: &self.folder,
            unpacked,
            pending: &NONE,
        }
    }

    fn failure(&self) -> Option<StoreError> {
        self.failure
            .get()
            .map(|cause| StoreError::Backend(cause.as_str().into()))
    }
}

/// Makes a dropped store let go of its folder before the drop returns.
struct JoinOnDrop(Option<JoinHandle<()>>);

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        self.0.take().map(JoinHandle::join);
    }
}

impl SledStore {
    async fn look<T: Send + 'static>(
        &self,
        read: impl FnOnce(View) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let shared = Arc::clone(&self.shared);
        // A reader that stalls while it is next in line would hold up the writer behind it, so the
        // wait belongs to a task that nothing stalls.
        let read = tokio::spawn(async move {
            let unpacked = Arc::clone(&shared.gate).read_owned().await;
            spawn_blocking(move || {
                shared
                    .failure()
                    .map_or_else(|| read(shared.view(&unpacked)), Err)
            })
            .await
        });
        read.await.flatten().map_err(io::Error::from)?
    }

    async fn write<T: Send + 'static>(
        &self,
        purpose: Purpose,
        operation: impl FnOnce(&mut Transaction) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.in_writer(move |writer, unpacked| writer.stage(unpacked, purpose, operation))
            .await?
    }

    async fn in_writer<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Writer, &mut Unpacked) -> T + Send + 'static,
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
            entries: commit.entries.clone(),
            blobs,
            session: commit
                .session
                .as_ref()
                .map(|change| change.session.clone().into()),
        })
    }

    async fn purge(&self, prefixes: Vec<Key>) -> Result<()> {
        for prefix in prefixes {
            let step = |prefix: Key| self.write(Purpose::Upkeep, move |t| t.purge(&prefix, 100));
            while !step(prefix.clone()).await? {}
        }
        Ok(())
    }
}

#[async_trait]
impl Store for SledStore {
    async fn insert(&self, run: NewRun) -> Result<()> {
        let request = self.stage(run.request, self.reserve).await?;
        self.write(Purpose::NewRun, move |t| {
            t.insert(&run.record, request, run.session)
        })
        .await
    }

    async fn commit(&self, commit: &Commit) -> Result<()> {
        let prepared = self.prepare(commit).await?;
        self.write(Purpose::LiveRun, |t| t.commit(prepared)).await
    }

    async fn commit_each(&self, commits: &[Commit]) -> Vec<Result<()>> {
        let mut all = Vec::with_capacity(commits.len());
        for commit in commits {
            all.push(self.prepare(commit).await);
        }
        let outcomes = self.in_writer(|writer, unpacked| {
            let stage = |prepared: Result<_>| {
                writer.stage(unpacked, Purpose::LiveRun, |t| t.commit(prepared?))
            };
            all.into_iter().map(stage).collect()
        });
        let all_failed = |_| commits.iter().map(|_| Err(writer_stopped())).collect();
        outcomes.await.unwrap_or_else(all_failed)
    }

    async fn claim(&self) -> Result<Vec<Record>> {
        let runs = self.look(|view| view.unfinished()).await?;
        let claims = runs
            .into_iter()
            .map(|run| self.write(Purpose::Upkeep, move |t| t.claim(run)));
        Ok(try_join_all(claims).await?.into_iter().flatten().collect())
    }

    async fn run(&self, id: RunId) -> Result<Option<Record>> {
        self.look(move |view| view.record(id)).await
    }

    async fn run_by_request(&self, tenant: &str, request_id: &str) -> Result<Option<Record>> {
        let (tenant, request_id) = (tenant.to_owned(), request_id.to_owned());
        self.look(move |view| view.run_by_request(&tenant, &request_id))
            .await
    }

    async fn entries(&self, run: RunId, after: u64, weight: usize) -> Result<Vec<Entry>> {
        self.look(move |view| view.entries(run, after, weight))
            .await
    }

    async fn grown(&self, _: RunId, _: u64) {
        // There is no other replica.
        std::future::pending().await
    }

    async fn read(&self, blob: Blob, offset: u64, len: usize) -> Result<Option<Slice>> {
        self.look(move |view| view.slice(&keys::blob(blob), offset, len))
            .await
    }

    async fn history(
        &self,
        history: HistoryId,
        indexes: Range<u64>,
        len: usize,
    ) -> Result<Vec<Slice>> {
        self.look(move |view| view.history(history, indexes, len))
            .await
    }

    async fn list(
        &self,
        filter: &Filter,
        before: Option<RunId>,
        limit: usize,
    ) -> Result<Vec<Record>> {
        let filter = filter.clone();
        self.look(move |view| view.list(&filter, before, limit))
            .await
    }

    async fn expired(&self, now: Timestamp, limit: usize) -> Result<Vec<RunId>> {
        self.look(move |view| view.expired(now, limit)).await
    }

    async fn delete(&self, run: RunId) -> Result<()> {
        self.purge(self.write(Purpose::Upkeep, move |t| t.delete(run)).await?)
            .await
    }

    async fn session(&self, tenant: &str, id: &str) -> Result<Option<Session>> {
        let (tenant, id) = (tenant.to_owned(), id.to_owned());
        self.look(move |view| view.session(&tenant, &id)).await
    }

    async fn delete_session(&self, tenant: &str, id: &str) -> Result<()> {
        let (tenant, id) = (tenant.to_owned(), id.to_owned());
        self.purge(
            self.write(Purpose::Upkeep, move |t| t.delete_session(&tenant, &id))
                .await?,
        )
        .await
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
