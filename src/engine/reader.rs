//! A run as a stream of updates.

use std::{mem, sync::Arc};

use async_stream::try_stream;
use tokio_stream::Stream;

use super::{
    Engine,
    error::{Error, Result},
    live::PAGE_WEIGHT,
    shared::Shared,
};
use crate::{
    run::{
        RunId, Token,
        journal::{EncodedEntry, Entry, Update},
    },
    telemetry::ReaderGauge,
};

/// Consecutive updates of one run.
pub struct Updates {
    run: RunId,
    /// The entries may begin at or before this sequence, which the reader has had.
    after: u64,
    entries: Vec<Entry>,
}

impl Updates {
    /// Each update, with the position just after it.
    pub fn positioned(self) -> impl Iterator<Item = (Token, Update)> {
        let Self {
            run,
            after,
            entries,
        } = self;
        let updates = entries
            .into_iter()
            .flat_map(move |entry| entry.into_updates(run));
        updates.skip_while(move |(position, _)| position.sequence <= after)
    }
}

impl Engine {
    /// The updates after a token that has been [found](Self::find), up to the one that settles the run.
    ///
    /// It catches up from the store, and then takes what the committer publishes. A reader who falls
    /// behind that, or whose run is driven elsewhere, goes back to the store.
    pub fn read(&self, token: Token) -> impl Stream<Item = Result<Updates>> + Send + use<> {
        let mut reader = Reader {
            shared: Arc::clone(&self.shared),
            run: token.run,
            after: token.sequence,
            has_ended: false,
            gauge: ReaderGauge::new(token.sequence),
        };
        try_stream! {
            while !reader.has_ended {
                let Some(live) = reader.shared.live.get(reader.run) else {
                    if let Some(updates) = Box::pin(reader.read_or_wait()).await? {
                        yield updates;
                    }
                    continue;
                };
                // Subscribed first, so that no entry falls between the store and the subscription.
                let (mut published, stored_end) = (live.subscribe(), live.end());
                let weak = Arc::downgrade(&live);
                reader.gauge.compare_with(move || weak.upgrade().map_or(u64::MAX, |it| it.end()));
                // The subscription closes when the last handle on the run is gone.
                drop(live);

                while reader.after < stored_end {
                    let page = reader.page().await?;
                    yield reader.advance(&page)?;
                }
                while !reader.has_ended && let Ok(Some(entries)) = published.recv().await {
                    if entries.last().is_some_and(|it| it.last > reader.after) {
                        let updates = reader.advance(&entries)?;
                        drop(entries);
                        yield updates;
                    }
                }
            }
        }
    }
}

struct Reader {
    shared: Arc<Shared>,
    run: RunId,
    /// The sequence of the last update that it has given.
    after: u64,
    has_ended: bool,
    gauge: ReaderGauge,
}

impl Reader {
    async fn page(&self) -> Result<Vec<EncodedEntry>> {
        let page = self.shared.store.entries(self.run, self.after, PAGE_WEIGHT);
        let (mut page, mut end) = (page.await?, self.after);
        let continues =
            |entry: &EncodedEntry| entry.first <= mem::replace(&mut end, entry.last) + 1;
        let gapless = page.iter().map(continues).take_while(|it| *it).count();
        if gapless == 0 && !page.is_empty() {
            return Err(self.shared.cause_of_gap(self.run).await);
        }
        page.truncate(gapless);
        Ok(page)
    }

    /// For a run that is not driven here: its next updates, or nothing once it may have more.
    async fn read_or_wait(&mut self) -> Result<Option<Updates>> {
        let mut page = self.page().await?;
        if page.is_empty() {
            if !self.shared.record(self.run).await?.is_settled() {
                self.gauge.compare_with(|| 0);
                self.wait_for_more().await?;
                return Ok(None);
            }
            page = self.page().await?;
        }
        if page.is_empty() {
            return Err(self.shared.cause_of_gap(self.run).await);
        }
        let is_full = page.iter().map(EncodedEntry::weight).sum::<usize>() >= PAGE_WEIGHT;
        let end = if is_full { u64::MAX } else { 0 };
        self.gauge.compare_with(move || end);
        self.advance(&page).map(Some)
    }

    async fn wait_for_more(&self) -> Result<()> {
        let grown = self.shared.store.grown(self.run, self.after);
        let grown = self.shared.closed.run_until_cancelled(grown).await;
        grown.ok_or(Error::Draining)
    }

    /// Moves past `entries`, which have to hold the next update.
    fn advance(&mut self, entries: &[EncodedEntry]) -> Result<Updates> {
        let (run, after) = (self.run, self.after);
        let (Some(first), Some(last)) = (entries.first(), entries.last()) else {
            return Err(Error::RunNotFound);
        };
        if first.first > after + 1 {
            // A delete is under way.
            return Err(Error::RunNotFound);
        }
        (self.after, self.has_ended) = (last.last, last.settles);
        self.gauge.reached(self.after);
        let entries = entries
            .iter()
            .map(EncodedEntry::decode)
            .collect::<Result<_, _>>()?;
        Ok(Updates {
            run,
            after,
            entries,
        })
    }
}
