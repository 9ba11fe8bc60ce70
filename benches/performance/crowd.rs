//! Very many runs, and very many readers of one.

use std::time::Duration;

use continuo::simulator::{At, Reply, Simulator};
use futures::future::join_all;
use tokio::task::JoinSet;

use crate::{
    Scale,
    caller::Api,
    comparison::typical,
    figures::{Figure, mebibytes},
    harness::{Rpc, Storage, text_of},
    load::{Generator, Load},
    process,
    system::{Kind, System, setup},
};

pub async fn many_runs(scale: Scale) {
    let runs = scale.of(10_000);
    let (words, pace) = (500, Duration::from_millis(200));
    let window = Duration::from_secs(scale.of(8) as u64);
    let [mut memory, mut first, mut second, mut share] = [(); 4].map(|()| Figure::default());
    for _ in 0..scale.trials {
        let mut generator = Generator::new(Load { runs, words, pace }).await;
        let system = System::start(Kind::Sled, &generator.sim).await;
        let ramp = Duration::from_micros(700 * runs as u64);
        generator.begin(Api::Grpc, &[system.address], ramp).await;
        first.add(generator.measure(&system, window).await.p99);
        let last = generator.measure(&system, window).await;
        second.add(last.p99);
        share.add(last.share_delivered);
        memory.add(mebibytes(process::memory(system.pids[0], "VmHWM")));
        generator.end().await;
    }
    let name = format!("{runs} runs at 5 events a second");
    memory.print(&format!("{name}: peak memory, MiB"));
    first.print(&format!("{name}: p99 latency in the first {window:?}, ms"));
    second.print(&format!("{name}: p99 latency in the next {window:?}, ms"));
    share.print(&format!("{name}: delivered / offered"));
}

pub async fn many_readers(scale: Scale) {
    let readers = scale.of(1_000);
    let (mut one, mut many) = (Figure::default(), Figure::default());
    for _ in 0..scale.trials {
        // One reader takes so little CPU that it needs longer to be measured.
        one.add(micros_per_update(1, scale.of(500)).await);
        many.add(micros_per_update(readers, scale.of(150)).await);
    }
    one.print("One run, 1 reader: CPU per update, µs");
    many.print(&format!("One run, {readers} readers: CPU per update, µs"));
    (many.over(&one)).print(&format!("CPU per update: {readers} readers / 1"));
}

async fn micros_per_update(readers: usize, words: usize) -> f64 {
    let reply = Reply::words(words).pace(typical(1).pace);
    let sim = Simulator::start(reply.gate("go", At::Deltas(0)))
        .await
        .unwrap();
    let system = System::from(setup(&sim, Storage::sled()).start().await);
    let rpcs = [(); 4].map(|()| Rpc::new(system.address, None));
    let id = rpcs[0].start("Speak.").await;
    let streams = join_all(rpcs.iter().cycle().take(readers).map(|rpc| rpc.stream(&id))).await;

    let before = system.cpu_seconds();
    sim.open("go");
    let reading = (streams.into_iter()).map(|mut stream| async move { stream.rest().await });
    let read = JoinSet::from_iter(reading).join_all().await;
    let cpu = system.cpu_seconds() - before;

    let text = sim.responses()[0].text();
    assert!(read.iter().all(|updates| text_of(updates) == text));
    cpu * 1e6 / read.iter().map(Vec::len).sum::<usize>() as f64
}
