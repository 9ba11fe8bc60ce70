//! Items that are sent back, whole or by reference.

use continuo::simulator::{Item, Reply, Script, Simulator};
use serde_json::{Value, json};

use super::{after, hello, hello_with};
use crate::{
    harness::{
        Setup,
        conversation::{echo, last_request, outline},
        eventually,
        http::*,
    },
    rig::Rig,
    tenants::two_tenants,
};

fn thoughtful() -> Script {
    echo().when(
        "Hello",
        Reply::of([Item::reasoning("Hm."), Item::text("Fine.")]),
    )
}

fn ids(items: &Value) -> Vec<Option<&str>> {
    items
        .as_array()
        .unwrap()
        .iter()
        .map(|item| item["id"].as_str())
        .collect()
}

#[tokio::test]
async fn an_item_that_is_sent_back_gets_its_upstream_id_again() {
    let sim = Simulator::start(thoughtful()).await.unwrap();
    let service = two_tenants(&sim, "").start().await;
    let [ann, bob] = ["ann", "bob"].map(|key| service.http().with("api-key", key));
    let response = ann.create(hello()).await;
    let (ours, theirs) = (
        &response["output"],
        Value::from(sim.responses()[0].output()),
    );
    assert_ne!(ids(ours), ids(&theirs));

    let references =
        json!([{"type": "item_reference", "id": ours[0]["id"]}, {"id": ours[1]["id"]}]);
    // The second time, the run has a turn to take them from.
    for _ in 0..2 {
        ann.create(json!({ "input": ours })).await;
        assert_eq!(ids(&last_request(&sim)["input"]), ids(&theirs));
        ann.create(json!({ "input": references })).await;
        assert_eq!(last_request(&sim)["input"], theirs);

        bob.create(json!({ "input": ours })).await;
        assert_eq!(ids(&last_request(&sim)["input"]), ids(ours)[1..]);
        bob.try_create(json!({ "input": references }))
            .await
            .refused(404, "item_not_found");
        ann.create(after(&response, "On")).await;
    }
}

#[tokio::test]
async fn an_id_that_a_tenant_has_made_up_is_left_out() {
    let sim = Simulator::start(echo()).await.unwrap();
    let service = two_tenants(&sim, "").start().await;
    let input = json!([{"role": "user", "content": "Hi", "id": "user-1"}]);
    let body = json!({"input": input, "client_metadata": {"session_id": "1"}});
    service.http().with("api-key", "ann").create(body).await;
    assert_eq!(ids(&last_request(&sim)["input"]), [None]);
}

#[tokio::test]
async fn encrypted_reasoning_outlives_a_response_that_was_not_stored() {
    let rig = Rig::new(thoughtful()).await;
    let body =
        json!({"input": "Hello", "store": false, "include": ["reasoning.encrypted_content"]});
    let output = rig.http().create(body).await["output"].take();
    eventually("it to be erased", async || rig.runs().await.is_empty()).await;

    rig.http().create(json!({ "input": output })).await;
    let sent = &last_request(&rig.sim)["input"];
    assert_eq!(
        (ids(sent)[0], sent[0]["encrypted_content"].as_str().unwrap()),
        (None, output[0]["encrypted_content"].as_str().unwrap())
    );
    let refusal = rig
        .http()
        .try_create(json!({"input": [{"id": output[1]["id"]}]}))
        .await;
    assert_eq!(refusal.refused(404, "item_not_found")["param"], "input[0]");
}

#[tokio::test]
async fn another_upstream_gets_neither_the_ids_nor_the_reasoning() {
    let sim = Simulator::start(thoughtful()).await.unwrap();
    let upstream = |name| format!("upstreams.{name}.base_url = '{}'\n", sim.base_url());
    let config = format!(
        "agents.other.upstream = 'other'\n{}{}",
        upstream("default"),
        upstream("other")
    );
    let service = Setup::new().config(&config).start().await;
    let output = service.http().create(hello()).await["output"].take();
    let references = json!([{"id": output[0]["id"]}, {"id": output[1]["id"]}]);
    service
        .http()
        .create(json!({"model": "other", "input": references}))
        .await;
    let sent = &last_request(&sim)["input"];
    assert_eq!(
        (outline(sent), ids(sent)),
        (vec!["assistant: Fine.".into()], ids(&output)[1..].into())
    );
}

#[tokio::test]
async fn an_approval_is_answered_by_the_id_that_the_caller_saw() {
    let rig =
        Rig::new(echo().when("Hello", Reply::of([Item::approval("files", "erase", "{}")]))).await;
    let asked = rig.http().create(hello()).await;
    let request = &asked["output"][0];
    let approval = json!({"type": "mcp_approval_response", "approval_request_id": request["id"], "approve": true});
    let theirs = &rig.sim.responses()[0].output()[0]["id"];

    for body in [
        after(&asked, json!([approval])),
        json!({"input": [request, approval]}),
    ] {
        rig.http().create(body).await;
        let sent = last_request(&rig.sim)["input"].take();
        let [.., request, approval] = &sent.as_array().unwrap()[..] else {
            panic!()
        };
        assert_eq!(
            [&request["id"], &approval["approval_request_id"]],
            [theirs; 2]
        );
    }
}

#[tokio::test]
async fn references_cannot_make_a_request_larger_than_the_limit() {
    let rig = Rig::new(Reply::of([Item::Image {
        bytes: 3 << 20,
        partials: 0,
    }]))
    .await;
    let image = rig.http().create(hello()).await["output"][0]["id"].take();
    let refusal = rig
        .http()
        .try_create(json!({"input": vec![json!({ "id": image }); 33]}))
        .await;
    assert_eq!(refusal.refused(400, "invalid_field")["param"], "input");
}

#[tokio::test]
async fn input_items_are_paged_in_either_order() {
    let rig = Rig::new(echo()).await;
    let first = rig.http().create(hello_with("user", "ann")).await;
    let own = ["Two", "Three"].map(|text| json!({"role": "user", "content": text}));
    let second = rig.http().create(after(&first, own.to_vec())).await;
    let path = format!("/responses/{}/input_items", id_of(&second));

    let mut expected = [
        "user: Hello",
        "assistant: re: Hello",
        "user: Two",
        "user: Three",
    ];
    for order in ["asc", "desc"] {
        for limit in 1..=5 {
            assert_eq!(
                outline(&all_pages(&rig.http(), &path, order, limit).await),
                expected
            );
        }
        expected.reverse();
    }
    assert_eq!(
        rig.http().get(&path).await.ok()["data"][2],
        first["output"][0]
    );
    for query in ["limit=0", "limit=101", "order=up", "after=x"] {
        rig.http()
            .get(&format!("{path}?{query}"))
            .await
            .refused(400, "invalid_field");
    }
}

/// All items of a list, as an array.
pub async fn all_pages(http: &Http, path: &str, order: &str, limit: usize) -> Value {
    let (mut items, mut after) = (Vec::new(), String::new());
    loop {
        let page = http
            .get(&format!("{path}?order={order}&limit={limit}&after={after}"))
            .await
            .ok();
        let data = page["data"].as_array().unwrap();
        assert!(data.len() <= limit && (after.is_empty() || !data.is_empty()));
        items.extend_from_slice(data);
        if page["has_more"] == false {
            return items.into();
        }
        after = page["last_id"].as_str().unwrap().to_owned();
    }
}
