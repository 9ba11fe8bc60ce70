//! Totals in the key space.

use async_trait::async_trait;

use super::{SledStore, keys, space::Purpose, values::Edit};
use crate::{
    run::Total,
    store::{Place, Result, Totals},
};

#[async_trait]
impl Totals for SledStore {
    async fn totals(&self, after: Place, limit: usize) -> Result<Vec<Total>> {
        self.page(keys::TOTALS, Some(keys::total(after)), limit, "total")
            .await
    }

    async fn put_totals(&self, totals: &[Total]) -> Result<()> {
        let puts = self.write_each(Purpose::Upkeep, totals.into(), |t, total| {
            match t.edit.view.has(&keys::total((&total.bucket).into()))? {
                true => Ok(()),
                false => t.edit.add_to_total(total),
            }
        });
        puts.await.into_iter().collect()
    }
}

impl Edit<'_> {
    pub(super) fn add_to_total(&mut self, mut total: Total) -> Result<()> {
        let key = keys::total((&total.bucket).into());
        if let Some(Total { counts, .. }) = self.view.get_json(&key, "total")? {
            total.counts += counts;
        }
        self.put_json(key, &total)
    }
}
