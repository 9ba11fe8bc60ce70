//! The way to PostgreSQL: outages and lost answers.

use std::time::Duration;

use continuo::{
    pb::{self, RunState},
    simulator::{At, Reply, Simulator},
};
use futures::future::join_all;
use tonic::{Code, transport::Endpoint};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use crate::harness::{DatabaseProxy, Service, Setup, Storage, eventually, in_time, text_of};

async fn health(service: &Service, name: &str) -> ServingStatus {
    let endpoint = Endpoint::new(format!("http://{}", service.address)).unwrap();
    let request = HealthCheckRequest {
        service: name.into(),
    };
    let mut client = HealthClient::new(endpoint.connect_lazy());
    client.check(request).await.unwrap().into_inner().status()
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_outage_pauses_runs_and_readiness() {
    let reply = Reply::text("one two three").gate("half", At::Deltas(1));
    let sim = Simulator::start(reply).await.unwrap();
    let proxy = DatabaseProxy::to(&Storage::postgres().await).await;
    let service = Setup::on(&sim).set("store", &proxy.url).start().await;
    let id = service.rpc().start("Count.").await;
    let seen = service.rpc().stream(&id).await.deltas(1).await;

    proxy.lose_answers(100);
    sim.open("half");
    let is = async |status| health(&service, "").await == status;
    eventually("unreadiness", async || is(ServingStatus::NotServing).await).await;
    assert_eq!(health(&service, "liveness").await, ServingStatus::Serving);
    let refusal = service.rpc().try_poll(&id).await.unwrap_err();
    assert_eq!(refusal.code(), Code::Unavailable);

    proxy.lose_answers(0);
    eventually("readiness", async || is(ServingStatus::Serving).await).await;
    let rest = service
        .rpc()
        .stream(&seen.last().unwrap().resume_token)
        .await
        .rest()
        .await;
    assert_eq!(text_of(&seen) + &text_of(&rest), "one two three");
    assert_eq!(sim.counts().creates, 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_write_whose_answer_is_lost_counts_once() {
    const RUNS: usize = 60;
    let reply = Reply::words(20).pace(Duration::from_millis(20));
    let sim = Simulator::start(reply).await.unwrap();
    let proxy = DatabaseProxy::to(&Storage::postgres().await).await;
    let service = Setup::on(&sim).set("store", &proxy.url).start().await;
    let rpc = service.rpc();

    proxy.lose_answers(10);
    let start = async |number: usize| {
        let request = pb::StartRunRequest {
            request_id: number.to_string(),
            .."Count.".into()
        };
        loop {
            match rpc.try_start(request.clone()).await {
                Ok(started) => break started.run.unwrap().id,
                Err(status) => assert_eq!(status.code(), Code::Unavailable),
            }
        }
    };
    let ids = in_time("the starts", join_all((0..RUNS).map(start))).await;
    let has_generated = |sim: &Simulator| sim.counts().creates >= RUNS && sim.counts().live == 0;
    eventually("the generations", async || has_generated(&sim)).await;
    proxy.lose_answers(0);

    for id in ids {
        let (run, output) = rpc.outcome(&id).await;
        assert_eq!(run.state(), RunState::Completed, "{run:?}");
        let response = sim.response(&run.upstream_response_id).unwrap();
        assert_eq!(output.text, response.text());
    }
    assert_eq!(sim.counts().creates, RUNS);
    assert!(!service.log().contains("another owner"));
}
