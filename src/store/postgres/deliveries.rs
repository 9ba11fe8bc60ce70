//! Undelivered runs in their table.

use async_trait::async_trait;
use sqlx::query;

use super::{
    PostgresStore,
    rows::{self, Id},
};
use crate::{
    run::RunId,
    store::{Deliveries, Recipient, Result, Undelivered},
};

#[async_trait]
impl Deliveries for PostgresStore {
    async fn take_over(&self, tenant: &str, fingerprint: &str) -> Result<Undelivered> {
        let take = query(
            "WITH taken AS (
                UPDATE deliveries SET number = number + 1, replica = $2 WHERE run = (
                    SELECT run FROM deliveries WHERE key = $1 AND replica IS NULL
                    ORDER BY run DESC LIMIT 1 FOR UPDATE SKIP LOCKED
                ) RETURNING run, number
            )
            SELECT (SELECT run FROM taken), (SELECT number FROM taken), bool_and(replica IS NOT DISTINCT FROM $2)
            FROM deliveries WHERE key = $1",
        );
        let take = take.bind(rows::delivery_key(tenant, fingerprint));
        let found = self.pool.one(take.bind(self.lease.holder)).await?;
        let (run, number, are_all_here): (Option<Id>, _, _) = found.unwrap_or_default();
        Ok(match (run.map(RunId).zip(number), are_all_here) {
            (Some((run, number)), _) => Undelivered::Attached(Recipient { run, number }),
            (None, Some(true)) => Undelivered::AwaitedHere,
            (None, Some(false)) => Undelivered::AwaitedElsewhere,
            (None, None) => Undelivered::Nothing,
        })
    }

    async fn detach(&self, Recipient { run, number }: Recipient) -> Result<()> {
        let detach = query("UPDATE deliveries SET replica = NULL WHERE run = $1 AND number = $2");
        self.pool.run(detach.bind(run.0).bind(number)).await
    }

    async fn end_delivery(&self, Recipient { run, number }: Recipient) -> Result<bool> {
        let end = query("DELETE FROM deliveries WHERE run = $1 AND number = $2 RETURNING true");
        self.pool.ask(end.bind(run.0).bind(number)).await
    }
}
