//! The process around the engine: its ports, its health, and the order in which it starts and stops.

mod coalescing;
mod health;
mod routes;
mod tls;
mod transport;

use std::{collections::BTreeMap, net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Context;
use futures::TryStreamExt;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

pub use self::{coalescing::CoalescingSocket, transport::Transport};
use self::{health::Health, tls::Tls, transport::Port};
use crate::{
    api::{
        console::{self, Console},
        http::Access,
    },
    config::Config,
    engine::{Engine, Host, Tuning},
    store::{Location, Store},
    upstream::{Upstream, client_of},
};

/// How long connections get to take their last messages. A stalled reader would hold one for good.
const CLOSE_TIME: Duration = Duration::from_secs(2);

/// A service that has its ports, but does not yet answer.
pub struct Server {
    tls: Option<Tls>,
    access: Access,
    port: Port,
    heartbeat: Duration,
    has_console: bool,
    config: Config,
    health: Health,
    /// Each ends only if it fails, or once `closing` is cancelled.
    listeners: JoinSet<Result<(), tonic::transport::Error>>,
    closing: CancellationToken,
}

impl Server {
    /// Opens the ports. The health port answers from now on, while the store may be slow to open.
    pub async fn bind(transport: &Transport, config: Config) -> anyhow::Result<Self> {
        transport.check_exposure(&config)?;
        let tls = transport.tls()?;
        let mut access = transport.access.clone();
        access.needs_key = !config.tenants.is_empty();
        let port = Port::bind(transport.listen)?;
        let (health, closing, mut listeners) = (
            Health::new().await,
            CancellationToken::new(),
            JoinSet::new(),
        );
        if let Some(address) = transport.health_listen {
            let incoming = Port::bind(address)?.listen()?;
            tracing::info!(address = %incoming.local_addr()?, "serving health");
            let router = tonic::transport::Server::builder().add_service(health.service());
            listeners.spawn(
                router.serve_with_incoming_shutdown(incoming, closing.clone().cancelled_owned()),
            );
        }
        Ok(Self {
            tls,
            access,
            port,
            heartbeat: transport.heartbeat,
            has_console: !transport.no_console,
            config,
            health,
            listeners,
            closing,
        })
    }

    /// Opens the store, which may have to wait for the replicas of an earlier release to stop.
    ///
    /// A rolling update stops them only once this replica is ready, so it says that it is. Its API
    /// port refuses connections meanwhile, which sends callers on to those replicas.
    pub async fn open_store(&self, location: &Location) -> anyhow::Result<Arc<dyn Store>> {
        location.open_to_serve(self.health.set_ready(true)).await
    }

    /// Recovers the store's runs, and begins to answer.
    pub async fn start(self, store: Arc<dyn Store>, tuning: Tuning) -> anyhow::Result<Running> {
        let Self {
            tls,
            access,
            port,
            heartbeat,
            has_console,
            config,
            health,
            mut listeners,
            closing,
        } = self;
        let address = port.address();
        let incoming = port.listen()?;
        let upstreams = upstreams(&config, &tuning).context("cannot set up an HTTP client")?;
        let engine = Engine::new(
            Arc::clone(&store),
            upstreams,
            config,
            tuning,
            Host::system(),
        );
        engine
            .recover()
            .await
            .context("cannot recover the stored runs")?;

        let console = has_console.then(|| Console {
            engine: Arc::clone(&engine),
            heartbeat,
            is_local: address.ip().to_canonical().is_loopback(),
            has_tls: tls.is_some(),
        });
        let console_url = console.as_ref().map(|it| console_url(address, it.has_tls));
        let service = routes::service(&engine, &health, heartbeat, access, console)?;
        let (server, closed) = (transport::builder(), closing.clone().cancelled_owned());
        let incoming = incoming.map_ok(CoalescingSocket::from);
        match tls {
            Some(tls) => listeners.spawn(server.serve_with_incoming_shutdown(
                service,
                tls.accept(incoming),
                closed,
            )),
            None => listeners.spawn(server.serve_with_incoming_shutdown(service, incoming, closed)),
        };
        health.set_ready(true).await;
        Ok(Running {
            address,
            console_url,
            engine,
            store,
            health,
            listeners,
            closing,
        })
    }
}

fn console_url(address: SocketAddr, has_tls: bool) -> String {
    let scheme = if has_tls { "https" } else { "http" };
    match address.ip().is_unspecified() {
        true => format!("{scheme}://localhost:{}{}", address.port(), console::ROOT),
        false => format!("{scheme}://{address}{}", console::ROOT),
    }
}

fn upstreams(
    config: &Config,
    tuning: &Tuning,
) -> reqwest::Result<BTreeMap<String, Arc<dyn Upstream>>> {
    let upstreams = config
        .upstreams
        .iter()
        .map(|(name, upstream)| Ok((name.clone(), client_of(upstream, tuning.max_event_size.0)?)));
    upstreams.collect()
}

/// A service that answers.
pub struct Running {
    address: SocketAddr,
    console_url: Option<String>,
    engine: Arc<Engine>,
    store: Arc<dyn Store>,
    health: Health,
    listeners: JoinSet<Result<(), tonic::transport::Error>>,
    closing: CancellationToken,
}

impl Running {
    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Where a browser on this machine finds the console, if it is served.
    pub fn console_url(&self) -> Option<&str> {
        self.console_url.as_deref()
    }

    /// Serves until `stop` resolves, and then drains, until it resolves again at most. If the engine
    /// cannot go on, it returns at once.
    pub async fn serve_until(mut self, mut stop: impl AsyncFnMut()) -> anyhow::Result<()> {
        let serve_and_drain = async {
            tokio::select! {
                () = stop() => {}
                never = self.health.follow(&*self.store) => never,
            }
            tracing::info!("draining; a second signal cuts that short");
            self.health.set_ready(false).await;
            self.engine.drain(stop()).await;
        };
        tokio::select! {
            () = serve_and_drain => {}
            fatal = self.engine.maintain() => return Err(fatal).context("stopping, so that a restart can recover"),
            Some(ended) = self.listeners.join_next() => {
                ended??;
                anyhow::bail!("a port has closed");
            }
        }
        self.closing.cancel();
        let closed = async { tokio::join!(self.store.close(), self.listeners.join_all()) };
        let _ = tokio::time::timeout(CLOSE_TIME, closed).await;
        tracing::info!("stopped");
        Ok(())
    }
}
