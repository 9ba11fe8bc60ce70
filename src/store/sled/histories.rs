//! Sessions and turns in the key space.

use std::collections::BTreeMap;

use async_trait::async_trait;

use super::{
    SledStore,
    keys::{self, Key},
    session_lists::{SessionListing, idle_sessions},
    space::Purpose,
    values::{Edit, View},
};
use crate::{
    run::{
        Record,
        session::{NewTurn, Session, SessionCursor, Span, Turn, TurnId},
    },
    store::{Blob, Histories, Removal, Result, SessionChange, Slice, StoreError, writes::items_of},
    time::Timestamp,
};

/// A read of items stops once it has this many bytes.
const PAGE_SIZE: usize = 1 << 20;

#[async_trait]
impl Histories for SledStore {
    async fn session(&self, tenant: &str, id: &str) -> Result<Option<Session>> {
        let (tenant, id) = (tenant.to_owned(), id.to_owned());
        self.with_view(move |view| view.session(&tenant, &id)).await
    }

    async fn list_sessions(
        &self,
        tenant: &str,
        labels: &BTreeMap<String, String>,
        after: Option<&SessionCursor>,
        limit: usize,
    ) -> Result<Vec<Session>> {
        let mut listing = SessionListing::new(tenant, labels, after, limit);
        while !listing.is_over() {
            let step = move |view: View| listing.advance(view).map(|()| listing);
            listing = self.with_view(step).await?;
        }
        Ok(listing.sessions)
    }

    async fn idle_sessions(&self, time: Timestamp, limit: usize) -> Result<Vec<Session>> {
        self.with_view(move |view| idle_sessions(view, time, limit))
            .await
    }

    async fn change_session(
        &self,
        expected: Option<&Session>,
        change: &SessionChange,
    ) -> Result<()> {
        let items = self.stage_all(change.blobs()).await?;
        let ((session, turns), removed) = (change.without_items(), change.removed);
        let expected = expected.cloned();
        let purpose = removed.map_or(Purpose::NewRun, |_| Purpose::Upkeep);
        self.write(purpose, move |t| {
            if t.edit.view.session(&session.tenant, &session.id)? != expected {
                return Err(StoreError::Conflict);
            }
            if let Some(key) = removed.map(keys::blob) {
                t.edit.remove(key.clone())?;
                t.edit.add(key, &[]);
            }
            t.edit.add_blobs(items);
            turns.iter().try_for_each(|turn| t.edit.put_turn(turn))?;
            t.edit.put_session(&session)
        })
        .await
    }

    async fn delete_idle_session(&self, tenant: &str, id: &str, time: Timestamp) -> Result<()> {
        let (tenant, id) = (tenant.to_owned(), id.to_owned());
        let delete = self.write(Purpose::Upkeep, move |t| {
            t.edit.delete_session(&tenant, &id, time)
        });
        self.purge(delete.await?).await
    }

    async fn is_followed(&self, response_id: &str) -> Result<bool> {
        let prefix = keys::followers(response_id);
        self.with_view(move |view| Ok(view.ids_under(&prefix).next().transpose()?.is_some()))
            .await
    }

    async fn add_turn(&self, new: &NewTurn) -> Result<()> {
        let (items, turn) = (self.stage_all(items_of(new)).await?, new.turn.clone());
        self.write(Purpose::NewRun, move |t| {
            let view = t.edit.view;
            // A purge that is under way would take the new items too.
            let is_being_purged = view.has(&keys::trash(&keys::items(turn.id)))?;
            if is_being_purged || !view.has(&keys::record(turn.id.run()))? {
                return Err(StoreError::Conflict);
            }
            if !view.has(&keys::turn(turn.id))? {
                t.edit.add_blobs(items);
                t.edit.put_turn(&turn)?;
            }
            Ok(())
        })
        .await
    }

    async fn lineage(&self, last: TurnId, limit: usize) -> Result<Vec<Turn>> {
        self.with_view(move |view| {
            let (mut turns, mut next) = (Vec::new(), Some(last));
            while let Some(id) = next.filter(|_| turns.len() < limit)
                && let Some(turn) = view.turn(id)?
            {
                next = turn.parent;
                turns.push(turn);
            }
            Ok(turns)
        })
        .await
    }

    async fn items(&self, spans: &[Span], len: usize) -> Result<Vec<Slice>> {
        let spans = spans.to_vec();
        self.with_view(move |view| {
            let mut items = spans.iter().flat_map(Blob::all_in);
            let (mut slices, mut size) = (Vec::new(), 0);
            while let Some(item) = items.next().filter(|_| size < PAGE_SIZE)
                && let Some(slice) = view.slice(&keys::blob(item), 0, len)?
            {
                size += slice.data.len();
                slices.push(slice);
            }
            Ok(slices)
        })
        .await
    }

