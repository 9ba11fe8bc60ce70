//! Lines up the repeats of a request behind it, so that they find its run and take no place in a queue.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use tokio::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};

pub struct RequestLocks {
    stripes: Vec<RwLock<()>>,
    /// Keeps a caller from choosing ids that share a stripe with another's.
    salt: u128,
}

impl RequestLocks {
    pub fn new(salt: u128) -> Self {
        let stripes = (0..1024).map(|_| RwLock::new(())).collect();
        Self { stripes, salt }
    }

    /// Waits until no other start has this request id or fingerprint, if it is not empty.
    pub async fn lock(&self, tenant: &str, name: &str) -> Option<RwLockWriteGuard<'_, ()>> {
        if name.is_empty() {
            return None;
        }
        Some(self.stripe(tenant, name).write().await)
    }

    /// For starts that may go side by side, and that a repeat has to wait for.
    pub async fn share(&self, tenant: &str, fingerprint: &str) -> RwLockReadGuard<'_, ()> {
        self.stripe(tenant, fingerprint).read().await
    }

    fn stripe(&self, tenant: &str, name: &str) -> &RwLock<()> {
        let hasher = BuildHasherDefault::<DefaultHasher>::new();
        let hash = hasher.hash_one((self.salt, tenant, name));
        &self.stripes[hash as usize % self.stripes.len()]
    }
}
