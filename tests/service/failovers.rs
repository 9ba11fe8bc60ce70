//! A replica that loses its way to PostgreSQL, and finds it again.
//!
//! The store gives a statement a minute, so each of these would fail by `PATIENCE` if it waited for that.

use std::time::Duration;

use continuo::simulator::Simulator;
use serde_json::json;
use tokio::time::timeout;
use tonic::Code;

use crate::{
    harness::{
        DatabaseProxy, Setup, Storage,
        conversation::refused,
        eventually,
        http::{id_of, type_of},
    },
    rig::{HALFWAY, Rig, halting, token_after},
    serving::is_serving,
};

const PATIENCE: Duration = Duration::from_secs(45);

async fn behind_proxy(storage: &Storage) -> (Rig, DatabaseProxy) {
    let sim = Simulator::start(halting()).await.unwrap();
    let proxy = DatabaseProxy::to(storage).await;
    let service = Setup::on(&sim).set("store", &proxy.url).start().await;
    (Rig { sim, service }, proxy)
}

/// Waits for the replica to reconnect and be ready, and for the run to complete.
async fn until_recovered(rig: &Rig, run: &str) {
    // The run can end on a new connection while the replica still trusts the others.
    let has_reconnected = async || rig.service.log().contains("the store is back");
    eventually("new connections", has_reconnected).await;
    let has_ended = async || {
        let polled = timeout(Duration::from_secs(1), rig.rpc().try_poll(run)).await;
        matches!(polled, Ok(Ok(it)) if it.resume_token.is_empty())
            && is_serving(rig.service.address, "").await
    };
    timeout(PATIENCE, eventually("the run", has_ended))
        .await
        .unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_replica_that_is_cut_off_sends_its_readers_elsewhere() {
    let storage = Storage::postgres().await;
    let (rig, proxy) = behind_proxy(&storage).await;
    let (run, head) = rig.start_halfway("Hello").await;
    let mut reader = rig.rpc().stream(token_after(&head)).await;
    let http = rig.service.http();
    let response = http
        .create(json!({"input": "Hello", "background": true}))
        .await;
    let mut events = http.stream(id_of(&response), None).await;
    events.deltas(10).await;
    let service = Setup::on(&rig.sim).storage(storage).start().await;

    proxy.partition();
    let ended = timeout(PATIENCE, reader.try_next()).await.unwrap();
    refused(ended, Code::Unavailable, "STORE_UNAVAILABLE");
    assert_eq!(type_of(&events.try_next().await.unwrap().unwrap()), "error");

    let other = Rig {
        sim: rig.sim,
        service,
    };
    other.sim.open(HALFWAY);
    other.resumes_whole(&run, &head).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn connections_that_have_died_silently_are_replaced() {
    let (rig, proxy) = behind_proxy(&Storage::postgres().await).await;
    let (run, head) = rig.start_halfway("Hello").await;

    proxy.silence_connections();
    rig.sim.open(HALFWAY);
    until_recovered(&rig, &run).await;
    rig.resumes_whole(&run, &head).await;
    rig.run_whole("Hello").await;
    assert_eq!(rig.creates(), 2);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_replica_leaves_a_server_that_has_become_read_only() {
    let (rig, proxy) = behind_proxy(&Storage::postgres().await).await;
    let (run, head) = rig.start_halfway("Hello").await;

    proxy.make_connections_read_only();
    rig.sim.open(HALFWAY);
    until_recovered(&rig, &run).await;
    rig.resumes_whole(&run, &head).await;
    rig.run_whole("Hello").await;
    assert_eq!(rig.creates(), 2);
}
