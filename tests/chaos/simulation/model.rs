//! An upstream without sockets. Its streams are bytes, which the service's own parser reads.

use std::{
    collections::{BTreeMap, BTreeSet},
    future::pending,
    sync::Arc,
};

use async_stream::try_stream;
use async_trait::async_trait;
use bytes::Bytes;
use continuo::{
    responses::{Cursor, Sequencer, Snapshot, Usage},
    run::{CallError, CallErrorKind, Continuable, Failure, Reason, Terms},
    simulator::prompt_of,
    upstream::{Accepted, Body, Create, Events, Prompt, Source, Upstream, read_events},
};
use parking_lot::{Mutex, MutexGuard};
use rand::RngExt;
use serde_json::{Value, json};
use tokio::time::sleep_until;

use super::{
    generation::{Generation, Order, Plan},
    process::Process,
};

/// The prompt whose stream panics after a few events.
pub const POISON: &str = "poison";

#[derive(Default)]
pub struct Model {
    pub generations: Vec<Arc<Generation>>,
    /// Every call that has arrived.
    pub calls: Vec<&'static str>,
    /// The plans of the next generations. After those, they are drawn at random.
    pub plans: Vec<Plan>,
    /// The share of calls that are refused.
    pub refusals: f64,
    /// For each event, the chance that its stream breaks, stalls or garbles it.
    pub stream_faults: f64,
    /// The share of replays that are refused for good, and of those that ignore their cursor.
    pub replay_faults: f64,
    /// Each increase breaks all open streams.
    pub cuts: usize,
    /// The upstreams that have no background mode and continue a cut answer, with their slots.
    pub local: BTreeMap<&'static str, usize>,
    /// Those that take no connection.
    pub down: BTreeSet<&'static str>,
}

/// One process's way to one upstream.
#[derive(Clone)]
pub struct ModelClient {
    pub upstream: &'static str,
    pub model: Arc<Mutex<Model>>,
    pub process: Arc<Process>,
}

impl ModelClient {
    /// Takes a call to the model, has `handle` answer it there, and brings the answer back.
    async fn call<T>(
        &self,
        name: &'static str,
        handle: impl FnOnce(MutexGuard<Model>) -> Result<T, CallError>,
    ) -> Result<T, CallError> {
        let world = &self.process.world;
        self.process.awake().await;
        world.pause(1..10).await;
        self.process.note(name);
        let answer = match self.model.lock() {
            model if world.chance(model.refusals) || model.down.contains(self.upstream) => {
                Err(refusal(CallErrorKind::Refused))
            }
            mut model => {
                model.calls.push(name);
                handle(model)
            }
        };
        world.pause(1..10).await;
        self.process.awake().await;
        answer
    }

    async fn find(&self, name: &'static str, id: &str) -> Result<Arc<Generation>, CallError> {
        let find = |model: MutexGuard<Model>| {
            let found = model.generations.iter().find(|it| it.id == id).unwrap();
            assert_eq!(found.order.upstream, self.upstream);
            if found.order.prefix.is_some() {
                return Err(refusal(CallErrorKind::UnknownId));
            } else if name == "cancel" {
                found.cancel();
            }
            Ok(Arc::clone(found))
        };
        self.call(name, find).await
    }

    async fn create(self, order: Order) -> Result<Accepted, CallError> {
        let create = |mut model: MutexGuard<Model>| {
            let mut earlier = model.generations.iter().filter(|_| order.prefix.is_some());
            let mut plan = match earlier.find(|it| it.order.prompt == order.prompt) {
                Some(earlier) => earlier.plan.clone(),
                None if model.plans.is_empty() => Plan::draw(&mut self.process.world.random()),
                None => model.plans.remove(0),
            };
            if order.prefix.is_some() {
                plan.messages.truncate(1);
            }
            let id = format!("resp_{}", model.generations.len());
            let generation = Arc::new(Generation::new(id, order, plan));
            model.generations.push(Arc::clone(&generation));
            Ok(generation)
        };
        let generation = self.call("create", create).await?;
        Ok(Accepted {
            body: Body::Stream(self.events(generation, 0, Sequencer::from_start())),
            retry_after: None,
            request_id: String::new(),
        })
    }

