//! Group commit: the writes that arrive during one sync or statement all go into the next.

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use tokio::{
    sync::{Notify, mpsc},
    time::{Instant, timeout_at},
};

use super::tasks::Tasks;

/// A heavier request is written alone, so that it holds up no other.
const MAX_SHARED_WEIGHT: usize = 32 << 10;
/// A batch is full at this many bytes, which bounds how long it keeps readers out of a store.
const BATCH_WEIGHT: usize = 1 << 20;

/// Writes one kind of request to the store, many at a time.
pub trait BatchWriter: Send + Sync + 'static {
    type Request: Send + 'static;

    /// The most requests in one batch.
    const MAX_REQUESTS: usize;

    /// About how many bytes a request writes.
    fn weight(request: &Self::Request) -> usize;

    /// How long after this batch has begun the next one may, unless a request is urgent.
    fn period(&self, _batch: &[Self::Request]) -> Duration {
        Duration::ZERO
    }

    /// Whether a request ends that wait.
    fn is_urgent(_request: &Self::Request) -> bool {
        false
    }

    /// Writes a batch, and answers each of its requests.
    fn write(&self, batch: Vec<Self::Request>) -> impl Future<Output = ()> + Send;
}

pub struct Batcher<W: BatchWriter> {
    writer: Arc<W>,
    /// Unbounded, since each caller has one request in it at most. Dropping it ends the task.
    queue: mpsc::UnboundedSender<W::Request>,
    hurry: Arc<Notify>,
    tasks: Tasks,
}

impl<W: BatchWriter> Batcher<W> {
    pub fn new(writer: W, tasks: Tasks) -> Self {
        let (writer, (queue, requests)) = (Arc::new(writer), mpsc::unbounded_channel());
        let hurry = Arc::default();
        tasks.spawn_service(write_batches(
            Arc::clone(&writer),
            requests,
            Arc::clone(&hurry),
        ));
        Self {
            writer,
            queue,
            hurry,
            tasks,
        }
    }

    pub fn submit(&self, request: W::Request) {
        if W::weight(&request) > MAX_SHARED_WEIGHT {
            let writer = Arc::clone(&self.writer);
            self.tasks
                .spawn_service(async move { writer.write(vec![request]).await });
        } else {
            let is_urgent = W::is_urgent(&request);
            // The task is gone only after a panic, which ends the process.
            drop(self.queue.send(request));
            if is_urgent {
                self.hurry.notify_one();
            }
        }
    }
}

async fn write_batches<W: BatchWriter>(
    writer: Arc<W>,
    mut requests: mpsc::UnboundedReceiver<W::Request>,
    hurry: Arc<Notify>,
) {
    while let Some(first) = requests.recv().await {
        // Whatever has asked for haste so far goes into this batch.
        hurry.notified().now_or_never();
        let began = Instant::now();
        let mut batch = Vec::with_capacity(W::MAX_REQUESTS.min(requests.len() + 1));
        let mut weight = W::weight(&first);
        batch.push(first);
        let has_room = |count, weight| count < W::MAX_REQUESTS && weight < BATCH_WEIGHT;
        while has_room(batch.len(), weight)
            && let Ok(request) = requests.try_recv()
        {
            weight += W::weight(&request);
            batch.push(request);
        }
        let next_batch = began + writer.period(&batch);
        let is_backlogged = !has_room(batch.len(), weight);
        writer.write(batch).await;
        if !is_backlogged && Instant::now() < next_batch {
            drop(timeout_at(next_batch, hurry.notified()).await);
        }
    }
}
