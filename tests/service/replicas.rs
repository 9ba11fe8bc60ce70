//! Several replicas on one PostgreSQL database.

use std::collections::HashSet;

use continuo::{
    pb::{self, RunState},
    simulator::{At, Reply, Script, Simulator},
};
use futures::future::join_all;
use rustix::process::Signal;
use tonic::Code;

use crate::{
    harness::{DatabaseProxy, Service, Setup, Storage, eventually, reason, text_of},
    rig::{Ended, token_after},
    tables::Tables,
};

const ANSWER: &str = "one two three four";

fn held_halfway() -> Reply {
    Reply::text(ANSWER).gate("half", At::Deltas(2))
}

async fn replicas(setup: Setup) -> (Service, Service) {
    let setup = setup.storage(Storage::postgres().await);
    tokio::join!(setup.clone().start(), setup.start())
}

/// A replica whose lease has ended refuses starts until it has a new one.
async fn assert_takes_runs_again(replica: &Service) {
    let (rpc, request) = (replica.rpc(), with_request_id("again"));
    let is_taken = async || rpc.try_start(request.clone()).await.is_ok();
    eventually("a new lease", is_taken).await;
    assert_eq!(rpc.run(request).await.1.text, ANSWER);
}

fn with_request_id(id: &str) -> pb::StartRunRequest {
    pb::StartRunRequest {
        request_id: id.into(),
        .."Count.".into()
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_run_is_followed_live_from_another_replica() {
    let sim = Simulator::start(held_halfway()).await.unwrap();
    let (a, b) = replicas(Setup::on(&sim)).await;
    let id = a.rpc().start("Count.").await;

    let mut stream = b.rpc().stream(&id).await;
    let mut updates = stream.deltas(2).await;
    sim.open("half");
    updates.extend(stream.rest().await);

    assert_eq!(text_of(&updates), ANSWER);
    assert_eq!(updates, a.rpc().stream(&id).await.rest().await);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_request_id_makes_one_run_across_replicas() {
    let sim = Simulator::start(Reply::text(ANSWER)).await.unwrap();
    let (a, b) = replicas(Setup::on(&sim)).await;
    let rpcs = [a.rpc(), b.rpc()];

    let ids = join_all((0..50).map(|n| rpcs[n % 2].start(with_request_id("once")))).await;

    assert!(ids.iter().all(|id| *id == ids[0]));
    assert_eq!(b.rpc().outcome(&ids[0]).await.1.text, ANSWER);
    assert_eq!(sim.counts().creates, 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_session_has_one_live_run_across_replicas() {
    let sim = Simulator::start(held_halfway()).await.unwrap();
    let (a, b) = replicas(Setup::on(&sim)).await;
    let rpcs = [a.rpc(), b.rpc()];
    let turn = || pb::StartRunRequest {
        session_id: "chat".into(),
        .."Count.".into()
    };

    let starts = join_all((0..20).map(|n| rpcs[n % 2].try_start(turn()))).await;

    let refusals: Vec<_> = starts.iter().filter_map(|it| it.as_ref().err()).collect();
    assert_eq!(refusals.len(), 19);
    assert!(refusals.iter().all(|it| it.code() == Code::Aborted));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_cancel_finds_the_owner() {
    let sim = Simulator::start(held_halfway()).await.unwrap();
    let (a, b) = replicas(Setup::on(&sim)).await;
    let id = a.rpc().start("Count.").await;
    a.rpc().stream(&id).await.deltas(2).await;

    assert_eq!(b.rpc().cancel(&id).await.state(), RunState::Cancelled);
    sim.wait_until(|sim| sim.counts().live == 0).await.unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_cancel_outlives_the_owner() {
    let sim = Simulator::start(held_halfway()).await.unwrap();
    let (mut a, b) = replicas(Setup::on(&sim)).await;
    let id = a.rpc().start("Count.").await;
    a.rpc().stream(&id).await.deltas(2).await;
    a.kill().await;

    assert_eq!(b.rpc().cancel(&id).await.state(), RunState::Cancelled);
    sim.wait_until(|sim| sim.counts().live == 0).await.unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_upstreams_slots_and_queue_count_all_replicas() {
    let sim = Simulator::start(held_halfway()).await.unwrap();
    let setup = Setup::on(&sim).set("max-concurrent", 2);
    let (a, b) = replicas(setup.set("max-queued", 3)).await;
    let rpcs = [a.rpc(), b.rpc()];

    let starts = join_all((0..12).map(|n| rpcs[n % 2].try_start("Count."))).await;
    let (started, refused): (Vec<_>, Vec<_>) = starts.into_iter().partition(Result::is_ok);
    let runs: Vec<_> = (started.into_iter().map(|it| it.unwrap().run.unwrap())).collect();

    assert_eq!(runs.len(), 5);
    assert!((refused.into_iter()).all(|it| reason(&it.unwrap_err()) == "QUEUE_FULL"));
    let queued = runs.iter().filter(|run| !run.wait_reason.is_empty());
    assert_eq!(queued.count(), 3);
    sim.wait_until(|sim| sim.held("half") >= 2).await.unwrap();
    assert_eq!(sim.counts().creates, 2);

    sim.open("half");
    for run in runs {
        assert_eq!(b.rpc().outcome(&run.id).await.1.text, ANSWER);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn tenants_keep_their_limit_and_take_turns_across_replicas() {
    let script = Script::new().when("hold", held_halfway());
    let sim = Simulator::start(script.reply(Reply::text(ANSWER)))
        .await
        .unwrap();
    let config = format!(
        "[upstreams.only]\nbase_url = '{}'\nmax_concurrent = 2\n\
         [tenants.big]\nkeys = [{{ env = 'BIG' }}]\n\
         [tenants.small]\nkeys = [{{ env = 'SMALL' }}]\n\
         [tenants.capped]\nkeys = [{{ env = 'CAPPED' }}]\nmax_concurrent = 1\n",
        sim.base_url()
    );
    let key = |tenant: &str| format!("the-key-of-the-tenant-{tenant}");
    let setup = Setup::new().config(&config).env("BIG", key("big"));
    let (a, b) = replicas(
        setup
            .env("SMALL", key("small"))
            .env("CAPPED", key("capped")),
    )
    .await;
    let rpc = |replica: &Service, tenant| replica.rpc_with_key(&key(tenant));

    rpc(&a, "capped").start("hold").await;
    rpc(&b, "capped").start("over its limit").await;
    let blocker = rpc(&a, "big").start("hold").await;
    sim.wait_until(|sim| sim.held("half") == 2).await.unwrap();
    for prompt in ["big 1", "big 2", "big 3"] {
        rpc(&a, "big").start(prompt).await;
    }
    for prompt in ["small 1", "small 2"] {
        rpc(&b, "small").start(prompt).await;
    }
    rpc(&b, "big").cancel(&blocker).await;
    sim.wait_until(|sim| sim.counts().creates == 7)
        .await
        .unwrap();

    let order = ["big 1", "small 1", "big 2", "small 2", "big 3"];
    for (response, prompt) in sim.responses()[2..].iter().zip(order) {
        let input = response.request()["input"].to_string();
        assert!(input.contains(prompt), "{input} in place of {prompt}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_dead_owners_runs_go_on_elsewhere() {
    let sim = Simulator::start(held_halfway()).await.unwrap();
    let (mut a, b) = replicas(Setup::on(&sim).set("max-concurrent", 1)).await;
    let (live, queued) = (a.rpc().start("Count.").await, a.rpc().start("Count.").await);
    let mut stream = b.rpc().stream(&live).await;
    let mut updates = stream.deltas(2).await;

    a.kill().await;
    sim.open("half");
    updates.extend(stream.rest().await);

    assert_eq!(text_of(&updates), ANSWER);
    assert_eq!(b.rpc().outcome(&queued).await.1.text, ANSWER);
    assert_eq!(sim.counts().creates, 2);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_drain_hands_runs_over_without_waiting_for_the_lease() {
    let sim = Simulator::start(held_halfway()).await.unwrap();
    let (mut a, b) = replicas(Setup::on(&sim).set("lease", "1h")).await;
    let id = a.rpc().start("Count.").await;
    a.rpc().stream(&id).await.deltas(2).await;

    a.stop().await;
    sim.open("half");

    assert_eq!(b.rpc().outcome(&id).await.1.text, ANSWER);
    assert_eq!((sim.counts().creates, sim.counts().cancels), (1, 0));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_silent_run_stays_with_its_owner() {
    let sim = Simulator::start(held_halfway()).await.unwrap();
    let (a, b) = replicas(Setup::on(&sim)).await;
    let id = a.rpc().start("Count.").await;
    a.rpc().stream(&id).await.deltas(2).await;

    // A lease is renewed five times in its length, so these span two leases at least.
    Tables::of(&a.storage()).await.until_renewals(11).await;
    sim.open("half");

    assert_eq!(b.rpc().outcome(&id).await.1.text, ANSWER);
    assert_eq!((sim.counts().creates, sim.counts().resumes), (1, 0));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_thawed_owner_changes_nothing_and_its_readers_go_on() {
    let reply = held_halfway().gate("end", At::Deltas(3));
    let sim = Simulator::start(reply).await.unwrap();
    let (a, b) = replicas(Setup::on(&sim).set("max-concurrent", 1)).await;
    let (live, queued) = (a.rpc().start("Count.").await, a.rpc().start("Count.").await);
    let (mut stream, mut waiting) = (a.rpc().stream(&live).await, a.rpc().stream(&queued).await);
    let mut updates = stream.deltas(2).await;

    a.signal(Signal::STOP);
    sim.open("half");
    let taken_over = async || {
        b.rpc()
            .poll(&live)
            .await
            .output
            .unwrap()
            .text
            .contains("three")
    };
    eventually("the takeover", taken_over).await;
    a.signal(Signal::CONT);
    updates.extend(stream.deltas(1).await);
    sim.open("end");
    updates.extend(stream.rest().await);

    assert_eq!(text_of(&updates), ANSWER);
    assert_eq!(updates, b.rpc().stream(&live).await.rest().await);
    assert_eq!(text_of(&waiting.rest().await), ANSWER);
    assert_eq!((sim.counts().creates, sim.counts().cancels), (2, 0));
    assert_takes_runs_again(&a).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_partitioned_owner_loses_and_repeats_nothing() {
    let reply = held_halfway().gate("end", At::Deltas(3));
    let sim = Simulator::start(reply).await.unwrap();
    let storage = Storage::postgres().await;
    let proxy = DatabaseProxy::to(&storage).await;
    let setup = Setup::on(&sim).set("max-concurrent", 1).storage(storage);
    let a = setup.clone().set("store", &proxy.url).start().await;
    let b = setup.start().await;
    let (live, queued) = (a.rpc().start("Count.").await, a.rpc().start("Count.").await);
    let mut stream = a.rpc().stream(&live).await;
    let mut updates = stream.deltas(2).await;

    // Unlike a frozen owner, this one goes on reading the upstream and trying to commit.
    proxy.partition();
    sim.open("half");
    let taken_over = b.rpc().stream(&live).await.deltas(3).await;
    assert_eq!(sim.counts().resumes, 1);
    proxy.heal();
    let is_back = async || a.rpc().try_poll(&live).await.is_ok();
    eventually("the former owner to reach the database", is_back).await;
    sim.open("end");

    // Its reader is either served or told to resume.
    loop {
        match stream.try_next().await {
            Ok(Some(update)) => updates.push(update),
            Ok(None) => break,
            Err(status) => {
                assert_eq!(status.code(), Code::Unavailable);
                stream = a.rpc().stream(token_after(&updates)).await;
            }
        }
    }
    assert_eq!(text_of(&updates), ANSWER);
    assert_eq!(updates[..taken_over.len()], taken_over);
    assert_eq!(updates, Ended::read(&b.rpc(), &live).await.updates);
    assert_eq!(a.rpc().outcome(&queued).await.1.text, ANSWER);
    assert_eq!((sim.counts().creates, sim.counts().cancels), (2, 0));
    assert_takes_runs_again(&a).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_burst_of_starts_is_taken_whole() {
    let sim = Simulator::start(held_halfway()).await.unwrap();
    let (a, b) = replicas(Setup::on(&sim).set("max-concurrent", 10)).await;
    let rpcs = [a.rpc(), b.rpc()];

    let start = |n: usize| rpcs[n % 2].start(with_request_id(&n.to_string()));
    let ids = join_all((0..1_000).map(start)).await;

    assert_eq!(HashSet::<String>::from_iter(ids).len(), 1_000);
    sim.wait_until(|sim| sim.held("half") >= 10).await.unwrap();
    assert_eq!(sim.counts().creates, 10);
}