    fn events(&self, generation: Arc<Generation>, first: usize, sequencer: Sequencer) -> Events {
        let Self { model, process, .. } = self.clone();
        let cuts = model.lock().cuts;
        let body = try_stream! {
            for number in first.. {
                sleep_until(generation.due(number)).await;
                process.awake().await;
                assert!(generation.order.prompt != POISON || number < 5, "a planted panic");
                let Some(event) = generation.event(number) else { break };
                let frame = Bytes::from(format!("data: {event}\n\n"));

                // The first event is left alone, so that only the faults of processes cause doubt.
                let is_faulty = number > 0 && process.world.chance(model.lock().stream_faults);
                let fault = is_faulty.then(|| process.world.random().random_range(0..4));
                let is_cut = number > 0 && model.lock().cuts != cuts;
                match fault {
                    Some(0) => break,
                    // Nothing could tell a local server that stalls from one that thinks.
                    Some(1) if generation.order.prefix.is_none() => pending().await,
                    Some(2) => yield Bytes::from("data: {garbled\n\n"),
                    None if !is_cut => yield frame,
                    _ => {
                        yield frame.slice(..frame.len() / 2);
                        Err(CallError::doubtful("the connection broke"))?;
                    }
                }
            }
        };
        read_events(body, sequencer, usize::MAX, Source::default())
    }
}

#[async_trait]
impl Upstream for ModelClient {
    fn has_read_lag(&self) -> bool {
        false
    }

    async fn prepare(&self, prompt: Prompt) -> Result<Create, CallError> {
        let last: Value = serde_json::from_str(prompt.items.last().unwrap()).unwrap();
        let (slots, prefix) = (self.slots().await, prompt.prefix.unwrap_or_default());
        let terms = Terms {
            background: slots.is_none(),
            continuable: slots.map_or(Continuable::No, |_| Continuable::Declared),
            prefix_tokens: prefix.estimated_tokens(),
        };
        let order = Order {
            upstream: self.upstream,
            prompt: prompt_of(&json!({"input": [last]})),
            prefix: slots.map(|_| prefix.answer),
        };
        let send = Box::pin(self.clone().create(order));
        Ok(Create { terms, slots, send })
    }

    async fn replay(&self, id: &str, _: &[String], cursor: Cursor) -> Result<Events, CallError> {
        let generation = self.find("replay", id).await?;
        let is_faulty = || self.process.world.chance(self.model.lock().replay_faults);
        if is_faulty() {
            return Err(refusal(CallErrorKind::Unsupported));
        }
        let first = if is_faulty() { 0 } else { cursor.0.unwrap() };
        Ok(self.events(generation, first as usize, Sequencer::from_cursor(cursor)))
    }

    async fn poll(&self, id: &str, _: &[String]) -> Result<Snapshot, CallError> {
        let generation = self.find("poll", id).await?;
        let response = generation.response(generation.status());
        Ok(Snapshot::parse(&response.to_string()).unwrap())
    }

    async fn cancel(&self, id: &str) -> Result<Option<Usage>, CallError> {
        self.find("cancel", id).await.map(|_| None)
    }

    async fn delete(&self, id: &str) -> Result<(), CallError> {
        self.find("delete", id).await.map(drop)
    }

    async fn slots(&self) -> Option<usize> {
        self.model.lock().local.get(self.upstream).copied()
    }

    async fn models(&self) -> Result<Vec<String>, CallError> {
        Ok(Vec::new())
    }
}

fn refusal(kind: CallErrorKind) -> CallError {
    CallError::new(kind, Failure::new(Reason::UpstreamError, "refused"))
}
