//! What a run's life leaves in the log, the metrics and its trace.

use std::{collections::BTreeMap, mem, time::Duration};

use opentelemetry::Context;
use parking_lot::Mutex;
use tracing::Span;

use super::{
    catalog::*,
    logs,
    registry::{Registered, Registry},
    trace::RunSpan,
    usage::{self, Usage},
};
use crate::{
    config::Config,
    run::{
        Changes, Generation, Reason, Record, RunState,
        journal::{Entry, Kind},
        timeline,
    },
    time::Timestamp,
};

static RUNS: Registry<Committed> = Registry::new();
/// Keeps an upstream that has had runs, so that its gauges return to zero.
static TALLIES: Mutex<BTreeMap<String, Tally>> = Mutex::new(BTreeMap::new());

/// Follows a run for as long as one driver has it.
pub struct RunTelemetry {
    committed: Registered<Committed>,
    log: Span,
    span: RunSpan,
    /// The record that the first output is counted under, until there is some.
    before_output: Option<Box<Record>>,
}

/// What a commit holds that is worth reporting once it is durable.
pub struct Milestones {
    record: Option<Box<Record>>,
    has_output: bool,
    settles: bool,
}

/// A run as it was last committed.
struct Committed {
    upstream: String,
    created: Timestamp,
    state: RunState,
    is_unsent: bool,
    continuations: u32,
    route: usize,
    last_event: u32,
}

#[derive(Default)]
struct Tally {
    queued: u32,
    running: u32,
    unsent: u32,
    longest_wait: Duration,
}

/// A new run has been stored.
pub fn run_started(run: &Record) {
    let _inside = logs::about(run.id, &Context::current()).entered();
    tracing::info!(tenant = run.tenant, upstream = run.upstream, "started");
    RUNS_STARTED
        .with([&run.upstream, usage::tenant_label(&run.tenant)])
        .increment(1);
}

impl RunTelemetry {
    /// A driver takes up the run, which is either new or from another owner.
    pub fn new(run: &Record) -> Self {
        if !run.is_settled() && matches!(run.generation, Generation::Live { .. }) {
            REATTACHMENTS.with([TAKEOVER]).increment(1);
            Usage::of(run).announce();
        }
        let span = RunSpan::begin(run);
        Self {
            committed: RUNS.register(Committed::of(run)),
            log: logs::about(run.id, span.context()),
            span,
            // An earlier owner may have seen the first output of a generation that has a name.
            before_output: run.response_ids.is_empty().then(|| Box::new(run.clone())),
        }
    }

    /// The span to drive the run in, which puts its id on each line of the log.
    pub fn log_span(&self) -> Span {
        self.log.clone()
    }

    /// A create was refused, or never reached the upstream.
    pub fn create_refused(&self, upstream: &str) {
        CREATES_REFUSED.with([upstream]).increment(1);
    }

    /// What there will be to [report](Self::report) of `changes`, if anything.
    pub fn milestones(&self, changes: &Changes) -> Option<Box<Milestones>> {
        let mut kinds = changes.entries.iter().flat_map(Entry::kinds);
        let has_output = self.before_output.is_some()
            && kinds.any(|it| matches!(it, Kind::Delta(_) | Kind::Item(_)));
        (has_output || changes.record.is_some()).then(|| {
            Box::new(Milestones {
                record: changes.record.clone(),
                has_output,
                settles: changes.entries.last().is_some_and(Entry::settles),
            })
        })
    }

    /// Takes note of milestones that have become durable.
    pub fn report(&mut self, milestones: &Milestones) {
        if let Some(run) = &milestones.record {
            let before = mem::replace(&mut *self.committed.lock(), Committed::of(run));
            if run.continuation_count() > before.continuations {
                tracing::info!("the generation is lost, and will be continued");
                CONTINUATIONS.with([&run.upstream]).increment(1);
            }
            if run.route != before.route && run.fallback().is_some() {
                FALLBACKS.with([&before.upstream]).increment(1);
            }
            let events = run.timeline.events.iter();
            (events.filter(|it| it.number > before.last_event)).for_each(|it| self.tell(it));
            self.span.follow(run);
            if let Some(before) = &mut self.before_output {
                if before.response_ids.is_empty() && !run.response_ids.is_empty() {
                    Usage::of(run).announce();
                }
                before.as_mut().clone_from(run);
            }
        }
        if let Some(run) = self.before_output.take_if(|_| milestones.has_output) {
            Usage::of(&run).first_output(Timestamp::now().since(run.created));
            self.span.first_output();
        }
        if let Some(run) = milestones.record.as_ref().filter(|_| milestones.settles) {
            self.settled(run);
        }
    }

