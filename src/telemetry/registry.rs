//! The things of one kind that exist now, for a scrape to count.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::{Mutex, MutexGuard};

/// Each has a lock of its own, so that an update waits for no other.
pub struct Registry<T>(Mutex<BTreeMap<usize, Arc<Mutex<T>>>>);

/// An entry in a registry, for as long as this lives.
pub struct Registered<T: 'static> {
    registry: &'static Registry<T>,
    value: Arc<Mutex<T>>,
}

impl<T> Registry<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    pub fn register(&'static self, value: T) -> Registered<T> {
        let member = Registered {
            registry: self,
            value: Arc::new(Mutex::new(value)),
        };
        let value = Arc::clone(&member.value);
        self.0.lock().insert(member.key(), value);
        member
    }

    pub fn for_each(&self, mut visit: impl FnMut(&mut T)) {
        let members: Vec<_> = self.0.lock().values().cloned().collect();
        members.iter().for_each(|member| visit(&mut member.lock()));
    }
}

impl<T> Registered<T> {
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.value.lock()
    }

    fn key(&self) -> usize {
        Arc::as_ptr(&self.value).addr()
    }
}

impl<T> Drop for Registered<T> {
    fn drop(&mut self) {
        self.registry.0.lock().remove(&self.key());
    }
}
