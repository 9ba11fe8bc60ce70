//! What the metrics say after known runs.

use std::{collections::BTreeSet, net::TcpListener};

use axum::http::uri::PathAndQuery;
use continuo::{
    pb,
    simulator::{At, Ending, Fault, HttpError, Item, Reply, Script, Simulator},
};
use tonic::{Code, client::Grpc, transport::Endpoint};
use tonic_prost::ProstCodec;

use super::{
    LAB_KEY, WEB_KEY, asking,
    scrape::{get, reaches, scrape, scraped},
    with_tenants,
};
use crate::harness::{Service, Setup, eventually};

#[tokio::test]
async fn the_port_is_opt_in_and_serves_only_metrics() {
    let sim = Simulator::start(Script::new()).await.unwrap();
    assert!(!Service::on(&sim).await.log().contains("metrics"));

    let service = scraped(&sim).start().await;
    assert_eq!(get(&service, "/").await.status(), 404);
    let headers = get(&service, "/metrics").await.headers().clone();
    assert_eq!(
        headers["content-type"],
        "text/plain; version=0.0.4; charset=utf-8"
    );
    scrape(&service).await.assert(&[
        ("continuo_build_info", 1),
        ("continuo_runs_live", 0),
        ("continuo_runs_settled_total{reason=UPSTREAM_LOST}", 0),
        ("continuo_store_errors_total", 0),
    ]);
}

#[tokio::test]
async fn a_port_in_use_is_refused_by_name() {
    let sim = Simulator::start(Script::new()).await.unwrap();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap();
    let said = Setup::on(&sim)
        .set("metrics-listen", address)
        .refusal()
        .await;
    assert!(
        said.contains(&format!("cannot listen on {address} for metrics")),
        "{said}"
    );
}

#[tokio::test]
async fn runs_are_counted_by_outcome_and_tokens_by_tenant_and_model() {
    let cut_short = Reply::words(5)
        .usage(7, 5)
        .ending(Ending::incomplete("max_output_tokens"));
    let script = Script::new()
        .when("long", cut_short)
        .when("broke", Reply::refuse(HttpError::quota()))
        .when("slow", Reply::words(5).gate("never", At::Deltas(1)))
        .reply(Reply::words(5).usage(100, 40).usage_details(60, 30));
    let sim = Simulator::start(script).await.unwrap();
    let service = with_tenants(scraped(&sim)).start().await;
    let [web, lab] = [WEB_KEY, LAB_KEY].map(|key| service.rpc_with_key(key));

    let repeated = pb::StartRunRequest {
        request_id: "once".into(),
        ..asking("large", "Hello")
    };
    web.run(repeated.clone()).await;
    web.run(repeated).await;
    web.run(asking("large", "Hello")).await;
    web.run(asking("small", "long")).await;
    lab.run(asking("large", "Hello")).await;
    lab.run(asking("large", "broke")).await;
    let slow = lab.start(asking("large", "slow")).await;
    lab.stream(&slow).await.deltas(1).await;
    lab.cancel(&slow).await;
    lab.outcome(&slow).await;

    // A reader can learn from the store that a run has settled before its driver does.
    reaches(&service, "continuo_runs_settled_total", 6.).await;
    let metrics = scrape(&service).await;
    metrics.assert(&[
        (
            "continuo_runs_started_total{tenant=web,upstream=default}",
            3,
        ),
        ("continuo_runs_started_total{tenant=lab}", 3),
        ("continuo_runs_settled_total{state=COMPLETED,reason=}", 3),
        (
            "continuo_runs_settled_total{state=INCOMPLETE,reason=MAX_OUTPUT_TOKENS}",
            1,
        ),
        (
            "continuo_runs_settled_total{state=FAILED,reason=UPSTREAM_QUOTA}",
            1,
        ),
        ("continuo_runs_settled_total{state=CANCELLED}", 1),
        ("continuo_runs_live", 0),
        ("continuo_creates_refused_total", 1),
        ("continuo_cached_input_tokens_total{tenant=web}", 120),
        ("continuo_reasoning_tokens_total{tenant=web}", 60),
        (
            "gen_ai_client_operation_duration_seconds_bucket{le=86400}",
            6,
        ),
        (
            "gen_ai_client_operation_duration_seconds_count{tenant=lab,error_type=UPSTREAM_QUOTA}",
            1,
        ),
        (
            "gen_ai_client_operation_time_to_first_chunk_seconds_count",
            5,
        ),
    ]);
    for (tenant, model, input, output) in [
        ("web", "large", 200, 80),
        ("web", "small", 7, 5),
        ("lab", "large", 100, 40),
    ] {
        let tokens = |kind| {
            let labels = format!("tenant={tenant},gen_ai_request_model={model}");
            format!("gen_ai_client_token_usage_sum{{{labels},gen_ai_token_type={kind}}}")
        };
        metrics.assert(&[(&tokens("input"), input), (&tokens("output"), output)]);
    }
    assert!(metrics.find("continuo_commit_duration_seconds_count") >= Some(12.));
}

