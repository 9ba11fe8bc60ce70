//! What a store does for sessions and turns.

use std::{collections::BTreeMap, ops::Range};

use async_trait::async_trait;

use super::{
    error::Result,
    writes::{SessionChange, Slice},
};
use crate::{
    run::session::{Chain, NewTurn, Session, SessionCursor, Span, Turn, TurnId},
    time::Timestamp,
};

/// How many turns one read covers.
const TURNS: usize = 500;

/// Sessions, and the turns that histories are made of.
///
/// A turn is in use while its run or its session exists, and while a run or a turn has it as its
/// parent. Deleting its session erases it all the same, and so does deleting its run if it has none.
#[async_trait]
pub trait Histories: Sync {
    /// A session.
    async fn session(&self, tenant: &str, id: &str) -> Result<Option<Session>>;

    /// Up to `limit` of a tenant's sessions that have all `labels`, most recently used first, from those behind `after`.
    async fn list_sessions(
        &self,
        tenant: &str,
        labels: &BTreeMap<String, String>,
        after: Option<&SessionCursor>,
        limit: usize,
    ) -> Result<Vec<Session>>;

    /// Up to `limit` sessions of any tenant that have no live run, and were last used by `time`.
    async fn idle_sessions(&self, time: Timestamp, limit: usize) -> Result<Vec<Session>>;

    /// Stores a change apart from any run's commit. It is a conflict unless the session is as `expected`.
    async fn change_session(
        &self,
        expected: Option<&Session>,
        change: &SessionChange,
    ) -> Result<()>;

    /// Removes a session and all its turns. An absent one is no error; one with a live run is a conflict.
    async fn delete_session(&self, tenant: &str, id: &str) -> Result<()> {
        (self.delete_idle_session(tenant, id, Timestamp(u64::MAX))).await
    }

    /// The same, where it is also a conflict if the session has been used after `time`.
    async fn delete_idle_session(&self, tenant: &str, id: &str, time: Timestamp) -> Result<()>;

    /// Stores the turn of a settled run, unless it is there. It is a conflict if the run is gone.
    async fn add_turn(&self, turn: &NewTurn) -> Result<()>;

    /// A turn, its parent and so on: up to `limit` of them, or up to one that is missing.
    async fn lineage(&self, last: TurnId, limit: usize) -> Result<Vec<Turn>>;

    /// The start, at most `len` bytes, of each item in `spans`, up to one that is missing. It may
    /// stop early to bound its result, but not before the first item.
    async fn items(&self, spans: &[Span], len: usize) -> Result<Vec<Slice>>;

    /// Looks at up to `limit` turns that have lost a use, and erases those that have no other.
    /// Returns whether there were any to look at.
    async fn prune_turns(&self, limit: usize) -> Result<bool>;

    /// Whether a session [goes on from](crate::run::session::Summary::follows) an upstream's response.
    async fn is_followed(&self, response_id: &str) -> Result<bool>;

    /// One turn.
    async fn turn(&self, id: TurnId) -> Result<Option<Turn>> {
        Ok(self.lineage(id, 1).await?.pop())
    }

    /// The history that ends in a turn, unless a part of it has been erased.
    async fn chain(&self, last: TurnId) -> Result<Option<Chain>> {
        let (mut turns, mut next) = (Vec::new(), Some(last));
        while let Some(id) = next {
            let page = self.lineage(id, TURNS).await?;
            next = page.get(TURNS - 1).and_then(|turn| turn.parent);
            turns.extend(page);
        }
        Ok(Chain::from_lineage(turns))
    }

    /// A session's history, unless a part of it has been erased.
    async fn chain_of(&self, session: &Session) -> Result<Option<Chain>> {
        match (session.head, session.released_turn()) {
            (Some(head), _) => self.chain(head).await,
            (None, Some(only)) => Ok(Chain::from_lineage(vec![only])),
            (None, None) => Ok(Some(Chain::default())),
        }
    }
}

/// Reads some of a history's items, a page at a time.
pub struct ItemReader<'a> {
    store: &'a dyn Histories,
    chain: &'a Chain,
    unread: Range<u64>,
    len: usize,
    page: std::vec::IntoIter<Slice>,
}

impl<'a> ItemReader<'a> {
    /// Reads the start, at most `len` bytes, of each item at `indexes`.
    pub fn new(
        store: &'a dyn Histories,
        chain: &'a Chain,
        indexes: Range<u64>,
        len: usize,
    ) -> Self {
        Self {
            store,
            chain,
            unread: indexes.start..indexes.end.min(chain.item_count()),
            len,
            page: Default::default(),
        }
    }

    /// The next item and its index. It ends early at one that is missing.
    pub async fn next(&mut self) -> Result<Option<(u64, Slice)>> {
        if self.page.len() == 0 && !self.unread.is_empty() {
            let spans: Vec<_> = self.chain.spans(self.unread.clone()).take(TURNS).collect();
            self.page = self.store.items(&spans, self.len).await?.into_iter();
        }
        Ok((self.page.next()).and_then(|item| Some((self.unread.next()?, item))))
    }

    /// Whether every item has been read.
    pub fn is_done(&self) -> bool {
        self.unread.is_empty()
    }
}
