//! Sessions and turns in their tables.

use std::slice;

use async_trait::async_trait;
use sqlx::query;

use super::{
    PostgresStore,
    pool::Statement,
    rows::{self, bigint, extent},
};
use crate::{
    run::session::{NewTurn, Session, Span, Turn, TurnId},
    store::{Blob, Histories, Result, SessionChange, Slice, writes::items_of},
};

#[async_trait]
impl Histories for PostgresStore {
    async fn session(&self, tenant: &str, id: &str) -> Result<Option<Session>> {
        // A blob id can name any session, but no stored text holds this character.
        if id.contains('\0') {
            return Ok(None);
        }
        let select = query("SELECT body FROM sessions WHERE tenant = $1 AND id = $2");
        Ok(self
            .bodies(select.bind(tenant).bind(id), "session")
            .await?
            .pop())
    }

    async fn change_session(
        &self,
        expected: Option<&Session>,
        change: &SessionChange,
    ) -> Result<()> {
        let write = query(
            "WITH new AS (
                SELECT * FROM json_populate_record(NULL::sessions, $5::json)
            ), old AS (
                SELECT * FROM json_populate_record(NULL::sessions, $6::json)
            ), created AS (
                INSERT INTO sessions SELECT * FROM new WHERE $6 IS NULL ON CONFLICT DO NOTHING RETURNING 1
            ), replaced AS (
                UPDATE sessions it SET revision = new.revision, made_for = new.made_for, body = new.body FROM new, old
                WHERE (it.tenant, it.id, it.history, it.revision) = (old.tenant, old.id, old.history, old.revision)
                    AND it.live_run IS NOT DISTINCT FROM old.live_run
                RETURNING 1
            ), accepted AS (
                TABLE created UNION ALL TABLE replaced
            ), new_turns AS (
                INSERT INTO turns SELECT (json_populate_record(NULL::turns, turn::json)).*
                FROM unnest($1::text[]) turn, accepted ON CONFLICT DO NOTHING
            ), new_items AS (
                INSERT INTO blobs SELECT holder, place, 0, data
                FROM unnest($2::bytea[], $3::bigint[], $4::bytea[]) AS _(holder, place, data), accepted
            ), removed AS (
                UPDATE blobs SET data = '' FROM accepted WHERE holder = $7 AND place = $8
            )
            SELECT NOT EXISTS (TABLE accepted)",
        );
        let removed = change.removed.map(rows::blob_key);
        let write = bind_turns(write, &change.turns)?
            .bind(rows::session(&change.session)?)
            .bind(expected.map(rows::session).transpose()?)
            .bind(removed.map(|(holder, ..)| holder))
            .bind(removed.map(|(_, place, _)| place));
        self.write_unless_blocked(write).await
    }

    async fn is_followed(&self, response_id: &str) -> Result<bool> {
        // A session keeps the id as JSON, within its own.
        let quoted = rows::to_json(&rows::to_json(&response_id)?)?;
        let ask = query("SELECT EXISTS(SELECT FROM sessions WHERE followed_response(body) = $1)");
        self.pool.ask(ask.bind(quoted)).await
    }

    async fn delete_session(&self, tenant: &str, id: &str) -> Result<()> {
        let delete = query("SELECT delete_session($1, $2)").bind(tenant).bind(id);
        self.write_unless_blocked(delete).await
    }

    async fn add_turn(&self, new: &NewTurn) -> Result<()> {
        // The lock makes a delete of the run wait, and so see the turn.
        let write = query(
            "WITH its_run AS (
                SELECT FROM runs WHERE id = $5 FOR KEY SHARE
            ), added AS (
                INSERT INTO turns SELECT (json_populate_record(NULL::turns, turn::json)).*
                FROM unnest($1::text[]) turn, its_run ON CONFLICT DO NOTHING RETURNING 1
            ), items AS (
                INSERT INTO blobs SELECT holder, place, 0, data
                FROM unnest($2::bytea[], $3::bigint[], $4::bytea[]) AS _(holder, place, data), added
            )
            SELECT NOT EXISTS (TABLE its_run)",
        );
        let write = bind_turns(write, slice::from_ref(new))?.bind(new.turn.id.run().0);
        self.write_unless_blocked(write).await
    }

    async fn lineage(&self, last: TurnId, limit: usize) -> Result<Vec<Turn>> {
        let select = query(
            "WITH RECURSIVE lineage AS (
                SELECT parent, body, 1 AS depth FROM turns WHERE id = $1
                UNION ALL
                SELECT next.parent, next.body, depth + 1
                FROM lineage, LATERAL (SELECT * FROM turns WHERE id = lineage.parent LIMIT 1) next WHERE depth < $2
            )
            SELECT body FROM lineage ORDER BY depth",
        );
        self.bodies(select.bind(last.0).bind(bigint(limit)), "turn")
            .await
    }

    async fn items(&self, spans: &[Span], len: usize) -> Result<Vec<Slice>> {
        const MAX_ITEMS: usize = 1_000;
        let select = query(
            "SELECT substring(data FOR $3), length(data) FROM (
                SELECT number, data, row_number() OVER (ORDER BY number) AS found, sum(least(length(data), $3)) OVER (
                    ORDER BY number ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS before
                FROM unnest($1::bytea[], $2::bigint[]) WITH ORDINALITY AS wanted(holder, place, number),
                    LATERAL (SELECT data FROM blobs WHERE holder = wanted.holder AND place = wanted.place LIMIT 1) item
            ) page WHERE number = found AND coalesce(before, 0) < 1 << 20 ORDER BY number",
        );
        let items = spans.iter().flat_map(Blob::all_in).take(MAX_ITEMS);
        let keys = items
            .map(rows::blob_key)
            .map(|(holder, place, _)| (holder, place));
        let (holders, places): (Vec<_>, Vec<_>) = keys.unzip();
        self.slices(select.bind(holders).bind(places).bind(extent(len)))
            .await
    }

    async fn prune_turns(&self, limit: usize) -> Result<bool> {
        let prune = query(
            "WITH due AS (
                DELETE FROM turns_to_check WHERE number = ANY(ARRAY(
                    SELECT number FROM turns_to_check ORDER BY number LIMIT $1 FOR UPDATE SKIP LOCKED
                )) RETURNING turn
            )
            SELECT EXISTS (TABLE due) FROM erase_turns(ARRAY(
                SELECT id FROM turns it WHERE id = ANY(ARRAY(TABLE due))
                    AND NOT EXISTS (SELECT FROM runs WHERE id = it.run)
                    AND NOT EXISTS (SELECT FROM sessions WHERE tenant = it.tenant AND id = it.session_id)
                    AND NOT EXISTS (SELECT FROM runs WHERE parent = it.id)
                    AND NOT EXISTS (SELECT FROM turns WHERE parent = it.id)
            ))",
        );
        self.pool.ask(prune.bind(bigint(limit))).await
    }
}

/// Binds the rows of `turns`, and then the holders, the places and the data of their items.
pub fn bind_turns(statement: Statement, turns: &[NewTurn]) -> Result<Statement> {
    let items = turns.iter().flat_map(items_of).map(|(item, data)| {
        let (holder, place, _) = rows::blob_key(item);
        (holder, place, &data[..])
    });
    let (holders, places, data): (Vec<_>, Vec<_>, Vec<_>) = items.collect();
    let statement = statement.bind(rows::turns(turns)?);
    Ok(statement.bind(holders).bind(places).bind(data))
}
