//! The store's folder: its permissions, its files of large values, and the space around it.
//!
//! ```text
//! conf, db, snap.*   sled's own
//! blobs/             sled's too; it never syncs these files, so it is given no cause to make any
//! log/               the write-ahead log
//! large/             values too large for sled, each named by its key in hex
//! salvaged           present once the store has been opened in spite of damage
//! lock               held by the process that has the store open
//! ballast            space set aside, so that a store on a full disk can still open and delete
//! ```

use std::{
    fs::{self, DirBuilder, File, Permissions, TryLockError},
    io,
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::Mutex,
};

use tempfile::{NamedTempFile, TempPath};

use super::{checked_file, replacement};
use crate::store::Result;

const BALLAST_SIZE: u64 = 16 << 20;

pub struct Folder {
    root: PathBuf,
    large: PathBuf,
    /// Kept open, since a commit must not fail for want of a file descriptor.
    large_names: File,
    staging: Mutex<()>,
}

impl Folder {
    /// Makes the folder if need be, for its owner alone: it will hold prompts and tool credentials.
    pub fn create(root: &Path) -> io::Result<Self> {
        let large = root.join("large");
        create_private(&large)?;
        create_private(&root.join("log"))?;
        match fs::set_permissions(root, Permissions::from_mode(0o700)) {
            // The root of a mounted volume is often someone else's, and its mode theirs to choose.
            Err(error) if error.kind() != io::ErrorKind::PermissionDenied => return Err(error),
            _ => {}
        }
        Ok(Self {
            root: root.to_owned(),
            large_names: File::open(&large)?,
            large,
            staging: Mutex::new(()),
        })
    }

    pub fn log(&self) -> PathBuf {
        self.root.join("log")
    }

    /// Whether `root` has files but is no store, and so is not ours to take over.
    pub fn is_foreign(root: &Path) -> bool {
        let names = fs::read_dir(root)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.file_name());
        let names: Vec<_> = names.filter(|name| name != "lost+found").collect();
        let has_others = names.iter().any(|name| name != "lock");
        has_others && !names.iter().any(|name| name == "large") && !replacement::is_under_way(root)
    }

    /// Takes the folder for this process until the file is dropped, unless another has it.
    pub fn lock(root: &Path) -> io::Result<Option<File>> {
        create_private(root)?;
        let file = File::create(root.join("lock"))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// Marks the folder, since a salvage hides the damage from later checks. It also sets aside
    /// sled's snapshots, which may be the damage, and which sled can make again.
    pub fn begin_salvage(&self) -> io::Result<()> {
        File::create(self.root.join("salvaged"))?;
        for entry in fs::read_dir(&self.root)? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.starts_with("snap.") {
                fs::rename(entry.path(), self.root.join(format!("salvaged.{name}")))?;
            }
        }
        File::open(&self.root)?.sync_all()
    }

    pub fn is_salvaged(&self) -> bool {
        self.root.join("salvaged").exists()
    }

    /// Makes sled's files private and their names durable, neither of which sled does.
    /// Returns its data file.
    pub fn adopt_sled_files(&self) -> io::Result<File> {
        for entry in fs::read_dir(&self.root)? {
            let entry = entry?;
            if entry.file_type()?.is_file() {
                let file = File::open(entry.path())?;
                // On a volume that changed hands, the files stay usable through their group.
                let _ = file.set_permissions(Permissions::from_mode(0o600));
                file.sync_all()?;
            }
        }
        for folder in self.root.canonicalize()?.ancestors() {
            // A folder that we may not read is not one that we just made.
            if let Ok(folder) = File::open(folder) {
                folder.sync_all().or_else(ignore_unsupported)?;
            }
        }
        File::open(self.root.join("db"))
    }

    /// Writes and syncs a large value under a passing name, if that leaves `keep_free` bytes.
    pub fn stage(&self, data: &[u8], keep_free: u64) -> io::Result<TempPath> {
        let mut file = NamedTempFile::new_in(&self.large)?;
        {
            // One at a time, or several could each be granted the same free space.
            let _turn = self.staging.lock();
            if self.free_space()? < keep_free.saturating_add(data.len() as u64) {
                return Err(io::ErrorKind::StorageFull.into());
            }
            checked_file::write(&mut file, data)?;
        }
        file.as_file().sync_all()?;
        Ok(file.into_temp_path())
    }

    /// Gives a staged value its name, which is durable after [`sync_names`](Self::sync_names).
    pub fn install(&self, staged: TempPath, key: &[u8]) -> io::Result<()> {
        Ok(staged.persist(self.path_of(key))?)
    }

    pub fn sync_names(&self) -> io::Result<()> {
        self.large_names.sync_all()
    }

    pub fn open(&self, key: &[u8]) -> io::Result<File> {
        File::open(self.path_of(key))
    }

    pub fn remove(&self, key: &[u8]) -> io::Result<()> {
        fs::remove_file(self.path_of(key))
    }

    /// Removes the files that a crash left between their own write and their key's.
    pub fn remove_orphans(&self, has_key: impl Fn(&[u8]) -> Result<bool>) -> Result<()> {
        for entry in fs::read_dir(&self.large)? {
            let entry = entry?;
            match hex::decode(entry.file_name().as_encoded_bytes()) {
                Ok(key) if has_key(&key)? => {}
                _ => fs::remove_file(entry.path())?,
            }
        }
        Ok(())
    }

    pub fn free_space(&self) -> io::Result<u64> {
        fs4::available_space(&self.root)
    }

    pub fn total_space(&self) -> io::Result<u64> {
        fs4::total_space(&self.root)
    }

    /// Sets the ballast aside, if that leaves `keep_free` bytes.
    pub fn take_ballast(&self, keep_free: u64) -> io::Result<bool> {
        if self.free_space()? < keep_free.saturating_add(BALLAST_SIZE) {
            return Ok(false);
        }
        let ballast = NamedTempFile::new_in(&self.large)?;
        fs4::FileExt::allocate(ballast.as_file(), BALLAST_SIZE).or_else(ignore_unsupported)?;
        ballast.persist(self.root.join("ballast"))?;
        Ok(true)
    }

    pub fn drop_ballast(&self) -> io::Result<()> {
        match fs::remove_file(self.root.join("ballast")) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => Ok(()),
        }
    }

    fn path_of(&self, key: &[u8]) -> PathBuf {
        self.large.join(hex::encode(key))
    }
}

fn create_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

fn ignore_unsupported(error: io::Error) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, ReadOnlyFilesystem, Unsupported};
    match error.kind() {
        Unsupported | InvalidInput | ReadOnlyFilesystem => Ok(()),
        _ => Err(error),
    }
}
