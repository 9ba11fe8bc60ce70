//! Totals, in memory.

use std::ops::Bound::{Excluded, Unbounded};

use async_trait::async_trait;

use super::{MemoryStore, tables::Tables};
use crate::{
    run::Total,
    store::{Place, Result, Totals},
};

#[async_trait]
impl Totals for MemoryStore {
    async fn totals(&self, after: Place, limit: usize) -> Result<Vec<Total>> {
        let page = |tables: &mut Tables| {
            let later = tables.totals.range((Excluded(after), Unbounded));
            Ok(later.take(limit).map(|(_, it)| it.clone()).collect())
        };
        self.call("totals", page).await
    }

    async fn put_totals(&self, totals: &[Total]) -> Result<()> {
        let put = |tables: &mut Tables| {
            for total in totals {
                let stored = tables.totals.entry((&total.bucket).into());
                stored.or_insert_with(|| total.clone());
            }
            Ok(())
        };
        self.call("put_totals", put).await
    }
}
