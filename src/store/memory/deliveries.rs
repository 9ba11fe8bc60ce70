//! Undelivered runs, in memory.

use async_trait::async_trait;

use super::{MemoryStore, tables::Tables};
use crate::store::{Deliveries, Recipient, Result, Undelivered};

#[async_trait]
impl Deliveries for MemoryStore {
    async fn take_over(&self, tenant: &str, fingerprint: &str) -> Result<Undelivered> {
        let take = |tables: &mut Tables| {
            let mut found = Undelivered::Nothing;
            for (&run, (number, at)) in tables.deliveries.iter_mut().rev() {
                let record = tables.records.get(&run);
                if !record.is_some_and(|it| it.tenant == tenant && it.fingerprint == fingerprint) {
                    continue;
                }
                found = match *at {
                    None => {
                        (*number, *at) = (*number + 1, Some(self.replica));
                        let number = *number;
                        return Ok(Undelivered::Attached(Recipient { run, number }));
                    }
                    Some(at) if at != self.replica || found == Undelivered::AwaitedElsewhere => {
                        Undelivered::AwaitedElsewhere
                    }
                    Some(_) => Undelivered::AwaitedHere,
                };
            }
            Ok(found)
        };
        self.call("take_over", take).await
    }

    async fn detach(&self, Recipient { run, number }: Recipient) -> Result<()> {
        let detach = |tables: &mut Tables| {
            if let Some((_, at)) = (tables.deliveries.get_mut(&run)).filter(|it| it.0 == number) {
                *at = None;
            }
            Ok(())
        };
        self.call("detach", detach).await
    }

    async fn end_delivery(&self, Recipient { run, number }: Recipient) -> Result<bool> {
        let end = |tables: &mut Tables| {
            let is_last = tables.deliveries.get(&run).is_some_and(|it| it.0 == number);
            Ok(is_last && tables.deliveries.remove(&run).is_some())
        };
        self.call("end_delivery", end).await
    }
}
