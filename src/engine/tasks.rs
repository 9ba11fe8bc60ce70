//! The engine's tasks. A panic that one of them does not handle stops the service.

use futures::FutureExt;
use tokio::task::JoinHandle;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

#[derive(Clone, Default)]
pub struct Tasks {
    /// The tasks that a drain waits for.
    pub tracked: TaskTracker,
    /// Cancelled once only a restart can put the engine right.
    pub failed: CancellationToken,
}

impl Tasks {
    /// Spawns work that a drain waits for.
    pub fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        self.tracked.spawn(self.guarded(work))
    }

    /// Spawns work that serves other tasks, and so outlasts a drain.
    pub fn spawn_service(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.guarded(work));
    }

    fn guarded<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        // Unwinding drops the guard.
        let guard = self.failed.clone().drop_guard();
        work.inspect(|_| drop(guard.disarm()))
    }
}
