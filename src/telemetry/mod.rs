//! Logs, metrics and traces. None of them holds a prompt, an output or a key.
//!
//! The rest of the service reports what happens through the few hooks exported here. They cost
//! next to nothing until [`Telemetry`] gives them somewhere to go.

mod call;
mod catalog;
mod logs;
mod models;
mod otlp;
mod reader;
mod registry;
mod run;
mod scrape;
mod trace;
mod usage;

use std::{net::SocketAddr, process::ExitCode, time::Duration};

pub use self::{
    call::{Answer, CallTelemetry},
    logs::LogFormat,
    reader::ReaderGauge,
    run::{Milestones, RunTelemetry, run_started},
    trace::{in_current_trace, name_servers, traceparent},
};
use self::{catalog::*, otlp::Traces};
use crate::{
    config::Config,
    run::{Notice, RunId, ToolResult},
};

/// What the service tells its operator.
#[derive(Clone, Copy, Debug, clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Telemetry")]
pub struct Telemetry {
    /// What to log, such as "debug" or "warn"
    #[arg(
        long,
        env = "CONTINUO_LOG",
        value_name = "LEVEL",
        default_value = "info"
    )]
    log: tracing::Level,

    /// How log lines are written
    #[arg(
        long,
        env = "CONTINUO_LOG_FORMAT",
        value_name = "FORMAT",
        default_value = "text"
    )]
    log_format: LogFormat,

    /// Serve Prometheus metrics at /metrics on this address, without TLS or keys
    #[arg(long, env = "CONTINUO_METRICS_LISTEN", value_name = "ADDRESS")]
    metrics_listen: Option<SocketAddr>,
}

impl Telemetry {
    /// Runs `service` with logs and traces set up, and then sends the spans that are left.
    ///
    /// A process can do this once. A JSON log takes the service's failure as its last line, so
    /// that nothing else is written among its objects.
    pub async fn observe(
        self,
        service: impl Future<Output = anyhow::Result<()>>,
    ) -> anyhow::Result<ExitCode> {
        logs::install(self.log, self.log_format);
        let traces = Traces::install();
        let outcome = service.await;
        if let Some(traces) = traces {
            traces.flush().await;
        }
        match outcome {
            Err(error) if self.log_format == LogFormat::Json => {
                tracing::error!("{error:#}");
                Ok(ExitCode::FAILURE)
            }
            outcome => outcome.map(|()| ExitCode::SUCCESS),
        }
    }

    /// Opens the metrics port, if there is to be one. Nothing is counted before this.
    pub async fn serve_metrics(self, config: &Config) -> anyhow::Result<()> {
        match self.metrics_listen {
            Some(address) => scrape::serve(address, config).await,
            None => Ok(()),
        }
    }
}

/// The span that puts a run's id on each line of the log.
pub fn log_span(run: RunId) -> tracing::Span {
    logs::about(run, &opentelemetry::Context::new())
}

/// Takes the time from when a run asks for a commit until that is durable.
pub fn commit_times() -> metrics::Histogram {
    COMMIT_DURATION.with([])
}

/// A store operation of a run failed, and will be tried again.
pub fn store_failed() {
    STORE_ERRORS.with([]).increment(1);
}

/// A generation's stream broke, and its run is about to re-attach.
pub fn stream_broke() {
    REATTACHMENTS.with([BROKEN_STREAM]).increment(1);
}

/// A call of one of the service's own tools has ended.
pub fn tool_called(server: &str, result: &ToolResult, time: Duration) {
    let outcome = <&str>::from(result);
    tracing::info!(server, outcome, "a tool call has ended");
    TOOL_CALLS.with([server, outcome]).increment(1);
    TOOL_DURATION.with([server]).record(time);
}

/// An operator reads or cancels a tenant's run or session, which `subject` names.
pub fn audit(operator: &str, action: &str, tenant: &str, subject: &str) {
    tracing::info!(target: logs::AUDIT, operator, action, tenant, subject, "an operator's access");
}

/// A delivery has been tried, perhaps for the last time.
pub fn webhook_tried(webhook: &str, notice: &Notice, sent: &Result<(), String>, gives_up: bool) {
    if let Err(cause) = sent {
        tracing::warn!(
            webhook,
            id = notice.id,
            cause,
            gives_up,
            "a webhook was not delivered"
        );
    }
    let outcome = match (sent, gives_up) {
        (Ok(()), _) => "delivered",
        (Err(_), false) => "failed",
        (Err(_), true) => "given_up",
    };
    WEBHOOK_TRIES.with([webhook, outcome]).increment(1);
}
