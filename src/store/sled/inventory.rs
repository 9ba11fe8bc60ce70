//! Going through all that the folder holds.

use std::{
    collections::BTreeSet,
    panic::{AssertUnwindSafe, catch_unwind},
};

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
    store::{Inventory, Result, StoreError, Survey, error::from_json, writes::items_of},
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

    async fn survey(&self) -> Result<Survey> {
        let mut survey = Survey::default();
        // A damaged page of records still leaves their names in the indexes.
        for (prefix, len) in [
            (keys::RECORDS, 17),
            (keys::EXPIRY, 25),
            (keys::UNFINISHED, 17),
        ] {
            for key in self
                .readable_keys(prefix, len, &mut survey.has_gaps)
                .await?
            {
                survey.runs.insert(RunId(keys::last_id(&key)?));
            }
        }
        for key in self
            .readable_keys(keys::TURNS, 17, &mut survey.has_gaps)
            .await?
        {
            survey.turns.insert(TurnId(keys::last_id(&key)?));
        }
        for key in self
            .readable_keys(keys::SESSIONS, 21, &mut survey.has_gaps)
            .await?
        {
            match self
                .with_view(move |view| view.get_json(&key, "session"))
                .await
            {
                Err(StoreError::Damaged(_)) => survey.has_gaps = true,
                session => survey.sessions.extend(session?),
            }
        }
        Ok(survey)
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
    /// The keys of `len` bytes under `prefix`. A scan cannot pass a damaged page, so one comes from each end.
    async fn readable_keys(
        &self,
        prefix: &'static [u8],
        len: usize,
        has_gaps: &mut bool,
    ) -> Result<BTreeSet<Key>> {
        let scan = self.with_view(move |view| {
            let (mut found, keys) = (BTreeSet::new(), || view.tree.scan_prefix(prefix).keys());
            let mut keep =
                |key: sled::Result<sled::IVec>| key.map(|key| _ = found.insert(key.to_vec()));
            let mut is_whole = |mut scan: &mut dyn Iterator<Item = _>| {
                let scanning = AssertUnwindSafe(|| Iterator::try_for_each(&mut scan, &mut keep));
                matches!(catch_unwind(scanning), Ok(Ok(())))
            };
            let is_damaged = !is_whole(&mut keys());
            if is_damaged {
                is_whole(&mut keys().rev());
            }
            found.retain(|key| key.len() == len);
            Ok((found, is_damaged))
        });
        let (found, is_damaged) = scan.await?;
        *has_gaps |= is_damaged;
        Ok(found)
    }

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
