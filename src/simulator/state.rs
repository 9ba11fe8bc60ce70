//! The state that one simulator's connections share.

use std::{collections::HashMap, mem, sync::Arc};

use axum::extract::State;
use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};
use tokio_util::sync::CancellationToken;

use super::{
    Call, Counts, Dialect, HttpError, Response, Script,
    gates::Gates,
    generation::Generation,
    plan::Plan,
    prompt_of,
    request::{Create, list},
    script::ReplySelector,
    signal::Signal,
};

pub(super) type Shared = State<Arc<AppState>>;

pub(super) struct AppState {
    pub dialect: Dialect,
    pub gates: Gates,
    /// Locked after `inner`, by those who need both.
    pub counts: Arc<Mutex<Counts>>,
    /// Ends the server's task and every response.
    pub stop: CancellationToken,
    /// Closes every connection.
    pub disconnect: Signal,
    selector: ReplySelector,
    inner: Mutex<Inner>,
}

#[derive(Default)]
pub(super) struct Inner {
    pub api_key: Option<String>,
    pub outage: Option<HttpError>,
    pub calls: Vec<Call>,
    /// Fired, and replaced, to cut the streams that are open.
    pub cut: Signal,
    generations: Vec<Arc<Generation>>,
    by_id: HashMap<String, Arc<Generation>>,
}

impl AppState {
    pub fn new(mut script: Script) -> Self {
        Self {
            dialect: script.dialect,
            gates: Gates::default(),
            counts: Arc::default(),
            stop: CancellationToken::new(),
            disconnect: Signal::default(),
            inner: Mutex::new(Inner {
                api_key: script.api_key.take(),
                ..Inner::default()
            }),
            selector: ReplySelector::new(script),
        }
    }

    pub fn lock(&self) -> MutexGuard<'_, Inner> {
        self.inner.lock()
    }

    /// Accepts a create and starts its response, or refuses it.
    pub fn create(self: &Arc<Self>, body: Bytes) -> Result<Arc<Generation>, HttpError> {
        let create = Create::parse(&body)?;
        self.check(&create)?;
        let prompt = prompt_of(&create.0);
        let reply = self.selector.next(&create.0, &prompt);
        if let Some(refusal) = &reply.refuse {
            return Err(refusal.clone());
        }
        let pace = self.selector.pace_of(&reply);
        let plan = Plan::new(&reply, &create, &prompt, self.dialect);
        let (stores, counts) = (self.dialect.stores(), self.counts.clone());
        let generation = Generation::new(plan, reply, &create, body, stores, counts);
        let generation = Arc::new(generation);
        {
            let mut inner = self.lock();
            let mut counts = self.counts.lock();
            counts.creates += 1;
            counts.live += 1;
            inner.generations.push(generation.clone());
            let id = generation.plan.id.clone();
            inner.by_id.insert(id, generation.clone());
        }
        let (app, running) = (self.clone(), generation.clone());
        let run = async move { running.run(&app.gates, pace).await };
        tokio::spawn(self.stop.child_token().run_until_cancelled_owned(run));
        Ok(generation)
    }

    fn check(&self, create: &Create) -> Result<(), HttpError> {
        self.dialect.admit(create)?;
        create.check_window()?;
        let Some(id) = create.0["previous_response_id"].as_str() else {
            return create.check_calls(&[]);
        };
        let previous = self.stored(id).map_err(|_| {
            HttpError::invalid(format!("Previous response with id '{id}' not found."))
                .code("previous_response_not_found")
                .param("previous_response_id")
        })?;
        create.check_calls(list(&previous.response(previous.status())["output"]))
    }

    pub fn generation(&self, id: &str) -> Option<Arc<Generation>> {
        self.lock().by_id.get(id).cloned()
    }

    /// The response with this id, unless it was never stored, or is gone.
    pub fn stored(&self, id: &str) -> Result<Arc<Generation>, HttpError> {
        let found = self.generation(id).filter(|found| found.is_stored());
        found.ok_or_else(|| self.dialect.not_found(id))
    }

    pub fn responses(&self) -> Vec<Response> {
        let generations = self.lock().generations.clone();
        generations.into_iter().map(Response::of).collect()
    }

    pub fn forget(&self, id: &str) -> bool {
        self.generation(id)
            .inspect(|found| found.forget())
            .is_some()
    }

    pub fn cut_streams(&self) {
        let cut = mem::take(&mut self.lock().cut);
        cut.fire();
    }
}
