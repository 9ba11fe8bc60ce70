//! The runs that are driven here: how to reach each one's driver, and to follow its journal.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
};

use parking_lot::Mutex;
use tokio::sync::{Notify, broadcast, mpsc};
use tokio_util::sync::CancellationToken;

use crate::{
    run::{Keep, RunId, journal::EncodedEntry},
    store::StoreError,
};

/// How many commits a reader may be behind before it has to read from the store. It is also the
/// most that stalled readers keep in memory, however many they are.
const PUBLISHED_COMMITS: usize = 4;
/// About how much one message of a stream holds. A reader who stalls pins little more than this.
pub const PAGE_WEIGHT: usize = 64 << 10;

/// The entries of one commit. Nothing, if they are more than a page, and so have to be read from the store.
pub type Published = Option<Arc<[EncodedEntry]>>;

/// What a driver can be told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command {
    /// Settle the run as cancelled.
    Cancel(Keep),
    /// Leave the run to its next owner, as soon as that loses nothing.
    Drain,
    /// Leave it now.
    Stop,
}

/// A run that is driven here.
pub struct LiveRun {
    commands: mpsc::UnboundedSender<Command>,
    published: broadcast::Sender<Published>,
    end: AtomicU64,
    acknowledged: Notify,
    commit_error: Mutex<Option<StoreError>>,
    is_stored: AtomicBool,
    /// Cancelled once the run has settled, or its driver is gone.
    pub ended: CancellationToken,
}

impl LiveRun {
    pub fn send(&self, command: Command) {
        // A driver that is gone has nothing left to do.
        let _ = self.commands.send(command);
    }

    /// Shows readers the next entries, which have to be durable.
    pub fn publish(&self, entries: Arc<[EncodedEntry]>) {
        let Some(&EncodedEntry { last, settles, .. }) = entries.last() else {
            return;
        };
        // First, so that a reader who subscribes too late for them sees that the store has them.
        self.end.store(last, Ordering::SeqCst);
        let weight: usize = entries.iter().map(EncodedEntry::weight).sum();
        drop(
            self.published
                .send((weight <= PAGE_WEIGHT).then_some(entries)),
        );
        if settles {
            self.ended.cancel();
        }
    }

    /// Tells the driver what came of its commit.
    pub fn acknowledge(&self, outcome: Result<(), StoreError>) {
        *self.commit_error.lock() = outcome.err();
        self.acknowledged.notify_one();
    }

    /// Waits for that. Dropping the future loses nothing.
    pub async fn acknowledgement(&self) -> Result<(), StoreError> {
        self.acknowledged.notified().await;
        self.commit_error.lock().take().map_or(Ok(()), Err)
    }

    /// The entries that are published from now on. Those up to [`end`](Self::end) are in the store.
    pub fn subscribe(&self) -> broadcast::Receiver<Published> {
        self.published.subscribe()
    }

    /// The sequence of the last durable update.
    pub fn end(&self) -> u64 {
        self.end.load(Ordering::SeqCst)
    }

    /// False while the run is on its way into the store.
    pub fn is_stored(&self) -> bool {
        self.is_stored.load(Ordering::SeqCst)
    }

    pub fn mark_stored(&self) {
        self.is_stored.store(true, Ordering::SeqCst);
    }
}

/// The table of those runs. Clones share it.
#[derive(Clone, Default)]
pub struct LiveRuns(Arc<Mutex<BTreeMap<RunId, Arc<LiveRun>>>>);

/// A driver's end of a [`LiveRun`], which is in the table for as long as this lives.
pub struct Registration {
    pub run: Arc<LiveRun>,
    pub commands: mpsc::UnboundedReceiver<Command>,
    id: RunId,
    table: LiveRuns,
}

impl LiveRuns {
    /// Enters a run whose journal ends at `end`.
    pub fn register(&self, id: RunId, end: u64) -> Registration {
        let (sender, commands) = mpsc::unbounded_channel();
        let run = Arc::new(LiveRun {
            commands: sender,
            published: broadcast::Sender::new(PUBLISHED_COMMITS),
            end: AtomicU64::new(end),
            acknowledged: Notify::new(),
            commit_error: Mutex::default(),
            is_stored: AtomicBool::new(false),
            ended: CancellationToken::new(),
        });
        // A run can come back to this replica before its earlier driver knows that it was gone.
        if let Some(earlier) = self.0.lock().insert(id, Arc::clone(&run)) {
            earlier.send(Command::Stop);
        }
        Registration {
            run,
            commands,
            id,
            table: self.clone(),
        }
    }

    pub fn get(&self, id: RunId) -> Option<Arc<LiveRun>> {
        self.0.lock().get(&id).cloned()
    }

    pub fn all(&self) -> BTreeMap<RunId, Arc<LiveRun>> {
        self.0.lock().clone()
    }

    /// Tells a run's driver, if it has one here.
    pub fn send(&self, id: RunId, command: Command) {
        if let Some(run) = self.get(id) {
            run.send(command);
        }
    }

    pub fn send_to_all(&self, command: Command) {
        self.all().values().for_each(|run| run.send(command));
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let mut table = self.table.0.lock();
        if table
            .get(&self.id)
            .is_some_and(|it| Arc::ptr_eq(it, &self.run))
        {
            table.remove(&self.id);
        }
        drop(table);
        self.run.ended.cancel();
    }
}
