//! Hundreds of random histories, each judged by the checker.

use std::{collections::BTreeMap, env, ops::Range, sync::Arc, thread};

use futures::{StreamExt, future::join_all, stream};
use rand::{RngExt, SeedableRng, rngs::SmallRng};
use tokio::{
    runtime,
    task::spawn_blocking,
    time::{Instant, sleep},
};

use super::{
    cluster::{Cluster, LEASE, UPSTREAMS, WITH_FALLBACK},
    process::StoreFaults,
};
use crate::{
    checker,
    clients::{self, Clients},
    history::{Generation, History, Run},
};

const AUDIT: &str = "the audit begins";

/// One history, and the trace of all that happened in it.
fn simulate(seed: u64) -> (History, Vec<String>) {
    let mut builder = runtime::Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let random = &mut SmallRng::seed_from_u64(!seed);
        let (replicas, slots) = (random.random_range(1..4), random.random_range(1..5));
        let cluster = Cluster::start(seed, replicas, slots).await;
        draw_troubles(&cluster);

        let rpcs = (0..replicas).map(|index| cluster.rpc(index));
        let mut clients = Clients::new(rpcs.collect(), 0.2);
        if random.random_bool(0.5) {
            clients.agent = WITH_FALLBACK.into();
        }
        let callers = (0..4).map(|_| (cluster.world.millis(0..1_500), random.random()));
        let callers = join_all(callers.map(async |(delay, name)| {
            sleep(delay).await;
            clients.see_through(name).await
        }));
        let (runs, ()) = tokio::join!(callers, strike(&cluster));

        let history = audit(&cluster, runs).await;
        (history, cluster.world.trace())
    })
}

/// Each history has its own mix of troubles, so that some have one kind alone.
fn draw_troubles(cluster: &Cluster) {
    let sometimes = |share| f64::from(cluster.world.chance(0.5)) * share;
    *cluster.store_faults.lock() = StoreFaults {
        lost_requests: sometimes(0.05),
        // A folder knows what it has written.
        lost_answers: sometimes(if cluster.is_lone() { 0.0 } else { 0.05 }),
        slow: sometimes(0.03),
        ..StoreFaults::default()
    };
    *cluster.slow_reads.lock() = sometimes(0.1);
    let mut model = cluster.model.lock();
    model.refusals = sometimes(0.15);
    model.stream_faults = sometimes(0.08);
    model.replay_faults = sometimes(0.3);
    let local = UPSTREAMS.into_iter().filter(|_| cluster.world.chance(0.4));
    model.local = local.map(|upstream| (upstream, 2)).collect();
}

/// A few faults, while the runs are live.
async fn strike(cluster: &Cluster) {
    let world = &cluster.world;
    let count = world.random().random_range(2..8);
    for _ in 0..count {
        world.pause(0..900).await;
        let victim = &cluster.replicas[world.random().random_range(0..cluster.replicas.len())];
        let fault = world.random().random_range(0..9);
        match fault {
            0..3 => victim.kill(),
            3 => victim.drain(),
            4 => cluster.model.lock().cuts += 1,
            5 | 6 => {
                if let Some(process) = victim.process() {
                    process.note("freezes");
                    process.freeze(LEASE / 2 + world.millis(0..3_000));
                }
            }
            7 => {
                let upstream = UPSTREAMS[usize::from(world.chance(0.3))];
                world.note(format_args!("{upstream} restarts"));
                cluster.model.lock().cuts += 1;
                cluster.model.lock().down.insert(upstream);
                world.pause(0..3_000).await;
                cluster.model.lock().down.clear();
            }
            _ => {
                world.note("the store is out of reach");
                let before = std::mem::replace(&mut cluster.store_faults.lock().lost_requests, 1.0);
                world.pause(0..3_000).await;
                cluster.store_faults.lock().lost_requests = before;
            }
        }
    }
}

