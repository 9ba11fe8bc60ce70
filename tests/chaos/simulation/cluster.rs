//! Replicas that start again whenever they stop, and the way that callers reach them.

use std::{
    future::pending,
    sync::{Arc, LazyLock},
    time::Duration,
};

use async_stream::try_stream;
use clap::{Args, Command, FromArgMatches};
use continuo::{
    api::grpc,
    config::{Agent, Config, Endpoint, Fallback, Upstream},
    engine::{Engine, Fatal, Host, Tuning},
    store::{Store, memory::Database},
};
use http_body_util::{BodyExt, StreamBody};
use parking_lot::Mutex;
use rand::RngExt;
use tokio::{sync::Notify, time::sleep};
use tonic::{Status, body::Body};
use tower::{ServiceExt, service_fn};

use super::{
    model::{Model, ModelClient},
    process::{Process, StoreFaults, StoreLink},
    world::World,
};
use crate::harness::{Rpc, Transport};

pub const LEASE: Duration = Duration::from_secs(2);
pub const UPSTREAMS: [&str; 2] = ["default", "spare"];
/// The agent whose runs go to the first of those, and fall back to the second.
pub const WITH_FALLBACK: &str = "careful";
const HEARTBEAT: Duration = Duration::from_secs(15);

static TUNING: LazyLock<Tuning> = LazyLock::new(|| {
    let flags = ["serve", "--silence", "1s", "--drain-grace", "2s"];
    let flags = Tuning::augment_args(Command::new("serve")).get_matches_from(flags);
    Tuning::from_arg_matches(&flags).unwrap()
});

pub struct Cluster {
    pub world: Arc<World>,
    pub database: Database,
    pub model: Arc<Mutex<Model>>,
    pub store_faults: Arc<Mutex<StoreFaults>>,
    /// A lone replica has its store to itself, as with sled.
    pub replicas: Vec<Replica>,
    /// Why processes have stopped of their own accord.
    pub fatal_errors: Mutex<Vec<Fatal>>,
    pub downtime: Mutex<Duration>,
    /// The share of a stream's messages before which its reader dawdles.
    pub slow_reads: Mutex<f64>,
    slots: usize,
}

#[derive(Default)]
pub struct Replica {
    /// Absent while it starts.
    running: Mutex<Option<Running>>,
    drain: Notify,
}

#[derive(Clone)]
struct Running {
    process: Arc<Process>,
    engine: Arc<Engine>,
}

impl Replica {
    pub fn process(&self) -> Option<Arc<Process>> {
        self.running.lock().clone().map(|it| it.process)
    }

    pub fn kill(&self) {
        if let Some(process) = self.process() {
            process.note("is killed");
            process.killed.cancel();
        }
    }

    pub fn drain(&self) {
        self.drain.notify_waiters();
    }
}

impl Cluster {
    /// Starts replicas, for which `slots` runs may generate at once.
    pub async fn start(seed: u64, replicas: usize, slots: usize) -> Arc<Self> {
        let cluster = Arc::new(Self {
            world: Arc::new(World::new(seed)),
            database: Database::default(),
            model: Arc::default(),
            store_faults: Arc::default(),
            replicas: (0..replicas).map(|_| Replica::default()).collect(),
            fatal_errors: Mutex::default(),
            downtime: Mutex::new(Duration::from_millis(100)),
            slow_reads: Mutex::default(),
            slots,
        });
        for index in 0..replicas {
            tokio::spawn(Arc::clone(&cluster).supervise(index));
        }
        cluster.until_all_serve().await;
        cluster
    }

    pub fn is_lone(&self) -> bool {
        self.replicas.len() == 1
    }

    pub async fn until_all_serve(&self) {
        let serves = |it: &Replica| it.process().is_some_and(|it| !it.killed.is_cancelled());
        while !self.replicas.iter().all(serves) {
            sleep(Duration::from_millis(10)).await;
        }
    }

