//! Sessions and turns, in memory.

use std::{collections::BTreeMap, iter};

use async_trait::async_trait;

use super::{MemoryStore, tables::Tables};
use crate::{
    run::session::{NewTurn, Session, SessionCursor, Span, Turn, TurnId},
    store::{Blob, Histories, Result, SessionChange, Slice, StoreError},
    time::Timestamp,
};

#[async_trait]
impl Histories for MemoryStore {
    async fn session(&self, tenant: &str, id: &str) -> Result<Option<Session>> {
        self.call("session", |tables| Ok(tables.session(tenant, id).cloned()))
            .await
    }

    async fn list_sessions(
        &self,
        tenant: &str,
        labels: &BTreeMap<String, String>,
        after: Option<&SessionCursor>,
        limit: usize,
    ) -> Result<Vec<Session>> {
        let place = |it: &Session| (it.last_use(), it.id.clone());
        let matches = |it: &&Session| {
            it.tenant == tenant
                && (labels.iter()).all(|(key, value)| it.labels.get(key) == Some(value))
                && after.is_none_or(|after| place(it) < (after.used, after.id.clone()))
        };
        let list = |tables: &mut Tables| {
            let mut sessions = Vec::from_iter(tables.sessions.values().filter(matches).cloned());
            sessions.sort_by_key(place);
            Ok(sessions.into_iter().rev().take(limit).collect())
        };
        self.call("list_sessions", list).await
    }

    async fn idle_sessions(&self, time: Timestamp, limit: usize) -> Result<Vec<Session>> {
        let list = |tables: &mut Tables| {
            let idle = tables.sessions.values().filter(|it| it.is_idle_since(time));
            Ok(idle.take(limit).cloned().collect())
        };
        self.call("idle_sessions", list).await
    }

    async fn change_session(
        &self,
        expected: Option<&Session>,
        change: &SessionChange,
    ) -> Result<()> {
        let apply = |tables: &mut Tables| {
            if tables.session(&change.session.tenant, &change.session.id) != expected {
                return Err(StoreError::Conflict);
            }
            tables.change_session(change);
            Ok(())
        };
        self.call("change_session", apply).await
    }

    async fn is_followed(&self, response_id: &str) -> Result<bool> {
        let ask = |tables: &mut Tables| {
            let mut followed = tables
                .sessions
                .values()
                .filter_map(|it| it.summary.followed_response());
            Ok(followed.any(|id| id == response_id))
        };
        self.call("is_followed", ask).await
    }

    async fn delete_idle_session(&self, tenant: &str, id: &str, time: Timestamp) -> Result<()> {
        let delete = |tables: &mut Tables| {
            let released = match tables.session(tenant, id) {
                None => return Ok(()),
                Some(session) if !session.is_idle_since(time) => return Err(StoreError::Conflict),
                Some(session) => session.released_turn_id(),
            };
            tables.sessions.remove(&(tenant.to_owned(), id.to_owned()));
            let own =
                (tables.turns.values()).filter(|it| it.tenant == tenant && it.session_id == id);
            let own: Vec<_> = own.map(|turn| turn.id).chain([released]).collect();
            own.into_iter().for_each(|turn| tables.erase_turn(turn));
            Ok(())
        };
        self.call("delete_session", delete).await
    }

    async fn add_turn(&self, new: &NewTurn) -> Result<()> {
        let add = |tables: &mut Tables| {
            if !tables.records.contains_key(&new.turn.id.run()) {
                return Err(StoreError::Conflict);
            }
            if !tables.turns.contains_key(&new.turn.id) {
                tables.put_turn(new);
            }
            Ok(())
        };
        self.call("add_turn", add).await
    }

    async fn lineage(&self, last: TurnId, limit: usize) -> Result<Vec<Turn>> {
        let walk = |tables: &mut Tables| {
            let turns = &tables.turns;
            let lineage = iter::successors(turns.get(&last), |turn| turns.get(&turn.parent?));
            Ok(lineage.take(limit).cloned().collect())
        };
        self.call("lineage", walk).await
    }

    async fn items(&self, spans: &[Span], len: usize) -> Result<Vec<Slice>> {
        let read = |tables: &mut Tables| {
            let items = spans.iter().flat_map(Blob::all_in);
            Ok(items.map_while(|item| tables.slice(item, 0, len)).collect())
        };
        self.call("items", read).await
    }

    async fn prune_turns(&self, limit: usize) -> Result<bool> {
        let prune = |tables: &mut Tables| {
            let has_any = !tables.turns_to_check.is_empty();
            for _ in 0..limit {
                if let Some(id) = tables.turns_to_check.pop_first()
                    && tables.turns.get(&id).is_some_and(|it| !tables.uses(it))
                {
                    tables.erase_turn(id);
                }
            }
            Ok(has_any)
        };
        self.call("prune_turns", prune).await
    }
}

impl Tables {
    fn uses(&self, turn: &Turn) -> bool {
        let of_runs = self.records.values().map(|run| run.parent);
        let mut parents = of_runs.chain(self.turns.values().map(|it| it.parent));
        self.records.contains_key(&turn.id.run())
            || self.session(&turn.tenant, &turn.session_id).is_some()
            || parents.any(|parent| parent == Some(turn.id))
    }
}
