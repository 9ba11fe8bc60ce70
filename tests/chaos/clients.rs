//! Callers that start, read, poll and cancel runs, and write down all that they are told.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use continuo::{
    pb::{self, payload::Content},
    run::Token,
};
use parking_lot::Mutex;
use rand::{RngExt, SeedableRng, rngs::SmallRng, seq::IndexedRandom};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};
use tonic::{Code, Status};
use tonic_types::StatusExt;

use crate::{
    harness::{
        Rpc,
        http::{Http, id_of},
    },
    history::{Audit, Read, Run, settlement},
    http_reader,
    pacing::{CALL_PATIENCE, pause},
};

/// After this a run is taken never to settle.
pub const RUN_PATIENCE: Duration = Duration::from_secs(180);

pub struct Clients {
    replicas: Vec<Rpc>,
    /// The same replicas, unless they have no sockets.
    pub over_http: Vec<Http>,
    /// The agent that runs name, or empty.
    pub agent: String,
    cancel_rate: f64,
    /// Streams that were opened in mid-run, and brought at least one update.
    pub resumes: AtomicUsize,
}

/// The outcome of a call that a client should neither have to repeat nor be refused.
type Tried<T> = Result<T, Option<Code>>;

impl Clients {
    pub fn new(replicas: Vec<Rpc>, cancel_rate: f64) -> Self {
        Self {
            replicas,
            over_http: Vec::new(),
            agent: String::new(),
            cancel_rate,
            resumes: AtomicUsize::new(0),
        }
    }

    /// Starts the run that `seed` stands for, and sees it to its end with two readers, and a third over HTTP.
    pub async fn see_through(&self, seed: u64) -> Run {
        let random = &mut SmallRng::seed_from_u64(!seed);
        let [mut first, mut second, mut third] = [(); 3].map(|()| SmallRng::from_rng(random));
        let run = Mutex::new(Run {
            name: seed.to_string(),
            ..Run::default()
        });
        let is_over_http = !self.over_http.is_empty() && seed.is_multiple_of(3);
        let started = timeout(RUN_PATIENCE, self.start(&run, is_over_http, random)).await;
        started.expect("no replica takes a run");

        let meddle = async {
            sleep(Duration::from_millis(random.random_range(0..1_000))).await;
            if random.random_bool(self.cancel_rate) {
                self.cancel(&run, random).await;
            } else if random.random_bool(0.3) {
                self.start(&run, is_over_http, random).await;
            }
        };
        let (one, other) = (self.read(&run, &mut first), self.read(&run, &mut second));
        let over_http = http_reader::read(&self.over_http, &run, &mut third);
        // The checker reports a run that outlasts this.
        let _ = timeout(RUN_PATIENCE, async {
            tokio::join!(one, other, over_http, meddle)
        })
        .await;
        run.into_inner()
    }

    async fn start(&self, run: &Mutex<Run>, is_over_http: bool, random: &mut SmallRng) {
        let name = run.lock().name.clone();
        let request = pb::StartRunRequest {
            request_id: name.clone(),
            agent: self.agent.clone(),
            ..name.clone().into()
        };
        loop {
            let answer = match is_over_http {
                true => self.create(&name, random).await,
                false => attempt(self.any(random).try_start(request.clone())).await,
            };
            match answer {
                Ok(answer) => return run.lock().starts.push(answer),
                Err(None | Some(Code::ResourceExhausted)) => pause(random).await,
                Err(Some(code)) => panic!("a start was refused with {code:?}"),
            }
        }
    }

    /// Creates a background response, and says what StartRun would have said of it.
    async fn create(&self, name: &str, random: &mut SmallRng) -> Tried<pb::StartRunResponse> {
        let http = self.over_http.choose(random).unwrap();
        let body = json!({"input": name, "background": true});
        let request = http.posting("/responses", &body);
        let request = request.header("idempotency-key", name);
        let answer = request.timeout(CALL_PATIENCE).send().await.or(Err(None))?;
        let status = answer.status().as_u16();
        let body = answer.bytes().await.or(Err(None))?;
        let response: Value = match status {
            200 => serde_json::from_slice(&body).unwrap(),
            429 | 503 | 507 => return Err(None),
            _ => panic!("a create was refused with {status}: {body:?}"),
        };
        let poll = attempt(self.any(random).try_poll(id_of(&response))).await?;
        let id = poll.run.as_ref().unwrap().id.parse().unwrap();
        Ok(pb::StartRunResponse {
            // Not the id itself, since a poll that precedes the first update answers with this token.
            resume_token: Token::beginning(id).to_string(),
            run: poll.run,
            output: None,
        })
    }

    async fn cancel(&self, run: &Mutex<Run>, random: &mut SmallRng) {
        let id = run.lock().id().to_owned();
        run.lock().cancel_sent = true;
        loop {
            match attempt(self.any(random).try_cancel(&id)).await {
                Ok(answer) => return run.lock().cancel_answer = Some(answer),
                Err(Some(code)) => return run.lock().refusals.push(code),
                Err(None) => pause(random).await,
            }
        }
    }

