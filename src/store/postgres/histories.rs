//! Sessions and turns in their tables.

use std::{collections::BTreeMap, slice};

use async_trait::async_trait;
use sqlx::query;

use super::{
    PostgresStore,
    pool::Statement,
    rows::{self, bigint, extent},
};
use crate::{
    run::session::{NewTurn, Session, SessionCursor, Span, Turn, TurnId},
    store::{Blob, Histories, Result, SessionChange, Slice, terms::label_terms, writes::items_of},
    time::Timestamp,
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

    async fn list_sessions(
        &self,
        tenant: &str,
        labels: &BTreeMap<String, String>,
        after: Option<&SessionCursor>,
        limit: usize,
    ) -> Result<Vec<Session>> {
        // Which index serves best depends on how common the labels are, so no plan is kept.
        let select = query(
            "SELECT body FROM sessions WHERE tenant = $1 AND (used, id) < ($2, $3)
                AND (cardinality($4::bytea[]) = 0 OR (terms @> $4 AND terms <> '{}'))
             ORDER BY used DESC, id DESC LIMIT $5",
        );
        let select = (select.persistent(false).bind(tenant))
            .bind(after.map_or(i64::MAX, |it| bigint(it.used.0)))
            .bind(after.map_or("", |it| &it.id))
            .bind(label_terms(tenant, labels));
        self.bodies(select.bind(bigint(limit)), "session").await
    }

    async fn idle_sessions(&self, time: Timestamp, limit: usize) -> Result<Vec<Session>> {
        let select = query(
            "SELECT body FROM sessions WHERE live_run IS NULL AND used <= $1 ORDER BY used LIMIT $2",
        );
        self.bodies(select.bind(bigint(time.0)).bind(bigint(limit)), "session")
            .await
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
                UPDATE sessions it SET (revision, live_run, made_for, used, terms, waiting_run, body) =
                    (new.revision, new.live_run, new.made_for, new.used, new.terms, new.waiting_run, new.body)
                FROM new, old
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

    async fn delete_idle_session(&self, tenant: &str, id: &str, time: Timestamp) -> Result<()> {
        let delete = query("SELECT delete_session($1, $2, $3)")
            .bind(tenant)
            .bind(id);
        self.write_unless_blocked(delete.bind(bigint(time.0))).await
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
