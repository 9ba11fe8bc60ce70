//! Storing a new run, exactly once for each request id.

use std::sync::Arc;

use super::{
    Engine,
    driver::Driver,
    error::{Error, Result},
    inserter::QUEUED,
    request::Start,
};
use crate::{
    run::{
        Asked, Record, RunId, Settings,
        session::{HistoryId, Session},
    },
    store::{NewRun, SessionClaim, StoreError},
    telemetry,
};

impl Engine {
    /// Stores a run and starts it, or finds the one that the same request started before.
    pub async fn start(self: &Arc<Self>, start: Start) -> Result<Record> {
        let _same_request = self
            .request_locks
            .lock(&start.tenant, &start.request_id)
            .await;
        loop {
            if let Some(record) = self.try_start(&start).await? {
                return Ok(record);
            }
        }
    }

    /// `None` means that another write took the request id or the session first.
    async fn try_start(self: &Arc<Self>, start: &Start) -> Result<Option<Record>> {
        // The session is read first: if this very request made it busy, the next read shows that.
        let session = match start.session_id.as_str() {
            "" => None,
            id => self.store().session(&start.tenant, id).await?,
        };
        if let Some(earlier) = self.earlier_run(start).await? {
            return Ok(Some(earlier));
        }
        if self.shared.draining.is_cancelled() {
            return Err(Error::Draining);
        }
        match &session {
            Some(Session {
                live_run: Some(run),
                ..
            }) => return Err(Error::SessionBusy(*run)),
            None if RunId::is_in_session_id(&start.session_id) => {
                return Err(Error::SessionNotFound);
            }
            _ => {}
        }

        let resolved = self.resolve(start, session.as_ref())?;
        let record = self.first_record(start, resolved.settings, resolved.asked);
        let session = (!start.session_id.is_empty()).then(|| self.claim(session, &record));
        let run = NewRun {
            record,
            request: resolved.stored,
            session,
        };
        // In a task, because a caller who hangs up must not leave a stored run without a driver.
        let launch = telemetry::in_current_trace(Arc::clone(self).launch(run));
        match self.shared.tasks.spawn(launch).await? {
            Err(Error::StoreUnavailable(StoreError::Conflict)) => Ok(None),
            launched => launched.map(Some),
        }
    }

    async fn launch(self: Arc<Self>, run: NewRun) -> Result<Record> {
        let mut record = run.record.clone();
        // Registered first, so that no stored run is ever seen without its driver.
        let registration = self.shared.live.register(record.id, 0);
        let permit = self.slots.admit(run).await?;
        if permit.is_queued() {
            QUEUED.clone_into(&mut record.wait_reason);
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
                self.erase(run.id).await?;
                Ok(None)
            }
            Some(run) if run.fingerprint != start.fingerprint => {
                Err(Error::RequestIdReused(run.id))
            }
            run => Ok(run),
        }
    }

    fn first_record(&self, start: &Start, settings: Settings, asked: Asked) -> Record {
        let created = self.now();
        Record {
            tenant: start.tenant.clone(),
            request_id: start.request_id.clone(),
            fingerprint: start.fingerprint.clone(),
            upstream: settings.upstream,
            model: settings.model,
            agent: settings.agent,
            session_id: start.session_id.clone(),
            labels: start.labels.clone(),
            deadline: created + start.timeout.unwrap_or(self.shared.tuning.run_timeout),
            max_attempts: start.max_attempts,
            traceparent: telemetry::traceparent(),
            asked,
            ..Record::new(self.shared.host.new_run_id(), created)
        }
    }

    fn claim(&self, expected: Option<Session>, run: &Record) -> SessionClaim {
        let history = HistoryId(self.shared.host.random());
        let new = || Session::new(&run.tenant, &run.session_id, history, run.created);
        let claimed = Session {
            live_run: Some(run.id),
            made_for: None,
            ..expected.clone().unwrap_or_else(new)
        };
        SessionClaim { expected, claimed }
    }
}
