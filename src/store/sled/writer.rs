//! The one thread that writes. Each job is a group of operations that share one sync.

use std::{mem, sync::Arc};

use tokio::sync::{mpsc, oneshot};

use super::{
    census,
    heads::{Head, Heads},
    keys,
    log::{Frame, Log, Write},
    shared::Shared,
    space::{Purpose, Space},
    tree::TreeWriter,
    values::{Changes, Edit, View},
    write_buffer::{WriteBuffer, put_entry},
};
use crate::{
    run::{RunId, journal::EncodedEntry},
    store::{Result, StoreError},
};

/// A group is full at this many keys, or bytes written and freed, since the next group and all
/// readers wait while sled takes them in.
const GROUP_KEYS: usize = 2_000;
const GROUP_BYTES: u64 = 512 << 10;
/// Past this, slow runs are packed early. It bounds the time that recovery takes.
const MAX_LOG_SIZE: u64 = 16 << 20;
/// A group packs one such run for this many bytes of excess, so that the work is spread out.
const EXCESS_PER_PACK: u64 = 32 << 10;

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

/// Stages a group, and returns what tells its caller once the group is durable.
pub type Job = Box<dyn FnOnce(&mut Writer, &mut WriteBuffer) -> Reply + Send>;
type Reply = Box<dyn FnOnce()>;

/// Wraps work for the writer. If the group fails, the receiver is dropped unanswered.
pub fn job<T: Send + 'static>(
    work: impl FnOnce(&mut Writer, &mut WriteBuffer) -> T + Send + 'static,
) -> (Job, oneshot::Receiver<T>) {
    let (sender, receiver) = oneshot::channel();
    let job: Job = Box::new(move |writer, buffer| {
        let result = work(writer, buffer);
        // Even a refusal waits: it may rest on a write of this same group.
        Box::new(move || drop(sender.send(result)))
    });
    (job, receiver)
}

pub struct Writer {
    shared: Arc<Shared>,
    log: Log,
    tree: TreeWriter,
    space: Space,
    heads: Heads,
    census: u64,
    group: Changes,
    /// The group's [entries](Frame::entries).
    logged: Vec<u8>,
}

impl Writer {
    pub fn new(
        shared: Arc<Shared>,
        log: Log,
        tree: TreeWriter,
        space: Space,
        heads: Heads,
        census: u64,
    ) -> Self {
        Self {
            shared,
            log,
            tree,
            space,
            heads,
            census,
            group: Changes::default(),
            logged: Vec::new(),
        }
    }

    /// Works until the store is dropped or a write fails.
    pub fn run(mut self, mut jobs: mpsc::UnboundedReceiver<Job>) {
        let shared = Arc::clone(&self.shared);
        while let Some(job) = jobs.blocking_recv() {
            // Entries show as soon as they are staged, so readers wait until they are durable too.
            let mut buffer = shared.buffer.blocking_write();
            if let Err(error) = self.write_group(&mut buffer, job) {
                shared.failure.get_or_init(|| error.to_string());
                return;
            }
        }
    }

    /// Whether a job that can leave the rest of its work to another should do so.
    pub fn is_group_full(&self) -> bool {
        self.group.writes.len() >= GROUP_KEYS
            || self.group.written + self.group.freed >= GROUP_BYTES
    }

    fn write_group(&mut self, buffer: &mut WriteBuffer, job: Job) -> Result<()> {
        self.space.measure()?;
        let reply = job(self, buffer);
        self.pack_oldest(buffer)?;
        let writes = self.commit()?;
        // The caller need not wait for sled, since whatever it reads next does.
        reply();
        self.tree.apply(writes)?;

        let (has_turned, newest) = (self.log.turn_over()?, self.log.newest());
        let needed = buffer.oldest().map_or(newest, |(segment, _)| segment);
        if has_turned || needed > self.log.oldest() {
            self.tree.checkpoint(needed..=newest)?;
            self.log.remove_before(needed)?;
        }
        Ok(())
    }

