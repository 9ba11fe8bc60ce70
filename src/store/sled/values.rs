//! Values of any size, on a sled that is safe only with small ones.
//!
//! sled moves a page above 128 KiB into a file that it never syncs, so a power cut can take it. No
//! stored value is therefore above 4 KiB. The first byte says what it is:
//!
//! | Tag | Then | Meaning |
//! |---|---|---|
//! | 0 | the data | the whole value |
//! | 1 | a `u64` size, the first part | further parts follow, each under the key plus a `u32` |
//! | 2 | a part | one of those |
//! | 3 | a `u64` size | the value is a file in `large/`, as format 2 wrote it |
//! | 4 | a `u64` size | the value is a [checked file](super::checked_file) in `large/` |

use std::{io, sync::Arc};

use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};
use sled::{IVec, Tree};
use tempfile::TempPath;

use super::{
    checked_file,
    folder::Folder,
    keys::{Key, Writes, last_id},
    write_buffer::WriteBuffer,
};
use crate::{
    run::{RunId, journal::EncodedEntry},
    store::{Result, Slice, StoreError, error::from_json},
};

const WHOLE: u8 = 0;
const SPLIT: u8 = 1;
const PART: u8 = 2;
const PLAIN_FILE: u8 = 3;
const FILE: u8 = 4;

const PART_SIZE: usize = 4000;
/// A larger blob goes to a file, so that it neither holds up other runs' commits nor swells sled's.
pub const MAX_SPLIT_BLOB: usize = 256 << 10;

/// Reads the tree as it will be after `pending`.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub tree: &'a Tree,
    pub folder: &'a Folder,
    pub buffer: &'a WriteBuffer,
    pub pending: &'a Writes,
}

impl View<'_> {
    pub fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.raw(key)?
            .map(|head| self.assemble(key, &head))
            .transpose()
    }

    pub fn get_json<T: DeserializeOwned>(
        &self,
        key: &[u8],
        what: &'static str,
    ) -> Result<Option<T>> {
        self.get(key)?
            .map(|json| from_json(&json, what))
            .transpose()
    }

    /// One of the store's own figures, which have no tag.
    pub fn number(&self, key: &[u8]) -> Result<Option<u64>> {
        let parse = |value: IVec| value.as_ref().try_into().map(u64::from_be_bytes);
        let number = self.raw(key)?.map(parse).transpose();
        number.map_err(|_| StoreError::Damaged("header"))
    }

    pub fn slice(&self, key: &[u8], offset: u64, len: usize) -> Result<Option<Slice>> {
        let Some(head) = self.raw(key)? else {
            return Ok(None);
        };
        let size = size_of_value(&head)?;
        let start = offset.min(size) as usize;
        let range = start..start + len.min(size as usize - start);
        let file = || self.folder.open(key);
        let data = match head.first() {
            Some(&FILE) => file().and_then(|it| checked_file::read(&it, size as usize, range)),
            Some(&PLAIN_FILE) => file().and_then(|it| checked_file::read_unchecked(&it, range)),
            _ => Ok(Bytes::from(self.assemble(key, &head)?).slice(range)),
        };
        let data = data.map_err(|error| match is_damage(&error) {
            true => StoreError::Damaged("file in `large`"),
            false => error.into(),
        })?;
        Ok(Some(Slice { data, size }))
    }

    /// The values under `prefix`, from the key `start` on. It does not see pending writes.
    pub fn scan(&self, prefix: &[u8], start: Key) -> impl Iterator<Item = Result<Vec<u8>>> {
        let pairs = self.tree.range(start..);
        let pairs = pairs.take_while(|pair| {
            pair.as_ref()
                .map_or(true, |(key, _)| key.starts_with(prefix))
        });
        pairs.filter_map(|pair| match pair {
            Ok((_, value)) if value.first() == Some(&PART) => None,
            Ok((key, head)) => Some(self.assemble(&key, &head)),
            Err(error) => Some(Err(error.into())),
        })
    }

    /// The ids that the keys under `prefix` end in, in no order. Their values have to be small.
    pub fn ids_under(&self, prefix: &[u8]) -> impl Iterator<Item = Result<[u8; 16]>> {
        let pending = self.pending.range(prefix.to_vec()..);
        let pending = pending.take_while(move |(key, _)| key.starts_with(prefix));
        let added = pending.filter(|(_, value)| value.is_some());
        let stored = self.tree.scan_prefix(prefix).keys();
        let stored =
            stored.filter(|key| !matches!(key, Ok(key) if self.pending.contains_key(&**key)));
        (added.map(|(key, _)| Ok(last_id(key)?))).chain(stored.map(|key| Ok(last_id(&key?)?)))
    }

    pub fn has(&self, key: &[u8]) -> Result<bool> {
        Ok(self.raw(key)?.is_some())
    }

    fn raw(&self, key: &[u8]) -> Result<Option<IVec>> {
        match self.pending.get(key) {
            Some(value) => Ok(value.as_deref().map(IVec::from)),
            None => Ok(self.tree.get(key)?),
        }
    }

    fn assemble(&self, key: &[u8], head: &[u8]) -> Result<Vec<u8>> {
        let mut value = match head {
            [WHOLE, data @ ..] => return Ok(data.to_vec()),
            [SPLIT, _, _, _, _, _, _, _, _, first_part @ ..] => first_part.to_vec(),
            _ => return Err(StoreError::Damaged("value")),
        };
        for key in part_keys(key, size_of_value(head)?) {
            match self.raw(&key)?.as_deref() {
                Some([PART, part @ ..]) => value.extend_from_slice(part),
                _ => return Err(StoreError::Damaged("value")),
            }
        }
        Ok(value)
    }
}

