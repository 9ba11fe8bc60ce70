//! Two releases on one store: the binary under test, and the one that `CONTINUO_TEST_RELEASED` names.
//!
//! ```sh
//! scripts/with-released scripts/with-postgres cargo test --test service -- --ignored upgrades::
//! ```

use std::{env, io::ErrorKind, mem, time::Instant};

use continuo::{
    pb,
    simulator::{At, Dialect, Reply, Script, Simulator},
};
use rustix::process::Signal;
use tokio::{
    net::{TcpSocket, TcpStream},
    time::sleep,
};
use tonic::Code;

use crate::{
    harness::{
        Service, Setup, Storage,
        conversation::{With, delete_run, delete_session, last_request, session, turn},
        eventually, in_time, text_of,
    },
    released_history::History,
    rig::{Ended, HALFWAY, Rig, halting, token_after},
    serving::is_serving,
    tables::Tables,
};

const WAITING: &str = "waiting for the replicas of an earlier release";
const NEWER: &str = "from a newer release";

fn released(setup: &Setup) -> Setup {
    let binary = env::var_os("CONTINUO_TEST_RELEASED");
    let binary = binary.expect("run this under scripts/with-released");
    setup.clone().binary(binary)
}

async fn assert_release_refuses(setup: &Setup) {
    let mut old = released(setup).spawn().await;
    assert_eq!(old.next_line().await, None, "the release opens the store");
    assert!(!old.exit().await.success());
    assert!(old.log().contains(NEWER));
}

/// The released binary with one slot, and the setup for the new one on the same store.
async fn old_rig(storage: Storage) -> (Rig, Setup) {
    let script = Script::from(halting()).when("Quick", Reply::words(3));
    let sim = Simulator::start(script).await.unwrap();
    // A lease that a busy machine does not let run out by accident.
    let setup = Setup::on(&sim).set("lease", "5s").set("max-concurrent", 1);
    let setup = setup.storage(storage);
    let service = released(&setup).start().await;
    (Rig { sim, service }, setup)
}

/// A run that is halfway, and one that waits for its slot.
struct Unfinished {
    live: String,
    head: Vec<pb::Update>,
    queued: String,
}

impl Unfinished {
    async fn start(rig: &Rig) -> Self {
        let (live, head) = rig.start_halfway("Hello").await;
        let queued = rig.start("Hello").await;
        Self { live, head, queued }
    }

    async fn assert_finished_by(self, rig: &Rig) {
        rig.sim.open(HALFWAY);
        rig.resumes_whole(&self.live, &self.head).await;
        rig.whole(&self.queued).await;
    }
}

/// Waits for something that has to happen before a starting service listens.
async fn before_listening(service: &mut Service, event: impl Future<Output = ()>) {
    tokio::select! {
        line = service.next_line() => panic!("the service did not wait: {line:?}"),
        () = event => {}
    }
}

/// Starts the new binary, which has to wait for a released replica.
async fn spawn_waiting(setup: &Setup) -> Service {
    let new = setup.clone().spawn().await;
    let has_spoken = async || new.log().contains(WAITING) || is_listening(&new).await;
    eventually("the service to wait or to listen", has_spoken).await;
    assert!(new.log().contains(WAITING), "the service did not wait");
    assert!(!is_listening(&new).await);
    new
}

async fn is_listening(service: &Service) -> bool {
    match TcpStream::connect(service.address).await {
        Ok(_) => true,
        Err(error) if error.kind() == ErrorKind::ConnectionRefused => false,
        Err(error) => panic!("{error}"),
    }
}

/// Kills the first two starts on copies of the released history, at moments spread over a start.
async fn assert_survives_kills(copy: impl AsyncFn() -> Storage) {
    const ROUNDS: u32 = 8;
    let history = History::replayable().await;
    let setup = history.setup(copy().await);
    let began = Instant::now();
    setup.start().await.kill().await;
    let whole_start = began.elapsed();

    for round in 0..ROUNDS {
        let history = History::replayable().await;
        let mut service = history.setup(copy().await).spawn().await;
        for _ in 0..2 {
            let delay = whole_start.mul_f64(f64::from(round) + rand::random::<f64>()) / ROUNDS;
            println!("a kill after {delay:?} of {whole_start:?}");
            sleep(delay).await;
            service.kill().await;
            service.spawn();
        }
        service.until_listening().await;
        let mut service = history.assert_whole(service).await;
        service.kill().await;
        assert_release_refuses(&service.setup).await;
    }
}

