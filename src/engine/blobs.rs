//! Reading a value that is too large for one message.

use std::{ops::Range, sync::Arc};

use bytes::Bytes;

use super::{
    Engine,
    callers::{Caller, Purpose},
    error::{Error, Result},
};
use crate::{
    responses::{declares_tools, without_tool_credentials},
    run::{InputBlobId, Request, SettingsBlobId, journal::BlobId, session::HistoryBlobId},
    store::{Blob, Store},
};

const PIECE: u64 = 256 << 10;

/// Reads one blob piece by piece.
pub struct BlobReader {
    source: Source,
    unread: Range<u64>,
}

enum Source {
    Stored(Arc<dyn Store>, Blob),
    /// What is made for its reader.
    Made(Bytes),
}

impl Engine {
    /// The bytes, from `offset` on, of a run's payload, its settings, an item of its input, or a session's item.
    pub async fn blob(&self, caller: &Caller, id: &str, offset: u64) -> Result<BlobReader> {
        let (source, range) = if let Ok(id) = id.parse::<BlobId>() {
            self.find(caller, id.update, Purpose::Read).await?;
            self.whole(Blob::Output(id)).await?
        } else if let Ok(InputBlobId { run, position }) = id.parse() {
            let size = self.find(caller, run, Purpose::Read).await?.request_size;
            let _reservation = self.reserve_read(size).await;
            let request = self.shared.blob_of(run, Blob::Request(run)).await?;
            let range = Request::locate(&request, position)?.ok_or(Error::BlobNotFound)?;
            match str::from_utf8(&request[range.start as usize..range.end as usize]) {
                Ok(json) if declares_tools(json) => made(without_tool_credentials(json.to_owned())),
                _ => (self.stored(Blob::Request(run)), range),
            }
        } else if let Ok(SettingsBlobId(run)) = id.parse() {
            let run = self.find(caller, run, Purpose::Read).await?;
            made(self.shown_settings(caller, &run).await?)
        } else {
            let id: HistoryBlobId = id.parse().map_err(|it| Error::invalid("blob_id", it))?;
            let tenant = caller.tenant_to_read(&id.session_id)?;
            self.whole(self.history_blob(tenant, id).await?).await?
        };
        let size = range.end - range.start;
        if offset > size {
            return Err(Error::OffsetOutOfRange(size));
        }
        let unread = range.start + offset..range.end;
        Ok(BlobReader { source, unread })
    }

    fn stored(&self, blob: Blob) -> Source {
        Source::Stored(Arc::clone(&self.shared.store), blob)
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

    async fn whole(&self, blob: Blob) -> Result<(Source, Range<u64>)> {
        let head = self.store().read(blob, 0, 0).await?;
        Ok((self.stored(blob), 0..head.ok_or(Error::BlobNotFound)?.size))
    }
}

fn made(json: String) -> (Source, Range<u64>) {
    let range = 0..json.len() as u64;
    (Source::Made(json.into()), range)
}

impl BlobReader {
    /// The next piece, or `None` after the last.
    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        if self.unread.is_empty() {
            return Ok(None);
        }
        let len = PIECE.min(self.unread.end - self.unread.start) as usize;
        let piece = match &self.source {
            Source::Stored(store, blob) => {
                (store.read(*blob, self.unread.start, len).await?).map(|it| it.data)
            }
            Source::Made(whole) => Some(whole.slice(self.unread.start as usize..).split_to(len)),
        };
        let piece = piece
            .filter(|data| !data.is_empty())
            .ok_or(Error::BlobNotFound)?;
        self.unread.start += piece.len() as u64;
        Ok(Some(piece))
    }
}
