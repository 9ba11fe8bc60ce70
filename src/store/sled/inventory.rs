//! Going through all that the folder holds.

use async_trait::async_trait;
use serde::de::DeserializeOwned;

use super::{
    SledStore,
    keys::{self, Key},
    space::Purpose,
};
use crate::{
    run::{
        Record, RunId,
        session::{NewTurn, Session, Turn, TurnId},
    },
    store::{Inventory, Result, error::from_json, writes::items_of},
};

#[async_trait]
impl Inventory for SledStore {
    async fn runs(&self, after: Option<RunId>, limit: usize) -> Result<Vec<Record>> {
        self.page(keys::RECORDS, after.map(keys::record), limit, "run")
            .await
    }

    async fn sessions(&self, after: Option<&Session>, limit: usize) -> Result<Vec<Session>> {
        let after = after.map(|session| keys::session(&session.tenant, &session.id));
        self.page(keys::SESSIONS, after, limit, "session").await
    }

    async fn turns(&self, after: Option<TurnId>, limit: usize) -> Result<Vec<Turn>> {
        self.page(keys::TURNS, after.map(keys::turn), limit, "turn")
            .await
    }

    async fn put_turn(&self, new: &NewTurn) -> Result<()> {
        let (items, turn) = (self.stage_all(items_of(new)).await?, new.turn.clone());
        self.write(Purpose::NewRun, move |t| {
            t.edit.add_blobs(items);
            t.edit.check_later(turn.id);
            t.edit.put_turn(&turn)
        })
        .await
    }
}

impl SledStore {
    pub(super) async fn page<T: DeserializeOwned + Send + 'static>(
        &self,
        prefix: &'static [u8],
        after: Option<Key>,
        limit: usize,
        what: &'static str,
    ) -> Result<Vec<T>> {
        let start = after.map_or(prefix.to_vec(), |key| [&key[..], &[0]].concat());
        self.with_view(move |view| {
            let values = view.scan(prefix, start).take(limit);
            values.map(|json| from_json(&json?, what)).collect()
        })
        .await
    }
}
