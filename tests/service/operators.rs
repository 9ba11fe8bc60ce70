//! Keys that read and cancel across tenants.

use continuo::{
    client::Client,
    pb::{self, RunState},
    simulator::{Reply, Script, Simulator},
};
use futures::TryStreamExt;
use serde_json::{Value, json};
use tonic::Code;

use crate::{
    harness::{
        Service, Setup,
        conversation::{With, delete_run, delete_session, refused, session, turn},
    },
    rig::halting,
    tenants::{callers, two_tenants},
    timeline::describe,
    usage::{by, cancel_all, groups},
};

const OPERATOR: &str = "operators.olga.keys = [{ env = 'OLGA_KEY' }]
    agents.guide = { instructions = 'A trade secret.', options = { temperature = 0.5 } }";

pub async fn with_operator(sim: &Simulator) -> Service {
    let setup = two_tenants(sim, OPERATOR).env("OLGA_KEY", "olga");
    setup.set("log", "error").start().await
}

async fn upstream() -> Simulator {
    let script = Script::from(Reply::words(2)).when("slow", halting());
    Simulator::start(script).await.unwrap()
}

fn client(service: &Service, key: &str, tenant: &str) -> Client {
    let builder = Client::builder(service.address.to_string()).api_key(key);
    builder.tenant(tenant).build().unwrap()
}

/// Each of the log's lines about an operator, from the operator's name on.
fn audit(service: &Service) -> Vec<String> {
    let log = service.log();
    let lines = log
        .lines()
        .filter_map(|it| it.split_once("an operator's access operator="));
    lines.map(|(_, rest)| rest.replace('"', "")).collect()
}

#[tokio::test]
async fn an_operator_lists_and_counts_the_runs_of_all_tenants_or_of_one() {
    let sim = upstream().await;
    let service = with_operator(&sim).await;
    let (tenants, mut runs) = (callers(&service), Vec::new());
    for owner in [0, 1, 1, 1, 0, 0, 1, 0, 0] {
        runs.insert(0, tenants[owner].run("Hi").await.0);
    }

    let in_pages = pb::ListRunsRequest {
        page_size: 2,
        ..Default::default()
    };
    let list = async |tenant| {
        client(&service, "olga", tenant)
            .list(in_pages.clone())
            .try_collect::<Vec<_>>()
            .await
            .unwrap()
    };
    assert_eq!(list("").await, runs);
    runs.retain(|run| run.tenant == "bob");
    assert_eq!((list("bob").await, runs.len()), (runs, 4));
    assert_eq!(
        groups(&service.rpc_with_key("olga"), by(["tenant"])).await,
        ["ann 5 10", "bob 4 8"]
    );
    assert_eq!(groups(&tenants[1], by(["tenant"])).await, ["bob 4 8"]);
    assert_eq!(audit(&service), [""; 0]);
}

#[tokio::test]
async fn an_operator_s_reads_and_cancels_are_logged_at_any_level() {
    let sim = upstream().await;
    let service = with_operator(&sim).await;
    let ([ann, bob], olga) = (callers(&service), service.rpc_with_key("olga"));
    let run = ann.run(turn("chat", "Hi")).await.0.id;
    let http = service.http().with("authorization", "Bearer olga");

    assert_eq!(olga.poll(&run).await, ann.poll(&run).await);
    olga.stream(&run).await.rest().await;
    describe(&olga, &run).await;
    http.retrieve(&run).await.ok();
    http.get(&format!("/responses/{run}/input_items"))
        .await
        .ok();
    let mut expected = vec![format!("olga action=read tenant=ann subject={run}"); 5];

    refused(
        session(&olga, "chat").await,
        Code::InvalidArgument,
        "INVALID_FIELD",
    );
    let items = http
        .with("continuo-tenant", "ann")
        .get("/conversations/chat/items")
        .await;
    assert_eq!(items.ok()["data"].as_array().unwrap().len(), 2);
    let shown = service
        .cli(&[
            "session",
            "show",
            "chat",
            "--tenant",
            "ann",
            "--api-key",
            "olga",
        ])
        .await;
    assert!(shown.status.success());
    // That command reads the session, and then its history.
    expected.extend(vec![
        "olga action=read tenant=ann subject=chat".to_owned();
        3
    ]);

    let slow = bob.start("slow".label("batch", "7")).await;
    assert_eq!(cancel_all(&ann, "batch", "7").await.unwrap(), 0);
    assert_eq!(cancel_all(&olga, "batch", "7").await.unwrap(), 1);
    expected.push(format!("olga action=cancel tenant=bob subject={slow}"));
    let slow = bob.start("slow").await;
    assert_eq!(olga.cancel(&slow).await.state(), RunState::Cancelled);
    expected.push(format!("olga action=cancel tenant=bob subject={slow}"));
    assert_eq!(audit(&service), expected);
}

