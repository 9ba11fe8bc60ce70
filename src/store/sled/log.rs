//! The write-ahead log. A group of writes is durable once it is here, which takes one short write
//! and one sync. sled takes several times the bytes and a round trip more, so it follows at leisure.
//!
//! The log is a folder of segments, each named `NUMBER-STAMP`, and a segment is a series of frames:
//!
//! | the segment's stamp | size of the body | CRC-32 of the body | body |
//! |---|---|---|---|
//! | 8 | 8 | 4 | a [`Frame`] in protobuf |
//!
//! A stamp is random, so that neither what a file held earlier nor a user's text passes for a frame.

use std::{
    collections::VecDeque,
    fs::{self, File},
    io,
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use bytes::{Buf, BufMut};
use prost::Message;

use super::keys::{Key, Writes};
use crate::store::{Result, StoreError};

const SEGMENT_SIZE: u64 = 2 << 20;
const HEADER_SIZE: usize = 20;
/// The last segment to be removed becomes the next, since overwriting spares each sync the metadata.
const SPARE: &str = "spare";

/// One group of writes, which happens whole or not at all.
#[derive(Message)]
pub struct Frame {
    #[prost(message, repeated, tag = "1")]
    pub writes: Vec<Write>,
    /// Entries that are [not yet packed](super::write_buffer), each after its run's id and its length.
    #[prost(bytes = "vec", tag = "2")]
    pub entries: Vec<u8>,
}

/// A key's new value, or its removal.
#[derive(Message)]
pub struct Write {
    #[prost(bytes = "vec", tag = "1")]
    pub key: Key,
    #[prost(bytes = "vec", optional, tag = "2")]
    pub value: Option<Vec<u8>>,
}

impl Write {
    pub fn all(writes: Writes) -> Vec<Self> {
        let pairs = writes.into_iter();
        pairs.map(|(key, value)| Self { key, value }).collect()
    }
}

/// What sled says of the log.
#[derive(Clone, Copy)]
pub struct Expectation {
    /// Older segments were removed, though a crash may have undone that.
    pub stale_before: u64,
    /// No segment may be missing from this one on.
    pub required_from: u64,
    /// A segment that has existed, unless the log is new.
    pub checkpoint: Option<u64>,
}

/// What to do about a folder that has lost something.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnDamage {
    Refuse,
    Salvage,
}

impl OnDamage {
    fn check(self, is_sound: bool, what: &'static str) -> Result<()> {
        self.excuse(is_sound.then_some(()).ok_or(StoreError::Damaged(what)))
    }

    /// In a salvage, what is damaged counts as empty.
    pub fn excuse<T: Default>(self, outcome: Result<T>) -> Result<T> {
        match outcome {
            Err(StoreError::Damaged(_)) if self == Self::Salvage => Ok(T::default()),
            outcome => outcome,
        }
    }
}

pub struct Log {
    folder: PathBuf,
    names: File,
    /// The segments before the open one, oldest first.
    full: VecDeque<Segment>,
    open: Segment,
    file: File,
}

#[derive(Clone, Copy)]
struct Segment {
    number: u64,
    stamp: u64,
    size: u64,
}

impl Segment {
    fn new(number: u64) -> Self {
        Self {
            number,
            stamp: rand::random(),
            size: 0,
        }
    }

    fn named(name: &str) -> Option<Self> {
        let (number, stamp) = name.split_once('-')?;
        Some(Self {
            number: number.parse().ok()?,
            stamp: u64::from_str_radix(stamp, 16).ok()?,
            size: 0,
        })
    }

    fn path(self, folder: &Path) -> PathBuf {
        folder.join(format!("{}-{:016x}", self.number, self.stamp))
    }

    /// Shows `replay` its whole frames, takes their size, and says whether they follow without a gap.
    fn read(&mut self, folder: &Path, replay: &mut impl FnMut(u64, Frame)) -> Result<bool> {
        let bytes = fs::read(self.path(folder))?;
        let (mut end, mut is_gapless) = (0, true);
        let next_from =
            |end| (end..bytes.len()).find_map(|at| Some((at, self.body_of(&bytes[at..])?)));
        while let Some((start, body)) = next_from(end) {
            replay(self.number, Frame::decode(body).map_err(|_| damaged())?);
            // A frame is begun only once the one before is durable.
            is_gapless &= start == end;
            end = start + HEADER_SIZE + body.len();
        }
        self.size = end as u64;
        Ok(is_gapless)
    }

    /// Whether it has all that it had when the next one was begun.
    fn is_full(self, folder: &Path) -> io::Result<bool> {
        Ok(self.size >= SEGMENT_SIZE && fs::metadata(self.path(folder))?.len() == self.size)
    }

    /// The body of the frame that `bytes` begin with, if it is whole and of this segment.
    fn body_of(self, bytes: &[u8]) -> Option<&[u8]> {
        let mut rest = bytes.strip_prefix(&self.stamp.to_be_bytes())?;
        let (size, checksum) = (rest.try_get_u64().ok()?, rest.try_get_u32().ok()?);
        let body = rest.get(..usize::try_from(size).ok()?)?;
        (size > 0 && crc32fast::hash(body) == checksum).then_some(body)
    }
}

