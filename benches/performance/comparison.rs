//! The systems side by side, under one load.

use std::{path::Path, time::Duration};

use crate::{
    Scale,
    caller::Api,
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

/// How many runs LiteLLM keeps up with on one core.
const LITELLM_RUNS: usize = 20;

/// Each system's windows. The systems take turns, so that a busy moment does not fall on one.
struct Trials(Vec<(Kind, Vec<Window>)>);

impl Trials {
    async fn of(api: Api, kinds: &[Kind], runs: usize, seconds: usize, scale: Scale) -> Self {
        let mut trials = Vec::from_iter(kinds.iter().map(|kind| (*kind, Vec::new())));
        for _ in 0..scale.trials {
            for (kind, windows) in &mut trials {
                let (runs, ramp) = match kind {
                    Kind::LiteLlm => (LITELLM_RUNS, Duration::from_secs(2)),
                    _ => (runs, Duration::from_millis(2 * runs as u64)),
                };
                let mut generator = Generator::new(typical(runs)).await;
                let system = System::start(*kind, &generator.sim).await;
                api.caller(system.address)
                    .ask("Warm up.".into(), |_| ())
                    .await;
                generator.begin(api, &[system.address], ramp).await;
                let length = Duration::from_secs(scale.of(seconds) as u64);
                windows.push(generator.measure(&system, length).await);
                generator.end().await;
            }
        }
        Self(trials)
    }

    fn figure(&self, kind: Kind, of: fn(&Window) -> f64) -> Figure {
        let own = self.0.iter().filter(|(it, _)| *it == kind);
        own.flat_map(|(_, windows)| windows).map(of).collect()
    }

    fn events(&self, kind: Kind) -> Figure {
        self.figure(kind, |window| window.events_per_cpu_second)
    }

    /// Each system's figures, and those of the first beside each other's.
    fn print(&self, api: Api) {
        let first = self.0[0].0;
        for &(kind, _) in &self.0 {
            let name = format!("{}, {}", api.name(), kind.name());
            self.events(kind)
                .print(&format!("{name}: events per CPU-second"));
            (self.figure(kind, |window| window.p99)).print(&format!("{name}: p99 latency, ms"));
            (self.figure(kind, |window| window.share_delivered))
                .print(&format!("{name}: delivered / offered"));
            if kind != first {
                let ratio = self.events(first).over(&self.events(kind));
                ratio.print(&format!("{name}: {} as a multiple", first.name()));
            }
        }
    }
}

const OVER_GRPC: [Kind; 4] = [Kind::Sled, Kind::Relay, Kind::Redis, Kind::Postgres];

pub async fn over_grpc(scale: Scale, with_peers: bool) {
    let trials = Trials::of(Api::Grpc, &OVER_GRPC, scale.of(1_000), 5, scale).await;
    trials.print(Api::Grpc);
    if with_peers {
        for peer in peers::measure(scale).await {
            let (peer, theirs, lag) = (peer.title, peer.events_per_cpu_second, peer.lag);
            theirs.print(&format!("{peer}: events per CPU-second"));
            lag.print(&format!("{peer}: mean lag, ms"));
            let ratio = trials.events(Kind::Sled).over(&theirs);
            ratio.print(&format!("{peer}: {} as a multiple", Kind::Sled.name()));
        }
    }
}

/// Half as many runs, since here each reader has a connection that the load has to read.
pub async fn over_http(scale: Scale) {
    let kinds = scale.with_litellm(&[Kind::Sled, Kind::SseRelay]);
    (Trials::of(Api::Http, &kinds, scale.of(500), 5, scale).await).print(Api::Http);
}

pub async fn latency(scale: Scale, plot: &Path) {
    let mut lines = OVER_GRPC.map(|kind| (kind.name(), Vec::new()));
    for runs in [100, 400, 700, 1_000].map(|runs| scale.of(runs)) {
        let trials = Trials::of(Api::Grpc, &OVER_GRPC, runs, 2, scale).await;
        for ((name, line), kind) in lines.iter_mut().zip(OVER_GRPC) {
            let p99 = trials.figure(kind, |window| window.p99);
            p99.print(&format!("p99 latency with {runs} runs, {name}, ms"));
            line.push((runs as f64, p99.median()));
        }
    }
    plot::latency(plot, &lines);
}
