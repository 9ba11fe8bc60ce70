//! Counts of settled runs and their tokens, which no delete takes anything from.

use async_trait::async_trait;

use super::{error::Result, terms::digest};
use crate::{
    run::{Bucket, Total},
    time::Timestamp,
};

/// The sums of what [commits](super::Commit::total) have added to each bucket.
#[async_trait]
pub trait Totals {
    /// Up to `limit` totals, in the order of their places, from those behind `after`.
    async fn totals(&self, after: Place, limit: usize) -> Result<Vec<Total>>;

    /// Stores those of `totals` whose buckets have not been stored in this way before. No commit
    /// may have added to them.
    async fn put_totals(&self, totals: &[Total]) -> Result<()>;
}

/// Where a store keeps a bucket: by its hour, and then by a digest of its names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place(pub Timestamp, pub [u8; 20]);

impl Place {
    /// Just before the buckets of `hour`.
    pub fn before(hour: Timestamp) -> Self {
        Self(hour, [0; _])
    }
}

impl From<&Bucket> for Place {
    fn from(bucket: &Bucket) -> Self {
        let source = if bucket.is_backfill { "backfill" } else { "" };
        let names = [
            &bucket.tenant,
            &bucket.agent,
            &bucket.model,
            &bucket.upstream,
        ];
        let [tenant, agent, model, upstream] = names.map(String::as_str);
        Self(
            bucket.hour,
            digest(&[tenant, agent, model, upstream, source]),
        )
    }
}
