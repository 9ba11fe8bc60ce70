//! Who is calling, and ending the calls of those who can no longer be served here.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::SetOnce,
    time::{Instant, sleep},
};

use super::error::{Error, Result};
use crate::{config::Config, store::Replicas};

const CHECK_PERIOD: Duration = Duration::from_millis(200);

/// The holder of a valid key, or anyone on a service without tenants.
#[derive(Clone)]
pub struct Caller {
    /// Empty on a service without tenants.
    pub tenant: String,
    dismissal: Signal,
}

#[derive(Clone, Copy)]
enum Dismissal {
    Revoked,
    CutOff,
}

/// What dismisses the callers of each valid key that has been used, by that key and its tenant.
#[derive(Default)]
pub struct Callers(Mutex<BTreeMap<(String, String), Signal>>);

type Signal = Arc<SetOnce<Dismissal>>;

impl Callers {
    /// The caller who presents `key`.
    pub fn authenticate(&self, config: &Config, key: Option<&str>) -> Result<Caller> {
        let key = key.filter(|_| !config.tenants.is_empty());
        let key = key.unwrap_or_default().trim();
        let tenant = tenant_of(config, key).ok_or(Error::InvalidKey)?;
        let mut callers = self.0.lock();
        let dismissal = callers.entry((key.into(), tenant.into())).or_default();
        Ok(Caller {
            tenant: tenant.to_owned(),
            dismissal: Arc::clone(dismissal),
        })
    }

    /// Dismisses the callers of a revoked key, and all of them once runs may have moved elsewhere.
    pub async fn watch(&self, config: &Config, replicas: Option<&dyn Replicas>) -> Infallible {
        let mut last_contact = Instant::now();
        loop {
            sleep(CHECK_PERIOD).await;
            if replicas.is_none_or(|it| *it.contact().borrow()) {
                last_contact = Instant::now();
            }
            // It takes the store most of a lease to notice that its connection has gone silent.
            let is_cut_off = replicas.is_some_and(|it| last_contact.elapsed() > it.lease() * 3 / 4);
            self.0.lock().retain(|(key, tenant), dismissal| {
                let cause = match tenant_of(config, key) == Some(tenant) {
                    true if !is_cut_off => return true,
                    true => Dismissal::CutOff,
                    false => Dismissal::Revoked,
                };
                let _ = dismissal.set(cause);
                false
            });
        }
    }
}

fn tenant_of<'a>(config: &'a Config, key: &str) -> Option<&'a str> {
    match config.tenants.is_empty() {
        true => Some(""),
        false => config.authenticate(key),
    }
}

impl Caller {
    /// Waits for `work`, unless the caller is dismissed first.
    pub async fn attend<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            error = self.dismissed() => Err(error),
            outcome = work => outcome,
        }
    }

    /// Resolves once its calls have to end, with the cause.
    pub async fn dismissed(&self) -> Error {
        match self.dismissal.wait().await {
            Dismissal::Revoked => Error::InvalidKey,
            Dismissal::CutOff => Error::CutOff,
        }
    }
}
