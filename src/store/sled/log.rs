//! The write-ahead log. A group of writes is durable once it is here, which takes one short write
//! and one sync. sled takes several times the bytes and a round trip more, so it follows at leisure.
//!
//! The log is a folder of numbered segments, and a segment a series of frames:
//!
//! | size of the body | CRC-32 of the segment's number, the frame's offset and the body | body |
//! |---|---|---|
//! | 8 | 4 | a [`Frame`] in protobuf |

use std::{
    collections::VecDeque,
    fs::{self, File},
    io,
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use bytes::{Buf, BufMut};
use prost::Message;

use super::{keys::Key, values::Writes};
use crate::store::{Result, StoreError};

const SEGMENT_SIZE: u64 = 2 << 20;
const HEADER_SIZE: usize = 12;
/// The last segment to be removed becomes the next, since overwriting spares each sync the metadata.
const SPARE: &str = "spare";

/// One group of writes, which happens whole or not at all.
#[derive(Message)]
pub struct Frame {
    #[prost(message, repeated, tag = "1")]
    pub writes: Vec<Write>,
    /// Entries that are [not yet packed](super::unpacked), each after its run's id and its length.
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
    size: u64,
}

impl Log {
    /// Shows `replay` each frame with its segment's number, and cuts off one that a crash left
    /// unfinished. Unless the log is new, it must have the segment `needed` or a later one.
    pub fn open(
        folder: PathBuf,
        needed: Option<u64>,
        mut replay: impl FnMut(u64, Frame),
    ) -> Result<Self> {
        let mut numbers = Vec::new();
        for entry in fs::read_dir(&folder)? {
            numbers.extend(
                entry?
                    .file_name()
                    .to_str()
                    .and_then(|it| it.parse::<u64>().ok()),
            );
        }
        numbers.sort_unstable();
        if numbers.last().copied() < needed {
            return Err(damaged());
        }
        let newest = numbers.pop().unwrap_or(0);
        let file = open_to_write(&folder.join(newest.to_string()))?;

        let mut read = |number: u64| -> Result<Segment> {
            let bytes = fs::read(folder.join(number.to_string()))?;
            let mut size = 0;
            while let Some(body) = body_at(&bytes, number, size) {
                replay(number, Frame::decode(body).map_err(|_| damaged())?);
                size += HEADER_SIZE + body.len();
            }
            // Only the very last frame can be unfinished.
            let mut further = size + 1..bytes.len();
            if (number != newest && size < bytes.len())
                || further.any(|offset| body_at(&bytes, number, offset).is_some())
            {
                return Err(damaged());
            }
            let size = size as u64;
            Ok(Segment { number, size })
        };
        let full = numbers.into_iter().map(&mut read).collect::<Result<_>>()?;
        let open = read(newest)?;
        file.set_len(open.size)?;
        // A killed process can leave a frame that is readable but not durable. Nobody may see it so.
        file.sync_data()?;
        let names = File::open(&folder)?;
        names.sync_all()?;
        Ok(Self {
            folder,
            names,
            full,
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
        header.put_u64(size as u64);
        header.put_u32(checksum(self.open.number, self.open.size, body));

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
        let number = self.open.number + 1;
        // A commit must not fail for want of a file descriptor, and a segment can grow instead.
        let spare = self.folder.join(SPARE);
        let Ok(file) = open_to_write(&spare) else {
            return Ok(false);
        };
        fs::rename(spare, self.folder.join(number.to_string()))?;
        self.names.sync_all()?;
        self.full.push_back(self.open);
        (self.open, self.file) = (Segment { number, size: 0 }, file);
        Ok(true)
    }

    /// Removes the full segments that come before `number`.
    pub fn remove_before(&mut self, number: u64) -> io::Result<()> {
        while let Some(segment) = self.full.pop_front_if(|it| it.number < number) {
            let name = segment.number.to_string();
            fs::rename(self.folder.join(name), self.folder.join(SPARE))?;
        }
        Ok(())
    }
}

fn open_to_write(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    options.write(true).create(true).truncate(false).mode(0o600);
    options.open(path)
}

/// The body of the frame at `offset`, if a whole one is there.
fn body_at(segment: &[u8], number: u64, offset: usize) -> Option<&[u8]> {
    let mut rest = segment.get(offset..)?;
    let (size, stated) = (rest.try_get_u64().ok()?, rest.try_get_u32().ok()?);
    let body = rest.get(..usize::try_from(size).ok()?)?;
    (size > 0 && checksum(number, offset as u64, body) == stated).then_some(body)
}

/// It covers the frame's place, so that what the file held earlier cannot pass for a frame.
fn checksum(segment: u64, offset: u64, body: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    for part in [&segment.to_be_bytes(), &offset.to_be_bytes(), body] {
        hasher.update(part);
    }
    hasher.finalize()
}

pub fn damaged() -> StoreError {
    StoreError::Damaged("log")
}
