//! Waiting for a store that is full or out of reach, which pauses a run and must not end it.

use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::{run::Jitter, store::StoreError, telemetry};

#[derive(Clone)]
pub struct Outages {
    /// Cancelled when the service stops waiting.
    pub halted: CancellationToken,
    pub jitter: Jitter,
}

impl Outages {
    /// Repeats a store operation for as long as its failure may pass.
    pub async fn outlast<T, F>(&self, operation: impl Fn() -> F) -> Result<T, StoreError>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        let mut failures = 0;
        loop {
            match operation().await {
                Err(error) if error.may_pass() && !self.halted.is_cancelled() => {
                    telemetry::store_failed();
                    if failures == 0 {
                        tracing::warn!(%error, "waiting for the store");
                    }
                    sleep(self.jitter.short_backoff(failures)).await;
                    failures += 1;
                }
                outcome => return outcome,
            }
        }
    }
}
