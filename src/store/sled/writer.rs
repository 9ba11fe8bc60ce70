//! The one thread that writes. Operations that arrive during a sync share the next one.

use std::{fs::File, mem, sync::Arc};

use rustc_hash::FxHashMap;
use tokio::sync::{mpsc, oneshot};

use super::{
    Shared, keys,
    log::Log,
    space::{Purpose, Space},
    values::{Edit, Effects, View, Writes},
};
use crate::{
    run::RunId,
    store::{Result, StoreError},
};

/// A group closes at this many keys or bytes, which bounds how long readers are locked out.
const GROUP_KEYS: usize = 2_000;
const GROUP_BYTES: u64 = 4 << 20;
/// How many records of the log a group removes at most. It adds one.
const GROUP_TRIMS: usize = 4;

/// Where an unfinished run's journal ends, and who may continue it. Kept in memory because every
/// commit checks it.
#[derive(Clone, Copy)]
pub struct Head {
    pub epoch: u64,
    pub last: u64,
    pub sealed: bool,
}

pub type Heads = FxHashMap<RunId, Head>;

/// One operation's turn to read and write. If it fails, nothing of it happens.
pub struct Transaction<'a> {
    pub edit: Edit<'a>,
    heads: &'a Heads,
    moved_head: Option<(RunId, Option<Head>)>,
}

impl Transaction<'_> {
    pub fn head(&self, run: RunId) -> Option<Head> {
        self.heads.get(&run).copied()
    }

    pub fn set_head(&mut self, run: RunId, head: Option<Head>) {
        self.moved_head = Some((run, head));
    }
}

/// Runs an operation, and returns what tells its caller once the group is durable.
pub type Job = Box<dyn FnOnce(&mut Writer, &mut Log) -> Reply + Send>;
type Reply = Box<dyn FnOnce()>;

/// Wraps work for the writer. If the group fails, the receiver is dropped unanswered.
pub fn job<T: Send + 'static>(
    work: impl FnOnce(&mut Writer, &mut Log) -> T + Send + 'static,
) -> (Job, oneshot::Receiver<T>) {
    let (sender, receiver) = oneshot::channel();
    let job: Job = Box::new(move |writer, log| {
        let result = work(writer, log);
        // Even a refusal waits: it may rest on a write of this same group.
        Box::new(move || drop(sender.send(result)))
    });
    (job, receiver)
}

pub struct Writer {
    shared: Arc<Shared>,
    data_file: File,
    space: Space,
    heads: Heads,
    group: Effects,
}

impl Writer {
    pub fn new(shared: Arc<Shared>, data_file: File, space: Space, heads: Heads) -> Self {
        Self {
            shared,
            data_file,
            space,
            heads,
            group: Effects::default(),
        }
    }

    /// Works until the store is dropped or a write fails.
    pub fn run(mut self, mut jobs: mpsc::UnboundedReceiver<Job>) {
        let shared = Arc::clone(&self.shared);
        while let Some(first) = jobs.blocking_recv() {
            // sled shows a batch as soon as it is applied, so readers wait until it is durable too.
            let mut log = shared.gate.blocking_write();
            if let Err(error) = self.write_group(&mut log, first, &mut jobs) {
                shared.failure.get_or_init(|| error.to_string());
                return;
            }
        }
    }

    fn write_group(
        &mut self,
        log: &mut Log,
        first: Job,
        jobs: &mut mpsc::UnboundedReceiver<Job>,
    ) -> Result<()> {
        self.space.measure()?;
        let mut replies = vec![first(self, log)];
        while self.group.writes.len() < GROUP_KEYS
            && self.group.written < GROUP_BYTES
            && let Ok(job) = jobs.try_recv()
        {
            replies.push(job(self, log));
        }
        self.trim(log)?;
        self.write_log(log);
        self.commit()?;
        replies.into_iter().for_each(|reply| reply());
        Ok(())
    }

    fn trim(&mut self, log: &mut Log) -> Result<()> {
        for _ in 0..GROUP_TRIMS {
            let Some((record, holders)) = log.surplus() else {
                break;
            };
            match self.stage(log, Purpose::Upkeep, |t| t.trim(record, &holders)) {
                Ok(()) => log.note_trimmed(),
                Err(StoreError::Full) => break,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn write_log(&mut self, log: &mut Log) {
        let Some((number, record)) = log.take_record() else {
            return;
        };
        let mut edit = self.edit(log);
        edit.add(keys::log(number), &record);
        let effects = edit.effects;
        self.join_group(effects);
    }

    fn edit<'a>(&'a self, log: &'a Log) -> Edit<'a> {
        let view = View {
            pending: &self.group.writes,
            ..self.shared.view(log)
        };
        Edit {
            view,
            effects: Effects::default(),
        }
    }

    /// Adds an operation to the present group.
    pub fn stage<T>(
        &mut self,
        log: &mut Log,
        purpose: Purpose,
        operation: impl FnOnce(&mut Transaction) -> Result<T>,
    ) -> Result<T> {
        let mut transaction = Transaction {
            edit: self.edit(log),
            heads: &self.heads,
            moved_head: None,
        };
        let value = operation(&mut transaction)?;
        let (effects, moved_head) = (transaction.edit.effects, transaction.moved_head);

        let logged = effects
            .logged
            .as_ref()
            .map_or(0, |(_, entry)| entry.bytes().len());
        if !self.space.grant(purpose, effects.written + logged as u64) {
            return Err(StoreError::Full);
        }
        if let Some((run, head)) = moved_head {
            match head {
                Some(head) => self.heads.insert(run, head),
                None => self.heads.remove(&run),
            };
        }
        if let Some((run, entry)) = &effects.logged {
            log.add(*run, entry.bytes());
        }
        effects.packed.iter().for_each(|run| log.note_packed(*run));
        self.join_group(effects);
        Ok(value)
    }

    fn join_group(&mut self, mut effects: Effects) {
        // `append` would rebuild the whole map for every operation.
        self.group.writes.extend(effects.writes);
        self.group.new_files.append(&mut effects.new_files);
        self.group.dead_files.append(&mut effects.dead_files);
        self.group.written += effects.written;
        self.group.freed += effects.freed;
    }

    fn commit(&mut self) -> Result<()> {
        let group = mem::take(&mut self.group);
        if group.writes.is_empty() {
            return Ok(());
        }
        let folder = &self.shared.folder;
        if !group.new_files.is_empty() {
            for (key, staged) in group.new_files {
                folder.install(staged, &key)?;
            }
            folder.sync_names()?;
        }

        let mut batch = batch_of(group.writes);
        let reusable = (self.space.reusable + group.freed).saturating_sub(group.written);
        if mem::replace(&mut self.space.reusable, reusable) != reusable {
            batch.insert(keys::REUSABLE, &reusable.to_be_bytes());
        }
        self.shared.db.apply_batch(batch)?;
        // sled's flush only starts the writeback, and leaves the file's size and extents unsynced.
        self.shared.db.flush()?;
        self.data_file.sync_data()?;

        for key in group.dead_files {
            if let Err(error) = folder.remove(&key) {
                tracing::warn!(%error, "a deleted blob's file stays until the next start");
            }
        }
        Ok(())
    }
}

fn batch_of(writes: Writes) -> sled::Batch {
    let mut batch = sled::Batch::default();
    for (key, value) in writes {
        match value {
            Some(value) => batch.insert(key, value),
            None => batch.remove(key),
        }
    }
    batch
}
