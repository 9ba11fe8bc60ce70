//! Changing a session without a run.

use std::collections::BTreeMap;

use super::{
    Engine,
    error::{Error, Result},
    resolve::check_size,
};
use crate::{
    limits,
    responses::{Call, Item, Options},
    run::{
        RunId,
        session::{Given, HistoryId, ItemId, Session},
    },
    store::{Blob, ItemReader, SessionChange, StoreError},
};

/// What a caller asks for when it creates a session.
#[derive(Default)]
#[allow(missing_docs)]
pub struct NewSession {
    pub tenant: String,
    /// Empty leaves it to the service.
    pub id: String,
    pub labels: BTreeMap<String, String>,
    /// The history to begin with.
    pub items: Vec<Item>,
    /// The same for requests that ask for the same thing.
    pub fingerprint: String,
}

impl Engine {
    /// Stores a session, or finds the one that the same request stored before.
    pub async fn create_session(&self, new: NewSession) -> Result<Session> {
        let host = &self.shared.host;
        let id = match new.id {
            id if id.is_empty() => format!("conv_{}", hex::encode(host.random::<[u8; 16]>())),
            id if RunId::is_in_session_id(&id) => {
                return Err(Error::invalid(
                    "session_id",
                    "has the form of those that the service makes for runs",
                ));
            }
            id => id,
        };
        let session = Session {
            labels: new.labels,
            fingerprint: new.fingerprint,
            ..Session::new(&new.tenant, &id, HistoryId(host.random()), host.now())
        };
        let change = self.with_items(session, &as_input(new.items)).await?;
        match self.store().change_session(None, &change).await {
            Err(StoreError::Conflict) => (self.store().session(&new.tenant, &id).await?)
                .filter(|earlier| earlier.fingerprint == change.session.fingerprint)
                .ok_or(Error::SessionExists),
            created => Ok(created.map(|()| change.session)?),
        }
    }

    /// Adds items to a session's history, and returns them as they are stored.
    pub async fn add_items(
        &self,
        tenant: &str,
        id: &str,
        items: Vec<Item>,
    ) -> Result<Vec<(ItemId, Item)>> {
        let input = as_input(items);
        let mut change = self
            .edit_session(tenant, id, |session| self.with_items(session, &input))
            .await?;
        let added = change.turns.pop().into_iter().flat_map(|new| {
            let ids: Vec<_> = new.turn.indexes().map(|it| new.turn.item_id(it)).collect();
            ids.into_iter().zip(new.items)
        });
        Ok(added
            .filter_map(|(id, json)| Some((id, Item::from_stored(json)?)))
            .collect())
    }

    /// Replaces a session's labels.
    pub async fn label_session(
        &self,
        tenant: &str,
        id: &str,
        labels: &BTreeMap<String, String>,
    ) -> Result<Session> {
        let relabel = |mut session: Session| async move {
            session.labels.clone_from(labels);
            session.mark_changed(self.now());
            Ok(session.into())
        };
        Ok(self.edit_session(tenant, id, relabel).await?.session)
    }

    /// Erases one item of a session's history.
    pub async fn remove_item(&self, tenant: &str, id: &str, item: ItemId) -> Result<Session> {
        let change = self.edit_session(tenant, id, |session| self.without_item(session, item));
        Ok(change.await?.session)
    }

    /// A session that a caller has edited is that caller's, and no longer goes with a run.
    async fn edit_session<F>(
        &self,
        tenant: &str,
        id: &str,
        edit: impl Fn(Session) -> F,
    ) -> Result<SessionChange>
    where
        F: Future<Output = Result<SessionChange>>,
    {
        let made_for = None;
        (self.change_idle_session(tenant, id, |session| {
            edit(Session {
                made_for,
                ..session
            })
        }))
        .await
    }

