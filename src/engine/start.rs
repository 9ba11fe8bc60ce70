//! Storing a new run, exactly once for each request id.

use std::{
    collections::BTreeMap,
    hash::{BuildHasher, RandomState},
    sync::Arc,
    time::Duration,
};

use tokio::sync::{Mutex, MutexGuard};

use super::{
    Engine, Error, Result,
    driver::{Driver, QUEUED, Registration},
};
use crate::{
    responses::Options,
    run::{Generation, Record, RunId, Settings, State},
    session::{self, Given, Session},
    store::{NewRun, SessionClaim, StoreError},
    telemetry,
    time::Timestamp,
};

/// A well-formed `StartRunRequest`. Empty fields are unset.
#[allow(missing_docs)]
pub struct Start {
    pub tenant: String,
    pub input: Vec<Given>,
    pub agent: String,
    pub model: String,
    pub instructions: String,
    pub options: Options,
    pub session_id: String,
    pub request_id: String,
    /// The same for requests that ask for the same thing.
    pub fingerprint: String,
    pub max_attempts: u32,
    pub timeout: Option<Duration>,
    pub labels: BTreeMap<String, String>,
}

/// Lines up starts that share a request id, so that the repeats take no place in a queue.
pub(super) struct RequestLocks {
    stripes: Vec<Mutex<()>>,
    hasher: RandomState,
}

impl Default for RequestLocks {
    fn default() -> Self {
        Self {
            stripes: (0..1024).map(|_| Mutex::new(())).collect(),
            hasher: RandomState::new(),
        }
    }
}

impl RequestLocks {
    async fn lock(&self, start: &Start) -> Option<MutexGuard<'_, ()>> {
        if start.request_id.is_empty() {
            return None;
        }
        let hash = self.hasher.hash_one((&start.tenant, &start.request_id)) as usize;
        Some(self.stripes[hash % self.stripes.len()].lock().await)
    }
}

impl Engine {
    /// Stores a run and starts it, or finds the one that the same request started before.
    pub async fn start(self: &Arc<Self>, start: Start) -> Result<Record> {
        // In a task, because a caller who hangs up must not leave a stored run without a driver.
        let engine = Arc::clone(self);
        let starting = async move {
            let _same_request = engine.request_locks.lock(&start).await;
            loop {
                if let Some(record) = engine.try_start(&start).await? {
                    return Ok(record);
                }
            }
        };
        self.tasks
            .spawn(telemetry::in_current_trace(starting))
            .await?
    }

    /// `None` means that another write took the request id or the session first.
    async fn try_start(self: &Arc<Self>, start: &Start) -> Result<Option<Record>> {
        // The session is read first: if this very request made it busy, the next read shows that.
        let session = match start.session_id.as_str() {
            "" => None,
            id => self.store.session(&start.tenant, id).await?,
        };
        if let Some(earlier) = self.earlier_run(start).await? {
            return Ok(Some(earlier));
        }
        if self.draining.is_cancelled() {
            return Err(Error::Draining);
        }
        match &session {
            Some(Session {
                live_run: Some(run),
                ..
            }) => return Err(Error::SessionBusy(*run)),
            None if session::is_reserved(&start.session_id) => return Err(Error::SessionNotFound),
            _ => {}
        }

        let (settings, request) = self.resolve(start, session.as_ref())?;
        let mut record = self.first_record(start, settings);
        let session = (!start.session_id.is_empty()).then(|| claim(session, &record));

        // Registered first, so that no stored run is ever seen without its driver.
        let registration = Registration::new(self, record.id);
        let run = NewRun {
            record: record.clone(),
            request,
            session,
        };
        let ticket = match self.admit(run).await {
            Err(Error::StoreUnavailable(StoreError::Conflict)) => return Ok(None),
            admitted => admitted?,
        };
        if ticket.is_queued() {
            QUEUED.clone_into(&mut record.wait_reason);
        }
        telemetry::run_started(&record);
        Driver::spawn(registration, record.clone(), ticket);
        Ok(Some(record))
    }

    async fn earlier_run(&self, start: &Start) -> Result<Option<Record>> {
        if start.request_id.is_empty() {
            return Ok(None);
        }
        match self
            .store
            .run_by_request(&start.tenant, &start.request_id)
            .await?
        {
            Some(run) if run.is_expired(Timestamp::now()) => {
                self.store.delete(run.id).await?;
                Ok(None)
            }
            Some(run) if run.fingerprint != start.fingerprint => {
                Err(Error::RequestIdReused(run.id))
            }
            run => Ok(run),
        }
    }

    fn first_record(&self, start: &Start, settings: Settings) -> Record {
        let created = Timestamp::now();
        Record {
            id: RunId::generate(),
            tenant: start.tenant.clone(),
            request_id: start.request_id.clone(),
            fingerprint: start.fingerprint.clone(),
            upstream: settings.upstream,
            model: settings.model,
            agent: settings.agent,
            session_id: start.session_id.clone(),
            labels: start.labels.clone(),
            created,
            deadline: created + start.timeout.unwrap_or(self.tuning.run_timeout),
            max_attempts: start.max_attempts,
            attempts: 0,
            epoch: 0,
            state: State::Queued,
            wait_reason: String::new(),
            generation: Generation::None,
            response_ids: Vec::new(),
            usage: None,
            traceparent: crate::telemetry::traceparent(),
        }
    }
}

fn claim(expected: Option<Session>, run: &Record) -> SessionClaim {
    let session = expected
        .clone()
        .unwrap_or_else(|| Session::new(&run.tenant, &run.session_id, run.created));
    SessionClaim {
        expected,
        claimed: Session {
            live_run: Some(run.id),
            made_for: None,
            ..session
        },
    }
}
