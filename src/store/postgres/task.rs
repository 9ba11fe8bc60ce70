//! A task that the store cannot do without.

use tokio::{sync::Mutex, task::AbortHandle};
use tokio_util::task::AbortOnDropHandle;

use crate::store::StoreError;

/// It runs until this is dropped, unless it fails.
pub struct BackgroundTask {
    outcome: Mutex<Option<AbortOnDropHandle<StoreError>>>,
    abort: AbortHandle,
}

impl BackgroundTask {
    pub fn spawn(work: impl Future<Output = StoreError> + Send + 'static) -> Self {
        let task = tokio::spawn(work);
        Self {
            abort: task.abort_handle(),
            outcome: Mutex::new(Some(AbortOnDropHandle::new(task))),
        }
    }

    pub fn abort(&self) {
        self.abort.abort();
    }

    /// Resolves once the task has failed, panicked or been aborted.
    pub async fn failure(&self) -> StoreError {
        let mut task = self.outcome.lock().await;
        let Some(running) = task.as_mut() else {
            return StoreError::Backend("one of its tasks has ended".into());
        };
        let failure = running.await;
        *task = None;
        failure.unwrap_or_else(|panic| StoreError::Backend(panic.into()))
    }
}