    /// Repeats an event of the timeline in the log and in the trace.
    fn tell(&self, event: &timeline::Event) {
        use timeline::Kind::{FirstToken, ToolCall, Wait};
        // The model can make up any name for a tool.
        let detail = if event.kind == ToolCall {
            ""
        } else {
            &event.detail
        };
        tracing::debug!(kind = <&str>::from(event.kind), detail, "a timeline event");
        // The span has these two under names of its own.
        if !matches!(event.kind, Wait | FirstToken) {
            self.span.add_event(event, detail);
        }
    }

    fn settled(&mut self, run: &Record) {
        let state = <&str>::from(run.run_state());
        let reason = run.failure().map(|failure| <&str>::from(failure.reason));
        tracing::info!(state, reason, "settled");
        Usage::of(run).settled();
        RUNS_SETTLED
            .with([&run.upstream, state, reason.unwrap_or_default()])
            .increment(1);
        self.span.end(run);
    }
}

impl Committed {
    fn of(run: &Record) -> Self {
        Self {
            upstream: run.upstream.clone(),
            created: run.created,
            state: run.run_state(),
            is_unsent: !run.is_settled()
                && run.generation == Generation::None
                && !run.rounds.is_calling,
            continuations: run.continuation_count(),
            route: run.route,
            last_event: run.timeline.last_number,
        }
    }
}

/// Starts at zero the series that alerts watch: Prometheus sees no increase in a first sample.
pub fn announce(config: &Config) {
    use Reason::*;
    for server in config.mcp_servers.keys() {
        drop(TOOL_DURATION.with([server]));
        for outcome in ["output", "error", "unknown"] {
            TOOL_CALLS.with([server, outcome]).increment(0);
        }
    }
    for webhook in config.webhooks.keys() {
        for outcome in ["delivered", "failed", "given_up"] {
            WEBHOOK_TRIES.with([webhook, outcome]).increment(0);
        }
    }
    for upstream in config.upstreams.keys() {
        TALLIES.lock().entry(upstream.clone()).or_default();
        for counter in [CREATES_REFUSED, CONTINUATIONS, FALLBACKS] {
            counter.with([upstream]).increment(0);
        }
        let settled = |state: RunState, reason| RUNS_SETTLED.with([upstream, state.into(), reason]);
        settled(RunState::Completed, "").increment(0);
        for reason in [
            UpstreamAuth,
            UpstreamQuota,
            UpstreamRateLimited,
            UpstreamError,
            UpstreamLost,
            UpstreamOutcomeUnknown,
            TimedOut,
        ] {
            settled(RunState::Failed, reason.into()).increment(0);
        }
    }
}

/// Brings the gauges up to date.
pub fn measure() {
    let (mut tallies, now) = (TALLIES.lock(), Timestamp::now());
    tallies.values_mut().for_each(|it| *it = Tally::default());
    RUNS.for_each(|run| {
        let tally = tallies.entry(run.upstream.clone()).or_default();
        tally.queued += u32::from(run.state == RunState::Queued);
        tally.running += u32::from(run.state == RunState::Running);
        if run.is_unsent {
            tally.unsent += 1;
            tally.longest_wait = tally.longest_wait.max(now.since(run.created));
        }
    });
    for (upstream, tally) in tallies.iter() {
        let live = |state: RunState| RUNS_LIVE.with([upstream, state.into()]);
        live(RunState::Queued).set(tally.queued);
        live(RunState::Running).set(tally.running);
        QUEUE_DEPTH.with([upstream]).set(tally.unsent);
        QUEUE_AGE.with([upstream]).set(tally.longest_wait);
    }
}