    async fn prune_turns(&self, limit: usize) -> Result<bool> {
        let due = self.with_view(move |view| {
            let ids = view.ids_under(keys::TURNS_TO_CHECK).take(limit);
            ids.map(|id| id.map(TurnId)).collect::<Result<Vec<_>>>()
        });
        let due = due.await?;
        if due.is_empty() {
            return Ok(false);
        }
        let pruned = self.write_each(Purpose::Upkeep, due, |t, id| t.edit.prune(id));
        let trash = pruned.await.into_iter().filter_map(Result::transpose);
        self.purge(trash.collect::<Result<_>>()?).await?;
        Ok(true)
    }
}

impl View<'_> {
    fn turn(&self, id: TurnId) -> Result<Option<Turn>> {
        self.get_json(&keys::turn(id), "turn")
    }

    fn has_session_of(&self, turn: &Turn) -> Result<bool> {
        self.has(&keys::session(&turn.tenant, &turn.session_id))
    }
}

/// The methods that erase turns return the prefixes that are left to be purged.
impl Edit<'_> {
    pub fn put_session(&mut self, session: &Session) -> Result<()> {
        let before = self.view.session(&session.tenant, &session.id)?;
        let before = before.as_ref().map(keys::session_markers);
        self.replace_markers(&before.unwrap_or_default(), &keys::session_markers(session))?;
        self.put_json(keys::session(&session.tenant, &session.id), session)
    }

    fn remove_session(&mut self, session: &Session) -> Result<()> {
        let own = keys::session(&session.tenant, &session.id);
        (keys::session_markers(session).into_iter().chain([own]))
            .try_for_each(|key| self.remove(key))
    }

    pub fn put_turn(&mut self, turn: &Turn) -> Result<()> {
        markers(turn).for_each(|key| self.add(key, &[]));
        self.put_json(keys::turn(turn.id), turn)
    }

    /// Has pruning look at a turn.
    pub fn check_later(&mut self, turn: TurnId) {
        self.add(keys::under(keys::TURNS_TO_CHECK, turn.0), &[]);
    }

    /// Does to sessions and turns what the removal of a run calls for.
    pub fn release_turns(&mut self, run: &Record, removal: Removal) -> Result<Vec<Key>> {
        let mut trash = Vec::new();
        let session = self.view.session(&run.tenant, &run.session_id)?;
        let made = session.filter(|it| it.made_for == Some(run.id));
        if let Some(session) = &made {
            self.remove_session(session)?;
            trash.push(self.erase_turn(session.released_turn_id())?);
        }
        if let Some(turn) = self.view.turn(TurnId::of(run.id))?
            && (made.is_some() || !self.view.has_session_of(&turn)?)
        {
            match removal {
                Removal::Deletion => trash.push(self.erase_turn(turn.id)?),
                Removal::Expiry => self.check_later(turn.id),
            }
        }
        run.parent.inspect(|parent| self.check_later(*parent));
        Ok(trash)
    }

    fn delete_session(&mut self, tenant: &str, id: &str, time: Timestamp) -> Result<Vec<Key>> {
        let released = match self.view.session(tenant, id)? {
            None => return Ok(Vec::new()),
            Some(session) if !session.is_idle_since(time) => return Err(StoreError::Conflict),
            Some(session) => self
                .remove_session(&session)
                .map(|()| session.released_turn_id())?,
        };
        let (view, prefix) = (self.view, keys::turns_of(tenant, id));
        let turns = view.ids_under(&prefix).chain([Ok(released.0)]);
        turns.map(|id| self.erase_turn(TurnId(id?))).collect()
    }

    fn prune(&mut self, id: TurnId) -> Result<Option<Key>> {
        self.remove(keys::under(keys::TURNS_TO_CHECK, id.0))?;
        let view = self.view;
        let is_in_use = match view.turn(id) {
            // A damaged turn stays, and must not keep its place at the head of every batch.
            Ok(None) | Err(StoreError::Damaged(_)) => return Ok(None),
            Err(error) => return Err(error),
            Ok(Some(turn)) => {
                view.has(&keys::record(id.run()))?
                    || view.has_session_of(&turn)?
                    || view.ids_under(&keys::children(id)).next().is_some()
            }
        };
        (!is_in_use).then(|| self.erase_turn(id)).transpose()
    }

    fn erase_turn(&mut self, id: TurnId) -> Result<Key> {
        if let Some(turn) = self.view.turn(id)? {
            (markers(&turn).chain([keys::turn(id)])).try_for_each(|key| self.remove(key))?;
            turn.parent.inspect(|parent| self.check_later(*parent));
        }
        Ok(self.discard(keys::items(id)))
    }
}

/// The empty keys by which a turn is found.
fn markers(turn: &Turn) -> impl Iterator<Item = Key> {
    let in_session = !turn.session_id.is_empty();
    let session = in_session.then(|| keys::turns_of(&turn.tenant, &turn.session_id));
    let prefixes = session.into_iter().chain(turn.parent.map(keys::children));
    prefixes.map(|prefix| keys::under(&prefix, turn.id.0))
}