#[tokio::test]
#[ignore = "needs the released binary"]
async fn a_released_session_keeps_its_agent_and_its_upstream() {
    let hosted = Simulator::start(Reply::words(3)).await.unwrap();
    let local = Simulator::start(Reply::words(3)).await.unwrap();
    let setup = Setup::new().storage(Storage::sled()).config(&format!(
        r#"upstreams.default.base_url = "{}"
        upstreams.local.base_url = "{}"
        agents.diary = {{ upstream = "local", model = "small", instructions = "Tell nobody." }}"#,
        hosted.base_url(),
        local.base_url(),
    ));
    let mut old = released(&setup).start().await;
    old.rpc().run(turn("s", "Dear diary").agent("diary")).await;
    old.stop().await;

    let (run, _) = setup.start().await.rpc().run(turn("s", "And?")).await;
    assert_eq!((&*run.agent, &*run.model), ("diary", "small"));
    assert_eq!(last_request(&local)["instructions"], "Tell nobody.");
    assert_eq!((local.counts().creates, hosted.counts().calls), (2, 0));
}

#[tokio::test]
#[ignore = "needs the released binary"]
async fn a_folder_is_raised_and_then_refused_by_the_release() {
    let (mut rig, setup) = old_rig(Storage::sled()).await;
    let unfinished = Unfinished::start(&rig).await;
    rig.service.kill().await;

    // The format has to be on disk by the time that the service listens.
    rig.service = setup.clone().start().await;
    rig.service.kill().await;
    assert_release_refuses(&setup).await;
    assert!(released(&setup).refusal().await.contains("it has format 3"));

    rig.service.launch().await;
    unfinished.assert_finished_by(&rig).await;
    assert_eq!(rig.creates(), 2);
}

