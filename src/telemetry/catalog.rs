//! Every metric: its name, its labels and its meaning. `docs/operations/telemetry.md` lists them too.

use std::marker::PhantomData;

use metrics::{Counter, Gauge, Histogram, Label};
use metrics_exporter_prometheus::{BuildError, Matcher, PrometheusBuilder, PrometheusHandle};

/// Stands for any value outside a label's bounded set.
pub const OTHER: &str = "_OTHER";

/// The causes of [`REATTACHMENTS`].
pub const BROKEN_STREAM: &str = "broken_stream";
pub const TAKEOVER: &str = "takeover";

/// From a quick answer to the default timeout. OpenTelemetry's advice ends at 82 seconds.
const RUN_SECONDS: &[f64] = &[
    0.25, 0.5, 1., 2.5, 5., 10., 20., 40., 80., 160., 300., 600., 1200., 1800., 3600., 7200.,
    14_400., 28_800., 86_400.,
];
const COMMIT_SECONDS: &[f64] = &[
    0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1., 2.5, 10., 60.,
];
const TOKENS: &[f64] = &[
    16., 64., 256., 1024., 4096., 16_384., 65_536., 262_144., 1_048_576., 4_194_304.,
];

/// A metric of the kind `K` that takes `N` labels.
pub struct Metric<K, const N: usize> {
    name: &'static str,
    labels: [&'static str; N],
    kind: PhantomData<K>,
}

impl<K, const N: usize> Metric<K, N> {
    fn labelled(&self, values: [&str; N]) -> Vec<Label> {
        let pairs = self.labels.into_iter().zip(values);
        pairs
            .map(|(label, value)| Label::new(label, value.to_owned()))
            .collect()
    }
}

impl<const N: usize> Metric<Counter, N> {
    pub fn with(&self, values: [&str; N]) -> Counter {
        metrics::counter!(self.name, self.labelled(values))
    }
}

impl<const N: usize> Metric<Gauge, N> {
    pub fn with(&self, values: [&str; N]) -> Gauge {
        metrics::gauge!(self.name, self.labelled(values))
    }
}

impl<const N: usize> Metric<Histogram, N> {
    pub fn with(&self, values: [&str; N]) -> Histogram {
        metrics::histogram!(self.name, self.labelled(values))
    }
}

macro_rules! catalog {
    (@describe Counter $($rest:tt)*) => { metrics::describe_counter!($($rest)*) };
    (@describe Gauge $($rest:tt)*) => { metrics::describe_gauge!($($rest)*) };
    (@describe Histogram $($rest:tt)*) => { metrics::describe_histogram!($($rest)*) };
    ($(
        #[doc = $help:literal]
        $id:ident: $kind:ident $(($buckets:ident))? = $name:literal [$($label:ident),*];
    )*) => {
        $(
            #[doc = $help]
            pub const $id: Metric<$kind, { <[&str]>::len(&[$(stringify!($label)),*]) }> = Metric {
                name: $name,
                labels: [$(stringify!($label)),*],
                kind: PhantomData,
            };
        )*

        /// Begins to keep what is recorded.
        pub fn install() -> Result<PrometheusHandle, BuildError> {
            let handle = PrometheusBuilder::new()
                $($(.set_buckets_for_metric(Matcher::Full($name.to_owned()), $buckets)?)?)*
                .install_recorder()?;
            $(catalog!(@describe $kind $name, $help.trim());)*
            Ok(handle)
        }
    };
}

catalog! {
    /// Always 1.
    BUILD_INFO: Gauge = "continuo_build_info" [version];
    /// Calls to the API, by how they were answered.
    CALLS: Counter = "continuo_calls_total" [method, code, reason];

    /// Runs that were stored.
    RUNS_STARTED: Counter = "continuo_runs_started_total" [upstream, tenant];
    /// Runs that reached a settled state.
    RUNS_SETTLED: Counter = "continuo_runs_settled_total" [upstream, state, reason];
    /// Unsettled runs that this replica drives.
    RUNS_LIVE: Gauge = "continuo_runs_live" [upstream, state];
    /// Runs that wait to be sent upstream: for a slot, or to be tried again.
    QUEUE_DEPTH: Gauge = "continuo_queue_depth" [upstream];
    /// The age of the oldest run that waits to be sent upstream.
    QUEUE_AGE: Gauge = "continuo_queue_age_seconds" [upstream];
    /// Creates that the upstream refused, or that never reached it.
    CREATES_REFUSED: Counter = "continuo_creates_refused_total" [upstream];
    /// Times that a run had to find its way back to a generation.
    REATTACHMENTS: Counter = "continuo_reattachments_total" [cause];
    /// Generations that were lost, and followed by another that goes on from them.
    CONTINUATIONS: Counter = "continuo_continuations_total" [upstream];
    /// Times that a run left the upstream for a fallback.
    FALLBACKS: Counter = "continuo_fallbacks_total" [upstream];

    /// Calls of the service's own tools, by how they ended.
    TOOL_CALLS: Counter = "continuo_tool_calls_total" [server, outcome];
    /// The time that such a call took.
    TOOL_DURATION: Histogram(RUN_SECONDS) = "continuo_tool_call_duration_seconds" [server];
    /// Tries to deliver a webhook, by how they ended.
    WEBHOOK_TRIES: Counter = "continuo_webhook_tries_total" [webhook, outcome];

    /// The time that a run's updates take to become durable.
    COMMIT_DURATION: Histogram(COMMIT_SECONDS) = "continuo_commit_duration_seconds" [];
    /// Store operations that failed and made a run wait.
    STORE_ERRORS: Counter = "continuo_store_errors_total" [];

    /// Open streams of runs.
    READERS: Gauge = "continuo_readers" [];
    /// Open streams that have been behind their run for five seconds or more.
    READERS_LAGGING: Gauge = "continuo_readers_lagging" [];

    /// The time from the start of a run until it settled.
    DURATION: Histogram(RUN_SECONDS) = "gen_ai_client_operation_duration_seconds"
        [gen_ai_operation_name, gen_ai_provider_name, gen_ai_request_model, upstream, tenant, error_type];
    /// The time from the start of a run until readers could see its first delta or item.
    FIRST_CHUNK: Histogram(RUN_SECONDS) = "gen_ai_client_operation_time_to_first_chunk_seconds"
        [gen_ai_operation_name, gen_ai_provider_name, gen_ai_request_model, upstream, tenant];
    /// The tokens of a settled run, as the upstream counted them.
    TOKEN_USAGE: Histogram(TOKENS) = "gen_ai_client_token_usage"
        [gen_ai_operation_name, gen_ai_provider_name, gen_ai_request_model, upstream, tenant, gen_ai_token_type];
    /// The input tokens that the upstream had cached.
    CACHED_TOKENS: Counter = "continuo_cached_input_tokens_total" [gen_ai_request_model, upstream, tenant];
    /// The output tokens that went into reasoning.
    REASONING_TOKENS: Counter = "continuo_reasoning_tokens_total" [gen_ai_request_model, upstream, tenant];
}
