//! A server far away: TLS in front of the simulator, behind a delay.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use continuo::simulator::Simulator;
use parking_lot::Mutex;
use rustls::{ServerConfig, crypto::aws_lc_rs, pki_types::PrivatePkcs8KeyDer};
use tokio::{
    io::{self, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::mpsc,
    task::JoinSet,
    time::{Instant, sleep_until},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

use super::Setup;

pub struct TlsFront {
    address: SocketAddr,
    pub certificate: String,
    connections: Arc<Mutex<JoinSet<()>>>,
    handshakes: Arc<AtomicUsize>,
    _accepting: AbortOnDropHandle<()>,
}

impl TlsFront {
    pub async fn to(sim: &Simulator, round_trip: Duration) -> Self {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
        let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
        let config = config
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth();
        let config = config.with_single_cert(vec![made.cert.der().clone()], key.into());
        let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));
        let (listener, upstream) = (
            TcpListener::bind("127.0.0.1:0").await.unwrap(),
            sim.address(),
        );
        let (connections, handshakes) = <(Arc<Mutex<JoinSet<()>>>, Arc<AtomicUsize>)>::default();
        let (address, tasks, count) = (
            listener.local_addr().unwrap(),
            connections.clone(),
            handshakes.clone(),
        );
        let accepting = tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let (acceptor, count) = (acceptor.clone(), count.clone());
                let (near, far) = io::duplex(1 << 20);
                let serve = async move {
                    let mut client = acceptor.accept(far).await?;
                    count.fetch_add(1, Ordering::SeqCst);
                    let mut server = TcpStream::connect(upstream).await?;
                    server.set_nodelay(true)?;
                    io::copy_bidirectional(&mut client, &mut server).await
                };
                tasks.lock().spawn(async move {
                    drop(tokio::join!(carry(client, near, round_trip), serve))
                });
            }
        });
        Self {
            address,
            certificate: made.cert.pem(),
            connections,
            handshakes,
            _accepting: AbortOnDropHandle::new(accepting),
        }
    }

    pub fn base_url(&self) -> String {
        format!("https://{}/v1", self.address)
    }

    /// A service that has this as its upstream.
    pub fn setup(&self) -> Setup {
        let config = format!(
            "upstreams.far = {{ base_url = '{}', ca_file = 'ca.pem' }}",
            self.base_url()
        );
        Setup::new()
            .config(&config)
            .file("ca.pem", &self.certificate)
    }

    pub fn handshakes(&self) -> usize {
        self.handshakes.load(Ordering::SeqCst)
    }

    /// Closes every connection, as a restart would.
    pub async fn close_all(&self) {
        let mut connections = std::mem::take(&mut *self.connections.lock());
        connections.shutdown().await;
    }
}

async fn carry(mut client: TcpStream, server: io::DuplexStream, round_trip: Duration) {
    client.set_nodelay(true).unwrap();
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), io::split(server));
    // The kernel has answered the SYN at once, so the client's first bytes wait for that round trip.
    let connected = Instant::now() + round_trip;
    tokio::join!(
        delay(from_client, to_server, connected, round_trip / 2),
        delay(from_server, to_client, connected, round_trip / 2)
    );
}

async fn delay(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    not_before: Instant,
    time: Duration,
) {
    let (sender, mut under_way) = mpsc::unbounded_channel();
    let read = async move {
        let mut buffer = vec![0; 16 << 10];
        while let Ok(length @ 1..) = from.read(&mut buffer).await {
            drop(sender.send((
                Instant::now().max(not_before) + time,
                buffer[..length].to_vec(),
            )));
        }
    };
    let write = async move {
        while let Some((arrival, bytes)) = under_way.recv().await {
            sleep_until(arrival).await;
            to.write_all(&bytes).await?;
        }
        to.shutdown().await
    };
    drop(tokio::join!(read, write));
}
