//! The systems that are measured, each in processes of its own.

use std::{env, net::SocketAddr, process::Stdio};

use continuo::simulator::Simulator;
use sqlx::{Connection, PgConnection};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use crate::{
    harness::{Service, Setup, Storage},
    litellm, process, redis, relay, sse_relay,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Relay,
    Redis,
    SseRelay,
    LiteLlm,
    Sled,
    Postgres,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Relay => "plain relay",
            Self::Redis => "Redis relay",
            Self::SseRelay => "plain SSE relay",
            Self::LiteLlm => "LiteLLM",
            Self::Sled => "Continuo on sled",
            Self::Postgres => "Continuo on PostgreSQL",
        }
    }
}

/// Dropping it stops it.
pub struct System {
    pub address: SocketAddr,
    /// The one that serves comes first.
    pub pids: Vec<u32>,
    _service: Option<Service>,
    _relay: Option<(Child, Option<redis::Server>)>,
    _litellm: Option<litellm::Proxy>,
}

/// The service with its default settings, which the tests' are not.
pub fn setup(sim: &Simulator, storage: Storage) -> Setup {
    let setup = Setup::on(sim).storage(storage);
    setup.set("log", "info").set("lease", "10s")
}

impl System {
    pub async fn start(kind: Kind, sim: &Simulator) -> Self {
        match kind {
            Kind::Relay => Self::relay(relay::UPSTREAM, sim, None).await,
            Kind::Redis => {
                Self::relay(relay::UPSTREAM, sim, Some(redis::Server::start().await)).await
            }
            Kind::SseRelay => Self::relay(sse_relay::UPSTREAM, sim, None).await,
            Kind::LiteLlm => litellm::Proxy::start(sim).await.into(),
            Kind::Sled => setup(sim, Storage::sled()).start().await.into(),
            Kind::Postgres => {
                let storage = Storage::postgres().await;
                let server = postgres_pid(&storage.location).await;
                let mut system = Self::from(setup(sim, storage).start().await);
                system.pids.push(server);
                system
            }
        }
    }

    pub fn cpu_seconds(&self) -> f64 {
        self.pids.iter().copied().map(process::cpu_seconds).sum()
    }

    async fn relay(variable: &str, sim: &Simulator, redis: Option<redis::Server>) -> Self {
        let mut child = Command::new(env::current_exe().unwrap())
            .env(variable, sim.base_url())
            .envs(redis.iter().map(|redis| (relay::REDIS, redis.socket())))
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let address = lines.next_line().await.unwrap().unwrap();
        let redis_pid = redis.as_ref().map(redis::Server::pid);
        Self {
            address: address.parse().unwrap(),
            pids: child.id().into_iter().chain(redis_pid).collect(),
            _service: None,
            _relay: Some((child, redis)),
            _litellm: None,
        }
    }
}

impl From<Service> for System {
    fn from(service: Service) -> Self {
        Self {
            address: service.address,
            pids: vec![service.pid()],
            _service: Some(service),
            _relay: None,
            _litellm: None,
        }
    }
}

impl From<litellm::Proxy> for System {
    fn from(proxy: litellm::Proxy) -> Self {
        Self {
            address: proxy.address,
            pids: proxy.child.id().into_iter().collect(),
            _service: None,
            _relay: None,
            _litellm: Some(proxy),
        }
    }
}

/// The parent of all the server's processes.
pub async fn postgres_pid(url: &str) -> u32 {
    let mut connection = PgConnection::connect(url).await.unwrap();
    let backend = sqlx::query_scalar("SELECT pg_backend_pid()").fetch_one(&mut connection);
    let backend: i32 = backend.await.unwrap();
    process::parent(backend as u32).expect("PostgreSQL on this machine")
}
