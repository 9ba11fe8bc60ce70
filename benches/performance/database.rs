//! What PostgreSQL itself spends, with one replica and with three.

use std::time::Duration;

use futures::{StreamExt, future::join_all, stream};
use tokio::time::interval;
use tokio_stream::wrappers::IntervalStream;

use crate::{
    Scale,
    caller::{Api, Caller},
    comparison::typical,
    figures::Figure,
    harness::Storage,
    load::Generator,
    process,
    system::{System, postgres_pid, setup},
};

/// Starts come on a schedule, so that one replica and three are offered the same.
const START_PERIOD: Duration = Duration::from_millis(4);

/// Milliseconds of the database's CPU for 1,000 events, and for a run of one word from its start to its end.
async fn costs(replicas: usize, scale: Scale) -> [f64; 2] {
    let runs = scale.of(500);
    let mut generator = Generator::new(typical(runs)).await;
    let storage = Storage::postgres().await;
    let database = postgres_pid(&storage.location).await;
    let start = |_| setup(&generator.sim, storage.clone()).start();
    let mut services = join_all((0..replicas).map(start)).await;
    let addresses = Vec::from_iter(services.iter().map(|it| it.address));
    let mut system = System::from(services.remove(0));
    system.pids = vec![database];

    let callers = Vec::from_iter(addresses.iter().map(|it| Api::Grpc.caller(*it)));
    let (starts, before) = (scale.of(1_500), process::cpu_seconds(database));
    let ticks = IntervalStream::new(interval(START_PERIOD)).take(starts);
    let ask = async |(_, caller): (_, &Caller)| caller.ask("Hello.".into(), |_| ()).await;
    (ticks.zip(stream::iter(callers.iter().cycle())))
        .for_each_concurrent(None, ask)
        .await;
    let per_start = (process::cpu_seconds(database) - before) * 1e3 / starts as f64;

    let ramp = Duration::from_millis(2 * runs as u64);
    generator.begin(Api::Grpc, &addresses, ramp).await;
    let window = generator
        .measure(&system, Duration::from_secs(scale.of(5) as u64))
        .await;
    generator.end().await;
    [1e6 / window.events_per_cpu_second, per_start]
}

pub async fn replicas(scale: Scale) {
    let mut figures = [(); 2].map(|()| [(); 2].map(|()| Figure::default()));
    for _ in 0..scale.trials {
        for (replicas, figures) in [1, 3].into_iter().zip(&mut figures) {
            let costs = costs(replicas, scale).await;
            figures
                .iter_mut()
                .zip(costs)
                .for_each(|(figure, cost)| figure.add(cost));
        }
    }
    let [one, three] = figures;
    for ((what, one), three) in ["1,000 events", "a start"].into_iter().zip(one).zip(three) {
        one.print(&format!("PostgreSQL's CPU for {what}, one replica, ms"));
        three.print(&format!("PostgreSQL's CPU for {what}, three replicas, ms"));
        (three.over(&one)).print(&format!("PostgreSQL's CPU for {what}: three / one"));
    }
}
