//! The format of an export.
//!
//! After [`MAGIC`] and a version come frames, up to an [`End`](Frame::End). A frame is a length, a
//! protobuf message, and a CRC-32 of all messages so far. Numbers are big-endian `u32`s.

use std::io::ErrorKind;

use anyhow::{Context, bail, ensure};
use bytes::Bytes;
use crc32fast::Hasher;
use prost::{Message, Oneof};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, BufWriter};

const MAGIC: &[u8; 16] = b"continuo export\n";
/// Format 1 has only released entries, which are copied as they are, and no turns.
const VERSION: u32 = 2;
const BUFFER: usize = 1 << 20;

#[derive(Clone, PartialEq, Oneof)]
pub enum Frame {
    #[prost(message, tag = "1")]
    Run(RunPart),
    #[prost(message, tag = "2")]
    Session(SessionPart),
    #[prost(message, tag = "3")]
    End(()),
    #[prost(message, tag = "4")]
    Turn(TurnPart),
    /// In JSON.
    #[prost(string, tag = "5")]
    Effect(String),
    /// A list, in JSON.
    #[prost(string, tag = "6")]
    Totals(String),
}

/// A run, or one of the consecutive parts of a large one.
#[derive(Clone, PartialEq, Message)]
pub struct RunPart {
    /// In JSON.
    #[prost(string, tag = "1")]
    pub record: String,
    /// Only in the first part.
    #[prost(bytes = "bytes", optional, tag = "2")]
    pub request: Option<Bytes>,
    /// Encoded, as the store had them.
    #[prost(bytes = "bytes", repeated, tag = "3")]
    pub entries: Vec<Bytes>,
    #[prost(message, repeated, tag = "4")]
    pub blobs: Vec<NamedBlob>,
    #[prost(bool, tag = "5")]
    pub is_last: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct NamedBlob {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(bytes = "bytes", tag = "2")]
    pub data: Bytes,
}

/// The next items of a turn.
#[derive(Clone, PartialEq, Message)]
pub struct TurnPart {
    /// In JSON, with an `item_count` that ends at these items.
    #[prost(string, tag = "1")]
    pub turn: String,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    pub items: Vec<Bytes>,
}

/// A session. In format 1 it comes in parts with its items, as a turn does.
#[derive(Clone, PartialEq, Message)]
pub struct SessionPart {
    /// In JSON.
    #[prost(string, tag = "1")]
    pub session: String,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    pub items: Vec<Bytes>,
}

#[derive(Clone, PartialEq, Message)]
struct Envelope {
    #[prost(oneof = "Frame", tags = "1, 2, 3, 4, 5, 6")]
    frame: Option<Frame>,
}

pub struct Writer<W> {
    file: BufWriter<W>,
    checksum: Hasher,
}

impl<W: AsyncWrite + Unpin> Writer<W> {
    pub async fn begin(file: W) -> anyhow::Result<Self> {
        let mut file = BufWriter::with_capacity(BUFFER, file);
        file.write_all(MAGIC).await?;
        file.write_u32(VERSION).await?;
        let checksum = Hasher::new();
        Ok(Self { file, checksum })
    }

    pub async fn write(&mut self, frame: Frame) -> anyhow::Result<()> {
        let message = Envelope { frame: Some(frame) }.encode_to_vec();
        self.checksum.update(&message);
        self.file.write_u32(message.len().try_into()?).await?;
        self.file.write_all(&message).await?;
        let checksum = self.checksum.clone().finalize();
        Ok(self.file.write_u32(checksum).await?)
    }

    pub async fn finish(mut self) -> anyhow::Result<()> {
        self.write(Frame::End(())).await?;
        Ok(self.file.flush().await?)
    }
}

pub struct Reader<R> {
    file: BufReader<R>,
    checksum: Hasher,
}

impl<R: AsyncRead + Unpin> Reader<R> {
    pub async fn begin(file: R) -> anyhow::Result<Self> {
        let mut file = BufReader::with_capacity(BUFFER, file);
        let mut header = Vec::new();
        (&mut file).take(20).read_to_end(&mut header).await?;
        let version = header.strip_prefix(MAGIC).and_then(<[u8]>::as_array);
        match version.copied().map(u32::from_be_bytes) {
            Some(1..=VERSION) => {}
            Some(newer) => bail!(
                "it has format {newer}, from a newer release; this one reads up to format {VERSION}"
            ),
            None => bail!("it was not written by `continuo export`"),
        }
        let checksum = Hasher::new();
        Ok(Self { file, checksum })
    }

    pub async fn next(&mut self) -> anyhow::Result<Frame> {
        let (message, checksum) = match self.read_frame().await {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                bail!("it is cut off or damaged")
            }
            frame => frame?,
        };
        self.checksum.update(&message);
        ensure!(
            self.checksum.clone().finalize() == checksum,
            "it is damaged"
        );
        let envelope = Envelope::decode(Bytes::from(message))?;
        envelope.frame.context("it is damaged")
    }

    async fn read_frame(&mut self) -> std::io::Result<(Vec<u8>, u32)> {
        let len = self.file.read_u32().await?;
        // Grown as it is read, since a damaged length can be anything.
        let mut message = Vec::new();
        let mut body = (&mut self.file).take(len.into());
        body.read_to_end(&mut message).await?;
        Ok((message, self.file.read_u32().await?))
    }
}
