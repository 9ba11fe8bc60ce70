//! Going through all that the database holds.

use async_trait::async_trait;
use sqlx::query;

use super::{
    PostgresStore,
    rows::{self, bigint},
};
use crate::{
    run::{Record, RunId, session::Session},
    store::{Inventory, Result, SessionChange},
};

#[async_trait]
impl Inventory for PostgresStore {
    async fn runs(&self, after: Option<RunId>, limit: usize) -> Result<Vec<Record>> {
        let select =
            query("SELECT record, epoch FROM run_records WHERE id > $1 ORDER BY id LIMIT $2");
        let after = after.map_or_else(Vec::new, |run| run.0.into());
        self.records(select.bind(after).bind(bigint(limit))).await
    }

    async fn sessions(&self, after: Option<&Session>, limit: usize) -> Result<Vec<Session>> {
        let select = query(
            "SELECT body FROM sessions WHERE (tenant, id) > ($1, $2) ORDER BY tenant, id LIMIT $3",
        );
        let (tenant, id) = after.map_or(("", ""), |session| (&session.tenant, &session.id));
        self.sessions_of(select.bind(tenant).bind(id).bind(bigint(limit)))
            .await
    }

    async fn put_session(&self, change: &SessionChange) -> Result<()> {
        let put = query(
            "WITH items AS (
                INSERT INTO blobs
                SELECT $2, $3 + number - 1, 0, data FROM unnest($4::bytea[]) WITH ORDINALITY AS _(data, number)
            )
            INSERT INTO sessions SELECT * FROM json_populate_record(NULL::sessions, $1::json)
            ON CONFLICT (tenant, id) DO UPDATE SET item_count = excluded.item_count, body = excluded.body",
        )
        .bind(rows::session(&change.session)?)
        .bind(change.session.history.0)
        .bind(bigint(change.first_index()))
        .bind(change.items.iter().map(|item| &item[..]).collect::<Vec<_>>());
        self.pool.run(put).await
    }
}
