//! Continuo beside what a user would pick instead, all on loopback. `benches/run` starts it, and
//! `docs/reference/performance.md` explains it.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

#[path = "../../tests/harness/mod.rs"]
mod harness;

mod backlog;
mod caller;
mod comparison;
mod console;
mod crowd;
mod database;
mod figures;
mod first_token;
mod litellm;
mod load;
mod peers;
mod plot;
mod process;
mod redis;
mod relay;
mod sse_relay;
mod stored;
mod system;

use std::path::PathBuf;

use clap::{Parser, ValueEnum};
use tokio::runtime::{Builder, Runtime};

use crate::system::Kind;

/// The relays have the allocator that the service has.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
struct Options {
    /// The parts to run [default: all]
    parts: Vec<Part>,
    /// A small load, once, and no peers: it shows only that the benchmark works
    #[arg(long)]
    quick: bool,
    /// How often to measure each figure
    #[arg(long, default_value_t = 5)]
    trials: usize,
    /// Where the part `latency` puts its plot
    #[arg(long, default_value = concat!(env!("CARGO_TARGET_TMPDIR"), "/latency.svg"))]
    plot: PathBuf,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Relays,
    Peers,
    Http,
    FirstToken,
    FarAway,
    Database,
    Console,
    Latency,
    Many,
    Replay,
    Readers,
    Growth,
    Expiry,
    Queue,
    Pauses,
}

/// How much of each load to apply.
#[derive(Clone, Copy)]
struct Scale {
    divisor: usize,
    trials: usize,
}

impl Scale {
    fn of(self, full: usize) -> usize {
        full.div_ceil(self.divisor)
    }

    /// `kinds` and LiteLLM, unless this is the quick run, which has no peers.
    fn with_litellm(self, kinds: &[Kind]) -> Vec<Kind> {
        let litellm = (self.divisor == 1).then_some(Kind::LiteLlm);
        kinds.iter().copied().chain(litellm).collect()
    }
}

fn main() {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    if let Ok(upstream) = std::env::var(relay::UPSTREAM) {
        return Runtime::new().unwrap().block_on(relay::serve(&upstream));
    }
    if let Ok(upstream) = std::env::var(sse_relay::UPSTREAM) {
        return Runtime::new()
            .unwrap()
            .block_on(sse_relay::serve(&upstream));
    }
    // The load has one thread, so that it cannot take both cores from the system under test.
    let runtime = Builder::new_current_thread().enable_all().build();
    runtime.unwrap().block_on(measure());
}

async fn measure() {
    let options = Options::parse();
    let (divisor, trials) = match options.quick {
        true => (100, 1),
        false => (1, options.trials),
    };
    let scale = Scale { divisor, trials };
    let parts = match &options.parts[..] {
        [] => Part::value_variants(),
        chosen => chosen,
    };
    println!("| Measure | Median | Range |\n|---|---:|---:|");
    if parts.contains(&Part::Relays) || parts.contains(&Part::Peers) {
        comparison::over_grpc(scale, parts.contains(&Part::Peers) && !options.quick).await;
    }
    for part in parts {
        match part {
            Part::Relays | Part::Peers => {}
            Part::Http => comparison::over_http(scale).await,
            Part::FirstToken => first_token::under_load(scale).await,
            Part::FarAway => first_token::far_away(scale).await,
            Part::Database => database::replicas(scale).await,
            Part::Console => console::pages(scale).await,
            Part::Latency => comparison::latency(scale, &options.plot).await,
            Part::Many => crowd::many_runs(scale).await,
            Part::Readers => crowd::many_readers(scale).await,
            Part::Replay => stored::replay(scale).await,
            Part::Growth => stored::growth(scale).await,
            Part::Expiry => stored::expiry(scale).await,
            Part::Queue => backlog::queue(scale).await,
            Part::Pauses => backlog::pauses(scale).await,
        }
    }
}