#[tokio::test]
async fn the_queue_shows_its_depth_and_age_and_its_refusals() {
    let reply = Reply::words(5).gate("go", At::Deltas(1));
    let sim = Simulator::start(Script::new().reply(reply)).await.unwrap();
    let setup = scraped(&sim).set("max-concurrent", 1).set("max-queued", 2);
    let service = setup.start().await;
    let rpc = service.rpc();
    let first = rpc.start("Hello").await;
    rpc.stream(&first).await.deltas(1).await;
    rpc.start("Hello").await;
    rpc.start("Hello").await;
    rpc.try_start("Hello").await.unwrap_err();

    let has_aged = async || scrape(&service).await.find("continuo_queue_age_seconds") > Some(0.3);
    eventually("the queue to age", has_aged).await;
    scrape(&service).await.assert(&[
        ("continuo_runs_live{state=RUNNING}", 1),
        ("continuo_runs_live{state=QUEUED}", 2),
        ("continuo_queue_depth{upstream=default}", 2),
        ("continuo_calls_total{method=StartRun,code=OK}", 3),
        (
            "continuo_calls_total{code=RESOURCE_EXHAUSTED,reason=QUEUE_FULL}",
            1,
        ),
        // Prometheus needs this zero to see the first run's tokens as an increase.
        ("gen_ai_client_token_usage_sum{tenant=default}", 0),
    ]);

    sim.open("go");
    reaches(&service, "continuo_runs_settled_total", 3.).await;
    scrape(&service).await.assert(&[
        ("continuo_runs_live", 0),
        ("continuo_queue_depth", 0),
        ("continuo_queue_age_seconds", 0),
    ]);
}

#[tokio::test]
async fn a_broken_stream_is_a_reattachment_and_a_finished_one_is_not() {
    let script = Script::new()
        .when("fragile", Reply::words(10).fault(Fault::Cut(At::Deltas(5))))
        .reply(Reply::words(10));
    let sim = Simulator::start(script).await.unwrap();
    let service = scraped(&sim).start().await;
    service.rpc().run("Hello").await;
    service.rpc().run("fragile").await;

    scrape(&service).await.assert(&[
        ("continuo_reattachments_total{cause=broken_stream}", 1),
        ("continuo_reattachments_total{cause=takeover}", 0),
    ]);
}

#[tokio::test]
async fn a_run_that_is_taken_over_is_counted_once() {
    let reply = Reply::words(10).usage(3, 10).gate("go", At::Deltas(5));
    let sim = Simulator::start(Script::new().reply(reply)).await.unwrap();
    let mut service = scraped(&sim).start().await;
    let run = service.rpc().start("Hello").await;
    service.rpc().stream(&run).await.deltas(5).await;

    service.crash_and_restart().await;
    reaches(&service, "continuo_runs_live{state=RUNNING}", 1.).await;
    sim.open("go");
    reaches(&service, "continuo_runs_settled_total", 1.).await;

    let metrics = scrape(&service).await;
    metrics.assert(&[
        ("continuo_reattachments_total{cause=takeover}", 1),
        ("gen_ai_client_token_usage_sum", 13),
    ]);
    assert_eq!(metrics.find("continuo_runs_started_total"), None);
    let first_chunks = "gen_ai_client_operation_time_to_first_chunk_seconds_count";
    assert_eq!(metrics.find(first_chunks), None);
}

