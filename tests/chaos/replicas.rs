//! Three replicas on PostgreSQL. These restart the server, so nothing else may be using it.

use crate::{harness::Storage, nemesis::Fault, trial::Plan};

async fn plan(rounds: usize) -> Plan {
    Plan {
        replicas: 3,
        callers: 12,
        faults: vec![
            (Fault::Kill, 4 * rounds),
            (Fault::Freeze, 2 * rounds),
            (Fault::RollingRestart, rounds),
            (Fault::DatabaseRestart, rounds),
            (Fault::Partition, rounds),
            (Fault::SilentConnections, rounds),
            (Fault::Switchover, rounds),
            (Fault::UpstreamCut, 2 * rounds),
        ],
        calm: 200..1_500,
        resumes: 2_000 * rounds,
        ..Plan::on(Storage::postgres().await)
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL to itself"]
async fn a_short_trial() {
    plan(1).await.prove().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL to itself, and about ten minutes"]
async fn a_long_trial() {
    plan(20).await.prove().await;
}
