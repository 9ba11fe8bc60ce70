//! Telling how large a request is from as little of its body as will do.

use std::io::{self, Write};

use bytes::Buf;
use flate2::write::GzDecoder;

use crate::{budget::LARGE, limits};

/// Whether a gRPC message is compressed, and its size.
const GRPC_PREFIX: usize = 5;
const MAX_GZIP_RATIO: usize = 1032;

/// What is known so far.
pub enum Gauge {
    Stated(usize),
    /// The bytes of an HTTP body that has no stated length.
    Counted(usize),
    /// The start of a gRPC message's prefix.
    Prefix(Vec<u8>),
    /// A compressed message of this size, which is unpacked only as far as shows that it is large.
    Compressed(usize, Box<GzDecoder<UpToLarge>>),
}

impl Gauge {
    pub fn new(stated: Option<usize>, is_grpc: bool) -> Self {
        match is_grpc {
            true => Self::Prefix(Vec::new()),
            false => stated.map_or(Self::Counted(0), Self::Stated),
        }
    }

    /// The most bytes that the request can have, or less than [`LARGE`] while it may be small.
    pub fn size_after(&mut self, chunk: &[u8]) -> usize {
        match self {
            Self::Stated(size) => *size,
            Self::Counted(size) => {
                *size += chunk.len();
                if *size < LARGE {
                    0
                } else {
                    limits::REQUEST_SIZE
                }
            }
            Self::Prefix(prefix) => {
                let (more, rest) = chunk.split_at(chunk.len().min(GRPC_PREFIX - prefix.len()));
                prefix.extend_from_slice(more);
                let mut prefix = &prefix[..];
                *self = match (prefix.try_get_u8(), prefix.try_get_u32()) {
                    (Ok(0), Ok(size)) => Self::Stated(size as usize),
                    (Ok(_), Ok(size)) => {
                        Self::Compressed(size as usize, GzDecoder::new(UpToLarge(0)).into())
                    }
                    _ => return 0,
                };
                self.size_after(rest)
            }
            Self::Compressed(size, decoder) => {
                match *size < LARGE && decoder.write_all(chunk).is_ok() {
                    true => 0,
                    false => size
                        .saturating_mul(MAX_GZIP_RATIO)
                        .min(limits::REQUEST_SIZE),
                }
            }
        }
    }
}

/// Counts what it is given, and fails once that is large.
pub struct UpToLarge(usize);

impl Write for UpToLarge {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len();
        (self.0 < LARGE)
            .then_some(bytes.len())
            .ok_or(io::ErrorKind::FileTooLarge.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use flate2::write::GzEncoder;

    use super::*;

    #[test]
    fn a_compressed_message_is_large_only_if_it_unpacks_so() {
        for size in [10, LARGE / 2, 2 * LARGE, 20 * LARGE] {
            let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
            encoder
                .write_all(&Vec::from_iter((0..size).map(|it| (it % 251) as u8)))
                .unwrap();
            let packed = encoder.finish().unwrap();
            let message = [&[1], &(packed.len() as u32).to_be_bytes()[..], &packed].concat();
            for piece in [3, usize::MAX] {
                let mut gauge = Gauge::new(None, true);
                let large = message
                    .chunks(piece)
                    .map(|it| gauge.size_after(it))
                    .find(|it| *it >= LARGE);
                assert_eq!(large.is_some_and(|it| it >= size), size > LARGE, "{size}");
                assert_eq!(large.is_some(), size > LARGE, "{size}");
            }
        }
    }
}
