//! The spans that a collector gets.

use continuo::simulator::{At, HttpError, Reply, Script, Simulator};
use tonic::transport::Identity;

use super::{
    CALLER_SPAN_ID, TRACE_ID, asking,
    collector::{Collector, Span},
    sampled, start_in,
};
use crate::harness::{Setup, eventually};

const START_RUN: &str = "continuo.v1.RunService/StartRun";

async fn answering(reply: Reply) -> Simulator {
    Simulator::start(Script::new().reply(reply)).await.unwrap()
}

/// Runs one traced run to its end, drains the service, and returns its log.
async fn run_and_drain(setup: Setup, traceparent: &str) -> String {
    let mut service = setup.start().await;
    let mut request = asking("large", "Hello");
    request.session_id = "chat-1".into();
    let run = start_in(traceparent, service.rpc(), request).await;
    service.rpc().outcome(&run).await;
    service.stop().await;
    service.log()
}

#[track_caller]
fn only(spans: Vec<Span>) -> Span {
    let [span] = <[Span; 1]>::try_from(spans).unwrap();
    span
}

#[tokio::test]
async fn a_run_continues_the_callers_trace_and_is_flushed_by_the_drain() {
    let script = Script::new()
        .reply(Reply::refuse(HttpError::status(503)))
        .reply(Reply::words(5).usage(11, 5));
    let sim = Simulator::start(script).await.unwrap();
    let collector = Collector::start(None);
    let log = run_and_drain(collector.receiving(Setup::on(&sim)), &sampled()).await;

    let (call, run) = (only(collector.named(START_RUN)), only(collector.runs()));
    assert_eq!([&call.trace_id, &run.trace_id], [TRACE_ID; 2]);
    assert_eq!(call.parent_id, CALLER_SPAN_ID);
    assert_eq!(call.attributes["rpc.response.status_code"], "OK");
    assert_eq!(run.parent_id, call.id);
    assert_eq!(run.error, None);
    for (key, value) in [
        ("service.name", "continuo"),
        ("continuo.run.state", "COMPLETED"),
        ("gen_ai.request.model", "large"),
        ("server.address", "127.0.0.1"),
        ("server.port", &sim.address().port().to_string()),
        ("gen_ai.conversation.id", "chat-1"),
        ("gen_ai.response.id", &sim.responses()[0].id),
        ("gen_ai.usage.input_tokens", "11"),
        ("gen_ai.usage.output_tokens", "5"),
    ] {
        assert_eq!(run.attributes[key], value);
    }
    let events: Vec<_> = run.events.iter().map(|(name, _)| name).collect();
    assert_eq!(run.name, "chat large");
    assert_eq!(
        events[..4],
        ["generation", "refusal", "waiting", "generation"]
    );
    assert_eq!(events.last().unwrap().as_str(), "first output");
    let id = &run.attributes["continuo.run.id"];
    assert!(log.contains(&format!("run_id={id} trace_id={TRACE_ID}")));
}

#[tokio::test]
async fn an_http_call_is_a_span_under_its_route() {
    let (sim, collector) = (answering(Reply::words(5)).await, Collector::start(None));
    let mut service = collector.receiving(Setup::on(&sim)).start().await;
    let http = service.http().with("traceparent", &sampled());
    http.create(serde_json::json!({"input": "Hello"})).await;
    http.retrieve("resp_secret").await;
    service.stop().await;

    let (create, read) = (
        only(collector.named("POST /responses")),
        only(collector.named("GET /responses/{id}")),
    );
    assert_eq!(
        (&*create.parent_id, &only(collector.runs()).parent_id),
        (CALLER_SPAN_ID, &create.id)
    );
    assert_eq!(create.attributes["http.response.status_code"], "200");
    assert_eq!(
        [
            &read.attributes["http.route"],
            &read.attributes["continuo.reason"]
        ],
        ["/responses/{id}", "RUN_NOT_FOUND"]
    );
}

#[tokio::test]
async fn a_failed_run_is_an_error_with_its_reason() {
    let sim = answering(Reply::refuse(HttpError::quota())).await;
    let collector = Collector::start(None);
    run_and_drain(collector.receiving(Setup::on(&sim)), &sampled()).await;

    let run = only(collector.runs());
    assert_eq!(run.error.as_deref(), Some("UPSTREAM_QUOTA"));
    assert_eq!(run.attributes["error.type"], "UPSTREAM_QUOTA");
}

