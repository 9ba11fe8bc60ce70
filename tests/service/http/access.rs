//! Keys, and keeping web pages out.

use continuo::simulator::Simulator;
use reqwest::Method;
use serde_json::json;

use super::{after, hello, hello_with};
use crate::{
    harness::{Setup, conversation::echo, http::*},
    rig::Rig,
    tenants::two_tenants,
};

const CORS: &str = "access-control-allow-origin";

#[tokio::test]
async fn a_web_page_can_neither_use_nor_read_a_keyless_service() {
    let rig = Rig::new(echo()).await;
    let http = rig.http();
    let id = id_of(&http.create(hello()).await).to_owned();

    for host in [
        "evil.test",
        "localhost.evil.test:1",
        "127.0.0.1.evil.test",
        "a b",
    ] {
        http.with("host", host)
            .retrieve(&id)
            .await
            .refused(403, "host_not_allowed");
    }
    for host in ["localhost:1", "LOCALHOST.", "[::1]:1", "10.0.0.1"] {
        http.with("host", host).retrieve(&id).await.ok();
    }
    for origin in ["https://evil.test", "null", "http://localhost:3000"] {
        let page = http.with("origin", origin);
        let preflight = Answer::to(page.request(Method::OPTIONS, "/responses")).await;
        for answer in [
            preflight,
            page.try_create(hello()).await,
            page.cancel(&id).await,
        ] {
            answer.refused(403, "origin_not_allowed");
            assert_eq!(answer.header(CORS), None);
        }
    }
    for media_type in [
        "text/plain",
        "application/x-www-form-urlencoded",
        "text/plain; application/json",
    ] {
        let form = http
            .with("content-type", media_type)
            .request(Method::POST, "/responses");
        Answer::to(form.body(hello().to_string()))
            .await
            .refused(415, "unsupported_media_type");
    }
    // A StartRunRequest with the input "Hi".
    let grpc = Http::over(format!("http://{}", rig.service.address), [])
        .with("content-type", "application/grpc");
    let start = grpc.request(Method::POST, "/continuo.v1.RunService/StartRun");
    Answer::to(start.body(&b"\0\0\0\0\x06\n\x04\n\x02Hi"[..]))
        .await
        .refused(404, "unknown_url");
    assert_eq!(rig.runs().await.len(), 1);
}

#[tokio::test]
async fn hosts_and_origins_can_be_allowed() {
    let flags = [
        ("allowed-hosts", "Continuo, *.svc"),
        (
            "allowed-origins",
            "https://chat.test/,http://localhost:3000",
        ),
    ];
    let rig = Rig::with(echo(), &flags).await;
    for host in ["continuo:50051", "continuo.team.svc"] {
        rig.http().with("host", host).get("/models").await.ok();
    }
    rig.http()
        .with("host", "evilsvc")
        .get("/models")
        .await
        .refused(403, "host_not_allowed");

    let page = rig.http().with("origin", "https://chat.test");
    let asking = page
        .with("access-control-request-method", "POST")
        .with("access-control-request-headers", "authorization");
    let preflight = Answer::to(asking.request(Method::OPTIONS, "/responses")).await;
    assert_eq!(
        preflight.header("access-control-allow-headers"),
        Some("authorization")
    );
    for answer in [preflight, page.try_create(hello()).await] {
        assert_eq!(
            (answer.status, answer.header(CORS)),
            (200, Some("https://chat.test"))
        );
    }
    let stranger = rig.http().with("origin", "https://chat.test:8443");
    stranger
        .get("/models")
        .await
        .refused(403, "origin_not_allowed");

    for (flag, value) in [
        ("allowed-hosts", "http://continuo:1"),
        ("allowed-origins", "*"),
    ] {
        assert!(
            Setup::on(&rig.sim)
                .set(flag, value)
                .refusal()
                .await
                .contains(flag)
        );
    }
}

#[tokio::test]
async fn a_key_is_needed_and_reaches_only_its_tenants_things() {
    let sim = Simulator::start(echo()).await.unwrap();
    let service = two_tenants(&sim, "").start().await;
    let proxied = service
        .http()
        .with("host", "continuo.test")
        .with("origin", "app://local");
    let [ann, bob] = ["ann", "bob"].map(|key| proxied.with("api-key", key));
    let chat = ann.post("/conversations", json!({})).await;
    assert_eq!(chat.header(CORS), None);
    let chat = id_of(&chat.ok()).to_owned();
    let response = ann.create(hello_with("conversation", chat.as_str())).await;
    let (id, item) = (id_of(&response), id_of(&response["output"][0]));

    let body = json!({"items": [{"role": "user", "content": "Hi"}]});
    for (method, path) in [
        (Method::GET, format!("/responses/{id}")),
        (Method::GET, format!("/responses/{id}?stream=true")),
        (Method::GET, format!("/responses/{id}/input_items")),
        (Method::POST, format!("/responses/{id}/cancel")),
        (Method::DELETE, format!("/responses/{id}")),
        (Method::GET, format!("/conversations/{chat}")),
        (Method::POST, format!("/conversations/{chat}")),
        (Method::DELETE, format!("/conversations/{chat}")),
        (Method::GET, format!("/conversations/{chat}/items")),
        (Method::POST, format!("/conversations/{chat}/items")),
        (Method::GET, format!("/conversations/{chat}/items/{item}")),
        (
            Method::DELETE,
            format!("/conversations/{chat}/items/{item}"),
        ),
    ] {
        for (caller, status) in [
            (&bob, 404),
            (&proxied, 401),
            (&proxied.with("api-key", "an"), 401),
        ] {
            let body = if path.ends_with("items") {
                &body
            } else {
                &json!({"metadata": {}})
            };
            let request = caller
                .with("content-type", "application/json")
                .request(method.clone(), &path);
            assert_eq!(
                Answer::to(request.body(body.to_string())).await.status,
                status,
                "{method} {path}"
            );
        }
    }
    for answer in [
        proxied.try_create(hello()).await,
        proxied.get("/models").await,
        proxied.post("/conversations", body).await,
    ] {
        answer.refused(401, "invalid_api_key");
    }

    let reference = json!({"input": [{"type": "item_reference", "id": item}]});
    bob.try_create(reference.clone())
        .await
        .refused(404, "item_not_found");
    bob.try_create(after(&response, "Hi"))
        .await
        .refused(400, "previous_response_not_found");
    bob.try_create(hello_with("conversation", chat.as_str()))
        .await
        .refused(404, "conversation_not_found");
    let upstreams = json!([{"type": "item_reference", "id": sim.responses()[0].output()[0]["id"]}]);
    bob.try_create(json!({"input": upstreams}))
        .await
        .refused(403, "upstream_id_not_allowed");
    bob.post("/conversations", json!({"items": upstreams}))
        .await
        .refused(403, "upstream_id_not_allowed");
    assert_eq!(sim.counts().creates, 1);
    ann.create(reference).await;
}
