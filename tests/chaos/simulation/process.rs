//! One life of one replica, as far as its connections show it.
//!
//! A task cannot be killed or stopped from outside. So a process that is dead or frozen still runs,
//! and all that it sends or receives waits: for good, or until it thaws.

use std::{future::pending, sync::Arc, time::Duration};

use async_trait::async_trait;
use continuo::store::{StoreError, memory::Link};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::world::World;

pub struct Process {
    pub name: String,
    pub world: Arc<World>,
    pub killed: CancellationToken,
    pub store_faults: Arc<Mutex<StoreFaults>>,
    frozen_until: Mutex<Instant>,
}

/// What befalls the calls of all processes to their store.
#[derive(Clone, Default)]
pub struct StoreFaults {
    /// The share of requests that fail, and of those that succeed and seem to fail.
    pub lost_requests: f64,
    pub lost_answers: f64,
    /// The share of requests and answers that take most of a second.
    pub slow: f64,
    /// An operation, and how long each of its requests takes.
    pub delay: Option<(&'static str, Duration)>,
    /// An operation whose next request panics.
    pub panics_in: Option<&'static str>,
}

impl Process {
    pub fn new(name: String, world: Arc<World>, store_faults: Arc<Mutex<StoreFaults>>) -> Self {
        Self {
            name,
            world,
            killed: CancellationToken::new(),
            store_faults,
            frozen_until: Mutex::new(Instant::now()),
        }
    }

    pub fn freeze(&self, time: Duration) {
        *self.frozen_until.lock() = Instant::now() + time;
    }

    fn thaw_time(&self) -> Instant {
        *self.frozen_until.lock()
    }

    /// Resolves once the process can act.
    pub async fn awake(&self) {
        while self.thaw_time() > Instant::now() {
            sleep_until(self.thaw_time()).await;
        }
        if self.killed.is_cancelled() {
            pending().await
        }
    }

    pub fn note(&self, event: &str) {
        self.world.note(format_args!("{} {event}", self.name));
    }
}

/// A process's connection to its store.
pub struct StoreLink(pub Arc<Process>);

impl StoreLink {
    async fn carry(&self, loss: impl Fn(&StoreFaults) -> f64) -> Result<(), StoreError> {
        let Process {
            world,
            store_faults,
            ..
        } = &*self.0;
        let is_slow = world.chance(store_faults.lock().slow);
        world.pause(if is_slow { 100..900 } else { 0..3 }).await;
        if world.chance(loss(&store_faults.lock())) {
            return Err(StoreError::Backend("the connection broke".into()));
        }
        Ok(())
    }
}

#[async_trait]
impl Link for StoreLink {
    /// A request that has left arrives, though its sender has died meanwhile.
    async fn request(&self, operation: &'static str) -> Result<(), StoreError> {
        self.0.awake().await;
        let faults = self.0.store_faults.lock().clone();
        if faults.panics_in == Some(operation) {
            self.0.store_faults.lock().panics_in = None;
            panic!("a planted panic in {operation}");
        }
        if let Some((_, delay)) = faults.delay.filter(|(name, _)| *name == operation) {
            sleep(delay).await;
        }
        self.carry(|faults| faults.lost_requests).await?;
        if operation != "news" {
            self.0.note(operation);
        }
        Ok(())
    }

    async fn answer(&self) -> Result<(), StoreError> {
        let carried = self.carry(|faults| faults.lost_answers).await;
        self.0.awake().await;
        carried
    }
}
