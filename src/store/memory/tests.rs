//! The conformance suite on the store in memory.

use std::sync::Arc;

use async_trait::async_trait;

use super::{Database, Link};
use crate::store::{
    Result, Store,
    conformance::{self, Site},
};

/// Loses nothing, and lets other calls go between a request and its answer.
struct Reliable;

#[async_trait]
impl Link for Reliable {
    async fn request(&self, _: &'static str) -> Result<()> {
        self.answer().await
    }

    async fn answer(&self) -> Result<()> {
        tokio::task::yield_now().await;
        Ok(())
    }
}

impl Site for Database {
    async fn new() -> Self {
        Self::default()
    }

    async fn open(&self) -> Arc<dyn Store> {
        Arc::new(self.connect(Reliable, None))
    }
}

conformance::suite!(Database);