#[tokio::test]
async fn a_run_stays_in_its_trace_under_the_next_owner() {
    let sim = answering(Reply::words(10).gate("go", At::Deltas(5))).await;
    let collector = Collector::start(None);
    let mut service = collector.receiving(Setup::on(&sim)).start().await;
    let run = start_in(&sampled(), service.rpc(), "Hello".into()).await;
    service.rpc().stream(&run).await.deltas(5).await;

    service.stop().await;
    let before = only(collector.runs());
    assert!(!before.attributes.contains_key("continuo.run.state"));

    service.launch().await;
    sim.open("go");
    service.rpc().outcome(&run).await;
    service.stop().await;
    let after = collector.runs().pop().unwrap();
    assert_eq!(after.attributes["continuo.run.state"], "COMPLETED");
    assert_eq!(after.trace_id, TRACE_ID);
    assert_eq!(after.parent_id, before.parent_id);
}

#[tokio::test]
async fn the_callers_choice_not_to_sample_holds() {
    let sim = answering(Reply::words(1)).await;
    let collector = Collector::start(None);
    let unsampled = format!("00-{TRACE_ID}-{CALLER_SPAN_ID}-00");
    run_and_drain(collector.receiving(Setup::on(&sim)), &unsampled).await;

    let spans = collector.spans();
    let names: Vec<_> = spans.iter().map(|span| &span.name).collect();
    assert_eq!(
        names,
        [
            "continuo.v1.RunService/StreamRun",
            "continuo.v1.RunService/PollRun"
        ]
    );
}

#[tokio::test]
async fn a_malformed_traceparent_begins_a_new_trace() {
    let sim = answering(Reply::words(1)).await;
    let collector = Collector::start(None);
    run_and_drain(collector.receiving(Setup::on(&sim)), "00-not-a-trace").await;

    let call = only(collector.named(START_RUN));
    assert_eq!(call.parent_id, "");
    assert_eq!(only(collector.runs()).trace_id, call.trace_id);
}

#[tokio::test]
async fn spans_go_over_tls_under_the_given_service_name() {
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let identity = Identity::from_pem(issued.cert.pem(), issued.signing_key.serialize_pem());
    let (sim, collector) = (
        answering(Reply::words(1)).await,
        Collector::start(Some(identity)),
    );
    let setup = collector
        .receiving(Setup::on(&sim))
        .file("collector.pem", issued.cert.pem())
        .env("OTEL_EXPORTER_OTLP_CERTIFICATE", "collector.pem")
        .env("OTEL_SERVICE_NAME", "llm-runs");
    run_and_drain(setup, &sampled()).await;

    assert_eq!(
        only(collector.runs()).attributes["service.name"],
        "llm-runs"
    );
}

#[tokio::test]
async fn no_setting_of_the_exporter_keeps_a_run_from_its_end() {
    let sim = answering(Reply::words(1)).await;
    for (name, value, logged) in [
        ("OTEL_SDK_DISABLED", "TRUE", "stopped"),
        ("OTEL_TRACES_EXPORTER", "none", "stopped"),
        (
            "OTEL_EXPORTER_OTLP_PROTOCOL",
            "http/protobuf",
            "has to be grpc",
        ),
        (
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
            "127.0.0.1",
            "an http:// or https:// URL",
        ),
        (
            "OTEL_EXPORTER_OTLP_TIMEOUT",
            "10s",
            "a number of milliseconds",
        ),
    ] {
        let collector = Collector::start(None);
        let setup = collector.receiving(Setup::on(&sim)).env(name, value);
        let log = run_and_drain(setup, &sampled()).await;
        assert!(
            log.contains(logged) && !log.contains("exporting traces"),
            "{name}: {log}"
        );
        assert!(collector.spans().is_empty(), "{name}");
    }
}

#[tokio::test]
async fn a_collector_that_refuses_is_logged_once() {
    let sim = answering(Reply::words(1)).await;
    let collector = Collector::start(None);
    let setup = collector
        .receiving(Setup::on(&sim))
        .env("OTEL_EXPORTER_OTLP_HEADERS", "")
        .env("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 1);
    let mut service = setup.start().await;
    let warnings = |log: String| log.matches("spans are being dropped").count();
    service.rpc().run("Hello").await;
    eventually("the warning", async || warnings(service.log()) > 0).await;
    service.rpc().run("Hello").await;
    service.stop().await;

    assert_eq!(warnings(service.log()), 1);
}
