//! The process around the engine: its ports, its health, and the order in which it starts and stops.

mod cork;
mod health;
mod transport;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Context;
use futures::TryStreamExt;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tonic::transport::server::TcpIncoming;

use self::health::Health;
pub use self::{cork::Corked, transport::Transport};
use crate::{
    config::Config,
    engine::{Engine, Tuning},
    grpc, pb,
    store::Store,
    telemetry::Watched,
};

/// How long connections get to take their last messages. A stalled reader would hold one for good.
const GOODBYE: Duration = Duration::from_secs(2);

/// A service whose ports are open, but which does not yet answer.
pub struct Server {
    builder: tonic::transport::Server,
    incoming: TcpIncoming,
    address: SocketAddr,
    heartbeat: Duration,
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
        let builder = transport.builder()?;
        let incoming = transport::bind(transport.listen)?;
        let (health, closing, mut listeners) = (
            Health::new().await,
            CancellationToken::new(),
            JoinSet::new(),
        );
        if let Some(address) = transport.health_listen {
            let incoming = transport::bind(address)?;
            tracing::info!(address = %incoming.local_addr()?, "serving health");
            let router = tonic::transport::Server::builder().add_service(health.service());
            listeners.spawn(
                router.serve_with_incoming_shutdown(incoming, closing.clone().cancelled_owned()),
            );
        }
        let (address, heartbeat) = (incoming.local_addr()?, transport.heartbeat);
        Ok(Self {
            builder,
            incoming,
            address,
            heartbeat,
            config,
            health,
            listeners,
            closing,
        })
    }

    /// Recovers the store's runs, and begins to answer.
    pub async fn start(self, store: Arc<dyn Store>, tuning: Tuning) -> anyhow::Result<Running> {
        let Self {
            mut builder,
            incoming,
            address,
            heartbeat,
            config,
            health,
            mut listeners,
            closing,
        } = self;
        let engine = Engine::new(Arc::clone(&store), config, tuning)
            .context("cannot set up an HTTP client")?;
        engine
            .recover()
            .await
            .context("cannot recover the stored runs")?;

        let reflection = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(pb::DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
                .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
        };
        let router = builder
            .add_service(Watched(grpc::service(Arc::clone(&engine), heartbeat)))
            .add_service(health.service())
            .add_service(reflection().build_v1()?)
            .add_service(reflection().build_v1alpha()?);
        let incoming = incoming.map_ok(Corked::from);
        listeners.spawn(
            router.serve_with_incoming_shutdown(incoming, closing.clone().cancelled_owned()),
        );
        health.set_ready(true).await;
        Ok(Running {
            address,
            engine,
            store,
            health,
            listeners,
            closing,
        })
    }
}

/// A service that answers.
pub struct Running {
    address: SocketAddr,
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

    /// Serves until `stop` resolves, and then drains. If the store breaks, it returns at once.
    pub async fn serve_until(mut self, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
        let serve_and_drain = async {
            tokio::select! {
                () = stop => {}
                never = self.engine.expire() => never,
                never = self.health.follow(&*self.store) => never,
            }
            tracing::info!("draining");
            self.health.set_ready(false).await;
            self.engine.drain().await;
        };
        tokio::select! {
            () = serve_and_drain => {}
            never = self.engine.keep_in_step() => never,
            error = self.store.broken() => return Err(error).context("stopping, so that a restart can recover"),
            Some(ended) = self.listeners.join_next() => {
                ended??;
                anyhow::bail!("a port has closed");
            }
        }
        self.closing.cancel();
        let goodbyes = async { tokio::join!(self.store.close(), self.listeners.join_all()) };
        let _ = tokio::time::timeout(GOODBYE, goodbyes).await;
        tracing::info!("stopped");
        Ok(())
    }
}
