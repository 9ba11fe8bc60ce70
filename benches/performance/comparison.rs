//! The systems side by side, under one load.

use std::{path::Path, time::Duration};

use crate::{
    Scale,
    figures::Figure,
    load::{Generator, Load, Window},
    peers, plot,
    system::{Kind, System},
};

/// Fifty events a second, for ten seconds.
pub fn typical(runs: usize) -> Load {
    let (words, pace) = (500, Duration::from_millis(20));
    Load { runs, words, pace }
}

/// Each system's windows. The systems take turns, so that a busy moment does not fall on one.
async fn trials(scale: Scale, runs: usize, seconds: u64) -> [Vec<Window>; 4] {
    let mut windows = Kind::ALL.map(|_| Vec::new());
    for _ in 0..scale.trials {
        for (kind, windows) in Kind::ALL.into_iter().zip(&mut windows) {
            let mut generator = Generator::new(typical(runs)).await;
            let system = System::start(kind, &generator.sim).await;
            let ramp = Duration::from_millis(2 * runs as u64);
            generator.begin(system.address, ramp).await;
            let length = Duration::from_secs(scale.of(seconds as usize) as u64);
            windows.push(generator.measure(&system, length).await);
            generator.end().await;
        }
    }
    windows
}

pub async fn throughput(scale: Scale, with_peers: bool) {
    let runs = scale.of(1_000);
    let windows = trials(scale, runs, 5).await;
    let figure = |kind: Kind, of: fn(&Window) -> f64| -> Figure {
        windows[kind as usize].iter().map(of).collect()
    };
    let events = |kind| figure(kind, |window| window.events_per_cpu_second);
    for kind in Kind::ALL {
        let name = format!("{runs} runs, {}", kind.name());
        events(kind).print(&format!("{name}: events per CPU-second"));
        figure(kind, |window| window.p99).print(&format!("{name}: p99 latency, ms"));
        figure(kind, |window| window.share_delivered)
            .print(&format!("{name}: delivered / offered"));
    }
    for (kind, base) in [
        (Kind::Sled, Kind::Relay),
        (Kind::Sled, Kind::Redis),
        (Kind::Postgres, Kind::Sled),
    ] {
        let name = format!("Events per CPU-second: {} / {}", kind.name(), base.name());
        events(kind).over(&events(base)).print(&name);
    }
    if with_peers {
        for peer in peers::measure(scale).await {
            let (peer, theirs, lag) = (peer.title, peer.events_per_cpu_second, peer.lag);
            theirs.print(&format!("{peer}: events per CPU-second"));
            lag.print(&format!("{peer}: mean lag, ms"));
            let name = format!("Events per CPU-second: {} / {peer}", Kind::Sled.name());
            events(Kind::Sled).over(&theirs).print(&name);
        }
    }
}

pub async fn latency(scale: Scale, plot: &Path) {
    let mut lines = Kind::ALL.map(|kind| (kind.name(), Vec::new()));
    for runs in [100, 400, 700, 1_000].map(|runs| scale.of(runs)) {
        for ((name, line), windows) in lines.iter_mut().zip(trials(scale, runs, 2).await) {
            let p99: Figure = windows.iter().map(|window| window.p99).collect();
            p99.print(&format!("p99 latency with {runs} runs, {name}, ms"));
            line.push((runs as f64, p99.median()));
        }
    }
    plot::latency(plot, &lines);
}
