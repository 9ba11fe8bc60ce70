//! Reading a value that is too large for one message.

use std::{ops::Range, sync::Arc};

use bytes::Bytes;

use super::{
    Engine,
    error::{Error, Result},
};
use crate::{
    run::{InputBlobId, Request, journal::BlobId, session::HistoryBlobId},
    store::{Blob, Store},
};

const PIECE: u64 = 256 << 10;

/// Reads one blob piece by piece.
pub struct BlobReader {
    store: Arc<dyn Store>,
    blob: Blob,
    unread: Range<u64>,
}

impl Engine {
    /// The bytes, from `offset` on, of a run's payload, an item of its input, or a session's item.
    pub async fn blob(&self, tenant: &str, id: &str, offset: u64) -> Result<BlobReader> {
        let (blob, range) = if let Ok(id) = id.parse::<BlobId>() {
            self.find(tenant, id.update).await?;
            self.whole(Blob::Output(id)).await?
        } else if let Ok(InputBlobId { run, position }) = id.parse() {
            let size = self.run_of(tenant, run).await?.request_size;
            let _reservation = self.reserve_read(size).await;
            let request = self.shared.blob_of(run, Blob::Request(run)).await?;
            let range = Request::locate(&request, position)?;
            (Blob::Request(run), range.ok_or(Error::BlobNotFound)?)
        } else {
            let id = id.parse().map_err(|it| Error::invalid("blob_id", it))?;
            self.whole(self.history_blob(tenant, id).await?).await?
        };
        let size = range.end - range.start;
        if offset > size {
            return Err(Error::OffsetOutOfRange(size));
        }
        Ok(BlobReader {
            store: Arc::clone(&self.shared.store),
            blob,
            unread: range.start + offset..range.end,
        })
    }

    async fn history_blob(&self, tenant: &str, item: HistoryBlobId) -> Result<Blob> {
        let session = self.store().session(tenant, &item.session_id).await?;
        let session = session.filter(|session| session.history == item.history);
        let chain = (self.store().chain_of(&session.ok_or(Error::BlobNotFound)?)).await?;
        let turn = chain.as_ref().and_then(|it| it.turn_with(item.index));
        Ok(Blob::History(
            turn.ok_or(Error::BlobNotFound)?.id,
            item.index,
        ))
    }

    async fn whole(&self, blob: Blob) -> Result<(Blob, Range<u64>)> {
        let head = self.store().read(blob, 0, 0).await?;
        Ok((blob, 0..head.ok_or(Error::BlobNotFound)?.size))
    }
}

impl BlobReader {
    /// The next piece, or `None` after the last.
    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        if self.unread.is_empty() {
            return Ok(None);
        }
        let len = PIECE.min(self.unread.end - self.unread.start) as usize;
        let slice = self.store.read(self.blob, self.unread.start, len).await?;
        let piece = (slice.map(|slice| slice.data))
            .filter(|data| !data.is_empty())
            .ok_or(Error::BlobNotFound)?;
        self.unread.start += piece.len() as u64;
        Ok(Some(piece))
    }
}
