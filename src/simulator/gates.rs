//! Named points at which responses and connections wait until a test opens them.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::sync::watch;

/// Whether each gate is open. A gate's receivers are those who wait at it.
#[derive(Default)]
pub(super) struct Gates(Mutex<HashMap<String, watch::Sender<bool>>>);

impl Gates {
    fn gate(&self, name: &str) -> watch::Sender<bool> {
        self.0.lock().entry(name.into()).or_default().clone()
    }

    pub fn open(&self, gate: &str) {
        self.gate(gate).send_replace(true);
    }

    pub fn held(&self, gate: &str) -> usize {
        let gates = self.0.lock();
        let closed = gates.get(gate).filter(|open| !*open.borrow());
        closed.map_or(0, watch::Sender::receiver_count)
    }

    /// Waits until a gate is open.
    pub async fn pass(&self, gate: &str) {
        let mut open = self.gate(gate).subscribe();
        // It fails only without a sender, and gates are never removed.
        let _ = open.wait_for(|open| *open).await;
    }
}
