//! Group commit: the writes that arrive during one sync or statement all go into the next.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::mpsc,
    time::{Instant, sleep_until},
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

    /// How long after this batch has begun the next one may.
    fn period(_batch: &[Self::Request]) -> Duration {
        Duration::ZERO
    }

    /// Writes a batch, and answers each of its requests.
    fn write(&self, batch: Vec<Self::Request>) -> impl Future<Output = ()> + Send;
}

pub struct Batcher<W: BatchWriter> {
    writer: Arc<W>,
    /// Unbounded, since each caller has one request in it at most. Dropping it ends the task.
    queue: mpsc::UnboundedSender<W::Request>,
    tasks: Tasks,
}

impl<W: BatchWriter> Batcher<W> {
    pub fn new(writer: W, tasks: Tasks) -> Self {
        let (writer, (queue, requests)) = (Arc::new(writer), mpsc::unbounded_channel());
        tasks.spawn_service(write_batches(Arc::clone(&writer), requests));
        Self {
            writer,
            queue,
            tasks,
        }
    }

    pub fn submit(&self, request: W::Request) {
        if W::weight(&request) > MAX_SHARED_WEIGHT {
            let writer = Arc::clone(&self.writer);
            self.tasks
                .spawn_service(async move { writer.write(vec![request]).await });
        } else {
            // The task is gone only after a panic, which ends the process.
            drop(self.queue.send(request));
        }
    }
}

async fn write_batches<W: BatchWriter>(
    writer: Arc<W>,
    mut requests: mpsc::UnboundedReceiver<W::Request>,
) {
    while let Some(first) = requests.recv().await {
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
        let next_batch = began + W::period(&batch);
        let is_backlogged = !has_room(batch.len(), weight);
        writer.write(batch).await;
        if !is_backlogged && Instant::now() < next_batch {
            sleep_until(next_batch).await;
        }
    }
}