#[tokio::test]
async fn an_operator_changes_nothing_else_and_a_tenant_cannot_name_another() {
    let sim = upstream().await;
    let service = with_operator(&sim).await;
    let ([ann, _], olga) = (callers(&service), service.rpc_with_key("olga"));
    let run_id = ann.run(turn("chat", "Hi")).await.0.id;

    let answers = pb::SaveAnswersRequest {
        run_id: run_id.clone(),
        answers: Vec::new(),
    };
    let dismissal = pb::DismissCallsRequest {
        run_id: run_id.clone(),
    };
    for outcome in [
        olga.try_start("Hi").await.map(drop),
        delete_run(&olga, &run_id).await,
        delete_session(&olga, "chat").await,
        olga.clone().save_answers(answers).await.map(drop),
        olga.clone().dismiss_calls(dismissal).await.map(drop),
        olga.clone()
            .create_session(pb::CreateSessionRequest::default())
            .await
            .map(drop),
    ] {
        refused(outcome, Code::PermissionDenied, "OPERATOR_NOT_ALLOWED");
    }
    let http = service
        .http()
        .with("api-key", "olga")
        .with("continuo-tenant", "ann");
    for answer in [
        http.try_create(json!({"input": "Hi"})).await,
        http.delete(&format!("/responses/{run_id}")).await,
        http.post("/conversations", json!({})).await,
        http.post("/conversations/chat", json!({"metadata": {}}))
            .await,
        http.post("/conversations/chat/items", json!({"items": []}))
            .await,
        http.delete("/conversations/chat").await,
    ] {
        answer.refused(403, "operator_not_allowed");
    }

    for (key, tenant, code) in [
        ("bob", "ann", Code::PermissionDenied),
        ("olga", "bob", Code::NotFound),
    ] {
        let described = client(&service, key, tenant).describe(&run_id).await;
        assert_eq!(described.unwrap_err().code(), Some(code));
    }
    assert!(
        client(&service, "ann", "ann")
            .describe(&run_id)
            .await
            .is_ok()
    );
}

#[tokio::test]
async fn an_agent_s_settings_are_shown_only_to_operators_even_without_tenants() {
    let sim = upstream().await;
    let service = Setup::on(&sim)
        .config(OPERATOR)
        .env("OLGA_KEY", "olga")
        .start()
        .await;
    let asked = "Hi".agent("guide").options(json!({"top_p": 0.25}));
    let run = service.rpc().run(asked).await.0.id;

    let settings = async |key| {
        let client = client(&service, key, "");
        let settings = client.describe(&run).await.unwrap().settings.unwrap();
        let settings: Value = serde_json::from_str(&client.read(&settings).await.unwrap()).unwrap();
        ["instructions", "temperature", "top_p"].map(|name| settings[name].clone())
    };
    assert_eq!(
        settings("olga").await,
        [json!("A trade secret."), json!(0.5), json!(0.25)]
    );
    for key in ["", "a placeholder"] {
        assert_eq!(settings(key).await, [json!(null), json!(null), json!(0.25)]);
    }
}
