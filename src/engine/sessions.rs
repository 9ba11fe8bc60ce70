//! Reading, listing and deleting sessions.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    Engine,
    error::{Error, Result},
    payload::{ITEM_OVERHEAD, MAX_INLINE, Payload, Room},
    request::After,
};
use crate::{
    limits,
    run::{
        RunId,
        session::{Chain, HistoryBlobId, Session, SessionCursor},
    },
    store::{ItemReader, Slice, StoreError},
};

/// What the questions of a page may take beside its items.
const QUESTION_BYTES: usize = 512 << 10;

/// A session, and some of its history.
pub struct SessionPage {
    /// The session.
    pub session: Session,
    /// Oldest first.
    pub items: Vec<(Payload, Origin)>,
    /// On the last page, the runs whose input has yet to join the history, with that input.
    pub questions: Vec<(RunId, Vec<Payload>)>,
    /// The item at which the next page begins, if there is one.
    pub next: Option<HistoryBlobId>,
}

/// Where an item of a history came from.
pub struct Origin {
    /// The run that added it, unless a caller did.
    pub run: Option<RunId>,
    /// The history before its turn.
    pub after: After,
}

/// One page of a list of sessions.
pub struct SessionList {
    /// Most recently used first.
    pub sessions: Vec<Session>,
    /// Whether another page follows.
    pub has_more: bool,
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
        // Before the session, so that a run whose turn begins meanwhile is in one or the other.
        let queue = self.shared.enqueued(tenant, id).await?;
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
            Some(_) => {
                let problem = "belongs to another session, or to this one before an edit";
                return Err(Error::invalid("page_token", problem));
            }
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
                        Payload::Json(json) => json.len(),
                        Payload::Blob { .. } => id.len(),
                    };
                if bytes > limits::PAGE_BYTES {
                    break;
                }
                let origin = Origin {
                    run: chain.turn_with(index).and_then(|it| it.author),
                    after: chain.turn_before(index).map(|it| it.id.run()).into(),
                };
                items.push((item, origin));
            }
            next += 1;
        }
        let next = (next < end).then(|| item_id(next));
        let has_joined = |run: &RunId| chain.turns().iter().any(|it| it.author == Some(*run));
        let enqueued = queue.into_iter().map(|it| it.id);
        let enqueued = enqueued.filter(|it| session.live_run != Some(*it) && !has_joined(it));
        let unsettled = session.live_run.into_iter().chain(enqueued);
        let questions = self
            .questions(unsettled.filter(|_| next.is_none()).collect())
            .await?;
        Ok(SessionPage {
            session,
            items,
            questions,
            next,
        })
    }

    /// The input of each of `runs`, as far as a page has room to name it.
    async fn questions(&self, runs: Vec<RunId>) -> Result<Vec<(RunId, Vec<Payload>)>> {
        let (mut questions, mut room) = (Vec::new(), Room::of(QUESTION_BYTES));
        for run in runs {
            let Some(record) = self.store().run(run).await? else {
                continue;
            };
            let _reservation = self.reserve_read(record.request_size).await;
            let items = self.input_of(&record).await?.into_iter();
            questions.push((run, room.input(run, items.map(|it| it.json))));
        }
        Ok(questions)
    }

    /// Up to `size` of a tenant's sessions that have all `labels`, from those behind `after`.
    pub async fn list_sessions(
        &self,
        tenant: &str,
        labels: &BTreeMap<String, String>,
        after: Option<SessionCursor>,
        size: usize,
    ) -> Result<SessionList> {
        let mut sessions = (self
            .store()
            .list_sessions(tenant, labels, after.as_ref(), size + 1))
        .await?;
        let has_more = sessions.len() > size;
        sessions.truncate(size);
        Ok(SessionList { sessions, has_more })
    }

    /// Removes a session whose runs have all settled.
    pub async fn delete_session(&self, tenant: &str, id: &str) -> Result<()> {
        loop {
            let queue = self.shared.enqueued(tenant, id).await?;
            let session =
                (self.shared.checked_session(tenant, id).await?).ok_or(Error::SessionNotFound)?;
            if let Some(run) = session.live_run.or(queue.first().map(|it| it.id)) {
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

fn history_item(id: HistoryBlobId, Slice { data, size }: Slice) -> Result<Payload, StoreError> {
    if size > MAX_INLINE as u64 {
        return Ok(Payload::Blob {
            id: id.to_string(),
            size,
        });
    }
    let json = String::from_utf8(data.into()).map_err(|_| StoreError::Damaged("item"))?;
    Ok(Payload::Json(json))
}
