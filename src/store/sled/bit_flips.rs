//! Mending single flipped bits in sled's file, for a salvage. One costs sled the rest of its
//! segment, and often the means to open the file at all.
//!
//! This knows the layout of sled 0.34.7. A segment has a header and then messages, and a message is:
//!
//! | inverted CRC-32 | kind | size of the body, segment's number, page | body |
//! |---|---|---|---|
//! | 4, little-endian | 1 | a varint each | |
//!
//! The CRC covers the body, and then the fields from `kind` on.

use std::{fs::File, io, ops::Range, os::unix::fs::FileExt, path::Path};

use bytes::Buf;
use crc32fast::Hasher;

const SEGMENT: u64 = 512 << 10;
const SEGMENT_HEADER: usize = 20;
const MAX_HEADER: usize = 32;
const CHECKSUM: usize = 4;
/// The kind of message that ends a segment.
const CAP: u8 = 2;
const POLYNOMIAL: u32 = 0xedb8_8320;

/// Mends each message that is one bit away from its checksum. Other damage stays as it is.
pub fn mend(path: &Path) -> io::Result<()> {
    let file = File::options().read(true).write(true).open(path)?;
    let size = file.metadata()?.len();
    for offset in (0..size).step_by(SEGMENT as usize) {
        let mut segment = vec![0; SEGMENT.min(size - offset) as usize];
        file.read_exact_at(&mut segment, offset)?;
        if mend_segment(&mut segment) {
            file.write_all_at(&segment, offset)?;
        }
    }
    file.sync_data()
}

/// Says whether it has changed anything.
fn mend_segment(segment: &mut [u8]) -> bool {
    let (mut start, mut has_changed) = (SEGMENT_HEADER, false);
    while let Some(rest) = segment.get_mut(start..).filter(|it| it.len() >= MAX_HEADER) {
        match Message::at(rest) {
            Some(message) if message.syndrome == 0 && rest[CHECKSUM] == CAP => break,
            Some(message) if message.syndrome == 0 => start += message.body.end,
            message => match message
                .and_then(|it| it.flipped_in_body())
                .or_else(|| flipped_in_header(rest))
            {
                Some(bit) => {
                    flip(rest, bit);
                    has_changed = true;
                }
                None => break,
            },
        }
    }
    has_changed
}

struct Message {
    body: Range<usize>,
    /// How its checksum differs from the stored one.
    syndrome: u32,
}

impl Message {
    fn at(bytes: &[u8]) -> Option<Self> {
        let mut rest = bytes;
        let (stored, _kind) = (rest.try_get_u32_le().ok()?, rest.try_get_u8().ok()?);
        let (size, _segment, _page) = (varint(&mut rest)?, varint(&mut rest)?, varint(&mut rest)?);
        let start = bytes.len() - rest.len();
        let body = start..start.checked_add(usize::try_from(size).ok()?)?;
        let mut hasher = Hasher::new();
        hasher.update(bytes.get(body.clone())?);
        hasher.update(&bytes[CHECKSUM..start]);
        let syndrome = !hasher.finalize() ^ stored;
        Some(Self { body, syndrome })
    }

    /// A CRC is linear, so the syndrome of one bit depends only on how many bits come after it.
    fn flipped_in_body(&self) -> Option<usize> {
        let step = |crc: &u32| Some((crc >> 1) ^ (POLYNOMIAL * (crc & 1)));
        let syndromes = std::iter::successors(Some(POLYNOMIAL), step);
        let before_last = syndromes.skip((self.body.start - CHECKSUM) * 8);
        let bits = (self.body.start * 8..self.body.end * 8).rev();
        (bits.zip(before_last))
            .find_map(|(bit, syndrome)| (syndrome == self.syndrome).then_some(bit))
    }
}

/// A flip there can change what the checksum covers, so each is tried.
fn flipped_in_header(bytes: &mut [u8]) -> Option<usize> {
    (0..MAX_HEADER * 8).find(|bit| {
        flip(bytes, *bit);
        let is_sound = Message::at(bytes).is_some_and(|it| it.syndrome == 0);
        flip(bytes, *bit);
        is_sound
    })
}

fn flip(bytes: &mut [u8], bit: usize) {
    bytes[bit / 8] ^= 1 << (bit % 8);
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    match u64::from(bytes.try_get_u8().ok()?) {
        first @ ..=240 => Some(first),
        first @ ..=248 => Some(240 + 256 * (first - 241) + bytes.try_get_uint(1).ok()?),
        249 => Some(2288 + bytes.try_get_uint(2).ok()?),
        first => bytes.try_get_uint_le(first as usize - 247).ok(),
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn any_one_bit_of_what_sled_wrote_is_mended() {
        let folder = tempfile::tempdir().unwrap();
        let db = sled::open(&folder).unwrap();
        for size in (0..3_000).step_by(100) {
            db.insert(size.to_string(), vec![7; size]).unwrap();
        }
        db.flush().unwrap();
        let sound = fs::read(folder.path().join("db")).unwrap();
        let sound = &sound[..sound.len().min(SEGMENT as usize)];
        assert!(!mend_segment(&mut sound.to_vec()));

        let (mut random, first) = (StdRng::seed_from_u64(1), SEGMENT_HEADER * 8);
        let anywhere = (0..100).map(|_| random.random_range(first..40_000 * 8));
        for bit in (first..first + 100).chain(anywhere) {
            let mut segment = sound.to_vec();
            flip(&mut segment, bit);
            assert!(mend_segment(&mut segment) && segment == sound, "{bit}");
        }
    }
}
