//! The times and sizes that an operator can change.

use std::time::Duration;

use bytesize::ByteSize;

/// The engine's settings.
#[derive(Clone, Debug, clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Times and sizes")]
pub struct Tuning {
    /// When a run that sets no timeout of its own fails
    #[arg(long, env = "CONTINUO_RUN_TIMEOUT", value_name = "TIME", default_value = "24h", value_parser = duration)]
    pub run_timeout: Duration,

    /// How long a settled run and its request id are kept
    #[arg(long, env = "CONTINUO_RETENTION", value_name = "TIME", default_value = "30d", value_parser = duration)]
    pub retention: Duration,

    /// How long a session that nobody uses is kept [default: until it is deleted]
    #[arg(long, env = "CONTINUO_SESSION_RETENTION", value_name = "TIME", value_parser = duration)]
    pub session_retention: Option<Duration>,

    /// How long a create that the upstream refuses for a passing reason is tried again
    #[arg(long, env = "CONTINUO_CREATE_RETRY", value_name = "TIME", default_value = "5m", value_parser = duration)]
    pub create_retry: Duration,

    /// How long a generation may say nothing before the upstream is asked about it
    #[arg(long, env = "CONTINUO_SILENCE", value_name = "TIME", default_value = "20s", value_parser = duration)]
    pub silence: Duration,

    /// How long the upstream may deny knowing a generation before its run fails as UPSTREAM_LOST
    #[arg(long, env = "CONTINUO_LOST_AFTER", value_name = "TIME", default_value = "1m", value_parser = duration)]
    pub lost_after: Duration,

    /// How long a shutdown waits for runs that the next process could neither re-attach to nor continue
    #[arg(long, env = "CONTINUO_DRAIN_GRACE", value_name = "TIME", default_value = "5m", value_parser = duration)]
    pub drain_grace: Duration,

    /// How long an unstreamed response goes on after its creator hangs up, so that a repeat can take it over
    #[arg(long, env = "CONTINUO_HANG_UP_GRACE", value_name = "TIME", default_value = "5s", value_parser = duration)]
    pub hang_up_grace: Duration,

    /// The most output that one run may produce
    #[arg(
        long,
        env = "CONTINUO_MAX_RUN_SIZE",
        value_name = "SIZE",
        default_value = "1GiB"
    )]
    pub max_run_size: ByteSize,

    /// The largest event, or whole response, that is accepted from an upstream
    #[arg(
        long,
        env = "CONTINUO_MAX_EVENT_SIZE",
        value_name = "SIZE",
        default_value = "128MiB"
    )]
    pub max_event_size: ByteSize,
}

/// Parses a time such as `90s` or `2h 30m`. The bounds keep loops from spinning and sums from overflowing.
pub fn duration(text: &str) -> Result<Duration, String> {
    const RANGE: std::ops::RangeInclusive<Duration> =
        Duration::from_millis(1)..=Duration::from_secs(100 * 366 * 24 * 60 * 60);
    let duration = humantime::parse_duration(text.trim()).map_err(|error| error.to_string())?;
    (RANGE.contains(&duration).then_some(duration))
        .ok_or_else(|| "must be from 1ms to 100years".to_owned())
}
