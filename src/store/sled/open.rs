//! Opening a store: the lock, the format version and the writer.

use std::{
    fs, io, panic,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
    thread,
    time::{Duration, Instant},
};

use tokio::sync::{RwLock, mpsc};

use super::{
    SledStore, bit_flips,
    folder::Folder,
    keys::{self, Writes},
    log::OnDamage,
    panics,
    recover::{FORMAT, Recovered, recover},
    replacement,
    shared::Shared,
    space::{Purpose, Space},
    values::{self, View},
    write_buffer::WriteBuffer,
    writer::{self, Writer},
};
use crate::store::StoreError;

/// The format of the first release.
const OLDEST_FORMAT: u64 = 2;
/// sled counts only the stored bytes of its pages, which take about three times that in memory.
const CACHE_SIZE: u64 = 16 << 20;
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
    #[error("{0}; restore a backup, or save what is sound with `continuo export --salvage`")]
    Damaged(StoreError),
    #[error("{0}")]
    Store(StoreError),
}

impl From<StoreError> for Cause {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Damaged(_) => Self::Damaged(error),
            error => Self::Store(error),
        }
    }
}

impl SledStore {
    /// Opens or creates the store in the folder `path`. It refuses new runs once the disk has less
    /// than `reserve` bytes free: by default a tenth of it, from 32 MiB to 1 GiB.
    pub fn open(path: &Path, reserve: Option<u64>) -> Result<Self, OpenError> {
        open(path, reserve, OnDamage::Refuse).map_err(|cause| OpenError {
            path: path.to_owned(),
            cause,
        })
    }

    /// Opens a store only to copy from it, whatever it has lost. Returns that damage too, if it
    /// is such that the store can never be served again.
    pub fn open_to_salvage(path: &Path) -> Result<(Self, Option<StoreError>), OpenError> {
        salvage(path).map_err(|cause| OpenError {
            path: path.to_owned(),
            cause,
        })
    }
}

fn open(path: &Path, reserve: Option<u64>, on_damage: OnDamage) -> Result<SledStore, Cause> {
    panics::log_those_of_sled();
    let opening = panic::catch_unwind(|| open_unguarded(path, reserve, on_damage));
    opening.unwrap_or_else(|_| Err(values::damaged_db().into()))
}

fn salvage(path: &Path) -> Result<(SledStore, Option<StoreError>), Cause> {
    if !Folder::is_foreign(path) && path.join("db").exists() {
        let _lock = Folder::lock(path)?.ok_or(Cause::Locked)?;
        bit_flips::mend(&path.join("db"))?;
    }
    let damage = match open(path, None, OnDamage::Refuse) {
        Err(Cause::Damaged(damage)) => Some(damage),
        opened => return Ok((opened?, None)),
    };
    match open(path, None, OnDamage::Salvage) {
        // sled cannot open its file, so the log is all that is left.
        Err(Cause::Damaged(_)) => fs::rename(path.join("db"), path.join("salvaged.db"))?,
        opened => return Ok((opened?, damage)),
    }
    Ok((open(path, None, OnDamage::Salvage)?, damage))
}

fn open_sled(path: &Path) -> Result<sled::Db, StoreError> {
    let config = sled::Config::new().path(path);
    Ok(config
        .cache_capacity(CACHE_SIZE)
        .flush_every_ms(None)
        .open()?)
}

fn open_unguarded(
    path: &Path,
    reserve: Option<u64>,
    on_damage: OnDamage,
) -> Result<SledStore, Cause> {
    if Folder::is_foreign(path) {
        return Err(Cause::Foreign);
    }
    // Ours, rather than sled's, because it has to be held before anything else is touched.
    let lock = Folder::lock(path)?.ok_or(Cause::Locked)?;
    replacement::finish(path)?;
    let folder = Arc::new(Folder::create(path)?);
    // Recovery writes a snapshot, for which a full disk has no other room.
    folder.drop_ballast()?;
    match on_damage {
        OnDamage::Refuse if folder.is_salvaged() => {
            return Err(StoreError::Damaged("folder").into());
        }
        OnDamage::Refuse => {}
        OnDamage::Salvage => folder.begin_salvage()?,
    }
    wait_for_sled_to_close(path);
    let db = open_sled(path)?;

    let view = View {
        tree: &db,
        folder: &folder,
        buffer: &WriteBuffer::default(),
        pending: &Writes::new(),
    };
    match on_damage.excuse(view.number(keys::FORMAT))? {
        None | Some(OLDEST_FORMAT..=FORMAT) => {}
        Some(older @ ..OLDEST_FORMAT) => return Err(Cause::Unreleased(older)),
        Some(newer) => return Err(Cause::Newer(newer)),
    }
    let Recovered {
        log,
        tree,
        heads,
        buffer,
    } = recover(view, on_damage)?;

    let mut space = Space::new(Arc::clone(&folder), reserve)?;
    space.reusable = on_damage.excuse(view.number(keys::REUSABLE))?.unwrap_or(0);
    space.measure()?;
    let census = on_damage.excuse(view.number(keys::CENSUS))?.unwrap_or(0);
    let trash = (on_damage == OnDamage::Refuse).then(|| view.trash());
    let (reserve, trash) = (space.reserve(), trash.transpose()?.unwrap_or_default());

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
    let writer = Writer::new(Arc::clone(&shared), log, tree, space, heads, census);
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

/// sled's threads keep its file locked for a moment after an earlier opening in this process has been dropped.
fn wait_for_sled_to_close(path: &Path) {
    let began = Instant::now();
    while let Ok(db) = fs::File::open(path.join("db"))
        && let Err(fs::TryLockError::WouldBlock) = db.try_lock()
        && began.elapsed() < Duration::from_secs(10)
    {
        thread::sleep(Duration::from_millis(5));
    }
}