    pub async fn delete(&self, run: &mut Run, random: &mut SmallRng) {
        let target = Some(pb::delete_run_request::Target::RunId(run.id().to_owned()));
        let request = pb::DeleteRunRequest { target };
        while !run.deleted {
            match attempt(self.any(random).clone().delete_run(request.clone())).await {
                // An earlier call may have been applied and never answered.
                Ok(_) | Err(Some(Code::NotFound)) => run.deleted = true,
                // Even a delete needs a little room.
                Err(None | Some(Code::ResourceExhausted)) => pause(random).await,
                Err(Some(code)) => return run.refusals.push(code),
            }
        }
    }

    /// Reads a few updates at a time, now and then going back or polling, until the run ends.
    async fn read(&self, run: &Mutex<Run>, random: &mut SmallRng) {
        let mut tokens = vec![run.lock().beginning().to_owned()];
        loop {
            let rpc = self.any(random);
            let latest = tokens.last().unwrap();
            let step = match random.random_range(0..20) {
                0 => poll(rpc, run, latest).await,
                1..4 => {
                    let earlier = tokens.choose(random).unwrap();
                    let reread = self.stream(rpc, run, earlier, 10).await;
                    reread.map(|_| latest.clone())
                }
                4 => self.stream(rpc, run, latest, 50).await,
                _ => {
                    let count = random.random_range(1..4);
                    self.stream(rpc, run, latest, count).await
                }
            };
            match step {
                Ok(token) if token.is_empty() => return,
                Ok(token) => tokens.push(token),
                Err(Some(code)) => return run.lock().refusals.push(code),
                Err(None) => pause(random).await,
            }
        }
    }

    /// Reads up to `count` updates, hangs up, and returns the token to go on from.
    async fn stream(
        &self,
        rpc: &Rpc,
        run: &Mutex<Run>,
        token: &str,
        count: usize,
    ) -> Tried<String> {
        let mut read = Read {
            token: token.to_owned(),
            updates: Vec::new(),
            ended: false,
        };
        let outcome = attempt(async {
            let mut stream = rpc.try_stream(token).await?;
            while read.updates.len() < count && !read.ended {
                let update = stream.try_next().await?;
                read.ended = update.is_none();
                read.updates.extend(update);
            }
            Ok(())
        });
        let outcome = outcome.await;

        let next = read.updates.last().map(|it| it.resume_token.clone());
        let mut run = run.lock();
        if next.is_some() && token != run.beginning() {
            self.resumes.fetch_add(1, Ordering::Relaxed);
        }
        if next.is_some() || read.ended {
            run.reads.push(read);
        }
        match outcome {
            Err(Some(code)) => Err(Some(code)),
            _ => next.ok_or(None),
        }
    }

    fn any(&self, random: &mut SmallRng) -> &Rpc {
        self.replicas.choose(random).unwrap()
    }
}

/// Polls, and returns the token to go on from. That is the old one if the run has settled, so that
/// the reader still streams the end.
async fn poll(rpc: &Rpc, run: &Mutex<Run>, token: &str) -> Tried<String> {
    let poll = attempt(rpc.try_poll(token)).await?;
    let next = Some(poll.resume_token.clone()).filter(|next| !next.is_empty());
    run.lock().polls.push(poll);
    Ok(next.unwrap_or_else(|| token.to_owned()))
}

/// Fails with a code only where the service itself said no.
async fn attempt<T>(call: impl Future<Output = Result<T, Status>>) -> Tried<T> {
    let answer = timeout(CALL_PATIENCE, call).await.map_err(|_| None)?;
    answer.map_err(|status| {
        let is_the_services = status.get_details_error_info().is_some();
        Some(status.code()).filter(|code| is_the_services && *code != Code::Unavailable)
    })
}

/// Reads a run once more from a service that is at peace. Leaves no audit if the run is gone.
pub async fn audit(rpc: &Rpc, run: &mut Run, deadline: Instant) {
    let poll = match rpc.try_poll(run.id()).await {
        Err(status) if status.code() == Code::NotFound => return,
        poll => poll.unwrap(),
    };
    let mut stream = rpc.stream(run.id()).await;
    let mut journal = Vec::new();
    let is_live = !poll.resume_token.is_empty();
    while journal.last().and_then(settlement).is_none() {
        let update = tokio::select! {
            biased;
            update = stream.try_next() => update.unwrap(),
            () = tokio::time::sleep_until(deadline), if is_live => None,
        };
        let Some(update) = update else { break };
        journal.push(update);
    }

    let poll = rpc.poll(run.id()).await;
    let output = poll.output.clone().unwrap();
    let mut items = Vec::new();
    for item in output.items {
        items.push(json_of(rpc, item.payload.unwrap()).await);
    }
    run.polls.push(poll);
    run.audit = Some(Audit {
        events: None,
        journal,
        text: output.text,
        items,
    });
}

pub async fn json_of(rpc: &Rpc, payload: pb::Payload) -> Value {
    let blob_id = match payload.content.unwrap() {
        Content::Json(json) => return serde_json::from_str(&json).unwrap(),
        Content::Blob(blob) => blob.id,
    };
    let bytes = rpc.blob(&blob_id, 0).await.unwrap();
    serde_json::from_slice(&bytes).unwrap()
}
