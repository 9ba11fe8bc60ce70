//! Opening a store: the lock, the format version and the writer.

use std::{
    io,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
    thread,
};

use tokio::sync::{RwLock, mpsc};

use super::{
    SledStore,
    folder::Folder,
    keys::{self, Writes},
    recover::{FORMAT, Recovered, recover},
    shared::Shared,
    space::{Purpose, Space},
    values::View,
    write_buffer::WriteBuffer,
    writer::{self, Writer},
};
use crate::store::StoreError;

/// The format of the first release.
const OLDEST_FORMAT: u64 = 2;
const CACHE_SIZE: u64 = 64 << 20;
/// Bounds the memory that a crowd of reconnecting readers can take at once.
const CONCURRENT_READS: u32 = 8;

/// Why a store did not open.
#[derive(Debug, thiserror::Error)]
#[error("cannot open the store in {}: {cause}", path.display())]
pub struct OpenError {
    path: PathBuf,
    cause: Cause,
}

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error("another process is using it")]
    Locked,
    #[error("the folder holds other files; name an empty or a new one")]
    Foreign,
    #[error("it has format {0}, from a newer release; this one reads up to format {FORMAT}")]
    Newer(u64),
    #[error("it has format {0}, which no release wrote")]
    Unreleased(u64),
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("{0}")]
    Sled(#[from] sled::Error),
    #[error("{0}")]
    Store(#[from] StoreError),
}

impl SledStore {
    /// Opens or creates the store in the folder `path`. It refuses new runs once the disk has less
    /// than `reserve` bytes free: by default a tenth of it, from 32 MiB to 1 GiB.
    pub fn open(path: &Path, reserve: Option<u64>) -> Result<Self, OpenError> {
        open(path, reserve).map_err(|cause| OpenError {
            path: path.to_owned(),
            cause,
        })
    }
}

fn open(path: &Path, reserve: Option<u64>) -> Result<SledStore, Cause> {
    if Folder::is_foreign(path) {
        return Err(Cause::Foreign);
    }
    let folder = Arc::new(Folder::create(path)?);
    // Ours, rather than sled's, because it has to be held before anything else is touched.
    let lock = folder.lock()?.ok_or(Cause::Locked)?;
    // Recovery writes a snapshot, for which a full disk has no other room.
    folder.drop_ballast()?;
    let db = sled::Config::new()
        .path(path)
        .cache_capacity(CACHE_SIZE)
        .flush_every_ms(None)
        .open()?;

    let view = View {
        tree: &db,
        folder: &folder,
        buffer: &WriteBuffer::default(),
        pending: &Writes::new(),
    };
    match view.number(keys::FORMAT)? {
        None | Some(OLDEST_FORMAT..=FORMAT) => {}
        Some(older @ ..OLDEST_FORMAT) => return Err(Cause::Unreleased(older)),
        Some(newer) => return Err(Cause::Newer(newer)),
    }
    let Recovered {
        log,
        tree,
        heads,
        buffer,
    } = recover(view)?;

    let mut space = Space::new(Arc::clone(&folder), reserve)?;
    space.reusable = view.number(keys::REUSABLE)?.unwrap_or(0);
    space.measure()?;
    let (reserve, trash) = (space.reserve(), view.trash()?);

    let shared = Arc::new(Shared {
        db,
        folder,
        buffer: Arc::new(RwLock::with_max_readers(buffer, CONCURRENT_READS)),
        failure: OnceLock::new(),
        _lock: lock,
    });
    let (jobs, inbox) = mpsc::unbounded_channel();
    for prefix in trash {
        let purge =
            move |transaction: &mut writer::Transaction| transaction.purge(&prefix, usize::MAX);
        drop(
            jobs.send(writer::job(|writer, buffer| writer.stage(buffer, Purpose::Upkeep, purge)).0),
        );
    }
    let writer = Writer::new(Arc::clone(&shared), log, tree, space, heads);
    let writer = thread::Builder::new()
        .name("store-writer".into())
        .spawn(|| writer.run(inbox))?;
    Ok(SledStore {
        shared,
        jobs,
        reserve,
        process: rand::random(),
        _writer: super::JoinOnDrop(Some(writer)),
    })
}
