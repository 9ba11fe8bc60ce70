//! Conversations, which are sessions.

use continuo::simulator::{Item, Reply};
use futures::future::join_all;
use serde_json::{Value, json};

use super::{hello_with, items::all_pages};
use crate::{
    harness::{
        conversation::{echo, history, last_request, outline, session, turn},
        http::*,
    },
    rig::{HALFWAY, Rig, halting},
};

fn said(text: &str) -> Value {
    json!({"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]})
}

/// Creates a conversation, and returns its id and its path.
async fn chat(rig: &Rig, items: &[Value]) -> (String, String) {
    let chat = rig
        .http()
        .post("/conversations", json!({ "items": items }))
        .await
        .ok();
    (
        id_of(&chat).to_owned(),
        format!("/conversations/{}", id_of(&chat)),
    )
}

#[tokio::test]
async fn a_conversation_is_a_session() {
    let mut rig = Rig::new(echo()).await;
    let (id, path) = chat(&rig, &[said("Zero")]).await;
    let response = rig
        .http()
        .create(json!({"conversation": {"id": id}, "input": "One"}))
        .await;
    assert_eq!(response["conversation"]["id"], id);
    rig.run_whole(turn(&id, "Two")).await;
    let added = rig
        .http()
        .post(&format!("{path}/items"), json!({"items": [said("Three")]}))
        .await
        .ok();
    let labelled = rig
        .http()
        .post(&path, json!({"metadata": {"topic": "numbers"}}))
        .await
        .ok();
    rig.service.crash_and_restart().await;

    let expected = [
        "user: Zero",
        "user: One",
        "assistant: re: One",
        "user: Two",
        "assistant: re: Two",
        "user: Three",
    ];
    let items = all_pages(&rig.http(), &format!("{path}/items"), "asc", 4).await;
    assert_eq!(outline(&items), expected);
    assert_eq!(outline(&history(&rig.service, &id).await), expected);
    assert_eq!(
        [&items[2], &items[5]],
        [&response["output"][0], &added["data"][0]]
    );
    assert_eq!(
        rig.http()
            .get(&format!("{path}/items/{}", id_of(&items[2])))
            .await
            .ok(),
        items[2]
    );
    assert_eq!(
        (
            rig.http().get(&path).await.ok(),
            &labelled["metadata"]["topic"]
        ),
        (labelled.clone(), &json!("numbers"))
    );
    rig.http().create(json!({ "conversation": id })).await;
    assert_eq!(rig.sent(), expected);

    assert_eq!(rig.http().delete(&path).await.ok()["deleted"], true);
    rig.http()
        .get(&path)
        .await
        .refused(404, "conversation_not_found");
    assert!(session(&rig.rpc(), &id).await.is_err());
}

#[tokio::test]
async fn an_erased_item_is_neither_shown_nor_sent() {
    let rig = Rig::new(echo()).await;
    let large = "x".repeat(2 << 20);
    let (id, path) = chat(&rig, &["A", &large, "C", &large, &large, "F"].map(said)).await;
    let list = async |order| all_pages(&rig.http(), &format!("{path}/items"), order, 2).await;
    let before = list("asc").await;
    assert!(outline(&before)[3] == format!("user: {large}"));

    for index in [1, 3, 4, 5] {
        let item = format!("{path}/items/{}", id_of(&before[index]));
        assert_eq!(rig.http().delete(&item).await.ok()["id"], id);
        rig.http()
            .delete(&item)
            .await
            .refused(404, "item_not_found");
        rig.http().get(&item).await.refused(404, "item_not_found");
    }
    assert_eq!(list("desc").await, json!([before[2], before[0]]));
    assert_eq!(
        outline(&history(&rig.service, &id).await),
        ["user: A", "user: C"]
    );
    assert_eq!(session(&rig.rpc(), &id).await.unwrap().item_count, 2);
    rig.http().create(hello_with("conversation", id)).await;
    assert_eq!(rig.sent(), ["user: A", "user: C", "user: Hello"]);
}

#[tokio::test]
async fn an_erased_item_does_not_come_back_through_its_response() {
    let rig = Rig::new(echo().when("Hello", Reply::of([Item::function_call("f", "{}")]))).await;
    let (id, path) = chat(&rig, &[]).await;
    let response = rig.http().create(hello_with("conversation", id)).await;
    let call = &response["output"][0];
    rig.http()
        .delete(&format!("{path}/items/{}", id_of(call)))
        .await
        .ok();

    let reference = json!({"input": [{"id": call["id"]}]});
    rig.http()
        .try_create(reference)
        .await
        .refused(404, "item_not_found");
    rig.http().create(super::after(&response, "On")).await;
    assert!(
        !rig.sent()
            .iter()
            .any(|item| item.starts_with("function_call"))
    );
}

#[tokio::test]
async fn the_items_that_it_begins_with_are_sent_as_they_are() {
    let rig = Rig::new(echo()).await;
    let summary =
        json!({"type": "compaction", "id": "cmp_1", "encrypted_content": "All that went before"});
    let (id, _) = chat(&rig, std::slice::from_ref(&summary)).await;
    for _ in 0..2 {
        rig.http()
            .create(hello_with("conversation", id.as_str()))
            .await;
        assert_eq!(last_request(&rig.sim)["input"][0], summary);
    }
}

#[tokio::test]
async fn calls_open_and_close_as_their_items_come_and_go() {
    let rig = Rig::new(echo().when("Hello", Reply::of([Item::function_call("f", "{}")]))).await;
    let (id, path) = chat(&rig, &[]).await;
    let open_calls = async || {
        session(&rig.rpc(), &id)
            .await
            .unwrap()
            .pending_call_ids
            .len()
    };
    let body = json!({"conversation": id, "input": "Hello", "instructions": "Be brief."});
    let call = rig.http().create(body).await["output"][0].take();
    let answer =
        json!([{"type": "function_call_output", "call_id": call["call_id"], "output": "Sleet"}]);

    let added = rig
        .http()
        .post(&format!("{path}/items"), json!({ "items": answer }))
        .await
        .ok();
    assert_eq!(open_calls().await, 0);
    rig.http()
        .delete(&format!("{path}/items/{}", id_of(&added["data"][0])))
        .await
        .ok();
    assert_eq!(open_calls().await, 1);
    rig.http()
        .create(json!({"conversation": id, "input": answer, "store": false}))
        .await;
    assert_eq!(last_request(&rig.sim).get("instructions"), None);
    rig.http()
        .delete(&format!("{path}/items/{}", id_of(&call)))
        .await
        .ok();
    assert_eq!(open_calls().await, 0);
}

#[tokio::test]
async fn additions_that_race_are_all_kept_and_none_passes_a_live_response() {
    let rig = Rig::new(halting()).await;
    let (id, path) = chat(&rig, &[]).await;
    let (http, items) = (rig.http(), format!("{path}/items"));
    let add = async |text: u8| {
        http.post(&items, json!({"items": [said(&text.to_string())]}))
            .await
    };
    assert!(
        join_all((0..10).map(add))
            .await
            .iter()
            .all(|answer| answer.status == 200)
    );

    let live = http
        .create(json!({"conversation": id, "input": "Hello", "background": true}))
        .await;
    add(10).await.refused(409, "conversation_locked");
    http.delete(&path).await.refused(409, "conversation_locked");
    rig.sim.open(HALFWAY);
    http.whole(id_of(&live)).await;
    let mut sent = rig.sent();
    sent.sort();
    assert_eq!(
        sent[..10],
        Vec::from_iter((0..10).map(|it| format!("user: {it}")))
    );
}
