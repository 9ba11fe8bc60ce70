//! Telling an endpoint that a run has settled.

use std::{future::pending, net::SocketAddr, sync::Arc};

use axum::{
    Router,
    extract::{Path, State},
    http::{HeaderMap, StatusCode, header::LOCATION},
    response::{IntoResponse, Response},
    routing::post,
};
use base64::{Engine, engine::general_purpose::STANDARD};
use continuo::{
    pb::TimelineEventKind,
    simulator::{At, Ending, Failure, Reply, Simulator},
};
use futures::future::join_all;
use hmac::{Hmac, KeyInit, Mac};
use parking_lot::Mutex;
use serde_json::Value;
use sha2::Sha256;
use tokio::net::TcpListener;

use crate::{
    harness::{
        Setup, Storage,
        conversation::{With, echo},
        eventually,
    },
    timeline::events_of,
    tools::two_calls,
};

const KEY: [u8; 32] = [7; 32];

#[derive(Clone)]
struct Delivery {
    path: String,
    id: String,
    event: Value,
}

/// Takes what is signed rightly, unless it `is_down`. At `/silent` it never answers, and at `/moved` it redirects.
#[derive(Clone)]
struct Receiver {
    address: SocketAddr,
    is_down: Arc<Mutex<bool>>,
    tries: Arc<Mutex<Vec<Delivery>>>,
}

impl Receiver {
    async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let receiver = Self {
            address: listener.local_addr().unwrap(),
            is_down: Arc::default(),
            tries: Arc::default(),
        };
        let router = Router::new().route("/{path}", post(receive));
        tokio::spawn(axum::serve(listener, router.with_state(receiver.clone())).into_future());
        receiver
    }

    /// A service with an endpoint for each path, and further settings of that endpoint.
    fn setup(&self, sim: &Simulator, endpoints: &[(&str, &str)]) -> Setup {
        let address = self.address;
        let sections = endpoints.iter().map(|(path, more)| {
            format!("[webhooks.{path}]\nurl = 'http://{address}/{path}'\nsecret = {{ env = 'HOOK' }}\n{more}\n")
        });
        let config = format!("agents.a = {{}}\n{}", String::from_iter(sections));
        let secrets = [[1; 32], KEY].map(|key| format!("whsec_{}", STANDARD.encode(key)));
        Setup::on(sim)
            .config(&config)
            .env("HOOK", secrets.join(" "))
    }

    fn at(&self, path: &str) -> Vec<Delivery> {
        let tries = self.tries.lock();
        tries.iter().filter(|it| it.path == path).cloned().collect()
    }

    async fn until(&self, path: &str, count: usize) -> Vec<Delivery> {
        eventually("a delivery", async || self.at(path).len() >= count).await;
        self.at(path)
    }
}

async fn receive(
    State(it): State<Receiver>,
    Path(path): Path<String>,
    headers: HeaderMap,
    body: String,
) -> Response {
    let header = |name: &str| headers[name].to_str().unwrap();
    let signed = format!(
        "{}.{}.{body}",
        header("webhook-id"),
        header("webhook-timestamp")
    );
    let code = Hmac::<Sha256>::new_from_slice(&KEY)
        .unwrap()
        .chain_update(signed);
    let signature = format!("v1,{}", STANDARD.encode(code.finalize().into_bytes()));
    assert!(
        header("webhook-signature")
            .split(' ')
            .any(|it| it == signature)
    );
    let is_down = *it.is_down.lock();
    it.tries.lock().push(Delivery {
        path: path.clone(),
        id: header("webhook-id").into(),
        event: serde_json::from_str(&body).unwrap(),
    });
    match &*path {
        "silent" => pending().await,
        "moved" => (StatusCode::TEMPORARY_REDIRECT, [(LOCATION, "/elsewhere")]).into_response(),
        _ if is_down => StatusCode::SERVICE_UNAVAILABLE.into_response(),
        _ => StatusCode::NO_CONTENT.into_response(),
    }
}