/// Ends the troubles, kills every replica, and completes the history with what is left.
async fn audit(cluster: &Arc<Cluster>, mut runs: Vec<Run>) -> History {
    cluster.world.note(AUDIT);
    *cluster.store_faults.lock() = StoreFaults::default();
    *cluster.slow_reads.lock() = 0.0;
    cluster.model.lock().refusals = 0.0;
    cluster.replicas.iter().for_each(|replica| replica.kill());
    cluster.until_all_serve().await;
    // Cancels may be left over.
    sleep(LEASE * 2).await;
    cluster.until_all_serve().await;

    let calls_before = cluster.model.lock().calls.len();
    for run in &mut runs {
        clients::audit(&cluster.rpc(0), run, Instant::now() + LEASE).await;
        let model = cluster.model.lock();
        let generations = model
            .generations
            .iter()
            .filter(|it| it.order.prompt == run.name);
        let generations = generations.map(|generation| Generation {
            upstream: generation.order.upstream.into(),
            prefix: generation.order.prefix.clone(),
            status: generation.status(),
            output: generation.output.clone(),
        });
        run.generations = generations.collect();
        cluster.world.note(format_args!("{:?}", run.journal()));
    }
    History {
        runs,
        calls_for_readers: cluster.model.lock().calls.len() - calls_before,
        ..History::default()
    }
}

/// All of `seeds`, or what `CONTINUO_TEST_SEED` and `CONTINUO_TEST_CASES` ask for.
fn chosen(seeds: Range<u64>) -> Range<u64> {
    let number = |name| env::var(name).ok().map(|it| it.parse::<u64>().unwrap());
    match (number("CONTINUO_TEST_SEED"), number("CONTINUO_TEST_CASES")) {
        (Some(seed), cases) => seed..seed + cases.unwrap_or(1),
        (None, Some(cases)) => 0..cases,
        (None, None) => seeds,
    }
}

/// How the runs of a history ended and how many kills it had, if every guarantee held.
fn judge(seed: u64, prints_trace: bool) -> (Vec<String>, usize) {
    let (history, trace) = simulate(seed);
    if prints_trace {
        println!("{}", trace.join("\n"));
    }
    let violations = checker::check(&history);
    assert!(violations.is_empty(), "{violations:?}");
    let outcome = |run: &Run| match run.settled() {
        Some(it) if it.continuations > 0 => format!("{}, continued", run.outcome()),
        Some(it) if it.upstream == UPSTREAMS[1] => format!("{}, on a fallback", run.outcome()),
        _ => run.outcome().into(),
    };
    let faults = trace.iter().take_while(|it| !it.ends_with(AUDIT));
    let kills = faults.filter(|it| it.ends_with("is killed")).count();
    (history.runs.iter().map(outcome).collect(), kills)
}

#[tokio::test]
async fn every_guarantee_holds_in_random_histories() {
    let seeds = chosen(0..300);
    let is_replay = seeds.end == seeds.start + 1;
    let verdicts = stream::iter(seeds).map(async |seed| {
        let verdict = spawn_blocking(move || judge(seed, is_replay)).await;
        verdict.unwrap_or_else(|_| panic!("replay it with CONTINUO_TEST_SEED={seed}"))
    });
    let cores = thread::available_parallelism().unwrap().get();
    let (verdicts, kills): (Vec<_>, Vec<_>) = verdicts.buffered(cores).unzip().await;
    let mut outcomes = BTreeMap::new();
    for outcome in verdicts.concat() {
        *outcomes.entry(outcome).or_insert(0) += 1;
    }
    println!("{} kills: {outcomes:?}", kills.iter().sum::<usize>());
    let runs: usize = outcomes.values().sum();
    let is_common = |(outcome, share): (&str, usize)| outcomes[outcome] * share > runs;
    let common = [
        ("COMPLETED", 4),
        ("COMPLETED, continued", 50),
        ("COMPLETED, on a fallback", 100),
    ];
    let is_telling = runs < 1000 || common.into_iter().all(is_common) && outcomes.len() >= 12;
    assert!(is_telling, "the histories are too much alike");
}

#[test]
fn a_seed_gives_the_same_history_every_time() {
    for seed in chosen(0..20) {
        assert!(simulate(seed).1 == simulate(seed).1, "seed {seed}");
    }
    assert!(simulate(0).1 != simulate(1).1);
}
