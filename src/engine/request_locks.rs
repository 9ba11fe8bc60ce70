//! Lines up starts that share a request id, so that the repeats take no place in a queue.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use tokio::sync::{Mutex, MutexGuard};

pub struct RequestLocks {
    stripes: Vec<Mutex<()>>,
    /// Keeps a caller from choosing ids that share a stripe with another's.
    salt: u128,
}

impl RequestLocks {
    pub fn new(salt: u128) -> Self {
        let stripes = (0..1024).map(|_| Mutex::new(())).collect();
        Self { stripes, salt }
    }

    pub async fn lock(&self, tenant: &str, request_id: &str) -> Option<MutexGuard<'_, ()>> {
        if request_id.is_empty() {
            return None;
        }
        let hasher = BuildHasherDefault::<DefaultHasher>::new();
        let hash = hasher.hash_one((self.salt, tenant, request_id));
        let stripe = &self.stripes[hash as usize % self.stripes.len()];
        Some(stripe.lock().await)
    }
}