    /// Packs some of the runs that keep an overlong log from losing its oldest segment.
    fn pack_oldest(&mut self, buffer: &mut WriteBuffer) -> Result<()> {
        let excess = self.log.size().saturating_sub(MAX_LOG_SIZE);
        for _ in 0..excess.div_ceil(EXCESS_PER_PACK) {
            let oldest = buffer.oldest();
            let Some((_, run)) = oldest.filter(|(since, _)| *since <= self.log.oldest()) else {
                break;
            };
            match self.stage(buffer, Purpose::Upkeep, |t| t.pack_early(run)) {
                Err(StoreError::Full) => break,
                packed => packed?,
            }
        }
        Ok(())
    }

    /// Adds an operation to the present group.
    pub fn stage<T>(
        &mut self,
        buffer: &mut WriteBuffer,
        purpose: Purpose,
        operation: impl FnOnce(&mut Transaction) -> Result<T>,
    ) -> Result<T> {
        let view = View {
            pending: &self.group.writes,
            ..self.shared.view(buffer)
        };
        let mut transaction = Transaction {
            edit: Edit::new(view),
            heads: &self.heads,
            moved_head: None,
        };
        let value = operation(&mut transaction)?;
        let (changes, moved_head) = (transaction.edit.changes, transaction.moved_head);

        let logged = changes.logged.iter().flat_map(|(_, entries)| &**entries);
        let logged: usize = logged.map(|entry| entry.bytes().len()).sum();
        if !self.space.grant(purpose, changes.written + logged as u64) {
            return Err(StoreError::Full);
        }
        if let Some((run, head)) = moved_head {
            match head {
                Some(head) => self.heads.insert(run, head),
                None => self.heads.remove(&run),
            };
        }
        if let Some((run, entries)) = &changes.logged {
            for entry in entries.iter().map(EncodedEntry::bytes) {
                self.logged.extend_from_slice(&run.0);
                put_entry(&mut self.logged, entry);
                buffer.add(self.log.newest(), *run, entry);
            }
        }
        for run in &changes.packed {
            buffer.note_packed(*run);
        }
        self.join_group(changes);
        Ok(value)
    }

    fn join_group(&mut self, mut changes: Changes) {
        // `append` would rebuild the whole map for every operation.
        self.group.writes.extend(changes.writes);
        self.group.new_files.append(&mut changes.new_files);
        self.group.dead_files.append(&mut changes.dead_files);
        self.group.written += changes.written;
        self.group.freed += changes.freed;
    }

    /// Makes the present group durable, and returns its writes for sled.
    fn commit(&mut self) -> Result<Vec<Write>> {
        let mut group = mem::take(&mut self.group);
        if group.writes.is_empty() && self.logged.is_empty() {
            return Ok(Vec::new());
        }
        let folder = &self.shared.folder;
        if !group.new_files.is_empty() {
            for (key, staged) in group.new_files {
                folder.install(staged, &key)?;
            }
            folder.sync_names()?;
        }

        let reusable = (self.space.reusable + group.freed).saturating_sub(group.written);
        if mem::replace(&mut self.space.reusable, reusable) != reusable {
            let value = reusable.to_be_bytes().into();
            group.writes.insert(keys::REUSABLE.into(), Some(value));
        }
        let change = census::change(&self.shared.db, &group.writes)?;
        if change != 0 {
            self.census = self.census.wrapping_add(change);
            (group.writes).insert(keys::CENSUS.into(), Some(self.census.to_be_bytes().into()));
        }
        let frame = Frame {
            writes: Write::all(group.writes),
            entries: mem::take(&mut self.logged),
        };
        self.log.append(&frame)?;

        for key in group.dead_files {
            if let Err(error) = folder.remove(&key) {
                tracing::warn!(%error, "a deleted blob's file stays until the next start");
            }
        }
        Ok(frame.writes)
    }
}
