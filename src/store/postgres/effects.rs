//! Effects in their table.

use async_trait::async_trait;
use sqlx::query;

use super::{
    PostgresStore,
    rows::{bigint, to_json},
};
use crate::{
    store::{
        Effect, EffectId, Effects, Result, StoreError,
        error::{from_json, log_unreadable_effect},
    },
    time::Timestamp,
};

#[async_trait]
impl Effects for PostgresStore {
    async fn put_effects(&self, effects: &[Effect]) -> Result<()> {
        // In the order of their ids, so that replicas which store the same ones cannot deadlock.
        let put = query(
            "INSERT INTO effects SELECT DISTINCT ON (id) *
            FROM unnest($1::bytea[], $2::bigint[], $3::text[]) AS _(id, due, body) ORDER BY id
            ON CONFLICT (id) DO UPDATE SET due = excluded.due, body = excluded.body",
        );
        let put = (put.bind(Vec::from_iter(effects.iter().map(Effect::id))))
            .bind(Vec::from_iter(effects.iter().map(|it| bigint(it.due.0))))
            .bind(effects.iter().map(to_json).collect::<Result<Vec<_>>>()?);
        self.pool.run(put).await
    }

    async fn add_effect(&self, effect: &Effect) -> Result<Effect> {
        let add = query(
            "INSERT INTO effects VALUES ($1, $2, $3)
            ON CONFLICT (id) DO UPDATE SET due = effects.due RETURNING body",
        );
        let add = (add.bind(effect.id()).bind(bigint(effect.due.0))).bind(to_json(effect)?);
        let stored = self.bodies(add, "effect").await?.pop();
        stored.ok_or(StoreError::Damaged("effect"))
    }

    async fn effect(&self, id: EffectId) -> Result<Option<Effect>> {
        let select = query("SELECT body FROM effects WHERE id = $1").bind(id);
        Ok(self.bodies(select, "effect").await?.pop())
    }

    async fn take_effects(
        &self,
        now: Timestamp,
        until: Timestamp,
        limit: usize,
    ) -> Result<Vec<Effect>> {
        let take = query(
            "UPDATE effects SET due = $2 WHERE id = ANY(ARRAY(
                SELECT id FROM effects WHERE due <= $1 ORDER BY due LIMIT $3 FOR UPDATE SKIP LOCKED
            )) RETURNING body",
        );
        let take = take
            .bind(bigint(now.0))
            .bind(bigint(until.0))
            .bind(bigint(limit));
        let bodies = self.pool.all::<(String,)>(take).await?;
        let taken = bodies.iter().filter_map(|(json,)| {
            let effect = from_json(json.as_bytes(), "effect");
            effect.inspect_err(log_unreadable_effect).ok()
        });
        Ok(taken
            .map(|effect| Effect {
                due: until,
                ..effect
            })
            .collect())
    }

    async fn finish_effect(&self, id: EffectId) -> Result<()> {
        self.pool
            .run(query("DELETE FROM effects WHERE id = $1").bind(id))
            .await
    }

    async fn effects(&self, after: Option<EffectId>, limit: usize) -> Result<Vec<Effect>> {
        let select = query("SELECT body FROM effects WHERE id > $1 ORDER BY id LIMIT $2");
        let after = after.map_or_else(Vec::new, Vec::from);
        self.bodies(select.bind(after).bind(bigint(limit)), "effect")
            .await
    }
}
