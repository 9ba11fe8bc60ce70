//! The spans: one for each call, and one for each owner's time with a run.
//!
//! They are made here and not from the log's spans, so that they hold only what this file names,
//! and cost nothing while a run streams.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{LazyLock, OnceLock},
};

use axum::http::HeaderMap;
use opentelemetry::{
    Context, KeyValue,
    context::FutureExt,
    global::{self, BoxedTracer},
    propagation::TextMapPropagator,
    trace::{SpanKind, Status, TraceContextExt, Tracer},
};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use url::Url;

use super::usage;
use crate::{
    config::Config,
    run::{Record, RunState, timeline::Event},
};

const TRACEPARENT: &str = "traceparent";

/// With no exporter, its spans record nothing and only pass the caller's trace on.
static TRACER: LazyLock<BoxedTracer> = LazyLock::new(|| global::tracer("continuo"));

/// The base URL of each upstream.
static SERVERS: OnceLock<BTreeMap<String, Url>> = OnceLock::new();

/// Keeps work that moves to another task in the trace of the call that asked for it.
pub fn in_current_trace<F: Future>(work: F) -> impl Future<Output = F::Output> {
    work.with_current_context()
}

/// The W3C name of the current call's span, or nothing if it is in no trace.
pub fn traceparent() -> String {
    let mut fields = HashMap::new();
    TraceContextPropagator::new().inject(&mut fields);
    fields.remove(TRACEPARENT).unwrap_or_default()
}

fn continuing<'a>(fields: impl IntoIterator<Item = (&'a str, &'a str)>) -> Context {
    let owned = |(name, value): (&str, &str)| (name.to_owned(), value.to_owned());
    let fields: HashMap<_, _> = fields.into_iter().map(owned).collect();
    TraceContextPropagator::new().extract_with_context(&Context::new(), &fields)
}

