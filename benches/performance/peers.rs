//! Other products that make streams resumable. `benches/peers` sets them up and loads them.

use std::process::Stdio;

use continuo::simulator::{Reply, Simulator};
use serde::Deserialize;
use tokio::process::Command;

use crate::{Scale, comparison::typical, figures::Figure};

#[derive(Deserialize)]
struct Report {
    version: String,
    runs: usize,
    events: f64,
    cpu_seconds: f64,
    lag_seconds: f64,
    held: bool,
}

#[derive(Default)]
pub struct Peer {
    pub title: String,
    pub events_per_cpu_second: Figure,
    /// How far its readers were behind on average, in milliseconds.
    pub lag: Figure,
}

pub async fn measure(scale: Scale) -> Vec<Peer> {
    let load = typical(0);
    let mut peers = Vec::new();
    for name in run(&["--list"]).await.lines() {
        let mut peer = Peer::default();
        for _ in 0..scale.trials {
            let reply = Reply::words(load.words).pace(load.pace);
            let sim = Simulator::start(reply).await.unwrap();
            let report = run(&[name, "--upstream", &sim.base_url(), "--seconds", "5"]).await;
            let report: Report = serde_json::from_str(&report).unwrap();
            if !report.held {
                eprintln!("{name} fell behind its load of {} runs", report.runs);
            }
            peer.title = format!("{name} {} at {} runs", report.version, report.runs);
            (peer.events_per_cpu_second).add(report.events / report.cpu_seconds);
            peer.lag.add(report.lag_seconds * 1e3);
        }
        peers.push(peer);
    }
    peers
}

async fn run(arguments: &[&str]) -> String {
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/peers/run"));
    let child = command.args(arguments).stdout(Stdio::piped()).spawn();
    let output = child.unwrap().wait_with_output().await.unwrap();
    assert!(output.status.success());
    String::from_utf8(output.stdout).unwrap()
}