impl Log {
    /// Shows `replay` each frame with its segment's number, and cuts off one that a crash left
    /// unfinished. It is damaged unless it has what sled `expects` of it.
    pub fn open(
        folder: PathBuf,
        expects: Expectation,
        on_damage: OnDamage,
        mut replay: impl FnMut(u64, Frame),
    ) -> Result<Self> {
        let (mut full, mut stale) = (Vec::new(), Vec::new());
        for entry in fs::read_dir(&folder)? {
            let entry = entry?;
            match entry.file_name().to_str().and_then(Segment::named) {
                Some(segment) if segment.number >= expects.stale_before => full.push(segment),
                None if entry.file_name() != SPARE => {}
                _ => stale.push(entry.path()),
            }
        }
        full.sort_unstable_by_key(|segment| segment.number);
        let newest = full.last().map(|it| it.number);
        let required = full
            .iter()
            .map(|it| it.number)
            .skip_while(|it| *it < expects.required_from);
        let is_complete = newest >= expects.checkpoint
            && newest.is_none_or(|newest| required.eq(expects.required_from..=newest));
        on_damage.check(is_complete, "log or `db` file: they do not fit together")?;

        let mut open = full.pop().unwrap_or_else(|| Segment::new(0));
        for segment in &mut full {
            let is_sound = segment.read(&folder, &mut replay)? && segment.is_full(&folder)?;
            on_damage.check(is_sound, "log")?;
        }
        let file = open_to_write(&open.path(&folder))?;
        on_damage.check(open.read(&folder, &mut replay)?, "log")?;
        // In format 2 only a gap shows that the segments before it had been removed.
        let expected = (0..open.number).rev();
        let kept = full
            .iter()
            .rev()
            .zip(expected)
            .take_while(|(it, number)| it.number == *number);
        let before_gap = full.len() - kept.count();
        if on_damage == OnDamage::Refuse {
            stale.extend(full.drain(..before_gap).map(|it| it.path(&folder)));
        }
        stale.into_iter().try_for_each(fs::remove_file)?;
        file.set_len(open.size)?;
        // A killed process can leave a frame that is readable but not durable. Nobody may see it so.
        file.sync_data()?;
        let names = File::open(&folder)?;
        names.sync_all()?;
        Ok(Self {
            folder,
            names,
            full: full.into(),
            open,
            file,
        })
    }

    /// The number of the segment that takes the next frame.
    pub fn newest(&self) -> u64 {
        self.open.number
    }

    pub fn oldest(&self) -> u64 {
        self.full.front().unwrap_or(&self.open).number
    }

    pub fn size(&self) -> u64 {
        self.full.iter().map(|it| it.size).sum::<u64>() + self.open.size
    }

    /// Returns once the frame is durable.
    pub fn append(&mut self, frame: &Frame) -> io::Result<()> {
        let size = frame.encoded_len();
        let mut bytes = Vec::with_capacity(HEADER_SIZE + size);
        bytes.resize(HEADER_SIZE, 0);
        frame.encode_raw(&mut bytes);
        let (mut header, body) = bytes.split_at_mut(HEADER_SIZE);
        header.put_u64(self.open.stamp);
        header.put_u64(size as u64);
        header.put_u32(crc32fast::hash(body));

        self.file.write_all_at(&bytes, self.open.size)?;
        self.open.size += bytes.len() as u64;
        self.file.sync_data()
    }

    /// Begins a new segment if the open one is full, and says whether it did.
    pub fn turn_over(&mut self) -> io::Result<bool> {
        if self.open.size < SEGMENT_SIZE {
            return Ok(false);
        }
        self.file.set_len(self.open.size)?;
        self.file.sync_data()?;
        let next = Segment::new(self.open.number + 1);
        // A commit must not fail for want of a file descriptor, and a segment can grow instead.
        let spare = self.folder.join(SPARE);
        let Ok(file) = open_to_write(&spare) else {
            return Ok(false);
        };
        fs::rename(spare, next.path(&self.folder))?;
        self.names.sync_all()?;
        self.full.push_back(self.open);
        (self.open, self.file) = (next, file);
        Ok(true)
    }

    /// Removes the full segments that come before `number`.
    pub fn remove_before(&mut self, number: u64) -> io::Result<()> {
        while let Some(segment) = self.full.pop_front_if(|it| it.number < number) {
            let spare = self.folder.join(SPARE);
            fs::rename(segment.path(&self.folder), &spare)?;
            // It may hold text that has been deleted since.
            let zeros = vec![0; segment.size as usize];
            if open_to_write(&spare)
                .and_then(|it| it.write_all_at(&zeros, 0))
                .is_err()
            {
                fs::remove_file(spare)?;
            }
        }
        Ok(())
    }
}

fn open_to_write(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    options.write(true).create(true).truncate(false).mode(0o600);
    options.open(path)
}

pub fn damaged() -> StoreError {
    StoreError::Damaged("log")
}