#[tokio::test]
async fn a_stalled_reader_lags_and_a_waiting_one_does_not() {
    // More than the connection's window holds.
    let reply = Reply::of([Item::Bytes(8 << 20)])
        .delta_bytes(32 << 10)
        .gate("go", At::Deltas(250));
    let sim = Simulator::start(Script::new().reply(reply)).await.unwrap();
    let service = scraped(&sim).start().await;
    let run = service.rpc().start("Hello").await;
    let mut waiting = service.rpc().stream(&run).await;
    waiting.deltas(250).await;
    let mut stalled = service.rpc().stream(&run).await;

    reaches(&service, "continuo_readers_lagging", 1.).await;
    scrape(&service).await.assert(&[("continuo_readers", 2)]);

    stalled.deltas(250).await;
    reaches(&service, "continuo_readers_lagging", 0.).await;
    drop((waiting, stalled));
    reaches(&service, "continuo_readers", 0.).await;
}

#[tokio::test]
async fn a_reader_who_stalls_between_small_updates_lags() {
    let reply = Reply::words(100_000).pace(std::time::Duration::from_millis(20));
    let sim = Simulator::start(reply).await.unwrap();
    let service = scraped(&sim).start().await;
    let run = service.rpc().start("Hello").await;
    let _keeping_up = service.rpc().stream(&run).await;

    let endpoint = tonic::transport::Endpoint::new(format!("http://{}", service.address));
    let narrow = endpoint.unwrap().initial_stream_window_size(2_000);
    let mut client = pb::run_service_client::RunServiceClient::new(narrow.connect_lazy());
    let target = Some(pb::stream_run_request::Target::RunId(run));
    let request = pb::StreamRunRequest { target };
    let _stalled = client.stream_run(request).await.unwrap();

    reaches(&service, "continuo_readers_lagging", 1.).await;
    scrape(&service).await.assert(&[("continuo_readers", 2)]);
}

#[tokio::test]
async fn callers_cannot_make_more_than_twenty_model_labels_each() {
    let script = Script::new()
        .when(
            "misspelt",
            Reply::refuse(HttpError::invalid("no such model")),
        )
        .reply(Reply::words(1).usage(1, 1));
    let sim = Simulator::start(script).await.unwrap();
    let service = with_tenants(scraped(&sim))
        .set("model", "house")
        .start()
        .await;
    let [web, lab] = [WEB_KEY, LAB_KEY].map(|key| service.rpc_with_key(key));

    web.run(asking("typo", "misspelt")).await;
    web.run(asking(r#"a"} 1, \b"#, "Hello")).await;
    web.run(asking(&"x".repeat(129), "Hello")).await;
    let names: Vec<_> = (0..25).map(|n| format!("org/model-{n}:q4")).collect();
    for name in &names {
        web.run(asking(name, "Hello")).await;
    }
    web.run("Hello").await;
    lab.run(asking("late", "Hello")).await;
    reaches(&service, "continuo_runs_settled_total", 30.).await;

    let metrics = scrape(&service).await;
    let mut expected: BTreeSet<_> = names[..20].iter().map(String::as_str).collect();
    expected.extend(["house", "late", "_OTHER"]);
    let samples = metrics.samples.iter();
    let models = samples.filter_map(|sample| sample.labels.get("gen_ai_request_model"));
    assert_eq!(
        models.map(String::as_str).collect::<BTreeSet<_>>(),
        expected
    );
    metrics.assert(&[
        (
            "gen_ai_client_token_usage_sum{gen_ai_request_model=_OTHER}",
            2 * 7,
        ),
        ("gen_ai_client_token_usage_sum", 2 * 29),
    ]);
}

#[tokio::test]
async fn unknown_methods_share_one_label() {
    let sim = Simulator::start(Script::new()).await.unwrap();
    let service = with_tenants(scraped(&sim)).start().await;
    let endpoint = Endpoint::new(format!("http://{}", service.address)).unwrap();
    let mut grpc = Grpc::new(endpoint.connect_lazy());

    for method in ["ListAgents", "ListRun", "listagents"] {
        let path = PathAndQuery::try_from(format!("/continuo.v1.RunService/{method}")).unwrap();
        grpc.ready().await.unwrap();
        let call = grpc.unary(
            tonic::Request::new(()),
            path,
            ProstCodec::<(), ()>::default(),
        );
        assert_eq!(call.await.unwrap_err().code(), Code::Unauthenticated);
    }

    let metrics = scrape(&service).await;
    let methods = metrics.values_of("method", "continuo_calls_total");
    assert_eq!(methods, ["ListAgents", "_OTHER"].into());
    metrics.assert(&[(
        "continuo_calls_total{code=UNAUTHENTICATED,reason=INVALID_KEY}",
        3,
    )]);
}