    /// Stores an `edit` of a session that has no live run. It is made again if another write comes first.
    pub(super) async fn change_idle_session<F>(
        &self,
        tenant: &str,
        id: &str,
        edit: impl Fn(Session) -> F,
    ) -> Result<SessionChange>
    where
        F: Future<Output = Result<SessionChange>>,
    {
        loop {
            let session =
                (self.shared.checked_session(tenant, id).await?).ok_or(Error::SessionNotFound)?;
            if let Some(run) = session.live_run {
                return Err(Error::SessionBusy(run));
            }
            let change = edit(session.clone()).await?;
            match self.store().change_session(Some(&session), &change).await {
                Err(StoreError::Conflict) => {}
                changed => {
                    self.shared.session_changes.announce(tenant, id);
                    return Ok(changed.map(|()| change)?);
                }
            }
        }
    }

    /// `session` with one more turn, which holds the items of `input`.
    pub(super) async fn with_items(
        &self,
        mut session: Session,
        input: &[Given],
    ) -> Result<SessionChange> {
        self.check_allowed(&session.tenant, &Options::default(), input)?;
        self.ready_to_continue(&session).await?;
        let sources = self.sources(&session.tenant, input).await?;
        let upstream = match session.summary.upstream.as_str() {
            "" => (sources
                .referenced_upstream(input)?
                .or(sources.common_upstream()))
            .unwrap_or_default(),
            own => own,
        };
        let (input, upstream) = (sources.expand(input, upstream)?, upstream.to_owned());
        let items = input
            .into_owned()
            .into_iter()
            .filter_map(|given| match given {
                Given::Item(item) => Some(*item),
                _ => None,
            });
        let items: Vec<_> = items.collect();
        if items.is_empty() {
            return Ok(session.into());
        }
        check_size(&session.summary, items.iter().map(|it| it.json.len()).sum())?;
        let turn = session.next_turn(self.shared.host.new_turn_id());
        let turns = session.add(turn.with_items(items, &upstream), None, self.now());
        if session.summary.open_calls.len() > limits::OUTPUT_ITEMS {
            let problem = format!(
                "would leave more than {} calls unanswered",
                limits::OUTPUT_ITEMS
            );
            return Err(Error::invalid("items", problem));
        }
        Ok(SessionChange {
            turns,
            ..session.into()
        })
    }

    async fn without_item(&self, mut session: Session, id: ItemId) -> Result<SessionChange> {
        let not_found = || Error::ItemNotFound("item_id".into());
        let chain = self.chain_of(&session).await?;
        let index = chain.index_of(id).ok_or_else(not_found)?;
        let turn = chain
            .turn_with(index)
            .filter(|it| it.session_id == session.id);
        let blob = Blob::History(turn.ok_or_else(not_found)?.id, index);
        let stored = self.store().read(blob, 0, usize::MAX).await?;
        let item = (stored.and_then(|it| Item::from_stored(it.data))).ok_or_else(not_found)?;

        let summary = &mut session.summary;
        summary.removed_count += 1;
        summary.size = summary.size.saturating_sub(item.json.len() as u64);
        if let Some(call) = Call::asked_by(&item) {
            let was_open = summary
                .open_calls
                .extract_if(.., |it| it.id == call.id)
                .count()
                > 0;
            session
                .asking
                .take_if(|_| was_open && summary.open_calls.is_empty());
        } else if let Some(answered) = Call::answered_by(&item) {
            let mut earlier = ItemReader::new(self.store(), &chain, 0..index, usize::MAX);
            let mut reopened = None;
            while let Some((_, stored)) = earlier.next().await? {
                let call = Item::from_stored(stored.data).and_then(|it| Call::asked_by(&it));
                reopened = call.filter(|call| call.id == answered.id).or(reopened);
            }
            summary.open_calls.extend(reopened);
            if let Some(asking) = &mut session.asking {
                asking.saved.retain(|id| *id != answered.id);
            }
        }
        session.mark_changed(self.now());
        Ok(SessionChange {
            removed: Some(blob),
            ..session.into()
        })
    }
}

fn as_input(items: Vec<Item>) -> Vec<Given> {
    items.into_iter().map(Given::from).collect()
}
