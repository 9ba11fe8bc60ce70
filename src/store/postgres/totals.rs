//! Totals in their table.

use async_trait::async_trait;
use sqlx::query;

use super::{
    PostgresStore,
    rows::{self, bigint},
};
use crate::{
    run::{Counts, Total},
    store::{Place, Result, StoreError, Totals, error::from_json},
};

#[async_trait]
impl Totals for PostgresStore {
    async fn totals(&self, Place(hour, names): Place, limit: usize) -> Result<Vec<Total>> {
        let select = query(
            "SELECT min(bucket), sum_each(counts) FROM totals WHERE (hour, names) > ($1, $2)
             GROUP BY hour, names ORDER BY hour, names LIMIT $3",
        );
        let select = select.bind(bigint(hour.0)).bind(names).bind(bigint(limit));
        let total = |(bucket, counts): (String, Vec<i64>)| {
            Ok(Total {
                bucket: from_json(bucket.as_bytes(), "total")?,
                counts: Counts((counts.try_into()).map_err(|_| StoreError::Damaged("total"))?),
            })
        };
        self.pool
            .all(select)
            .await?
            .into_iter()
            .map(total)
            .collect()
    }

    async fn put_totals(&self, totals: &[Total]) -> Result<()> {
        let put = query(
            "INSERT INTO totals SELECT row.* FROM unnest($1::text[]) total, json_populate_record(NULL::totals, total::json) row
             ORDER BY hour, names ON CONFLICT DO NOTHING",
        );
        let rows = totals.iter().map(|total| rows::total(total, [0; _]));
        (self.pool.run(put.bind(rows.collect::<Result<Vec<_>>>()?))).await
    }
}
