//! `continuo simulate`.

use std::{
    io::{self, Write},
    net::SocketAddr,
    path::PathBuf,
    process::ExitCode,
    time::Duration,
};

use anyhow::Context;

use crate::simulator::{Script, Simulator};

const EXAMPLE: &str = r#"Example script, in which a prompt that contains "flaky" loses its connection:

  [[rules]]
  when = "flaky"

  [[rules.replies]]
  output = [{ text = "You still get every word." }]
  faults = [{ cut = { deltas = 2 } }]

GET /simulator/counts shows what clients have done. docs/guides/simulator.md describes all settings."#;

/// Serve a simulated Responses API, to test without a model
///
/// It has background mode, resume, polling and cancel. With no script, every prompt gets a short
/// answer, word by word. A script chooses the output and adds faults, such as broken streams, rate
/// limits and lost replies. The base URL is printed once the server listens, and Ctrl-C stops it.
#[derive(clap::Args)]
#[command(after_long_help = EXAMPLE)]
pub struct Simulate {
    /// Address to listen on; port 0 picks a free one
    #[arg(
        long,
        env = "CONTINUO_SIMULATE_LISTEN",
        value_name = "ADDRESS",
        default_value = "127.0.0.1:8080"
    )]
    listen: SocketAddr,

    /// TOML or .json file of replies and faults
    #[arg(long, env = "CONTINUO_SIMULATE_SCRIPT", value_name = "FILE")]
    script: Option<PathBuf>,

    /// Time per delta for replies that set none [default: 20ms, or 0s for scripted replies]
    #[arg(
        long,
        env = "CONTINUO_SIMULATE_PACE",
        value_name = "DURATION",
        value_parser = humantime::parse_duration
    )]
    pace: Option<Duration>,

    /// Refuse calls that lack this key, as a bearer token or in an api-key header
    #[arg(
        long,
        env = "CONTINUO_SIMULATE_API_KEY",
        value_name = "KEY",
        hide_env_values = true
    )]
    api_key: Option<String>,
}

impl Simulate {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let mut script = match &self.script {
            Some(path) => Script::load(path)?,
            None => Script::new(),
        };
        if let Some(pace) = self.pace {
            script = script.pace(pace);
        }
        if let Some(key) = self.api_key.as_deref().map(str::trim) {
            anyhow::ensure!(!key.is_empty(), "--api-key is empty");
            script = script.api_key(key);
        }
        // Each stream is an open file. Under a low limit the simulator still works, for fewer.
        let _ = rlimit::increase_nofile_limit(u64::MAX);

        // Before the URL is printed, since whoever reads it may send a signal at once.
        let mut stop = super::signal::stop().context("cannot listen for signals")?;
        let simulator = Simulator::bind(self.listen, script)
            .await
            .with_context(|| format!("cannot listen on {}", self.listen))?;
        // Clients that know the address are served even if nobody reads this.
        let _ = writeln!(io::stdout(), "{}", simulator.base_url());
        stop().await;
        Ok(ExitCode::SUCCESS)
    }
}
