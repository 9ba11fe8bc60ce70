//! Undelivered runs in the key space.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::{
    SledStore,
    keys::{self, Key},
    space::Purpose,
    values::{Edit, View},
};
use crate::{
    run::RunId,
    store::{Deliveries, Recipient, Result, Undelivered},
};

/// An undelivered run's last recipient.
#[derive(Serialize, Deserialize)]
struct Delivery {
    number: i32,
    /// The process in which it lasts, unless it has been detached.
    process: Option<u64>,
}

#[async_trait]
impl Deliveries for SledStore {
    async fn take_over(&self, tenant: &str, fingerprint: &str) -> Result<Undelivered> {
        let (prefix, process) = (keys::deliveries(tenant, fingerprint), Some(self.process));
        self.write(Purpose::Upkeep, move |t| {
            let view = t.edit.view;
            let mut runs = view.ids_under(&prefix).collect::<Result<Vec<_>>>()?;
            runs.sort_unstable();
            for &run in runs.iter().rev() {
                let key = keys::under(&prefix, run);
                if let Some(last) = view.delivery(&key)?.filter(|it| it.process != process) {
                    let (run, number) = (RunId(run), last.number + 1);
                    t.edit.put_json(key, &Delivery { number, process })?;
                    return Ok(Undelivered::Attached(Recipient { run, number }));
                }
            }
            Ok(match runs.is_empty() {
                true => Undelivered::Nothing,
                false => Undelivered::AwaitedHere,
            })
        })
        .await
    }

    async fn detach(&self, recipient: Recipient) -> Result<()> {
        let detached = Delivery {
            number: recipient.number,
            process: None,
        };
        self.write(Purpose::Upkeep, move |t| {
            let key = t.edit.view.key_while_last(recipient)?;
            key.map_or(Ok(()), |key| t.edit.put_json(key, &detached))
        })
        .await
    }

    async fn end_delivery(&self, recipient: Recipient) -> Result<bool> {
        self.write(Purpose::Upkeep, move |t| {
            let key = t.edit.view.key_while_last(recipient)?;
            key.map_or(Ok(false), |key| t.edit.remove(key).map(|()| true))
        })
        .await
    }
}

impl View<'_> {
    fn delivery(&self, key: &[u8]) -> Result<Option<Delivery>> {
        self.get_json(key, "delivery")
    }

    /// The key of a run's delivery, unless that has ended or has a later recipient.
    fn key_while_last(&self, recipient: Recipient) -> Result<Option<Key>> {
        let Some(key) = self.record(recipient.run)?.as_ref().map(keys::delivery) else {
            return Ok(None);
        };
        let last = self.delivery(&key)?;
        Ok(last.filter(|it| it.number == recipient.number).map(|_| key))
    }
}

impl Edit<'_> {
    pub fn attach_creator(&mut self, key: Key, process: u64) -> Result<()> {
        let process = Some(process);
        self.put_json(key, &Delivery { number: 0, process })
    }
}
