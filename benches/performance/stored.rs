//! What a store costs as it fills: replays, lookups, start-up and disk.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use continuo::{
    pb::{self, stream_run_request::Target},
    simulator::{Reply, Script, Simulator},
};
use futures::{StreamExt, stream};
use rand::seq::IndexedRandom;
use tokio::time::sleep;

use crate::{
    Scale,
    caller::Api,
    comparison::typical,
    figures::{Figure, mebibytes, millis, quantile},
    harness::{Rpc, Service, Storage},
    load::{Generator, Load},
    process,
    system::setup,
};

/// The median time of a call, in milliseconds.
pub async fn time(calls: usize, mut call: impl AsyncFnMut()) -> f64 {
    let mut times = Vec::new();
    for _ in 0..calls {
        let began = Instant::now();
        call().await;
        times.push(millis(began.elapsed()));
    }
    quantile(times, 0.5)
}

/// Reads a run to its end, and returns its length and a token from just before that.
async fn read(rpc: &Rpc, id: &str) -> (u64, String) {
    let target = Some(Target::RunId(id.to_owned()));
    let stream = rpc
        .clone()
        .stream_run(pb::StreamRunRequest { target })
        .await;
    let mut messages = stream.unwrap().into_inner();
    let (mut count, mut token) = (0, String::new());
    while let Some(message) = messages.message().await.unwrap() {
        for update in message.updates {
            count += 1;
            assert_eq!(update.sequence, count);
            if !update.text().is_empty() {
                token = update.resume_token;
            }
        }
    }
    (count, token)
}

pub async fn replay(scale: Scale) {
    let sizes = [scale.of(1_000), scale.of(1_000_000)];
    let script = Script::new().when("short", Reply::words(sizes[0]));
    let sim = Simulator::start(script.reply(Reply::words(sizes[1])))
        .await
        .unwrap();
    let service = setup(&sim, Storage::sled()).start().await;
    let rpc = service.rpc();
    let (short, long) = (rpc.start("short").await, rpc.start("long").await);
    let ends = [read(&rpc, &short).await.1, read(&rpc, &long).await.1];

    let mut rate = Figure::default();
    let mut resumes = [Figure::default(), Figure::default()];
    for _ in 0..scale.trials {
        let before = process::cpu_seconds(service.pid());
        let (count, _) = read(&rpc, &long).await;
        rate.add(count as f64 / (process::cpu_seconds(service.pid()) - before));
        for (token, figure) in ends.iter().zip(&mut resumes) {
            let resume = async || drop(rpc.stream(token).await.rest().await);
            figure.add(time(scale.of(300), resume).await);
        }
    }
    rate.print("Replay: updates per CPU-second");
    resumes[0].print(&format!("Resume near the end of {} updates, ms", sizes[0]));
    (resumes[1].over(&resumes[0]))
        .print(&format!("That resume: {} updates / {}", sizes[1], sizes[0]));
}

/// A service with `count` settled runs, and their ids.
pub async fn filled(sim: &Simulator, count: usize) -> (Service, Vec<String>) {
    let service = setup(sim, Storage::sled()).start().await;
    let rpc = service.rpc();
    let run = async |number: usize| {
        let request = pb::StartRunRequest {
            request_id: uuid::Uuid::new_v4().to_string(),
            wait: Duration::from_secs(50).try_into().ok(),
            ..format!("Write answer number {number}.").into()
        };
        let run = rpc.try_start(request).await.unwrap().run.unwrap();
        assert_eq!(run.state(), pb::RunState::Completed);
        sim.forget(&run.upstream_response_id);
        run.id
    };
    let ids = stream::iter(0..count)
        .map(run)
        .buffer_unordered(128)
        .collect()
        .await;
    (service, ids)
}

pub async fn growth(scale: Scale) {
    let sim = Simulator::start(Reply::words(100)).await.unwrap();
    let counts = [scale.of(10_000), scale.of(100_000)];
    let mut stores = [filled(&sim, counts[0]).await, filled(&sim, counts[1]).await];
    let disk = process::disk(Path::new(&stores[1].0.storage().location));
    let share = disk as f64 / (bytes_of_one_response(&sim).await * counts[1]) as f64;

    let mut figures = [(); 2].map(|()| [(); 4].map(|()| Figure::default()));
    for _ in 0..scale.trials {
        for ((service, ids), [start, poll, list, launch]) in stores.iter_mut().zip(&mut figures) {
            service.stop().await;
            launch.add(time(1, async || service.launch().await).await);
            let (rpc, calls) = (service.rpc(), scale.of(200));
            let any = || ids.choose(&mut rand::rng()).unwrap();
            poll.add(time(calls, async || drop(rpc.poll(any()).await)).await);
            let page = async || {
                let request = pb::ListRunsRequest {
                    page_token: any().clone(),
                    ..Default::default()
                };
                rpc.clone().list_runs(request).await.unwrap();
            };
            list.add(time(calls, page).await);
            start.add(time(calls, async || drop(rpc.start("One more.").await)).await);
        }
    }
    let [small, large] = figures;
    let names = ["StartRun", "PollRun", "A ListRuns page", "Start-up"];
    for ((name, small), large) in names.into_iter().zip(small).zip(large) {
        small.print(&format!("{name} with {} stored runs, ms", counts[0]));
        (large.over(&small)).print(&format!(
            "{name}: {} stored runs / {}",
            counts[1], counts[0]
        ));
    }
    let name = format!("Disk after {} runs of 100 words", counts[1]);
    Figure::from_iter([mebibytes(disk)]).print(&format!("{name}, MiB"));
    Figure::from_iter([share]).print(&format!("{name} / the upstream's bytes"));
}

async fn bytes_of_one_response(sim: &Simulator) -> usize {
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let request = client.post(format!("{}/responses", sim.base_url()));
    let body = r#"{"input": "Write an answer.", "background": true, "stream": true}"#;
    let response = request.body(body).send().await.unwrap();
    response.bytes().await.unwrap().len()
}

/// Runs come and expire at a steady rate, and the store is looked at in five even steps.
pub async fn expiry(scale: Scale) {
    let load = Load {
        words: 100,
        ..typical(scale.of(600))
    };
    let mut generator = Generator::new(load).await;
    let storage = Storage::sled();
    let setup = setup(&generator.sim, storage.clone()).set("retention", "5s");
    let service = setup.start().await;
    generator
        .begin(Api::Grpc, &[service.address], Duration::from_secs(1))
        .await;
    let step = scale.of(24) as u64;
    for seconds in (1..=scale.of(5) as u64).map(|steps| steps * step) {
        sleep(Duration::from_secs(step)).await;
        let disk = process::disk(Path::new(&storage.location));
        let memory = process::memory(service.pid(), "VmRSS");
        let name = format!("Steady expiry, after {seconds} s");
        Figure::from_iter([mebibytes(disk)]).print(&format!("{name}: disk, MiB"));
        Figure::from_iter([mebibytes(memory)]).print(&format!("{name}: memory, MiB"));
    }
    generator.end().await;
}
