//! A create whose run has ended before it was answered. Only the answer says what to cancel upstream.

use std::sync::Arc;

use futures::StreamExt;
use tokio::time::timeout;
use tracing::Instrument;

use super::{CLEANUP_TIME, Driver};
use crate::{run::CallError, upstream::Body};

impl Driver {
    /// Listens on in a task of its own, so that the run can give up its slot and be deleted.
    pub(super) fn abandon(
        &self,
        answer: impl Future<Output = Result<Body, CallError>> + Send + 'static,
    ) {
        let (shared, upstream) = (
            Arc::clone(&self.shared),
            self.machine.record().upstream.clone(),
        );
        let listen = async move {
            let listening = timeout(CLEANUP_TIME, response_id(answer));
            match shared.outages.halted.run_until_cancelled(listening).await {
                Some(Ok(Some(id))) => shared.discard(upstream, id).await,
                Some(Ok(None)) => {}
                _ => tracing::warn!(
                    "the run's create was never answered, and may have started a generation"
                ),
            }
        };
        self.shared.tasks.spawn(listen.in_current_span());
    }
}

async fn response_id(answer: impl Future<Output = Result<Body, CallError>>) -> Option<String> {
    let mut events = match answer.await.ok()? {
        Body::Stream(events) => events,
        Body::Whole(snapshot) => return Some(snapshot.id).filter(|id| !id.is_empty()),
    };
    loop {
        let mut received = events.next().await?.ok()?;
        if let Some(snapshot) = received.snapshot_mut().filter(|it| !it.id.is_empty()) {
            return Some(snapshot.id.clone());
        }
    }
}
