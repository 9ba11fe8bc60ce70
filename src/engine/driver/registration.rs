//! The engine's table of the runs that are driven here.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::{
    engine::{Engine, tail::Tail},
    run::RunId,
};

/// What the rest of the engine holds of a run that is driven here.
#[derive(Clone)]
pub struct Handle {
    /// Ends when the driver is gone.
    pub tail: Arc<Tail>,
    /// Ends the run.
    pub cancel: CancellationToken,
    /// Ends the driver, and leaves the run to its next owner.
    pub halt: CancellationToken,
    /// False while the run is on its way into the store.
    pub is_stored: bool,
}

/// A run's entry in the table, for as long as this lives.
pub struct Registration {
    pub engine: Arc<Engine>,
    run: RunId,
    pub handle: Handle,
}

impl Registration {
    pub fn new(engine: &Arc<Engine>, run: RunId) -> Self {
        let handle = Handle {
            tail: Arc::default(),
            cancel: CancellationToken::new(),
            halt: engine.halted.child_token(),
            is_stored: false,
        };
        // A run can come back to this replica before its earlier driver knows that it was gone.
        if let Some(earlier) = engine.live.lock().insert(run, handle.clone()) {
            earlier.halt.cancel();
        }
        Self {
            engine: Arc::clone(engine),
            run,
            handle,
        }
    }

    /// Notes that the store has the run.
    pub(super) fn confirm(&self) -> Arc<Engine> {
        if let Some(handle) = self.engine.live.lock().get_mut(&self.run) {
            handle.is_stored = true;
        }
        Arc::clone(&self.engine)
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let mut live = self.engine.live.lock();
        let is_own = |handle: &Handle| Arc::ptr_eq(&handle.tail, &self.handle.tail);
        if live.get(&self.run).is_some_and(is_own) {
            live.remove(&self.run);
        }
        drop(live);
        self.handle.tail.end();
    }
}
