//! A TCP proxy in front of PostgreSQL, which can lose answers or stop passing bytes.

use rand::{RngExt, SeedableRng, rngs::StdRng};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{ReadHalf, WriteHalf},
    },
    sync::watch,
};
use url::Url;

use crate::harness::Storage;

#[derive(Default)]
struct Faults {
    percent_lost: u32,
    is_partitioned: bool,
}

pub struct DatabaseProxy {
    /// What `--store` takes to go through the proxy.
    pub url: Url,
    faults: watch::Sender<Faults>,
}

impl DatabaseProxy {
    pub async fn to(storage: &Storage) -> Self {
        let mut url = Url::parse(&storage.location).unwrap();
        let address = url.socket_addrs(|| Some(5432)).unwrap()[0];
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        url.set_port(Some(listener.local_addr().unwrap().port()))
            .unwrap();
        let (faults, current) = watch::channel(Faults::default());
        tokio::spawn(async move {
            for seed in 0.. {
                let client = listener.accept().await.unwrap().0;
                let server = TcpStream::connect(address).await.unwrap();
                tokio::spawn(relay(client, server, current.clone(), seed));
            }
        });
        Self { url, faults }
    }

    /// Closes the connection in place of passing on this share of the server's answers.
    pub fn lose_answers(&self, percent: u32) {
        self.faults.send_modify(|it| it.percent_lost = percent);
    }

    /// Holds back all bytes and closes nothing, so that neither side is told.
    pub fn partition(&self) {
        self.faults.send_modify(|it| it.is_partitioned = true);
    }

    /// Delivers what was held back, as TCP's retransmission would.
    pub fn heal(&self) {
        self.faults.send_modify(|it| it.is_partitioned = false);
    }
}

async fn relay(
    mut client: TcpStream,
    mut server: TcpStream,
    faults: watch::Receiver<Faults>,
    seed: u64,
) {
    client.set_nodelay(true).unwrap();
    server.set_nodelay(true).unwrap();
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    let mut random = StdRng::seed_from_u64(seed);
    let is_lost = || random.random_ratio(faults.borrow().percent_lost, 100);
    tokio::select! {
        () = forward(from_client, to_server, faults.clone(), || false) => {}
        () = forward(from_server, to_client, faults.clone(), is_lost) => {}
    }
}

/// Copies bytes until a side closes or a read is lost.
async fn forward(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    mut faults: watch::Receiver<Faults>,
    mut is_lost: impl FnMut() -> bool,
) {
    let mut buffer = vec![0; 1 << 16];
    loop {
        let len = from.read(&mut buffer).await.unwrap_or(0);
        let is_dropped = faults.wait_for(|it| !it.is_partitioned).await.is_err();
        if is_dropped || len == 0 || is_lost() || to.write_all(&buffer[..len]).await.is_err() {
            return;
        }
    }
}
