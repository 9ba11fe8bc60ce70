//! Listing whole items under their ids: a session's, or those that a run was sent.

use std::ops::Range;

use super::{
    Engine,
    error::{Error, Result},
};
use crate::{
    limits,
    responses::Item,
    run::{
        Record,
        session::{Chain, ItemId, Place},
    },
    store::{Blob, ItemReader},
};

/// A larger item is read alone, and only once the page is known to have room.
const SMALL_ITEM: usize = 32 << 10;

/// Which items to list.
#[derive(Clone, Copy)]
pub struct ItemQuery {
    /// The item just before them, in their order.
    pub after: Option<ItemId>,
    /// The most that are wanted.
    pub limit: usize,
    /// Their order.
    pub is_newest_first: bool,
}

/// One page of items.
#[derive(Default)]
pub struct ItemPage {
    /// In the order that was asked for.
    pub items: Vec<(ItemId, Item)>,
    /// Whether another page follows.
    pub has_more: bool,
    size: usize,
}

impl ItemPage {
    /// Whether there is room for one more item, which is known to exist.
    fn takes_more(&mut self, limit: usize) -> bool {
        self.has_more = self.items.len() == limit || self.size > limits::PAGE_BYTES;
        !self.has_more
    }

    fn push(&mut self, id: ItemId, item: Item) {
        self.size += item.json.len();
        self.items.push((id, item));
    }
}

impl Engine {
    /// A page of a session's history.
    pub async fn session_items(
        &self,
        tenant: &str,
        id: &str,
        query: ItemQuery,
    ) -> Result<ItemPage> {
        let session = self.find_session(tenant, id).await?;
        // The caller may come back with references to these.
        let chain = self.chain_to_continue(&session).await?;
        self.item_page(&chain, &[], query).await
    }

    /// One item of a session's history.
    pub async fn session_item(&self, tenant: &str, id: &str, item: ItemId) -> Result<Item> {
        let chain = self.chain_of(&self.find_session(tenant, id).await?).await?;
        let found = match chain.index_of(item) {
            Some(index) => self.whole_item(&chain, index).await?,
            None => None,
        };
        found.ok_or_else(|| Error::ItemNotFound("item_id".into()))
    }

    /// A page of a run's input, which follows its history unless some of that has been deleted.
    pub async fn input_items(&self, run: &Record, query: ItemQuery) -> Result<ItemPage> {
        let chain = match run.parent {
            Some(parent) => self.store().chain(parent).await?.unwrap_or_default(),
            None => Chain::default(),
        };
        let _reservation = self.reserve_read(run.request_size).await;
        let places = (0..).map(Place::Input);
        let ids = places.map(|place| ItemId { run: run.id, place });
        let own: Vec<_> = ids.zip(self.input_of(run).await?).collect();
        self.item_page(&chain, &own, query).await
    }

    /// A page of the items of `chain` and then of `own`.
    async fn item_page(
        &self,
        chain: &Chain,
        own: &[(ItemId, Item)],
        query: ItemQuery,
    ) -> Result<ItemPage> {
        let (stored, all) = (chain.item_count(), chain.item_count() + own.len() as u64);
        let index_of = |id| {
            let in_own = || Some(stored + own.iter().position(|(own, _)| *own == id)? as u64);
            (chain.index_of(id).or_else(in_own)).ok_or_else(|| Error::ItemNotFound("after".into()))
        };
        let mut unread = match query.after.map(index_of).transpose()? {
            None => 0..all,
            Some(after) if query.is_newest_first => 0..after,
            Some(after) => after + 1..all,
        };

        let mut page = ItemPage::default();
        while !unread.is_empty() {
            let window = take_window(&mut unread, query);
            let mut small = self.small_items(chain, window.clone()).await?;
            let own_in_window = (stored..)
                .zip(own)
                .filter(|(index, _)| window.contains(index));
            small.extend(own_in_window.map(|(index, (id, item))| (index, *id, Some(item.clone()))));
            if query.is_newest_first {
                small.reverse();
            }
            for (index, id, item) in small {
                if !page.takes_more(query.limit) {
                    return Ok(page);
                }
                let item = match item {
                    Some(item) => Some(item),
                    None => self.whole_item(chain, index).await?,
                };
                page.push(id, item.ok_or(Error::StoreDamaged("item"))?);
            }
        }
        Ok(page)
    }

    /// The index and the id of each item that has not been removed, with the item unless it is large.
    async fn small_items(
        &self,
        chain: &Chain,
        indexes: Range<u64>,
    ) -> Result<Vec<(u64, ItemId, Option<Item>)>> {
        let mut reader = ItemReader::new(self.store(), chain, indexes, SMALL_ITEM);
        let mut items = Vec::new();
        while let Some((index, start)) = reader.next().await? {
            let turn = chain.turn_with(index).filter(|_| start.size > 0);
            items.extend(
                turn.map(|turn| (index, turn.item_id(index), Item::from_stored(start.data))),
            );
        }
        reader
            .is_done()
            .then_some(items)
            .ok_or(Error::HistoryDeleted)
    }

    async fn whole_item(&self, chain: &Chain, index: u64) -> Result<Option<Item>> {
        let Some(turn) = chain.turn_with(index) else {
            return Ok(None);
        };
        let json = self
            .store()
            .read_whole(Blob::History(turn.id, index))
            .await?;
        Ok(Item::from_stored(json.into()))
    }
}

/// Takes enough of the `unread` indexes to fill a page and to tell whether another follows.
fn take_window(unread: &mut Range<u64>, query: ItemQuery) -> Range<u64> {
    let size = (query.limit as u64 + 1).min(unread.end - unread.start);
    if query.is_newest_first {
        unread.end -= size;
        unread.end..unread.end + size
    } else {
        unread.start += size;
        unread.start - size..unread.start
    }
}
