//! Azure OpenAI's addresses, identities and habits, on stand-ins.

use std::time::SystemTime;

use axum::{Json, Router};
use continuo::{
    pb::RunState,
    simulator::{
        At, Ending, ErrorEvent, ErrorShape, Failure, Fault, HttpError, ReadLag, Reply, Script,
        Simulator,
    },
};
use serde_json::json;
use tokio::net::TcpListener;

use crate::harness::{
    Service, Setup,
    conversation::{With, echo, last_request},
};

fn resource(sim: &Simulator) -> Setup {
    Setup::new()
        .env("AZURE_OPENAI_ENDPOINT", format!("http://{}", sim.address()))
        .env("AZURE_OPENAI_DEPLOYMENT_NAME", "my-deployment")
}

async fn azure(script: impl Into<Script>) -> (Simulator, Service) {
    let sim = Simulator::start(script).await.unwrap();
    let setup = resource(&sim).env("AZURE_OPENAI_API_KEY", "azure-key");
    (sim, setup.start().await)
}

#[tokio::test]
async fn every_kind_of_call_takes_the_url_form_and_the_key() {
    for (version, root, query) in [
        ("v1", "/openai/v1/responses", ""),
        (
            "2025-04-01-preview",
            "/openai/responses",
            "api-version=2025-04-01-preview",
        ),
    ] {
        // This has to be resumed and then polled.
        let broken = Reply::words(4).fault(Fault::Cut(At::Deltas(2)));
        let broken = broken.resumes(Fault::Answer(HttpError::too_old()));
        let held = Reply::words(4).gate("never", At::Deltas(1));
        let script = Script::new().reply(broken).reply(held).api_key("azure-key");
        let sim = Simulator::start(script).await.unwrap();
        let setup = resource(&sim).env("AZURE_OPENAI_API_VERSION", version);
        let service = setup.env("AZURE_OPENAI_API_KEY", "azure-key").start().await;

        let (_, output) = service.rpc().run("Hi").await;
        assert_eq!(output.text, sim.responses()[0].text());
        let id = service.rpc().start("Hi").await;
        service.rpc().stream(&id).await.deltas(1).await;
        service.rpc().cancel(&id).await;
        service.client().delete(&id).await.unwrap();

        let counts = sim.counts();
        let each = [counts.resumes, counts.polls, counts.cancels, counts.deletes];
        assert!(!each.contains(&0), "{counts:?}");
        for call in sim.calls() {
            assert!(call.path.starts_with(root), "{call:?}");
            assert!(call.query.contains(query), "{call:?}");
            assert_eq!(call.query.contains("api-version"), version != "v1");
            assert_eq!(call.headers["api-key"], "azure-key");
            assert_eq!(call.headers.get("authorization"), None);
        }
        let sent = last_request(&sim);
        assert_eq!(sent["model"], "my-deployment");
        assert_eq!([&sent["background"], &sent["store"]], [true, true]);
    }
}

#[tokio::test]
async fn a_managed_identity_signs_runs_in() {
    let grant = async || {
        let expiry = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() + 3600;
        Json(json!({
            "access_token": "entra-token",
            "token_type": "Bearer",
            "expires_on": expiry.to_string(),
            "resource": "any",
        }))
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let identity = format!("http://{}/token", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().fallback(grant)).into_future());
    let script = echo().api_key("entra-token");
    let sim = Simulator::start(script).await.unwrap();
    let setup = resource(&sim).env("IDENTITY_ENDPOINT", identity);
    let service = setup.env("IDENTITY_HEADER", "proof").start().await;

    assert_eq!(service.rpc().run("Hi").await.1.text, "re: Hi");
    let headers = &sim.calls()[0].headers;
    assert_eq!(headers["authorization"], "Bearer entra-token");
    assert!(!service.log().contains("entra-token"));
}

#[tokio::test]
async fn a_content_filter_is_named_wherever_it_strikes() {
    let filtered = Failure::new("content_filter", "Filtered.");
    let stopped = Ending::incomplete("content_filter");
    let script = Script::new()
        .reply(Reply::refuse(HttpError::content_filter()))
        .reply(Reply::new().ending(filtered))
        .reply(Reply::text("So far").ending(stopped));
    let (sim, service) = azure(script).await;

    for (state, text) in [
        (RunState::Failed, ""),
        (RunState::Failed, ""),
        (RunState::Incomplete, "So far"),
    ] {
        let (run, output) = service.rpc().run("Hi").await;
        assert_eq!((run.state(), &*output.text), (state, text));
        let failure = run.failure.unwrap();
        assert_eq!(failure.reason, "CONTENT_FILTERED");
        assert!(!failure.retryable);
    }
    let creates = sim.calls().into_iter().filter(|call| call.method == "POST");
    assert_eq!(creates.count(), 3);
}

#[tokio::test]
async fn the_cause_is_taken_from_an_error_that_follows_the_failure() {
    let limited = Failure::new("rate_limit_exceeded", "Too many requests.")
        .null_error()
        .error_event(ErrorEvent::After(ErrorShape::Nested));
    let (_sim, service) = azure(Reply::text("So").ending(limited)).await;

    let failure = service.rpc().run("Hi").await.0.failure.unwrap();
    assert_eq!(failure.reason, "UPSTREAM_RATE_LIMITED");
    assert_eq!(failure.message, "Too many requests.");
    assert!(failure.retryable);
}

#[tokio::test]
async fn a_response_that_cannot_be_read_yet_is_not_lost() {
    let reply = Reply::words(10).fault(Fault::Cut(At::Deltas(3)));
    let (sim, service) = azure(reply.read_lag(ReadLag::Reads(3))).await;

    let (run, output) = service.rpc().run("Hi").await;
    assert_eq!(run.state(), RunState::Completed);
    assert_eq!(output.text, sim.responses()[0].text());
    let denied = sim.calls().into_iter().filter(|it| it.status == Some(404));
    assert_eq!((denied.count(), sim.counts().creates), (3, 1));
}

#[tokio::test]
async fn chaining_to_a_response_that_cannot_be_read_yet_is_tried_again() {
    let too_soon = HttpError::invalid("Not found.").code("previous_response_not_found");
    let script = echo()
        .when("two", Reply::refuse(too_soon))
        .when("two", Reply::text("Found it."));
    let (_sim, service) = azure(script).await;

    let (first, _) = service.rpc().run("one").await;
    let chain = json!({"previous_response_id": first.upstream_response_id});
    let (_, output) = service.rpc().run("two".options(chain)).await;
    assert_eq!(output.text, "Found it.");
}
