//! A run as a stream of updates.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use futures::{FutureExt, Stream, future::BoxFuture};
use tokio_util::sync::CancellationToken;

use super::{
    Engine, Error, Result,
    tail::{Follower, Tail},
};
use crate::{
    pb::{Update, update::Kind},
    run::{EncodedEntry, Entry, RunId, Token},
    telemetry::ReaderWatch,
};

/// About how much one message of a stream holds. A reader who stalls pins little more than this.
const PAGE_WEIGHT: usize = 64 << 10;

/// Catches up with a run from the store, and then follows it, up to the update that settles it.
pub struct Reader {
    engine: Arc<Engine>,
    closed: CancellationToken,
    run: RunId,
    after: u64,
    /// Absent while no driver here has the run.
    follower: Option<Follower>,
    lookup: Option<BoxFuture<'static, Result<Found>>>,
    /// Whether the store had no more when it was last read.
    is_caught_up: bool,
    is_done: bool,
    watch: ReaderWatch,
}

/// What the store has after a position.
enum Found {
    Page(Vec<Entry>),
    /// The run is live, and if it is driven here, this is its tail.
    NothingYet(Option<Arc<Tail>>),
}

impl Engine {
    /// The updates after a token that has been [found](Self::find).
    pub fn reader(self: &Arc<Self>, token: Token) -> Reader {
        let watch = ReaderWatch::default();
        Reader {
            engine: Arc::clone(self),
            closed: self.closed.child_token(),
            run: token.run,
            after: token.sequence,
            follower: self.tail(token.run).map(|tail| tail.follow(watch.clone())),
            lookup: None,
            is_caught_up: false,
            is_done: false,
            watch,
        }
    }

    async fn look_up(&self, run: RunId, after: u64) -> Result<Found> {
        let mut page = self.store.entries(run, after, PAGE_WEIGHT).await?;
        if page.is_empty() {
            // The tail first: a driver that is gone by then has left its last word in the record.
            let tail = self.tail(run);
            if !self.record(run).await?.is_settled() {
                return Ok(Found::NothingYet(tail));
            }
            page = self.store.entries(run, after, PAGE_WEIGHT).await?;
        }
        match page.first() {
            Some(entry) if entry.first <= after + 1 => Ok(Found::Page(page)),
            // A delete is under way.
            _ => Err(Error::RunNotFound),
        }
    }
}

impl Stream for Reader {
    type Item = Result<Vec<Update>>;

    fn poll_next(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if self.is_done {
            return Poll::Ready(None);
        }
        let read = ready!(self.poll_updates(task));
        match read.as_deref() {
            Ok([.., last]) => {
                self.after = last.sequence;
                self.is_done = matches!(last.kind, Some(Kind::Settled(_)));
            }
            _ => self.is_done = true,
        }
        Poll::Ready(Some(read))
    }
}

impl Reader {
    fn poll_updates(&mut self, task: &mut Context<'_>) -> Poll<Result<Vec<Update>>> {
        let (run, after) = (self.run, self.after);
        loop {
            if let (None, Some(follower)) = (&self.lookup, &self.follower) {
                let recent = ready!(follower.poll_after(after, task));
                if !recent.is_empty() {
                    let entries = recent.iter().map(EncodedEntry::decode);
                    return Poll::Ready(Ok(Entry::join(entries, run, after)));
                }
            }

            let mut lookup = self.lookup.take().unwrap_or_else(|| self.begin_lookup());
            let Poll::Ready(found) = lookup.poll_unpin(task) else {
                self.lookup = Some(lookup);
                return Poll::Pending;
            };
            match found? {
                Found::Page(page) => {
                    self.is_caught_up = page.iter().map(Entry::weight).sum::<usize>() < PAGE_WEIGHT;
                    self.watch.fell_behind();
                    return Poll::Ready(Ok(Entry::join(page, run, after)));
                }
                Found::NothingYet(tail) => {
                    self.is_caught_up = true;
                    self.follower = tail.map(|tail| tail.follow(self.watch.clone()));
                }
            }
        }
    }

    fn begin_lookup(&self) -> BoxFuture<'static, Result<Found>> {
        let (engine, run, after) = (Arc::clone(&self.engine), self.run, self.after);
        // With no tail to wait at, the store says when to look again.
        let waits = self.is_caught_up && self.follower.is_none();
        let closed = waits.then(|| self.closed.clone());
        if waits {
            self.watch.caught_up();
        }
        Box::pin(async move {
            if let Some(closed) = closed {
                let grown = closed.run_until_cancelled(engine.store.grown(run, after));
                grown.await.ok_or(Error::Draining)?;
            }
            engine.look_up(run, after).await
        })
    }
}
