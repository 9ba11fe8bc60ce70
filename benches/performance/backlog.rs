//! What a long queue costs a start, and what heavy calls cost a live stream.

use std::time::{Duration, Instant};

use continuo::{
    pb::{self, input::Kind},
    simulator::{At, Reply, Script, Simulator},
};
use futures::{StreamExt, stream};
use tokio::time::sleep;

use crate::{
    Scale,
    figures::{Figure, millis},
    harness::{
        Rpc, Service, Storage,
        conversation::{With, inputs},
    },
    system::setup,
};

/// Starts runs, each with one of two labels, and returns how many it started in a second.
async fn start_rate(rpc: &Rpc, count: usize) -> f64 {
    let began = Instant::now();
    let start = async |number: usize| {
        drop(
            rpc.start("Wait.".label(["even", "odd"][number % 2], ""))
                .await,
        )
    };
    stream::iter(0..count).for_each_concurrent(64, start).await;
    count as f64 / began.elapsed().as_secs_f64()
}

/// A service on which every run but the one that asks to "Talk." keeps its slot.
async fn service(storage: Storage, slots: usize) -> (Simulator, Service) {
    let talk = Reply::words(50_000).pace(Duration::from_millis(10));
    let script = Script::new().when("Talk.", talk);
    let sim = Simulator::start(script.reply(Reply::words(2).gate("never", At::Deltas(1))));
    let sim = sim.await.unwrap();
    let setup = setup(&sim, storage)
        .set("max-concurrent", slots)
        .set("silence", "1h");
    let service = setup.set("max-queued", 1_000_000).start().await;
    (sim, service)
}

pub async fn queue(scale: Scale) {
    let (slots, batch, backlog) = (scale.of(5_000), scale.of(2_000), scale.of(100_000));
    let (_sim, service) = service(Storage::postgres().await, slots).await;
    let rpc = service.rpc();
    let mut rates = [Figure::default(), Figure::default()];
    for (more, rate) in [slots, backlog].into_iter().zip(&mut rates) {
        start_rate(&rpc, more).await;
        for _ in 0..scale.trials {
            rate.add(start_rate(&rpc, batch).await);
        }
    }
    rates[0].print(&format!(
        "Starts a second on PostgreSQL, behind {slots} live runs"
    ));
    (rates[1].over(&rates[0])).print(&format!(
        "Those starts: with {backlog} more queued / without"
    ));
}

pub async fn pauses(scale: Scale) {
    let (_sim, service) = service(Storage::sled(), 1).await;
    let (rpc, runs) = (service.rpc(), scale.of(80_000));
    let talking = rpc.start("Talk.").await;
    start_rate(&rpc, runs).await;
    let list = pb::ListRunsRequest {
        labels: [
            ("even".into(), String::new()),
            ("odd".into(), String::new()),
        ]
        .into(),
        ..Default::default()
    };
    let parts = vec![r#"{"type":"input_text","text":""}"#; scale.of(800_000)].join(",");
    let large = inputs(
        "",
        [Kind::ItemJson(format!(
            r#"{{"role":"user","content":[{parts}]}}"#
        ))],
    );

    let [mut idle, mut listing, mut parsing] = [(); 3].map(|()| Figure::default());
    for _ in 0..scale.trials {
        idle.add(longest_gap(&service, &talking, sleep(Duration::from_millis(500))).await);
        listing.add(longest_gap(&service, &talking, rpc.clone().list_runs(list.clone())).await);
        parsing.add(longest_gap(&service, &talking, rpc.start(large.clone())).await);
    }
    idle.print("Longest gap in a stream of 100 words a second, ms");
    (listing.over(&idle)).print(&format!(
        "That gap: while ListRuns finds none of {runs} runs / idle"
    ));
    (parsing.over(&idle)).print(&format!(
        "That gap: while {} bytes of JSON are started / idle",
        parts.len()
    ));
}

/// The longest wait for an update of `run`, in milliseconds, up to the first one after `work`.
async fn longest_gap(service: &Service, run: &str, work: impl Future) -> f64 {
    let rpc = service.rpc();
    let mut updates = rpc.stream(&rpc.poll(run).await.resume_token).await;
    updates.deltas(1).await;
    let (mut last, mut longest) = (Instant::now(), Duration::ZERO);
    let mut next = async || {
        updates.deltas(1).await;
        longest = longest.max(std::mem::replace(&mut last, Instant::now()).elapsed());
    };
    tokio::select! {
        _ = work => {}
        () = async { loop { next().await } } => {}
    }
    next().await;
    millis(longest)
}
