//! Reading and deleting sessions.

use std::sync::Arc;

use super::{
    Engine,
    error::{Error, Result},
};
use crate::{
    limits,
    run::session::{Chain, HistoryBlobId, Session},
    store::{ItemReader, Slice, StoreError},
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
    pub next: Option<HistoryBlobId>,
}

/// An item of a history.
#[allow(missing_docs)]
pub enum HistoryItem {
    Json(String),
    Blob { id: HistoryBlobId, size: u64 },
}

impl Engine {
    /// A session with up to `size` items of its history, from the start or from the item `from`.
    pub async fn session(
        &self,
        tenant: &str,
        id: &str,
        from: Option<HistoryBlobId>,
        size: usize,
    ) -> Result<SessionPage> {
        let session = self.find_session(tenant, id).await?;
        let item_id = |index| HistoryBlobId {
            session_id: id.to_owned(),
            history: session.history,
            index,
        };
        let mut next = match from {
            None => 0,
            Some(from)
                if from == item_id(from.index) && from.index <= session.summary.item_count =>
            {
                from.index
            }
            Some(_) => return Err(Error::invalid("page_token", "belongs to another session")),
        };

        let (chain, end) = (self.chain_of(&session).await?, session.summary.item_count);
        let last = next + size as u64 + session.summary.removed_count;
        let mut reader = ItemReader::new(self.store(), &chain, next..last, MAX_INLINE);
        let (mut items, mut bytes) = (Vec::new(), 0);
        while items.len() < size && next < end {
            let Some((index, slice)) = reader.next().await? else {
                // It may have been deleted since it was found.
                let is_same = self.find_session(tenant, id).await?.history == session.history;
                self.chain_of(&session).await?;
                return Err(if is_same {
                    Error::StoreDamaged("history")
                } else {
                    Error::SessionNotFound
                });
            };
            if slice.size > 0 {
                let item = history_item(item_id(index), slice)?;
                bytes += ITEM_OVERHEAD
                    + match &item {
                        HistoryItem::Json(json) => json.len(),
                        HistoryItem::Blob { .. } => id.len(),
                    };
                if bytes > limits::PAGE_BYTES {
                    break;
                }
                items.push(item);
            }
            next += 1;
        }
        let next = (next < end).then(|| item_id(next));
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

    pub(super) async fn chain_of(&self, session: &Session) -> Result<Chain> {
        if let Some(chain) = self.store().chain_of(session).await? {
            return Ok(chain);
        }
        self.find_session(&session.tenant, &session.id).await?;
        Err(Error::HistoryDeleted)
    }

    /// A session, without its history.
    pub async fn find_session(&self, tenant: &str, id: &str) -> Result<Session> {
        self.store()
            .session(tenant, id)
            .await?
            .ok_or(Error::SessionNotFound)
    }
}

fn history_item(id: HistoryBlobId, Slice { data, size }: Slice) -> Result<HistoryItem, StoreError> {
    if size > MAX_INLINE as u64 {
        return Ok(HistoryItem::Blob { id, size });
    }
    let json = String::from_utf8(data.into()).map_err(|_| StoreError::Damaged("item"))?;
    Ok(HistoryItem::Json(json))
}
