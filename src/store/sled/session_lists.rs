//! Finding sessions by their labels, and by when they were last used.

use std::collections::BTreeMap;

use super::{
    keys::{self, Key},
    values::View,
};
use crate::{
    run::session::{Session, SessionCursor},
    store::{Result, StoreError},
    time::Timestamp,
};

/// How many seeks a listing makes before it lets the writer in.
const SEEKS: usize = 500;

/// A search for the most recently used sessions that have some labels.
pub struct SessionListing {
    indexes: Vec<Key>,
    /// Only the places before this one are not yet ruled out, until the search is over.
    bound: Option<Key>,
    limit: usize,
    pub sessions: Vec<Session>,
}

impl SessionListing {
    pub fn new(
        tenant: &str,
        labels: &BTreeMap<String, String>,
        after: Option<&SessionCursor>,
        limit: usize,
    ) -> Self {
        let bound = after.map(|it| keys::session_place(tenant, &it.id, it.used));
        Self {
            indexes: keys::session_indexes(tenant, labels),
            bound: Some(bound.unwrap_or(vec![0xff])),
            limit,
            sessions: Vec::new(),
        }
    }

    pub fn is_over(&self) -> bool {
        self.bound.is_none() || self.sessions.len() >= self.limit
    }

    /// Takes some steps. In each, every index gives its latest place, and the earliest of those rules out all after it.
    pub fn advance(&mut self, view: View) -> Result<()> {
        for _ in 0..SEEKS.div_ceil(self.indexes.len()) {
            let Some(bound) = self.bound.take_if(|_| self.sessions.len() < self.limit) else {
                break;
            };
            let latest = |index: &Key| {
                let earlier = view
                    .tree
                    .range(index.clone()..[&index[..], &bound].concat());
                let key = earlier.keys().next_back().transpose()?;
                Ok(key.map(|key| key[index.len()..].to_vec()))
            };
            let places = self
                .indexes
                .iter()
                .map(latest)
                .collect::<Result<Vec<_>>>()?;
            let Some(earliest) = places.iter().min().cloned().flatten() else {
                break;
            };
            self.bound = Some(
                match places.iter().all(|it| it.as_ref() == Some(&earliest)) {
                    true => {
                        self.sessions.extend(session_at(view, &earliest)?);
                        earliest
                    }
                    false => [earliest, vec![0]].concat(),
                },
            );
        }
        Ok(())
    }
}

pub fn idle_sessions(view: View, time: Timestamp, limit: usize) -> Result<Vec<Session>> {
    let end = [keys::IDLE_SESSIONS, &time.0.saturating_add(1).to_be_bytes()].concat();
    let due = view.tree.range(keys::IDLE_SESSIONS.to_vec()..end).keys();
    let sessions = due.filter_map(|key| match key.map(|key| session_at(view, &key)) {
        // A damaged one must not keep its place at the head of every batch.
        Ok(Err(StoreError::Damaged(_))) => None,
        Ok(session) => session.transpose(),
        Err(error) => Some(Err(error.into())),
    });
    sessions.take(limit).collect()
}

fn session_at(view: View, place: &[u8]) -> Result<Option<Session>> {
    view.get_json(&keys::session_at(place)?, "session")
}
