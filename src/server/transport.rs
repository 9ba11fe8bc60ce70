//! Addresses, TLS and HTTP/2 settings.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::Context;
use tokio::net::TcpSocket;
use tonic::transport::{Server, server::TcpIncoming};

use super::tls::{Files, Tls};
use crate::{
    api::{http::Access, uploads::MAX_WAITING},
    config::Config,
    engine,
};

const PING_INTERVAL: Duration = Duration::from_secs(30);
const PING_TIMEOUT: Duration = Duration::from_secs(20);
/// Room for every reader of a replica to reconnect at once, and to give up at once.
const MAX_STREAMS: u32 = 32_768;
const STREAM_WINDOW: u32 = 1 << 20;

/// How callers reach the service.
#[derive(Clone, Debug, clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Network")]
pub struct Transport {
    /// Address for both APIs, health and reflection; port 0 picks a free one
    #[arg(
        long,
        env = "CONTINUO_LISTEN",
        value_name = "ADDRESS",
        default_value = "127.0.0.1:50051"
    )]
    pub listen: SocketAddr,

    /// Another address that serves only health, and never with TLS, as Kubernetes probes need
    #[arg(long, env = "CONTINUO_HEALTH_LISTEN", value_name = "ADDRESS")]
    pub health_listen: Option<SocketAddr>,

    /// Serve TLS with this PEM certificate chain
    #[arg(
        long,
        env = "CONTINUO_TLS_CERT",
        value_name = "FILE",
        requires = "tls_key"
    )]
    tls_cert: Option<PathBuf>,

    /// The PEM private key of that certificate
    #[arg(
        long,
        env = "CONTINUO_TLS_KEY",
        value_name = "FILE",
        requires = "tls_cert"
    )]
    tls_key: Option<PathBuf>,

    /// Accept only callers with a certificate from one of these PEM authorities
    #[arg(
        long,
        env = "CONTINUO_TLS_CLIENT_CA",
        value_name = "FILE",
        requires = "tls_cert"
    )]
    tls_client_ca: Option<PathBuf>,

    /// Listen beyond loopback with neither tenants nor client certificates
    #[arg(long, env = "CONTINUO_ALLOW_UNAUTHENTICATED", value_parser = clap::builder::BoolishValueParser::new())]
    allow_unauthenticated: bool,

    /// Do not serve the web console at /console
    #[arg(long, env = "CONTINUO_NO_CONSOLE", value_parser = clap::builder::BoolishValueParser::new())]
    pub(super) no_console: bool,

    /// How long a stream may be quiet before it gets an empty message, which keeps proxies from closing it
    #[arg(long, env = "CONTINUO_HEARTBEAT", value_name = "TIME", default_value = "10s", value_parser = engine::duration)]
    pub heartbeat: Duration,

    #[command(flatten)]
    pub(super) access: Access,
}

impl Transport {
    pub(super) fn check_exposure(&self, config: &Config) -> anyhow::Result<()> {
        let authenticates = !config.tenants.is_empty() || self.tls_client_ca.is_some();
        anyhow::ensure!(
            authenticates
                || self.allow_unauthenticated
                || self.listen.ip().to_canonical().is_loopback(),
            "anyone who can reach {} could read every run and spend on the upstream's key; \
             configure tenants, set --tls-client-ca, or pass --allow-unauthenticated",
            self.listen,
        );
        Ok(())
    }

    pub(super) fn tls(&self) -> anyhow::Result<Option<Tls>> {
        let files = self.tls_cert.clone().zip(self.tls_key.clone());
        let client_authorities = self.tls_client_ca.clone();
        let tls = files.map(|(cert, key)| {
            Tls::load(Files {
                cert,
                key,
                client_authorities,
            })
        });
        tls.transpose()
    }
}

/// The server for the API's port.
pub(super) fn builder() -> Server {
    Server::builder()
        .accept_http1(true)
        .http2_keepalive_interval(Some(PING_INTERVAL))
        .http2_keepalive_timeout(Some(PING_TIMEOUT))
        .initial_stream_window_size(STREAM_WINDOW)
        // Large requests that wait their turn must leave room for all others on their connection.
        .initial_connection_window_size(STREAM_WINDOW * (MAX_WAITING as u32 + 16))
        .max_concurrent_streams(MAX_STREAMS)
        .http2_max_pending_accept_reset_streams(Some(MAX_STREAMS as usize))
}

/// A port that is taken. It refuses connections until it [listens](Self::listen).
pub(super) struct Port(TcpSocket, SocketAddr);

impl Port {
    pub fn bind(address: SocketAddr) -> anyhow::Result<Self> {
        let bind = || {
            let socket = if address.is_ipv4() {
                TcpSocket::new_v4()
            } else {
                TcpSocket::new_v6()
            }?;
            // Lets a restart have the port at once. On Windows it would let two processes share it.
            socket.set_reuseaddr(cfg!(unix))?;
            socket.bind(address)?;
            socket.local_addr().map(|bound| Self(socket, bound))
        };
        bind().with_context(|| format!("cannot listen on {address}"))
    }

    pub fn address(&self) -> SocketAddr {
        self.1
    }

    pub fn listen(self) -> anyhow::Result<TcpIncoming> {
        let Self(socket, address) = self;
        let listener = socket
            .listen(MAX_STREAMS)
            .with_context(|| format!("cannot listen on {address}"))?;
        // HTTP/1.1 has no pings by which to notice a caller that is gone.
        Ok((TcpIncoming::from(listener).with_nodelay(Some(true)))
            .with_keepalive(Some(PING_INTERVAL))
            .with_keepalive_interval(Some(PING_TIMEOUT)))
    }
}
