//! Going through all that the folder holds.

use async_trait::async_trait;
use serde::de::DeserializeOwned;

use super::{
    SledStore,
    keys::{self, Key},
    space::Purpose,
};
use crate::{
    run::{Record, RunId, session::Session},
    store::{Inventory, Result, SessionChange, error::from_json},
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

    async fn put_session(&self, change: &SessionChange) -> Result<()> {
        let items = self.stage_all(change.blobs()).await?;
        let session = change.session.clone();
        self.write(Purpose::NewRun, move |t| {
            for (blob, staged) in items {
                t.edit.add_blob(keys::blob(blob), staged);
            }
            t.edit.put_session(&session)
        })
        .await
    }
}

impl SledStore {
    async fn page<T: DeserializeOwned + Send + 'static>(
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
