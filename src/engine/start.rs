//! Storing a new run, exactly once for each request id.

use std::sync::Arc;

use super::{
    Engine,
    driver::Driver,
    error::{Error, Result},
    inserter::WAITING_FOR_SLOT,
    past::Base,
    request::{Continues, Start},
    resolve::Resolved,
    session_queue::WAITING_FOR_SESSION,
};
use crate::{
    budget::Reservation,
    run::{
        Record, RunId,
        session::{HistoryId, Session},
    },
    store::{NewRun, Removal, SessionClaim, StoreError},
    telemetry,
};

impl Engine {
    /// Stores a run and starts it, or finds the one that the same request started before.
    pub async fn start(self: &Arc<Self>, start: Start) -> Result<Record> {
        self.start_as(self.shared.host.new_run_id(), &start, false)
            .await
    }

    /// The same, with the `id` that a new run is to have.
    pub(super) async fn start_as(
        self: &Arc<Self>,
        id: RunId,
        start: &Start,
        is_undelivered: bool,
    ) -> Result<Record> {
        let _same_request = self
            .request_locks
            .lock(&start.tenant, &start.request_id)
            .await;
        loop {
            // The session is read first: if this very request made it busy, the next read shows that.
            let session = match start.continues.session_id() {
                "" => None,
                id => self.shared.checked_session(&start.tenant, id).await?,
            };
            if let Some(earlier) = self.earlier_run(start).await? {
                return Ok(earlier);
            }
            let base = match start.after {
                Some(after) => Some(self.base(&start.tenant, session.as_ref(), after).await?),
                None => None,
            };
            if let Some(Base::Foreign(Some(turn))) = &base {
                self.fork(start, session.as_ref(), turn).await?;
                continue;
            }
            let (run, _reservation) = self
                .new_run(id, start, session, base, is_undelivered)
                .await?;
            // In a task, because a caller who hangs up must not leave a stored run without a driver.
            let launch = telemetry::in_current_trace(Arc::clone(self).launch(run));
            match self.shared.tasks.spawn(launch).await? {
                // Another write took the request id or the session first.
                Err(Error::StoreUnavailable(StoreError::Conflict)) => {}
                Err(error) => return Err(error),
                Ok(record) => {
                    if let Continues::Run(previous) = start.continues
                        && let Err(error) = self.note_continued(&start.tenant, previous).await
                    {
                        tracing::warn!(%error, "a run that was answered may still be listed as waiting");
                    }
                    return Ok(record);
                }
            }
        }
    }

    async fn new_run(
        &self,
        id: RunId,
        start: &Start,
        session: Option<Session>,
        base: Option<Base>,
        is_undelivered: bool,
    ) -> Result<(NewRun, Reservation)> {
        if self.shared.draining.is_cancelled() {
            return Err(Error::Draining);
        }
        let past = self.past(start, session.as_ref(), base).await?;
        let (parent, history_size) = (past.last_turn, past.summary.size as usize);
        let (branches, queue_place) = (past.branches, past.queue_place);
        let (resolved, reservation) = self.resolve(start, past).await?;
        let Resolved {
            settings,
            asked,
            routes,
            answers,
            echo_size,
            stored,
        } = resolved;
        // Lists by time go by the id.
        let created = id.time();
        let mut record = Record {
            tenant: start.tenant.clone(),
            request_id: start.request_id.clone(),
            fingerprint: start.fingerprint.clone(),
            upstream: settings.upstream,
            model: settings.model,
            agent: settings.agent,
            session_id: start.continues.session_id().to_owned(),
            labels: start.labels.clone(),
            deadline: created + start.timeout.unwrap_or(self.shared.tuning.run_timeout),
            max_attempts: start.max_attempts,
            traceparent: telemetry::traceparent(),
            asked,
            routes,
            parent,
            branches,
            queue_place,
            wait_reason: queue_place.map_or("", |_| WAITING_FOR_SESSION).to_owned(),
            is_transient: start.is_transient,
            echo_size,
            request_size: stored.len(),
            history_size,
            ..Record::new(id, created)
        };
        if let Some(asking) = answers {
            asking.pass_on_to(&mut record);
        }
        let takes_session = !record.session_id.is_empty() && !record.is_enqueued();
        let run = NewRun {
            session: takes_session.then(|| self.claim(session, &record)),
            record,
            request: stored,
            is_undelivered,
        };
        Ok((run, reservation))
    }

    async fn launch(self: Arc<Self>, run: NewRun) -> Result<Record> {
        let mut record = run.record.clone();
        // Registered first, so that no stored run is ever seen without its driver.
        let registration = self.shared.live.register(record.id, 0);
        let permit = self.shared.slots.admit(run).await?;
        if record.is_enqueued() {
            // Those before it may have to make way.
            (self.shared.session_changes).announce(&record.tenant, &record.session_id);
        } else if permit.is_queued() {
            WAITING_FOR_SLOT.clone_into(&mut record.wait_reason);
        }
        telemetry::run_started(&record);
        let shared = Arc::clone(&self.shared);
        Driver::spawn(shared, registration, record.clone(), permit);
        Ok(record)
    }

    async fn earlier_run(&self, start: &Start) -> Result<Option<Record>> {
        if start.request_id.is_empty() {
            return Ok(None);
        }
        let found = self
            .store()
            .run_by_request(&start.tenant, &start.request_id);
        match found.await? {
            Some(run) if run.is_expired(self.now()) => {
                self.schedule_deletes(&[run.id]).await?;
                self.erase(run.id, Removal::Expiry).await?;
                Ok(None)
            }
            Some(run) if run.fingerprint != start.fingerprint => {
                Err(Error::RequestIdReused(run.id))
            }
            run => Ok(run),
        }
    }

    fn claim(&self, expected: Option<Session>, run: &Record) -> SessionClaim {
        let history = HistoryId(self.shared.host.random());
        let new = || Session::new(&run.tenant, &run.session_id, history, run.created);
        let mut claimed = expected.clone().unwrap_or_else(new);
        claimed.give_to(run.id, run.created);
        SessionClaim { expected, claimed }
    }
}