    async fn supervise(self: Arc<Self>, index: usize) {
        for life in 1.. {
            let (world, faults) = (Arc::clone(&self.world), Arc::clone(&self.store_faults));
            let process = Arc::new(Process::new(format!("{index}.{life}"), world, faults));
            let replica = &self.replicas[index];
            tokio::select! {
                biased;
                () = process.killed.cancelled() => {}
                () = self.serve(replica, &process) => process.killed.cancel(),
            }
            process.note("has stopped");
            *replica.running.lock() = None;
            let downtime = *self.downtime.lock();
            sleep(downtime).await;
            // A folder is locked until its last write has ended.
            if self.is_lone() {
                sleep(Duration::from_secs(1)).await;
            }
        }
    }

    /// What `continuo serve` does.
    async fn serve(&self, replica: &Replica, process: &Arc<Process>) {
        let lease = Some(LEASE).filter(|_| !self.is_lone());
        let link = StoreLink(Arc::clone(process));
        let store: Arc<dyn Store> = Arc::new(self.database.connect(link, lease));
        let engine = self.engine(Arc::clone(&store), process);
        if engine.recover().await.is_err() {
            return;
        }
        *replica.running.lock() = Some(Running {
            process: Arc::clone(process),
            engine: Arc::clone(&engine),
        });
        let serve_and_drain = async {
            replica.drain.notified().await;
            process.note("drains");
            engine.drain(pending()).await;
        };
        tokio::select! {
            biased;
            fatal = engine.maintain() => return self.fatal_errors.lock().push(fatal),
            () = serve_and_drain => {}
        }
        let _ = tokio::time::timeout(Duration::from_secs(2), store.close()).await;
    }

    fn engine(&self, store: Arc<dyn Store>, process: &Arc<Process>) -> Arc<Engine> {
        let server = || Upstream::new(Endpoint::for_url("http://localhost/v1").unwrap());
        let mut config = Config::for_upstream(Upstream {
            max_concurrent: Some(self.slots),
            ..server()
        });
        config.upstreams.insert(UPSTREAMS[1].into(), server());
        let fallback = Fallback {
            upstream: UPSTREAMS[1].into(),
            model: None,
        };
        let agent = Agent {
            fallbacks: vec![fallback],
            ..Agent::on(UPSTREAMS[0])
        };
        config.agents.insert(WITH_FALLBACK.into(), agent);
        let upstreams = UPSTREAMS.map(|upstream| {
            let client = ModelClient {
                upstream,
                model: Arc::clone(&self.model),
                process: Arc::clone(process),
            };
            (upstream.to_owned(), Arc::new(client) as _)
        });
        let host = Host::simulated(self.world.now(), self.world.random().random());
        Engine::new(store, upstreams.into(), config, TUNING.clone(), host)
    }

    /// A client of whichever process the replica has at the time of each call.
    pub fn rpc(self: &Arc<Self>, index: usize) -> Rpc {
        let cluster = Arc::clone(self);
        let call = move |request| Arc::clone(&cluster).call(index, request);
        Rpc::over(Transport::new(service_fn(call)), None)
    }

    async fn call(
        self: Arc<Self>,
        index: usize,
        request: http::Request<Body>,
    ) -> Result<http::Response<Body>, Status> {
        self.world.pause(1..4).await;
        let running = self.replicas[index].running.lock().clone();
        let Running { process, engine } = running.ok_or_else(broken_connection)?;
        let answer = grpc::service(engine, HEARTBEAT).oneshot(request);
        let Ok(response) = receive(&process, answer).await?;
        Ok(response.map(|mut body| {
            let frames = try_stream! {
                while let Some(frame) = receive(&process, body.frame()).await? {
                    yield frame?;
                    if self.world.chance(*self.slow_reads.lock()) {
                        self.world.pause(0..1_500).await;
                    }
                }
            };
            Body::new(StreamBody::new(futures::TryStreamExt::map_err(
                frames,
                |status: Status| status,
            )))
        }))
    }
}

/// The outcome of a process's `work`, unless the process dies first.
async fn receive<T>(process: &Process, work: impl Future<Output = T>) -> Result<T, Status> {
    tokio::select! {
        biased;
        () = process.killed.cancelled() => Err(broken_connection()),
        outcome = async {
            process.awake().await;
            let outcome = work.await;
            process.awake().await;
            outcome
        } => Ok(outcome),
    }
}

fn broken_connection() -> Status {
    Status::unavailable("the connection broke")
}
