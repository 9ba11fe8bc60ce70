//! Who has a session, and who waits for it.
//!
//! The queue is not stored with the session, which its live run has to itself. It is the session's
//! enqueued runs, in the order of their numbers, and the first of them takes the session when that is free.

use super::shared::Shared;
use crate::{
    limits,
    run::{Filter, Record, session::Session},
    store::StoreError,
};

/// The `wait_reason` of an enqueued run.
pub const WAITING_FOR_SESSION: &str = "waiting for the earlier runs of its session";

impl Shared {
    /// A session, which is freed first if its live run has settled or is gone. An owner that had lost
    /// a run may yet have given it the session.
    pub async fn checked_session(
        &self,
        tenant: &str,
        id: &str,
    ) -> Result<Option<Session>, StoreError> {
        loop {
            let found = self.store.session(tenant, id).await?;
            let Some((session, run)) = found.as_ref().and_then(|it| Some((it, it.live_run?)))
            else {
                return Ok(found);
            };
            if (self.store.run(run).await?).is_some_and(|it| !it.is_settled()) {
                return Ok(found);
            }
            // Mostly the run has only just settled, and this is a conflict.
            match self.free_session(session).await {
                Ok(()) | Err(StoreError::Conflict) => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// Stores `session` as [free](Session::free). It is a conflict if it has changed since it was read.
    pub async fn free_session(&self, session: &Session) -> Result<(), StoreError> {
        let mut freed = session.clone();
        freed.free(self.host.now());
        self.store
            .change_session(Some(session), &freed.into())
            .await
    }

    /// The runs that wait for a session, in their order.
    pub async fn enqueued(&self, tenant: &str, id: &str) -> Result<Vec<Record>, StoreError> {
        let filter = Filter {
            tenant: tenant.to_owned(),
            session_id: id.to_owned(),
            is_enqueued: true,
            ..Filter::default()
        };
        // Starts that race can pass the limit by a few.
        let mut runs = (self.store.list(&filter, None, limits::SESSION_QUEUE * 10)).await?;
        runs.retain(Record::is_enqueued);
        runs.sort_by_key(|run| (run.queue_place.map(|it| it.number), run.id));
        Ok(runs)
    }
}
