//! The faults of a trial.

use std::{env, process::Stdio, time::Duration};

use continuo::simulator::{HttpError, Simulator};
use rand::{RngExt, rngs::SmallRng};
use rustix::process::Signal;
use tokio::{process::Command, time::sleep};

use crate::{
    disk::Disk,
    harness::{DatabaseProxy, Service},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// `kill -9` of one replica, which then starts again.
    Kill,
    /// The same, and once more while it is recovering.
    KillTwice,
    /// SIGSTOP of one replica, for longer than its lease.
    Freeze,
    /// SIGTERM of each replica in turn.
    RollingRestart,
    /// Every stream from the upstream breaks.
    UpstreamCut,
    /// The same, and for a moment the upstream answers only 503.
    UpstreamOutage,
    /// PostgreSQL stops, in good order or as in a crash, and starts again.
    DatabaseRestart,
    /// One replica cannot reach PostgreSQL, for longer than its lease.
    Partition,
    /// All connections to PostgreSQL die without a word, and new ones work.
    SilentConnections,
    /// All connections to PostgreSQL become read-only, and new ones write.
    Switchover,
    /// The service dies along with all that the disk had not made durable.
    PowerCut,
    /// Something else takes the disk's every byte for a while, and then the service is killed.
    FullDisk,
}

/// All that a fault can strike.
pub struct Cluster {
    pub replicas: Vec<Service>,
    /// Each replica's way to PostgreSQL, if there are several.
    pub proxies: Vec<DatabaseProxy>,
    pub upstream: Simulator,
    /// After the replicas, which have to let go of it first.
    pub disk: Option<Disk>,
}

impl Cluster {
    pub async fn suffer(&mut self, fault: Fault, random: &mut SmallRng) {
        let victim = random.random_range(0..self.replicas.len());
        let (proxy, victim) = (self.proxies.get(victim), &mut self.replicas[victim]);
        let mut a_while = |millis| sleep(Duration::from_millis(random.random_range(millis)));
        match fault {
            Fault::Kill => victim.crash_and_restart().await,
            Fault::KillTwice => {
                victim.kill().await;
                kill_while_starting(victim, random).await;
                victim.launch().await;
            }
            Fault::Freeze => {
                victim.signal(Signal::STOP);
                a_while(2_500..5_000).await;
                victim.signal(Signal::CONT);
            }
            Fault::RollingRestart => {
                for replica in &mut self.replicas {
                    replica.stop().await;
                    replica.launch().await;
                }
            }
            Fault::UpstreamCut => self.upstream.cut_streams(),
            Fault::UpstreamOutage => {
                self.upstream.begin_outage(HttpError::status(503));
                self.upstream.cut_streams();
                a_while(50..400).await;
                self.upstream.end_outage();
            }
            Fault::DatabaseRestart => restart_postgres(random.random()).await,
            Fault::Partition => {
                proxy.unwrap().partition();
                a_while(2_500..5_000).await;
                proxy.unwrap().heal();
            }
            Fault::SilentConnections => self
                .proxies
                .iter()
                .for_each(DatabaseProxy::silence_connections),
            Fault::Switchover => self
                .proxies
                .iter()
                .for_each(DatabaseProxy::make_connections_read_only),
            Fault::PowerCut => {
                victim.kill().await;
                if random.random_bool(0.2) {
                    kill_while_starting(victim, random).await;
                }
                self.disk.as_ref().unwrap().cut_power();
                victim.launch().await;
            }
            Fault::FullDisk => {
                let disk = self.disk.as_ref().unwrap();
                // Again and again, to take the space that the service had set aside as well.
                for _ in 0..3 {
                    disk.fill(0);
                    a_while(50..300).await;
                }
                // It may have stopped by itself, as it does after a failed write.
                victim.kill().await;
                disk.empty();
                victim.launch().await;
            }
        }
    }
}

async fn kill_while_starting(service: &Service, random: &mut SmallRng) {
    let address = service.address.to_string();
    let mut command = service.setup.command(&["serve", "--listen", &address]);
    let command = command.stdout(Stdio::null()).stderr(Stdio::null());
    let mut child = command.spawn().unwrap();
    sleep(Duration::from_millis(random.random_range(5..200))).await;
    child.kill().await.unwrap();
}

async fn restart_postgres(crash: bool) {
    let pg_ctl = env::var("CONTINUO_TEST_PG_CTL").expect("run this under scripts/with-postgres");
    let mode = if crash { "immediate" } else { "fast" };
    let restart = Command::new(pg_ctl).args(["restart", "-m", mode]).status();
    assert!(restart.await.unwrap().success());
}
