//! A large value's file: its bytes, and then a CRC-32 of each block, so that a piece can be checked alone.

use std::{
    fs::File,
    io::{self, Write},
    ops::Range,
    os::unix::fs::FileExt,
};

use bytes::Bytes;

const BLOCK: usize = 64 << 10;
const CHECKSUM: usize = size_of::<u32>();

pub fn write(mut file: impl Write, data: &[u8]) -> io::Result<()> {
    file.write_all(data)?;
    file.write_all(&checksums(data))
}

/// The bytes at `range` of a value of `size`. They are invalid data unless their checksums hold.
pub fn read(file: &File, size: usize, range: Range<usize>) -> io::Result<Bytes> {
    let first = range.start / BLOCK;
    let start = first * BLOCK;
    let data = read_unchecked(file, start..range.end.next_multiple_of(BLOCK).min(size))?;
    let (expected, stored_at) = (checksums(&data), size + first * CHECKSUM);
    if read_unchecked(file, stored_at..stored_at + expected.len())? != expected {
        return Err(io::ErrorKind::InvalidData.into());
    }
    Ok(data.slice(range.start - start..range.end - start))
}

pub fn read_unchecked(file: &File, range: Range<usize>) -> io::Result<Bytes> {
    let mut data = vec![0; range.len()];
    file.read_exact_at(&mut data, range.start as u64)?;
    Ok(data.into())
}

fn checksums(data: &[u8]) -> Vec<u8> {
    let blocks = data.chunks(BLOCK);
    (blocks.flat_map(|block| crc32fast::hash(block).to_be_bytes())).collect()
}
