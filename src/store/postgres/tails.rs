//! Watching the journals that other replicas write, all with one query.
//!
//! It polls. `NOTIFY` would make all commits on the server share one lock.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use sqlx::query;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep},
};

use super::{pool::Pool, rows::Id, task::BackgroundTask};
use crate::{
    run::RunId,
    store::{Result, StoreError},
};

const PERIOD: Duration = Duration::from_millis(20);
const PERIOD_IN_OUTAGE: Duration = Duration::from_millis(250);

pub struct Tails {
    shared: Arc<Shared>,
    pub polling: BackgroundTask,
}

#[derive(Default)]
struct Shared {
    /// Each journal's last sequence, or `None` once it will not grow.
    watched: Mutex<HashMap<Id, watch::Sender<Option<u64>>>>,
    first_watcher: Notify,
}

impl Tails {
    pub fn new(pool: Pool) -> Self {
        let shared = Arc::<Shared>::default();
        let polling = BackgroundTask::spawn(Arc::clone(&shared).poll(pool));
        Self { shared, polling }
    }

    pub async fn grown(&self, run: RunId, after: u64) {
        let mut tail = (self.shared.watched.lock().entry(run.0))
            .or_insert_with(|| watch::Sender::new(Some(0)))
            .subscribe();
        self.shared.first_watcher.notify_one();
        let _ = tail
            .wait_for(|last| last.is_none_or(|last| last > after))
            .await;
    }
}

impl Shared {
    async fn poll(self: Arc<Self>, pool: Pool) -> StoreError {
        loop {
            let runs: Vec<_> = {
                let mut watched = self.watched.lock();
                watched.retain(|_, tail| !tail.is_closed());
                watched.keys().copied().collect()
            };
            if runs.is_empty() {
                self.first_watcher.notified().await;
                continue;
            }
            let began = Instant::now();
            let pause = match self.refresh(&pool, &runs).await {
                // However many there are, watching takes no more than a part of one connection.
                Ok(()) => (began.elapsed() * 2).clamp(PERIOD, PERIOD_IN_OUTAGE),
                Err(_) => PERIOD_IN_OUTAGE,
            };
            sleep(pause).await;
        }
    }

    async fn refresh(&self, pool: &Pool, runs: &[Id]) -> Result<()> {
        let open = query("SELECT run, last FROM heads WHERE run = ANY($1) AND NOT sealed");
        let open: HashMap<Id, i64> = pool.all(open.bind(runs)).await?.into_iter().collect();
        let watched = self.watched.lock();
        for (run, tail) in runs.iter().filter_map(|run| watched.get_key_value(run)) {
            let last = open.get(run).map(|last| last.unsigned_abs());
            tail.send_if_modified(|known| std::mem::replace(known, last) != last);
        }
        Ok(())
    }
}
