//! Waking the runs that wait for a session, when this process has changed it.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::sync::watch;

#[derive(Default)]
pub struct SessionChanges(Mutex<HashMap<(String, String), watch::Sender<()>>>);

impl SessionChanges {
    pub fn watch(&self, tenant: &str, id: &str) -> watch::Receiver<()> {
        let mut watched = self.0.lock();
        if watched.len() == watched.capacity() {
            watched.retain(|_, changes| !changes.is_closed());
        }
        let changes = watched.entry((tenant.into(), id.into())).or_default();
        changes.subscribe()
    }

    pub fn announce(&self, tenant: &str, id: &str) {
        if let Some(changes) = self.0.lock().get(&(tenant.into(), id.into())) {
            changes.send_replace(());
        }
    }
}
