//! `continuo serve`.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use anyhow::Context;

use crate::{
    config::{Config, Source},
    engine::Tuning,
    server::{Server, Transport},
    store::Location,
    telemetry::{self, Telemetry},
};

const EXAMPLES: &str = "Examples:
  OPENAI_API_KEY=sk-... continuo serve --model gpt-5
  continuo serve --base-url http://127.0.0.1:8080/v1
  continuo serve --config continuo.toml --listen 0.0.0.0:50051";

/// Run the service
///
/// Once it answers, it prints its address and its console's. It logs to stderr. On SIGTERM, SIGHUP or Ctrl-C it drains:
/// live runs go on upstream, and another replica, or the next start on the same store, re-attaches to them
/// or continues them. It waits for those that could be neither, until --drain-grace ends or a second signal comes.
#[derive(clap::Args)]
#[command(after_long_help = EXAMPLES)]
pub struct Serve {
    #[command(flatten)]
    store: Location,

    #[command(flatten)]
    source: Source,

    #[command(flatten)]
    transport: Transport,

    #[command(flatten)]
    tuning: Tuning,

    #[command(flatten)]
    telemetry: Telemetry,
}

impl Serve {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        self.telemetry.observe(self.serve()).await
    }

    async fn serve(self) -> anyhow::Result<()> {
        let mut stop = super::signal::stop().context("cannot listen for signals")?;
        let config = self.source.load()?;
        let server = Server::bind(&self.transport, config.clone()).await?;
        telemetry::name_servers(&config);
        self.telemetry.serve_metrics(&config).await?;
        let store = tokio::select! {
            store = server.open_store(&self.store) => store?,
            () = stop() => return Ok(()),
        };

        raise_open_file_limit(&config);
        for (name, upstream) in &config.upstreams {
            tracing::info!("upstream {name}: {}", upstream.endpoint);
        }
        let running = server.start(store, self.tuning).await?;
        // Callers that know the address are served even if nobody reads this.
        let _ = writeln!(io::stdout(), "listening on {}", running.address());
        if let Some(url) = running.console_url() {
            let _ = writeln!(io::stdout(), "console at {url}");
        }
        running.serve_until(stop).await
    }
}

/// Each generation holds a connection, and so may each of its readers.
fn raise_open_file_limit(config: &Config) {
    const FOR_THE_REST: u64 = 1_000;
    let generations: u64 = config
        .upstreams
        .values()
        .map(|upstream| upstream.limit() as u64)
        .sum();
    let needed = generations + FOR_THE_REST;
    match rlimit::increase_nofile_limit(u64::MAX) {
        Ok(limit) if limit >= needed => {}
        Ok(limit) => tracing::warn!(
            "the open-file limit is {limit}, and {generations} concurrent runs need {needed}; \
             raise it (ulimit -n) or lower --max-concurrent"
        ),
        Err(error) => {
            tracing::warn!(%error, "cannot raise the open-file limit (ulimit -n) to {needed}")
        }
    }
}