/// A blob on its way to the writer.
pub enum Staged {
    Bytes(Bytes),
    File(TempPath, u64),
}

/// What one operation writes. It sees earlier operations' writes through `view`, but not its own.
pub struct Edit<'a> {
    pub view: View<'a>,
    pub changes: Changes,
}

/// All that an [`Edit`] does, if its operation succeeds.
#[derive(Default)]
pub struct Changes {
    pub writes: Writes,
    /// Entries for the log, and runs whose entries in it are now in their journals.
    pub logged: Option<(RunId, Arc<[EncodedEntry]>)>,
    pub packed: Vec<RunId>,
    pub new_files: Vec<(Key, TempPath)>,
    pub dead_files: Vec<Key>,
    /// Bytes added to sled, and bytes taken out.
    pub written: u64,
    pub freed: u64,
}

impl<'a> Edit<'a> {
    pub fn new(view: View<'a>) -> Self {
        let changes = Changes::default();
        Self { view, changes }
    }

    /// Writes a key that has no value yet.
    pub fn add(&mut self, key: Key, value: &[u8]) {
        if value.len() <= PART_SIZE {
            return self.write(key, &[&[WHOLE], value]);
        }
        let size = value.len() as u64;
        let (first_part, rest) = value.split_at(PART_SIZE);
        for (key, part) in part_keys(&key, size).zip(rest.chunks(PART_SIZE)) {
            self.write(key, &[&[PART], part]);
        }
        self.write(key, &[&[SPLIT], &size.to_be_bytes(), first_part]);
    }

    pub fn add_blob(&mut self, key: Key, blob: Staged) {
        match blob {
            Staged::Bytes(bytes) => self.add(key, &bytes),
            Staged::File(file, size) => {
                self.write(key.clone(), &[&[FILE], &size.to_be_bytes()]);
                self.changes.new_files.push((key, file));
            }
        }
    }

    pub fn put_json(&mut self, key: Key, value: &impl Serialize) -> Result<()> {
        self.remove(key.clone())?;
        self.add(key, &serde_json::to_vec(value).map_err(io::Error::from)?);
        Ok(())
    }

    pub fn remove(&mut self, key: Key) -> Result<()> {
        let Some(head) = self.view.raw(&key)? else {
            return Ok(());
        };
        if head.first() == Some(&SPLIT) {
            let size = size_of_value(&head)?;
            self.changes.freed += size.saturating_sub(PART_SIZE as u64);
            for key in part_keys(&key, size) {
                self.erase(key, &[PART]);
            }
        }
        self.erase(key, &head);
        Ok(())
    }

    /// Removes up to `limit` of the tree's keys under `prefix`, and says whether that was all.
    pub fn purge(&mut self, prefix: &[u8], limit: usize) -> Result<bool> {
        let mut pairs = self.view.tree.scan_prefix(prefix);
        for pair in pairs.by_ref().take(limit) {
            let (key, value) = pair?;
            self.erase(key.to_vec(), &value);
        }
        Ok(pairs.next().is_none())
    }

    fn write(&mut self, key: Key, pieces: &[&[u8]]) {
        let value = pieces.concat();
        self.changes.written += (key.len() + value.len()) as u64;
        self.changes.writes.insert(key, Some(value));
    }

    fn erase(&mut self, key: Key, stored: &[u8]) {
        self.changes.freed += (key.len() + stored.len()) as u64;
        if is_file(stored) {
            self.changes.dead_files.push(key.clone());
        }
        self.changes.writes.insert(key, None);
    }
}

fn is_file(head: &[u8]) -> bool {
    matches!(head.first(), Some(&(PLAIN_FILE | FILE)))
}

fn size_of_value(head: &[u8]) -> Result<u64> {
    match head {
        [WHOLE, data @ ..] => Some(data.len() as u64),
        [SPLIT | PLAIN_FILE | FILE, rest @ ..] => {
            rest.first_chunk().copied().map(u64::from_be_bytes)
        }
        _ => None,
    }
    .ok_or(StoreError::Damaged("value"))
}

/// The keys of all parts but the first.
fn part_keys(key: &[u8], size: u64) -> impl Iterator<Item = Key> {
    (1..size.div_ceil(PART_SIZE as u64) as u32).map(move |part| [key, &part.to_be_bytes()].concat())
}

pub fn damaged_db() -> StoreError {
    StoreError::Damaged("`db` file")
}

/// Whether a file is missing, short or wrong, as opposed to out of reach for now.
fn is_damage(error: &io::Error) -> bool {
    use io::ErrorKind::{InvalidData, NotFound, UnexpectedEof};
    matches!(error.kind(), InvalidData | NotFound | UnexpectedEof)
}

impl From<sled::Error> for StoreError {
    fn from(error: sled::Error) -> Self {
        match error {
            sled::Error::Io(cause) if !is_damage(&cause) => Self::Backend(cause.into()),
            _ => damaged_db(),
        }
    }
}

impl From<io::Error> for StoreError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::Full,
            _ => Self::Backend(error.into()),
        }
    }
}
