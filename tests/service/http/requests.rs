//! What a create sends upstream, and what its response repeats.

use continuo::simulator::{HttpError, Reply, Script, Simulator};
use reqwest::Method;
use serde_json::{Value, json};

use super::{hello, hello_with};
use crate::{
    harness::{
        Setup,
        conversation::{echo, last_request},
        http::*,
    },
    rig::Rig,
    tenants::two_tenants,
};

const AGENT: &str = r#"
    [agents.helper]
    model = "large"
    instructions = "hush: the 'plan',\nand the rest of hush"
    options = { temperature = 0.5, tools = [{ type = "mcp", server_label = "files", headers = { key = "Bearer hush-hush" } }] }"#;

#[tokio::test]
async fn every_prefix_and_kind_of_key_works() {
    let sim = Simulator::start(echo()).await.unwrap();
    let service = two_tenants(&sim, "").start().await;
    for prefix in ["v1", "openai/v1", "openai"] {
        let http = Http::over(format!("http://{}/{prefix}", service.address), []);
        let azure = http
            .with("api-key", "ann")
            .with("authorization", "Bearer placeholder");
        for caller in [
            http.with("authorization", "Bearer ann"),
            http.with("api-key", "ann"),
            azure,
        ] {
            let response = caller
                .post("/responses?api-version=preview", hello())
                .await
                .ok();
            assert_eq!(output_text(&response), "re: Hello");
            let path = format!(
                "/responses/{}?stream=false&include[]=a&include[]=b",
                id_of(&response)
            );
            assert_eq!(caller.get(&path).await.ok(), response);
        }
    }
}

#[tokio::test]
async fn unknown_fields_go_upstream_and_the_services_own_do_not() {
    let rig = Rig::new(echo()).await;
    let body = "\u{feff}{\"model\": \"small\", \"novelty\": {\"z\": 1, \"a\": 2}, \"background\": false,\r\n
        \"store\": true, \"user\": null, \"stream_options\": {}, \"input\": [{\"role\": \"user\",\r\n\"content\": \"Hi\"}]}\r\n";
    let request = rig.http().request(Method::POST, "/responses").body(body);
    let response = Answer::to(request.header("content-type", "application/json; charset=utf-8"))
        .await
        .ok();

    let expected = json!({"model": "small", "novelty": {"z": 1, "a": 2}, "background": true, "store": true,
        "stream": true, "input": [{"type": "message", "role": "user", "content": "Hi"}]});
    assert_eq!(last_request(&rig.sim), expected);
    assert_eq!(
        (&response["background"], &response["model"]),
        (&json!(false), &json!("small"))
    );
    let usage = |name: &str| response["usage"][name].as_u64().unwrap();
    assert_eq!(
        usage("total_tokens"),
        usage("input_tokens") + usage("output_tokens")
    );
}

#[tokio::test]
async fn a_response_repeats_neither_an_agents_settings_nor_credentials() {
    let sim = Simulator::start(echo()).await.unwrap();
    let service = Setup::on(&sim).config(AGENT).start().await;
    let http = service.http();

    let response = http
        .create(json!({"model": "helper", "input": "Hi", "temperature": null}))
        .await;
    let sent = last_request(&sim);
    assert_eq!(
        [&sent["model"], &sent["instructions"]],
        ["large", "hush: the 'plan',\nand the rest of hush"]
    );
    assert_eq!(
        (&sent["temperature"], &response["model"]),
        (&json!(0.5), &json!("helper"))
    );

    let tool = json!({"type": "mcp", "server_label": "mine", "server_url": "https://a.test/hush", "authorization": "hush"});
    let own = http
        .create(json!({"input": "Hi", "instructions": "Be brief.", "tools": [tool]}))
        .await;
    assert_eq!(last_request(&sim)["tools"], json!([tool]));
    assert_eq!(
        [&own["instructions"], &own["tools"][0]["server_label"]],
        ["Be brief.", "mine"]
    );
    for id in [&response, &own].map(id_of) {
        let items = http.get(&format!("/responses/{id}/input_items")).await.ok();
        assert!(
            !json!([http.whole(id).await, items])
                .to_string()
                .contains("hush")
        );
    }
}

#[tokio::test]
async fn a_refusal_that_quotes_the_request_shows_none_of_that_either() {
    let script = Script::new()
        .reply_with(|request| Reply::refuse(HttpError::invalid(format!("Bad: {request}"))));
    let sim = Simulator::start(script).await.unwrap();
    let service = Setup::on(&sim).config(AGENT).start().await;
    let refusal = service
        .http()
        .try_create(hello_with("model", "helper"))
        .await;
    let message = refusal.json["error"]["message"].as_str().unwrap();
    assert!(
        message.contains("Hello") && !message.contains("hush"),
        "{message}"
    );
}

#[tokio::test]
async fn models_are_what_the_key_may_ask_for() {
    let sim = Simulator::start(echo()).await.unwrap();
    let more = format!("tenants.bob.agents = ['helper']\n{AGENT}");
    let service = two_tenants(&sim, &more)
        .set("model", "org/usual")
        .start()
        .await;
    let [ann, bob] = ["ann", "bob"].map(|key| service.http().with("api-key", key));
    let names = |list: Value| {
        Vec::from_iter(
            list["data"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| id_of(it).to_owned()),
        )
    };

    assert_eq!(
        names(ann.get("/models").await.ok()),
        ["helper", "org/usual", "simulated"]
    );
    assert_eq!(names(bob.get("/models").await.ok()), ["helper"]);
    assert_eq!(ann.get("/models/org/usual").await.ok()["id"], "org/usual");
    bob.get("/models/simulated")
        .await
        .refused(404, "model_not_found");
    let refusal = bob.try_create(hello_with("model", "simulated")).await;
    assert_eq!(refusal.refused(403, "agent_not_allowed")["param"], "model");
    bob.create(hello_with("model", "helper")).await;
}

#[tokio::test]
async fn a_delete_removes_the_response_here_and_upstream() {
    let rig = Rig::new(echo()).await;
    let id = id_of(&rig.http().create(hello()).await).to_owned();
    let deleted = rig.http().delete(&format!("/responses/{id}")).await.ok();
    assert_eq!(
        deleted,
        json!({"id": id, "object": "response.deleted", "deleted": true})
    );
    rig.http()
        .retrieve(&id)
        .await
        .refused(404, "response_not_found");
    assert_eq!(rig.sim.counts().deletes, 1);
}