pub fn begin_call(
    name: &str,
    attributes: [(&'static str, &str); 2],
    headers: &HeaderMap,
) -> Context {
    let header = |name: &'static str| Some((name, headers.get(name)?.to_str().ok()?));
    let caller = continuing([TRACEPARENT, "tracestate"].into_iter().filter_map(header));
    let span = TRACER
        .span_builder(name.to_owned())
        .with_kind(SpanKind::Server)
        .with_attributes(texts(attributes));
    caller.with_span(span.start_with_context(&*TRACER, &caller))
}

pub fn end_call(call: &Context, is_http: bool, code: &str, reason: &str, has_failed: bool) {
    let span = call.span();
    match is_http {
        true => span.set_attributes(
            code.parse()
                .map(|it| number("http.response.status_code", it)),
        ),
        false => span.set_attributes(texts([("rpc.response.status_code", code)])),
    }
    span.set_attributes(texts([("continuo.reason", reason)]));
    if has_failed {
        span.set_attributes(texts([("error.type", code)]));
        span.set_status(Status::error(reason.to_owned()));
    }
    span.end();
}

/// Lets the spans of runs say where their upstreams are.
pub fn name_servers(config: &Config) {
    let upstreams = config.upstreams.iter();
    let urls = upstreams.map(|(name, it)| (name.clone(), it.endpoint.address.base.clone()));
    SERVERS.get_or_init(|| urls.collect());
}

/// Ends when its run settles, or when dropped by an owner that lets the run go.
pub struct RunSpan {
    context: Context,
    state: RunState,
    /// Absent if the span is not recorded.
    subject: Option<Box<Subject>>,
}

/// What can change while a run goes on, and so is set only as its span ends.
struct Subject {
    model: String,
    session: String,
    upstream: String,
}

impl RunSpan {
    pub fn begin(run: &Record) -> Self {
        let caller = continuing([(TRACEPARENT, run.traceparent.as_str())]);
        let span = TRACER
            .span_builder(usage::OPERATION)
            .with_kind(SpanKind::Client)
            .with_attributes(texts([
                ("gen_ai.operation.name", usage::OPERATION),
                ("gen_ai.provider.name", usage::PROVIDER),
                ("gen_ai.agent.name", &run.agent),
                ("continuo.run.id", &run.id.to_string()),
                ("continuo.tenant", &run.tenant),
            ]));
        let context = Context::new().with_span(span.start_with_context(&*TRACER, &caller));
        let span = context.span();
        span.set_attribute(number("continuo.run.epoch", run.epoch));
        Self {
            state: run.run_state(),
            subject: span.is_recording().then(|| Subject::of(run).into()),
            context,
        }
    }

    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Notes what is new in the run's record.
    pub fn follow(&mut self, run: &Record) {
        let span = self.context.span();
        if !run.wait_reason.is_empty() {
            let reason = texts([("continuo.wait_reason", &run.wait_reason)]);
            span.add_event("waiting", reason);
        }
        if self.state == RunState::Queued && run.run_state() == RunState::Running {
            span.add_event("running", Vec::new());
        }
        self.state = run.run_state();
        if let Some(subject) = &mut self.subject {
            **subject = Subject::of(run);
        }
    }

    /// Notes an event of the run's timeline.
    pub fn add_event(&self, event: &Event, detail: &str) {
        let attributes = texts([("continuo.detail", detail)]);
        (self.context.span()).add_event_with_timestamp(
            <&str>::from(event.kind),
            event.start.into(),
            attributes,
        );
    }

    pub fn first_output(&self) {
        self.context.span().add_event("first output", Vec::new());
    }

    pub fn end(&mut self, run: &Record) {
        self.set_subject();
        let span = self.context.span();
        let reason = run.failure().map(|failure| <&str>::from(failure.reason));
        let response = run.response_ids.last().map_or("", String::as_str);
        span.set_attributes(texts([
            ("continuo.run.state", run.run_state().into()),
            ("gen_ai.response.id", response),
            ("error.type", reason.unwrap_or_default()),
        ]));
        span.set_attribute(number("continuo.run.attempts", run.paid_attempts().into()));
        if let Some(usage) = run.usage {
            span.set_attributes([
                number("gen_ai.usage.input_tokens", usage.input_tokens),
                number("gen_ai.usage.output_tokens", usage.output_tokens),
            ]);
        }
        // The reason alone, since a failure's message can quote the request.
        if let Some(reason) = reason {
            span.set_status(Status::error(reason));
        }
        span.end();
    }

    fn set_subject(&mut self) {
        let Some(subject) = self.subject.take() else {
            return;
        };
        let span = self.context.span();
        span.update_name(
            format!("{} {}", usage::OPERATION, subject.model)
                .trim_end()
                .to_owned(),
        );
        span.set_attributes(texts([
            ("gen_ai.request.model", &subject.model),
            ("gen_ai.conversation.id", &subject.session),
            ("continuo.upstream", &subject.upstream),
        ]));
        if let Some(url) = SERVERS.get().and_then(|it| it.get(&subject.upstream)) {
            let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
            span.set_attributes(texts([("server.address", host)]));
            span.set_attributes(
                url.port_or_known_default()
                    .map(|it| number("server.port", it.into())),
            );
        }
    }
}

impl Drop for RunSpan {
    fn drop(&mut self) {
        self.set_subject();
    }
}

impl Subject {
    fn of(run: &Record) -> Self {
        Self {
            model: run.model.clone(),
            session: run.session_id.clone(),
            upstream: run.upstream.clone(),
        }
    }
}

/// Attributes for the values that are not empty.
fn texts<const N: usize>(pairs: [(&'static str, &str); N]) -> Vec<KeyValue> {
    let set = pairs.into_iter().filter(|(_, value)| !value.is_empty());
    set.map(|(key, value)| KeyValue::new(key, value.to_owned()))
        .collect()
}

fn number(key: &'static str, value: u64) -> KeyValue {
    KeyValue::new(key, i64::try_from(value).unwrap_or(i64::MAX))
}
