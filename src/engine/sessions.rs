//! Reading and deleting sessions.

use std::sync::Arc;

use super::{
    Engine,
    error::{Error, Result},
};
use crate::{
    limits,
    run::session::{ItemId, Session},
    store::{Slice, StoreError},
};

/// A larger item is given as a blob.
const MAX_INLINE: usize = 128 << 10;

/// About what an item takes in a page, beside its JSON or its session's id.
const ITEM_OVERHEAD: usize = 80;

/// A session, and some of its history.
pub struct SessionPage {
    /// The session.
    pub session: Session,
    /// Oldest first.
    pub items: Vec<HistoryItem>,
    /// The item at which the next page begins, if there is one.
    pub next: Option<ItemId>,
}

/// An item of a history.
#[allow(missing_docs)]
pub enum HistoryItem {
    Json(String),
    Blob { id: ItemId, size: u64 },
}

impl Engine {
    /// A session with up to `size` items of its history, from the start or from the item `from`.
    pub async fn session(
        &self,
        tenant: &str,
        id: &str,
        from: Option<ItemId>,
        size: usize,
    ) -> Result<SessionPage> {
        let session = self.find_session(tenant, id).await?;
        let item_id = |index| ItemId {
            session_id: id.to_owned(),
            history: session.history,
            index,
        };
        let mut next = match from {
            None => 0,
            Some(from) if from == item_id(from.index) && from.index <= session.item_count => {
                from.index
            }
            Some(_) => return Err(Error::invalid("page_token", "belongs to another session")),
        };

        let end = session.item_count.min(next + size as u64);
        let (mut items, mut bytes) = (Vec::new(), 0);
        'page: while next < end {
            let slices = self.store().history(session.history, next..end, MAX_INLINE);
            let slices = slices.await?;
            if slices.is_empty() {
                // It was deleted since it was found.
                return Err(Error::SessionNotFound);
            }
            for slice in slices {
                let item = history_item(item_id(next), slice)?;
                bytes += ITEM_OVERHEAD
                    + match &item {
                        HistoryItem::Json(json) => json.len(),
                        HistoryItem::Blob { .. } => id.len(),
                    };
                if bytes > limits::PAGE_BYTES {
                    break 'page;
                }
                items.push(item);
                next += 1;
            }
        }
        let next = (next < session.item_count).then(|| item_id(next));
        Ok(SessionPage {
            session,
            items,
            next,
        })
    }

    /// Removes a session that has no live run.
    pub async fn delete_session(&self, tenant: &str, id: &str) -> Result<()> {
        loop {
            if let Some(run) = self.find_session(tenant, id).await?.live_run {
                return Err(Error::SessionBusy(run));
            }
            // In a task, so that a caller who hangs up leaves no half of the history behind.
            let (store, tenant, id) = (
                Arc::clone(&self.shared.store),
                tenant.to_owned(),
                id.to_owned(),
            );
            match tokio::spawn(async move { store.delete_session(&tenant, &id).await }).await? {
                Err(StoreError::Conflict) => {}
                deleted => return Ok(deleted?),
            }
        }
    }

    async fn find_session(&self, tenant: &str, id: &str) -> Result<Session> {
        self.store()
            .session(tenant, id)
            .await?
            .ok_or(Error::SessionNotFound)
    }
}

fn history_item(id: ItemId, Slice { data, size }: Slice) -> Result<HistoryItem, StoreError> {
    if size > MAX_INLINE as u64 {
        return Ok(HistoryItem::Blob { id, size });
    }
    let json = String::from_utf8(data.into()).map_err(|_| StoreError::Damaged("item"))?;
    Ok(HistoryItem::Json(json))
}
