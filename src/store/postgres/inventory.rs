//! Going through all that the database holds.

use std::slice;

use async_trait::async_trait;
use sqlx::query;

use super::{
    PostgresStore,
    histories::bind_turns,
    rows::{Id, bigint},
};
use crate::{
    run::{
        Record, RunId,
        session::{NewTurn, Session, Turn, TurnId},
    },
    store::{Inventory, Result, Survey},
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
        self.bodies(select.bind(tenant).bind(id).bind(bigint(limit)), "session")
            .await
    }

    async fn turns(&self, after: Option<TurnId>, limit: usize) -> Result<Vec<Turn>> {
        let select = query("SELECT body FROM turns WHERE id > $1 ORDER BY id LIMIT $2");
        let after = after.map_or_else(Vec::new, |turn| turn.0.into());
        self.bodies(select.bind(after).bind(bigint(limit)), "turn")
            .await
    }

    async fn survey(&self) -> Result<Survey> {
        let ids = async |select| self.pool.all::<(Id,)>(query(select)).await;
        let bodies = self
            .pool
            .all::<(String,)>(query("SELECT body FROM sessions"))
            .await?;
        let sessions = Vec::from_iter(bodies.iter().flat_map(|(json,)| serde_json::from_str(json)));
        Ok(Survey {
            runs: (ids("SELECT id FROM runs")
                .await?
                .iter()
                .map(|it| RunId(it.0)))
            .collect(),
            turns: (ids("SELECT id FROM turns")
                .await?
                .iter()
                .map(|it| TurnId(it.0)))
            .collect(),
            has_gaps: sessions.len() < bodies.len(),
            sessions,
        })
    }

    async fn put_turn(&self, new: &NewTurn) -> Result<()> {
        let put = query(
            "WITH items AS (
                INSERT INTO blobs SELECT holder, place, 0, data
                FROM unnest($2::bytea[], $3::bigint[], $4::bytea[]) AS _(holder, place, data)
            ), put AS (
                INSERT INTO turns SELECT (json_populate_record(NULL::turns, turn::json)).* FROM unnest($1::text[]) turn
                ON CONFLICT (id) DO UPDATE SET body = excluded.body RETURNING id
            )
            INSERT INTO turns_to_check TABLE put",
        );
        self.pool.run(bind_turns(put, slice::from_ref(new))?).await
    }
}
