//! Brings sled up to date with the [log](super::log).

use std::{fs::File, ops::RangeInclusive};

use super::{keys, log::Write};
use crate::store::Result;

/// sled takes what it has written for durable, and may overwrite the older copies once it has
/// filled another 512 KiB. It does not say when that is, but writes a value about four times.
const MAX_UNSYNCED: usize = 96 << 10;
/// What a write costs beside its bytes, for the same purpose.
const WRITE_OVERHEAD: usize = 64;

/// The one way to write to sled. What a crash takes from it, the log still has.
pub struct TreeWriter {
    db: sled::Tree,
    data_file: File,
    unsynced: usize,
}

impl TreeWriter {
    pub fn new(db: sled::Tree, data_file: File) -> Self {
        Self {
            db,
            data_file,
            unsynced: 0,
        }
    }

    pub fn apply(&mut self, writes: impl IntoIterator<Item = Write>) -> Result<()> {
        for Write { key, value } in writes {
            if self.unsynced > MAX_UNSYNCED {
                self.sync()?;
            }
            self.unsynced += WRITE_OVERHEAD + key.len();
            let changed = match value {
                Some(value) => {
                    let size = value.len();
                    self.db.insert(key, value).map(|_| size)?
                }
                // A removal makes sled rewrite the neighbours, which are mostly of its size.
                None => self.db.remove(key)?.map_or(0, |old| old.len()),
            };
            self.unsynced += changed;
        }
        Ok(())
    }

    /// Makes all that was applied durable, which is all that the log has before the last of
    /// `segments`, and notes that the log has to have those. Any that are older may then go.
    pub fn checkpoint(&mut self, segments: RangeInclusive<u64>) -> Result<()> {
        self.sync()?;
        self.db
            .insert(keys::CHECKPOINT, &segments.end().to_be_bytes())?;
        self.db
            .insert(keys::LOG_START, &segments.start().to_be_bytes())?;
        self.sync()
    }

    fn sync(&mut self) -> Result<()> {
        self.unsynced = 0;
        // sled's flush leaves out the file's size and extents, and the disk's own cache.
        self.db.flush()?;
        Ok(self.data_file.sync_data()?)
    }
}
