//! The way to PostgreSQL: URLs, TLS, outages and lost answers.

use std::{env, time::Duration};

use continuo::{
    pb::{self, RunState},
    simulator::{At, Reply, Simulator},
};
use futures::future::join_all;
use tonic::{Code, transport::Endpoint};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use crate::{
    database_proxy::DatabaseProxy,
    harness::{Service, Setup, Storage, eventually, in_time, text_of},
};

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

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn tls_checks_the_servers_certificate() {
    let sim = Simulator::start(Reply::text("fine")).await.unwrap();
    let url = Storage::postgres().await.location + "&sslmode=verify-full";
    let refusal = Setup::on(&sim).set("store", &url).refusal().await;
    assert!(refusal.contains("certificate"), "{refusal}");

    let certificate = env::var("CONTINUO_TEST_POSTGRES_CERT").unwrap();
    let url = format!("{url}&sslrootcert={certificate}\n");
    let service = Setup::on(&sim).set("store", url).start().await;
    assert_eq!(service.rpc().run("Hello.").await.1.text, "fine");
}

#[tokio::test]
async fn a_bad_url_is_refused_without_its_password() {
    let sim = Simulator::start(Reply::new()).await.unwrap();
    // Bound, so that nobody else has the port, and not listening.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap();

    for (url, cause) in [
        (format!("postgres://me:hunter2@{address}/db"), "refused"),
        (
            "postgres://me:hunter2@127.0.0.1:port/db".into(),
            "URL is not valid",
        ),
        (format!("mysql://me:hunter2@{address}/db"), "no other kind"),
        ("host=db password=hunter2".into(), "no other kind"),
        (
            format!("postgres://me@{address}/db?sslpassword=hunter2"),
            "\"sslpassword\"",
        ),
        (
            format!("postgres://me@{address}/db?ssl_mode=verify-full"),
            "\"ssl_mode\"",
        ),
    ] {
        let setup = Setup::on(&sim).set("store", url);
        let help = setup.command(&["serve", "--help"]).output().await.unwrap();
        let said = setup.refusal().await + str::from_utf8(&help.stdout).unwrap();
        assert!(said.contains(cause) && !said.contains("hunter2"), "{said}");
    }
}
