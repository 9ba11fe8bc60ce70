//! Creating sessions, listing them, and their expiry.

use continuo::{
    pb::{self, input::Kind},
    simulator::{At, Reply, Simulator},
};
use futures::TryStreamExt;
use serde_json::json;
use tonic::Code;

use crate::harness::{
    Service, Setup,
    conversation::{
        With, delete_session, echo, item, last_request, outline, refused, said, session,
        session_page, turn,
    },
    eventually,
};

fn new(id: &str, user: &str) -> pb::CreateSessionRequest {
    pb::CreateSessionRequest {
        session_id: id.into(),
        labels: [("user".into(), user.into())].into(),
        items: Vec::new(),
    }
}

async fn listed(service: &Service, user: &str) -> Vec<String> {
    let filter = pb::ListSessionsRequest {
        page_size: 2,
        labels: new("", user)
            .labels
            .into_iter()
            .filter(|_| !user.is_empty())
            .collect(),
        ..Default::default()
    };
    let client = service.client();
    client
        .sessions(filter)
        .map_ok(|it| it.id)
        .try_collect()
        .await
        .unwrap()
}

#[tokio::test]
async fn an_imported_history_is_continued_and_costs_nothing() {
    let sim = Simulator::start(echo()).await.unwrap();
    let mut service = Service::on(&sim).await;
    let answer =
        json!({"role": "assistant", "content": [{"type": "output_text", "text": "Hello"}]});
    let request = pb::CreateSessionRequest {
        items: [Kind::Text("Hi".into()), item(answer)]
            .map(Into::into)
            .into(),
        ..new("s", "ann")
    };

    let created = service
        .client()
        .create_session(request.clone())
        .await
        .unwrap();
    assert_eq!((created.item_count, sim.counts().calls), (2, 0));
    service.crash_and_restart().await;
    assert_eq!(
        service.client().create_session(request).await.unwrap(),
        created
    );
    let other = service.rpc().create_session(new("s", "bob")).await;
    refused(other, Code::AlreadyExists, "SESSION_EXISTS");

    let (run, _) = service.rpc().run(turn("s", "one")).await;
    let sent = outline(&last_request(&sim)["input"]);
    assert_eq!(sent, ["user: Hi", "assistant: Hello", "user: one"]);
    // An edit of the first run keeps what was imported.
    service
        .rpc()
        .run(turn("s", "un").after(&run.after_run_id))
        .await;
    assert_eq!(
        said(&service, "s").await[1..3],
        ["assistant: Hello", "user: un"]
    );
    let page = session_page(&service.rpc(), "s", 0, "").await.unwrap();
    assert_eq!(
        (&*page.origins[0].run_id, page.session.unwrap().labels),
        ("", created.labels)
    );
}

#[tokio::test]
async fn a_bad_history_is_refused_and_leaves_no_session() {
    let sim = Simulator::start(echo()).await.unwrap();
    let service = Service::on(&sim).await;
    let request = pb::CreateSessionRequest {
        items: vec![
            Kind::Text("Hi".into()).into(),
            Kind::ItemJson("[".into()).into(),
        ],
        ..new("s", "ann")
    };
    let status = refused(
        service.rpc().create_session(request).await,
        Code::InvalidArgument,
        "INVALID_FIELD",
    );
    assert!(status.message().contains("items[1]"), "{status}");
    assert_eq!(listed(&service, "").await, [""; 0]);
}

#[tokio::test]
async fn sessions_are_listed_by_label_and_most_recently_used_first() {
    let sim = Simulator::start(echo()).await.unwrap();
    let mut service = Service::on(&sim).await;
    for (id, user) in [
        ("a", "ann"),
        ("b", "bob"),
        ("c", "ann"),
        ("d", "ann"),
        ("e", "ann"),
    ] {
        service
            .client()
            .create_session(new(id, user))
            .await
            .unwrap();
        // Sessions that were used in the same millisecond have no order.
        tokio::time::sleep(std::time::Duration::from_millis(2)).await;
    }
    assert_eq!(listed(&service, "ann").await, ["e", "d", "c", "a"]);

    service.rpc().run(turn("implicit", "Hi")).await;
    service.rpc().run(turn("c", "Hi")).await;
    delete_session(&service.rpc(), "d").await.unwrap();
    service.crash_and_restart().await;

    assert_eq!(listed(&service, "ann").await, ["c", "e", "a"]);
    assert_eq!(listed(&service, "").await, ["c", "implicit", "e", "b", "a"]);
    assert_eq!(listed(&service, "nobody").await, [""; 0]);
}

#[tokio::test]
async fn an_idle_session_expires_and_a_busy_one_does_not() {
    let held = Reply::text("at last").gate("held", At::Deltas(1));
    let sim = Simulator::start(echo().when("hold", held)).await.unwrap();
    let service = Setup::on(&sim).set("session-retention", "1s").start().await;
    let rpc = service.rpc();
    let live = rpc.start(turn("busy", "hold")).await;
    rpc.run(turn("idle", "Hi")).await;

    eventually("the expiry", async || session(&rpc, "idle").await.is_err()).await;
    assert_eq!(listed(&service, "").await, ["busy"]);

    sim.open("held");
    assert_eq!(rpc.outcome(&live).await.1.text, "at last");
    eventually("the expiry", async || listed(&service, "").await.is_empty()).await;
}
