//! Owners, slots and cancels, for replicas that share a database in memory.

use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::watch;

use super::{MemoryStore, tables::Tables};
use crate::{
    run::{Admitted, Generation, Keep, Limits, Load, Record, RunId},
    store::{NewRun, News, Replicas, Result, StoreError},
};

#[async_trait]
impl Replicas for MemoryStore {
    async fn admit_each(
        &self,
        runs: Vec<NewRun>,
        limits: &Limits,
        wait_reason: &str,
    ) -> Vec<Result<Admitted>> {
        let admit = |tables: &mut Tables, mut run: NewRun| {
            tables.fill_slots(limits);
            let admitted = tables.admission.decide(&run.record, limits);
            if admitted == Admitted::Queued && run.record.wait_reason.is_empty() {
                wait_reason.clone_into(&mut run.record.wait_reason);
            }
            if admitted != Admitted::Refused {
                tables.insert(run, self.replica, admitted == Admitted::WithSlot)?;
            }
            Ok(admitted)
        };
        self.call_each("admit", runs, admit).await
    }

    async fn fill_slots(&self, limits: &Limits) -> Result<()> {
        let fill = |tables: &mut Tables| {
            tables.fill_slots(limits);
            Ok(())
        };
        self.call("fill_slots", fill).await
    }

    async fn requeue(&self, run: &Record, limits: &Limits) -> Result<bool> {
        let requeue = |tables: &mut Tables| {
            let is_owned = tables
                .records
                .get(&run.id)
                .is_some_and(|it| it.epoch == run.epoch && !it.is_settled());
            let head = tables.heads.get_mut(&run.id).filter(|_| is_owned);
            head.ok_or(StoreError::Fenced)?.has_slot = false;
            tables.admission.leave(run.id);
            tables.admission.enter(run, false);
            tables.fill_slots(limits);
            Ok(tables.heads.get(&run.id).is_some_and(|it| it.has_slot))
        };
        self.call("requeue", requeue).await
    }

    async fn loads(&self) -> Result<Vec<Load>> {
        self.call("loads", |tables| Ok(tables.admission.loads()))
            .await
    }

    async fn ask_to_cancel(&self, run: RunId, keep: Keep) -> Result<()> {
        let ask = |tables: &mut Tables| {
            tables
                .heads
                .entry(run)
                .and_modify(|head| head.cancel = head.cancel.or(Some(keep)));
            Ok(())
        };
        self.call("ask_to_cancel", ask).await
    }

    async fn news(&self) -> Result<News> {
        let gather = |tables: &mut Tables| {
            let mut news = News::default();
            for (run, head) in &tables.heads {
                news.has_orphans |= head.owner.is_none();
                let record = tables
                    .records
                    .get(run)
                    .filter(|_| head.owner == Some(self.replica));
                if head.has_slot && record.is_some_and(|it| it.generation == Generation::None) {
                    news.granted.push(*run);
                }
                if record.is_some_and(|it| !it.is_settled()) {
                    news.cancelled.extend(head.cancel.map(|keep| (*run, keep)));
                }
            }
            Ok(news)
        };
        self.call("news", gather).await
    }

    async fn owned(&self) -> Result<Vec<RunId>> {
        let find = |tables: &mut Tables| {
            let owned = tables
                .heads
                .iter()
                .filter(|(_, head)| head.owner == Some(self.replica));
            Ok(owned.map(|(run, _)| *run).collect())
        };
        self.call("owned", find).await
    }

    async fn release(&self, runs: &[RunId]) -> Result<()> {
        let release = |tables: &mut Tables| {
            for (_, head) in tables
                .heads
                .iter_mut()
                .filter(|(run, _)| runs.contains(run))
            {
                head.owner.take_if(|owner| *owner == self.replica);
            }
            Ok(())
        };
        self.call("release", release).await
    }

    async fn leave(&self) -> Result<()> {
        let leave = |tables: &mut Tables| {
            tables.departed.insert(self.replica);
            tables.lease_ends.remove(&self.replica);
            Ok(())
        };
        self.call("leave", leave).await
    }

    async fn has_others(&self) -> Result<bool> {
        let ask = |tables: &mut Tables| Ok(tables.lease_ends.keys().any(|it| *it != self.replica));
        self.call("has_others", ask).await
    }

    fn count(&self) -> u32 {
        self.database.tables.lock().lease_ends.len() as u32
    }

    fn lease(&self) -> Duration {
        self.lease.unwrap_or_default()
    }

    fn contact(&self) -> watch::Receiver<bool> {
        self.contact.subscribe()
    }
}

impl Tables {
    fn fill_slots(&mut self, limits: &Limits) {
        while let Some(run) = self.admission.grant_next(limits) {
            self.heads.entry(run).and_modify(|it| it.has_slot = true);
        }
    }
}
