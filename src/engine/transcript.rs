//! Reading a run with all its payloads at hand, for an API that has no blobs.

use std::{pin::pin, time::Duration};

use async_stream::try_stream;
use futures::{Stream, TryStreamExt, future::Either};
use tokio::time::timeout;

use super::{
    Engine,
    error::{Error, Result},
    shared::Shared,
};
use crate::{
    budget::{HUGE, Reservation},
    responses::Item,
    run::{
        Record, Request, RunId, Token,
        journal::{Kind, Transcript},
    },
    store::{Blob, JOURNAL_PAGE, StoreError},
};

impl Engine {
    /// Waits for room to read so many stored bytes whole.
    pub async fn reserve_read(&self, bytes: usize) -> Reservation {
        // The call may be a huge request itself, and must not wait for its own turn to end.
        self.shared.reads.reserve(bytes.min(HUGE - 1)).await
    }

    /// All that a run has put out so far.
    pub async fn transcript(&self, run: &Record) -> Result<Transcript> {
        self.shared.transcript(run).await
    }

    /// A run's updates from its first to its last, each [inlined](Kind::inlined), a few at a time.
    pub fn replay<'a>(
        &'a self,
        run: &'a Record,
    ) -> impl Stream<Item = Result<Vec<(Token, Kind)>>> + 'a {
        let beginning = Token::beginning(run.id);
        if run.is_released {
            return Either::Left(try_stream! {
                let settled = self.outcome(run.id).await?;
                yield self.transcript(&settled).await?.rebuilt(beginning)?;
            });
        }
        Either::Right(try_stream! {
            let mut journal = pin!(self.read(beginning));
            while let Some(updates) = journal.try_next().await? {
                let mut batch = Vec::new();
                for (position, kind) in updates.positioned().filter_map(|(at, it)| Some((at, it.kind?))) {
                    let has_blobs = kind.payloads().any(|it| it.blob_size > 0);
                    if has_blobs {
                        batch.push((position, Box::pin(self.shared.inlined(position, kind)).await?));
                        // A page of the journal can name any number of blobs.
                        yield std::mem::take(&mut batch);
                    } else {
                        batch.push((position, kind));
                    }
                }
                yield batch;
            }
        })
    }

    /// The run, if its first update comes within `patience` and settles it.
    pub async fn settled_at_once(&self, run: RunId, patience: Duration) -> Result<Option<Record>> {
        let mut journal = pin!(self.read(Token::beginning(run)));
        let Ok(first) = timeout(patience, journal.try_next()).await else {
            return Ok(None);
        };
        match first?.and_then(|it| it.positioned().next()?.1.kind) {
            Some(Kind::Settled(settled)) => Ok(Some(settled.record()?)),
            _ => Ok(None),
        }
    }

    /// Whether a run's journal has got as far as `sequence`.
    pub async fn has_reached(&self, run: RunId, sequence: u64) -> Result<bool> {
        Ok(match sequence.checked_sub(1) {
            Some(before) => !self.store().entries(run, before, 1).await?.is_empty(),
            None => true,
        })
    }

    /// The [echo](Request::echo) of a run's request.
    pub async fn echo(&self, run: &Record) -> Result<String> {
        let echo = self
            .store()
            .read(Blob::Request(run.id), Request::ECHO_OFFSET, run.echo_size);
        let echo = echo.await?.ok_or(Error::RunNotFound)?;
        String::from_utf8(echo.data.into()).map_err(|_| Error::StoreDamaged("request"))
    }

    /// A run's own input.
    pub(super) async fn input_of(&self, run: &Record) -> Result<Vec<Item>> {
        let request = self.shared.blob_of(run.id, Blob::Request(run.id)).await?;
        Ok(Request::decode(&request)?.items()?)
    }
}

impl Shared {
    /// All that a run has put out so far.
    pub async fn transcript(&self, run: &Record) -> Result<Transcript> {
        let (mut transcript, mut after) = (Transcript::default(), 0);
        loop {
            let entries = self.store.next_entries(run.id, after).await?;
            let is_last_page = entries.iter().map(|it| it.weight()).sum::<usize>() < JOURNAL_PAGE;
            for entry in entries {
                after = entry.last;
                for (position, update) in entry.decode()?.into_updates(run.id) {
                    if let Some(kind) = update.kind {
                        transcript.add(&self.inlined(position, kind).await?)?;
                    }
                }
            }
            match transcript.settled {
                None if !is_last_page => {}
                None if run.is_settled() => return Err(self.cause_of_gap(run.id).await),
                _ if run.is_released => return Ok(transcript.renumbered()),
                _ => return Ok(transcript),
            }
        }
    }

    /// All of a blob that a run has for as long as it exists.
    pub async fn blob_of(&self, run: RunId, blob: Blob) -> Result<Vec<u8>> {
        let read = self.store.read_whole(blob).await;
        if let Err(StoreError::Damaged(_)) = read {
            self.record(run).await?;
        }
        Ok(read?)
    }

    async fn inlined(&self, position: Token, update: Kind) -> Result<Kind> {
        let ids: Vec<_> = update
            .payloads()
            .filter_map(|it| it.blob(position))
            .collect();
        let mut blobs = Vec::new();
        for id in ids {
            blobs.push((
                id,
                self.blob_of(position.run, Blob::Output(id)).await?.into(),
            ));
        }
        Ok(update.inlined(position, &blobs)?)
    }
}