#[tokio::test]
#[ignore = "needs the released binary"]
async fn a_folder_survives_kills_during_its_first_start() {
    assert_survives_kills(async || History::folder()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL and the released binary"]
async fn tables_survive_kills_during_their_first_start() {
    assert_survives_kills(History::tables).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn tables_survive_a_kill_in_the_middle_of_the_migration() {
    let (history, storage) = (History::replayable().await, History::tables().await);
    let mut tables = Tables::of(&storage).await;
    // This lets reads and writes through, and holds the migration where it renames the table.
    let lock = "BEGIN; LOCK entries IN ACCESS SHARE MODE";
    tables.execute(lock).await;
    let mut new = history.setup(storage).spawn().await;
    before_listening(&mut new, tables.until_blocked("entries", 1)).await;
    new.kill().await;
    tables.execute("COMMIT").await;

    new.launch().await;
    history.assert_whole(new).await;
    assert_eq!(tables.format().await, 2);
}

#[tokio::test]
#[ignore = "needs PostgreSQL and the released binary"]
async fn a_new_replica_waits_ready_and_closed_while_an_old_one_works() {
    let (old, setup) = old_rig(Storage::postgres().await).await;
    let mut tables = Tables::of(&old.service.storage()).await;
    // Bound and not listening, which keeps other tests off the port.
    let reservation = TcpSocket::new_v4().unwrap();
    reservation.set_reuseaddr(true).unwrap();
    reservation.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let health = reservation.local_addr().unwrap();
    let mut new = spawn_waiting(&setup.set("health-listen", health)).await;

    eventually("readiness", async || is_serving(health, "").await).await;
    old.run_whole(turn("chat", "Quick")).await;
    // More than a lease.
    before_listening(&mut new, tables.until_renewals(6)).await;
    for name in ["", "continuo.v1.RunService", "liveness"] {
        assert!(is_serving(health, name).await, "{name}");
    }
    assert!(!is_listening(&new).await);

    new.stop().await;
    assert_eq!(new.next_line().await, None);
    assert_eq!(tables.format().await, 1);
    old.run_whole(turn("chat", "Quick")).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL and the released binary"]
async fn an_export_is_refused_while_an_old_replica_runs() {
    let (old, setup) = old_rig(Storage::postgres().await).await;
    let export = setup.command(&["export", "backup"]).output();
    let export = in_time("the export", export).await.unwrap();

    let said = String::from_utf8(export.stderr).unwrap();
    assert!(
        !export.status.success() && said.contains("replica"),
        "{said}"
    );
    assert!(!setup.path("backup").exists());
    assert_eq!(Tables::of(&old.service.storage()).await.format().await, 1);
    old.run_whole("Quick").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL and the released binary"]
async fn a_rolling_upgrade_loses_nothing_that_a_drain_would_keep() {
    let sim = Simulator::start(halting()).await.unwrap();
    let local = Script::from(Reply::words(20).gate("local", At::Deltas(10)));
    let local = Simulator::start(local.dialect(Dialect::LlamaCpp)).await;
    let local = local.unwrap();
    let config = format!(
        "default_upstream = 'hosted'\n\
         [upstreams.hosted]\nbase_url = '{}'\nmax_concurrent = 1\n\
         [upstreams.local]\nbase_url = '{}'\n\
         [agents.local]\nupstream = 'local'\n",
        sim.base_url(),
        local.base_url()
    );
    let storage = Storage::postgres().await;
    let setup = Setup::new().config(&config).storage(storage.clone());
    let setup = setup.set("lease", "5s").set("drain-grace", "1h");
    let service = released(&setup).start().await;
    let mut idle = released(&setup).start().await;
    let mut rig = Rig { sim, service };
    let mut tables = Tables::of(&storage).await;
    let unfinished = Unfinished::start(&rig).await;
    let (foreground, head) = rig.start_halfway("Hello".agent("local")).await;
    let mut reader = rig.rpc().stream(token_after(&head)).await;

    // One new replica is killed as it waits, and two are left to race for the migration.
    spawn_waiting(&setup).await.kill().await;
    let mut first = spawn_waiting(&setup).await;
    idle.stop().await;
    let mut second = spawn_waiting(&setup).await;
    rig.service.signal(Signal::TERM);
    let is_draining = async || !is_serving(rig.service.address, "").await;
    eventually("the drain", is_draining).await;
    before_listening(&mut first, tables.until_renewals(2)).await;
    assert_eq!(tables.format().await, 1);

    local.open("local");
    let updates = [head, reader.rest().await].concat();
    assert_eq!(text_of(&updates), local.responses()[0].text());
    assert!(rig.service.exit().await.success());
    first.until_listening().await;
    second.until_listening().await;
    assert_eq!(tables.format().await, 2);

    let ended = Ended::read(&second.rpc(), &foreground).await;
    assert_eq!(ended.run.state(), pb::RunState::Completed);
    assert_eq!(ended.updates, updates);
    rig.service = first;
    unfinished.assert_finished_by(&rig).await;
    assert_eq!((rig.creates(), rig.sim.counts().cancels), (2, 0));
    assert_eq!(local.counts().creates, 1);
    assert_release_refuses(&setup).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL and the released binary"]
async fn a_dead_old_replica_is_waited_for_until_its_lease_ends() {
    let (mut rig, setup) = old_rig(Storage::postgres().await).await;
    let unfinished = Unfinished::start(&rig).await;
    let new = spawn_waiting(&setup).await;
    rig.service.kill().await;

    rig.service = new;
    rig.service.until_listening().await;
    assert_eq!(Tables::of(&rig.service.storage()).await.format().await, 2);
    unfinished.assert_finished_by(&rig).await;
    assert_eq!(rig.creates(), 2);
}

#[tokio::test]
#[ignore = "needs PostgreSQL and the released binary"]
async fn an_old_replica_that_thaws_after_the_migration_neither_reads_nor_writes() {
    let (mut rig, setup) = old_rig(Storage::postgres().await).await;
    let mut tables = Tables::of(&rig.service.storage()).await;
    let settled = rig.run_whole(turn("chat", "Quick")).await;
    let unfinished = Unfinished::start(&rig).await;
    rig.service.signal(Signal::STOP);

    // With the new replica stopped again, any change is the old one's. It finds runs to claim.
    let mut new = setup.start().await;
    assert_eq!(tables.format().await, 2);
    new.stop().await;
    let before = tables.contents().await;
    rig.sim.open(HALFWAY);
    rig.service.signal(Signal::CONT);

    let old = rig.rpc();
    let refusals = [
        ("start", old.try_start("Quick").await.err()),
        ("turn", old.try_start(turn("chat", "Quick")).await.err()),
        ("poll", old.try_poll(&settled.run.id).await.err()),
        ("live poll", old.try_poll(&unfinished.live).await.err()),
        ("stream", old.try_stream(&settled.run.id).await.err()),
        (
            "resume",
            old.try_stream(token_after(&unfinished.head)).await.err(),
        ),
        ("cancel", old.try_cancel(&unfinished.live).await.err()),
        ("delete", delete_run(&old, &settled.run.id).await.err()),
        ("delete session", delete_session(&old, "chat").await.err()),
    ];
    for (call, refusal) in refusals {
        let code = refusal.map(|status| status.code());
        assert_eq!(code, Some(Code::Unavailable), "{call}");
    }
    let is_unready = async || !is_serving(rig.service.address, "").await;
    eventually("unreadiness", is_unready).await;
    assert_eq!(tables.contents().await, before);
    let counts = rig.sim.counts();
    assert_eq!((counts.creates, counts.cancels, counts.deletes), (2, 0, 0));

    // The old replica runs on, and holds up nobody.
    new.launch().await;
    let _old = mem::replace(&mut rig.service, new);
    unfinished.assert_finished_by(&rig).await;
    assert_eq!(rig.ended(&settled.run.id).await.updates, settled.updates);
    assert_eq!(session(&rig.rpc(), "chat").await.unwrap().item_count, 2);
    assert_eq!(rig.creates(), 3);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_running_replica_exits_when_the_tables_get_a_newer_format() {
    let sim = Simulator::start(Script::new()).await.unwrap();
    let storage = Storage::postgres().await;
    let mut service = Setup::on(&sim).storage(storage.clone()).start().await;

    let migration = "
        SET continuo.format = 2;
        INSERT INTO continuo_migrations (version, description, success, checksum, execution_time)
        SELECT max(version) + 1, 'a later format', true, '', 0 FROM continuo_migrations";
    Tables::of(&storage).await.execute(migration).await;

    assert_eq!(service.exit().await.code(), Some(1));
    assert!(service.log().contains(NEWER));
}