#[tokio::test]
async fn each_ending_has_its_event_and_goes_to_the_endpoints_that_want_it() {
    let script = (echo().when("input_required", two_calls()))
        .when(
            "incomplete",
            Reply::words(2).ending(Ending::incomplete("max_output_tokens")),
        )
        .when("failed", Reply::words(2).ending(Failure::default()))
        .when("cancelled", Reply::words(2).gate("never", At::Deltas(1)));
    let (sim, receiver) = (
        Simulator::start(script).await.unwrap(),
        Receiver::start().await,
    );
    let narrow = "agents = ['a']\nevents = ['response.completed']";
    let service = receiver
        .setup(&sim, &[("all", ""), ("narrow", narrow)])
        .start()
        .await;
    let rpc = service.rpc();

    for (count, ending) in (1..).zip([
        "completed",
        "input_required",
        "incomplete",
        "failed",
        "cancelled",
    ]) {
        let agent = if ending == "completed" { "" } else { "a" };
        let id = rpc
            .start(
                format!("{ending} secretly")
                    .agent(agent)
                    .label("ticket", "7"),
            )
            .await;
        if ending == "cancelled" {
            rpc.cancel(&id).await;
        }
        let Delivery {
            event,
            id: webhook_id,
            ..
        } = receiver.until("all", count).await.pop().unwrap();
        assert_eq!(
            [&event["type"], &event["id"]],
            [&format!("response.{ending}"), &webhook_id]
                .map(|it| Value::from(&**it))
                .each_ref()
        );
        assert_eq!(
            [&event["data"]["run_id"], &event["data"]["labels"]["ticket"]],
            [&*id, "7"]
        );
        assert!(!event.to_string().contains("secretly"));
    }
    let wanted = rpc.start("Hi".agent("a")).await;
    assert_eq!(
        receiver.until("narrow", 1).await[0].event["data"]["run_id"],
        wanted
    );
}

#[tokio::test]
async fn a_delivery_is_tried_again_under_one_id_through_a_crash() {
    let (sim, receiver) = (
        Simulator::start(echo()).await.unwrap(),
        Receiver::start().await,
    );
    *receiver.is_down.lock() = true;
    let mut service = receiver.setup(&sim, &[("hook", "")]).start().await;
    service.rpc().run("Hi").await;
    receiver.until("hook", 2).await;

    service.kill().await;
    *receiver.is_down.lock() = false;
    let before = receiver.at("hook").len();
    service.launch().await;

    let tries = receiver.until("hook", before + 1).await;
    assert!(
        tries
            .iter()
            .all(|it| (&it.id, &it.event) == (&tries[0].id, &tries[0].event))
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn another_replica_delivers_for_one_that_has_died() {
    let (sim, receiver) = (
        Simulator::start(echo()).await.unwrap(),
        Receiver::start().await,
    );
    *receiver.is_down.lock() = true;
    let setup = receiver
        .setup(&sim, &[("hook", "")])
        .storage(Storage::postgres().await);
    let (mut a, _b) = tokio::join!(setup.clone().start(), setup.start());
    a.rpc().run("Hi").await;

    a.kill().await;
    *receiver.is_down.lock() = false;

    let tries = receiver.until("hook", receiver.at("hook").len() + 1).await;
    assert!(tries.iter().all(|it| it.id == tries[0].id));
}

#[tokio::test]
async fn a_silent_endpoint_holds_up_no_other_and_a_redirect_is_not_followed() {
    let (sim, receiver) = (
        Simulator::start(echo()).await.unwrap(),
        Receiver::start().await,
    );
    let endpoints = [("silent", ""), ("moved", ""), ("sound", "")];
    let service = receiver.setup(&sim, &endpoints).start().await;
    let rpc = service.rpc();

    join_all((0..100).map(|_| rpc.run("Hi"))).await;

    receiver.until("sound", 100).await;
    receiver.until("moved", 101).await;
    assert_eq!(receiver.at("elsewhere").len(), 0);
}

#[tokio::test]
async fn a_wrong_endpoint_is_refused_by_name() {
    let (sim, receiver) = (
        Simulator::start(echo()).await.unwrap(),
        Receiver::start().await,
    );
    for (more, secret, expected) in [
        ("events = ['response.done']", None, "unknown event"),
        ("agents = []", None, "is empty"),
        ("tenants = ['ann']", None, "unknown tenant"),
        ("", Some("hunter2"), "whsec_"),
    ] {
        let setup = receiver.setup(&sim, &[("hook", more)]);
        let said = secret
            .into_iter()
            .fold(setup, |it, secret| it.env("HOOK", secret))
            .refusal()
            .await;
        assert!(
            said.contains("webhooks.hook") && said.contains(expected) && !said.contains("hunter2"),
            "{said}"
        );
    }
}

#[tokio::test]
async fn a_run_s_timeline_follows_its_delivery() {
    let (sim, receiver) = (
        Simulator::start(echo()).await.unwrap(),
        Receiver::start().await,
    );
    let service = receiver.setup(&sim, &[("done", "")]).start().await;
    *receiver.is_down.lock() = true;
    let run = service.rpc().run("Hello").await.0.id;
    let delivery = async || {
        events_of(&service.rpc(), &run, TimelineEventKind::Webhook)
            .await
            .remove(0)
    };
    eventually("a failure", async || {
        delivery().await.outcome.contains("503")
    })
    .await;
    assert_eq!(delivery().await.end_time, None);

    *receiver.is_down.lock() = false;
    eventually("the delivery", async || delivery().await.end_time.is_some()).await;
    let delivery = delivery().await;
    assert_eq!(
        (&*delivery.detail, &*delivery.outcome),
        ("done", "delivered")
    );
    assert_eq!(delivery.count as usize, receiver.at("done").len());
}
