//! A TCP proxy in front of PostgreSQL, which can lose answers, stop passing bytes or act out a switchover.

use rand::{RngExt, SeedableRng, rngs::StdRng};
use tokio::{
    io::{self, AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::watch,
};
use url::Url;

use super::Storage;

/// The message with which the server says that it waits for a statement.
const READY: &[u8] = b"Z\0\0\0\x05I";

#[derive(Clone, Copy, Default)]
struct Faults {
    /// How often the open connections have been made read-only.
    switchovers: u32,
    /// How often the open connections have been made to fall silent.
    silences: u32,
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
                if let Ok(server) = TcpStream::connect(address).await {
                    tokio::spawn(relay(client, server, current.clone(), seed));
                }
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

    /// The open connections pass nothing ever again, and neither side is told. New ones work.
    pub fn silence_connections(&self) {
        self.faults.send_modify(|it| it.silences += 1);
    }

    /// The open connections can only read from now on, as those to a former primary. New ones write.
    pub fn make_connections_read_only(&self) {
        self.faults.send_modify(|it| it.switchovers += 1);
    }

    /// Delivers what was held back, as TCP's retransmission would.
    pub fn heal(&self) {
        self.faults.send_modify(|it| it.is_partitioned = false);
    }
}

async fn relay(
    mut client: TcpStream,
    mut server: TcpStream,
    mut faults: watch::Receiver<Faults>,
    seed: u64,
) {
    client.set_nodelay(true).unwrap();
    server.set_nodelay(true).unwrap();
    let mut random = StdRng::seed_from_u64(seed);
    let Faults {
        silences,
        mut switchovers,
        ..
    } = *faults.borrow();
    let (mut request, mut answer) = (vec![0; 1 << 16], vec![0; 1 << 16]);
    let mut is_idle = false;
    loop {
        let (len, is_answer) = tokio::select! {
            len = client.read(&mut request) => (len.unwrap_or(0), false),
            len = server.read(&mut answer) => (len.unwrap_or(0), true),
        };
        let is_open = |it: &Faults| !it.is_partitioned && it.silences == silences;
        let Ok(now) = faults.wait_for(is_open).await.map(|it| *it) else {
            return;
        };
        if is_idle && !is_answer && switchovers != now.switchovers {
            switchovers = now.switchovers;
            drop(make_read_only(&mut server).await);
        }
        is_idle = is_answer && answer[..len].ends_with(READY);
        let passed = match is_answer {
            true if random.random_ratio(now.percent_lost, 100) => return,
            true => client.write_all(&answer[..len]).await,
            false => server.write_all(&request[..len]).await,
        };
        if len == 0 || passed.is_err() {
            return;
        }
    }
}

/// Slips in a statement of its own, and keeps the answer from the client.
async fn make_read_only(server: &mut TcpStream) -> io::Result<()> {
    let query = b"SET default_transaction_read_only = on\0";
    let size = (query.len() as u32 + 4).to_be_bytes();
    server.write_all(&[b"Q", &size[..], query].concat()).await?;
    let mut answer = Vec::new();
    while !answer.ends_with(READY) {
        answer.push(server.read_u8().await?);
    }
    Ok(())
}
