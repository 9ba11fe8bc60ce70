//! The log on stderr.

use std::io::{self, IsTerminal};

use opentelemetry::{Context, trace::TraceContextExt};
use tracing::{Level, Span, field::display};
use tracing_subscriber::{
    filter::{LevelFilter, Targets},
    prelude::*,
};

use crate::run::RunId;

/// The target of the lines that are written whatever the level is.
pub const AUDIT: &str = "audit";

/// How log lines are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    /// For people
    Text,
    /// One object a line
    Json,
}

pub fn install(level: Level, format: LogFormat) {
    // Libraries stay at warnings, since below that they print headers and bodies.
    let filter = Targets::new()
        .with_default(level.min(Level::WARN))
        // Even its errors quote URLs and messages.
        .with_target("rmcp", LevelFilter::OFF)
        .with_target("continuo", level)
        .with_target(AUDIT, Level::INFO);
    let log = tracing_subscriber::fmt()
        .with_max_level(level.max(Level::INFO))
        .with_writer(io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    match format {
        LogFormat::Text => log
            .with_ansi(io::stderr().is_terminal())
            .finish()
            .with(filter)
            .init(),
        LogFormat::Json => log
            .json()
            .flatten_event(true)
            .with_span_list(false)
            .finish()
            .with(filter)
            .init(),
    }
}

/// Names the run, and its trace if it has one, on each line that is logged inside.
pub fn about(run: RunId, trace: &Context) -> Span {
    let span = trace.span();
    let ids = span.span_context();
    let trace_id = ids.is_valid().then(|| display(ids.trace_id()));
    // At the highest level, or `--log warn` would keep a run's warnings and drop its id.
    tracing::error_span!(parent: None, "run", run_id = %run, trace_id)
}
