//! Reading runs: whole, and blob by blob.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;

use super::{Engine, Error, Result, tail::Tail};
use crate::{
    limits,
    pb::{self, update::Kind},
    run::{BlobId, Entry, Output, Record, RunId, Token},
    session::ItemId,
    store::{Blob, Store},
    time::Timestamp,
};

const BLOB_PIECE: usize = 256 << 10;

/// A run at one position of its journal.
pub struct Polled {
    /// The run.
    pub run: pb::Run,
    /// All output up to the position.
    pub output: pb::Output,
    /// The position, unless it is the end.
    pub token: Option<Token>,
}

impl Engine {
    /// The run that `token` points into, if the tenant has it and the journal has that position.
    pub async fn find(&self, tenant: &str, token: Token) -> Result<Record> {
        let record = self.record(token.run).await?;
        if record.tenant != tenant {
            return Err(Error::RunNotFound);
        }
        if let Some(before) = token.sequence.checked_sub(1) {
            let entries = self.store.entries(token.run, before, 1).await?;
            if entries.first().is_none_or(|entry| entry.mark != token.mark) {
                // The run may just have been deleted.
                self.record(token.run).await?;
                return Err(Error::HistoryLost);
            }
        }
        Ok(record)
    }

    pub(super) async fn record(&self, run: RunId) -> Result<Record> {
        let record = self.store.run(run).await?;
        record
            .filter(|record| !record.is_expired(Timestamp::now()))
            .ok_or(Error::RunNotFound)
    }

    /// The run once it has settled, or as it stands when `patience` ends or the service drains.
    pub async fn wait(&self, record: Record, patience: Duration) -> Result<Record> {
        if record.is_settled() || patience.is_zero() {
            return Ok(record);
        }
        let waiting = tokio::time::timeout(patience, self.settled(record.id));
        match self.draining.run_until_cancelled(waiting).await {
            Some(Ok(settled)) => settled,
            _ => self.record(record.id).await,
        }
    }

    pub(super) async fn settled(&self, run: RunId) -> Result<Record> {
        loop {
            let tail = self.tail(run);
            let record = self.record(run).await?;
            match tail {
                _ if record.is_settled() => return Ok(record),
                Some(tail) => tail.ended().await,
                None => self.store.grown(run, u64::MAX).await,
            }
        }
    }

    /// A run with all its output so far, read in one pass so that the parts agree.
    pub async fn poll(&self, record: &Record) -> Result<Polled> {
        let mut run = pb::Run::from(record);
        let mut output = Output::default();
        let mut token = Some(Token::beginning(record.id));
        let fold = |entry: &Entry| {
            output.add(entry);
            token = (!entry.settles()).then(|| Token {
                run: record.id,
                sequence: entry.last(),
                mark: entry.mark,
            });
            for kind in entry.kinds() {
                match kind {
                    Kind::StateChange(state) => run.state = *state,
                    Kind::Settled(settled) => run.clone_from(settled),
                    _ => {}
                }
            }
            output.size() <= limits::MESSAGE_SIZE
        };
        self.store.scan(record.id, fold).await?;

        if output.size() > limits::MESSAGE_SIZE {
            Err(Error::OutputTooLarge)
        } else if record.is_settled() && token.is_some() {
            // It was deleted under the scan.
            Err(Error::RunNotFound)
        } else {
            Ok(Polled {
                run,
                output: output.into(),
                token,
            })
        }
    }

    /// The bytes, from `offset` on, of a run's payload or a session's item.
    pub async fn blob(&self, tenant: &str, id: &str, offset: u64) -> Result<BlobReader> {
        let blob = if let Ok(id) = id.parse::<BlobId>() {
            self.find(tenant, id.update).await?;
            Blob::Output(id)
        } else {
            let item: ItemId = id
                .parse()
                .map_err(|error| Error::invalid("blob_id", error))?;
            let session = self.store.session(tenant, &item.session_id).await?;
            session
                .filter(|session| session.history == item.history)
                .ok_or(Error::BlobNotFound)?;
            Blob::History(item.history, item.index)
        };
        let size = self
            .store
            .read(blob, 0, 0)
            .await?
            .ok_or(Error::BlobNotFound)?
            .size;
        if offset > size {
            return Err(Error::OffsetOutOfRange(size));
        }
        Ok(BlobReader {
            store: Arc::clone(&self.store),
            blob,
            offset,
            size,
        })
    }

    pub(super) fn tail(&self, run: RunId) -> Option<Arc<Tail>> {
        self.handle(run).map(|handle| handle.tail)
    }
}

/// Reads one blob piece by piece.
pub struct BlobReader {
    store: Arc<dyn Store>,
    blob: Blob,
    offset: u64,
    size: u64,
}

impl BlobReader {
    /// The next piece, or `None` after the last.
    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        if self.offset >= self.size {
            return Ok(None);
        }
        let slice = self.store.read(self.blob, self.offset, BLOB_PIECE).await?;
        let piece = slice
            .map(|slice| slice.data)
            .filter(|data| !data.is_empty())
            .ok_or(Error::BlobNotFound)?;
        self.offset += piece.len() as u64;
        Ok(Some(piece))
    }
}
