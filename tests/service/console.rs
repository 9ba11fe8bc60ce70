//! Who gets into the console, and from where. `tests/console` drives its pages in a browser.

use std::{fs, process::Stdio};

use continuo::simulator::{Reply, Simulator, prompt_of};
use reqwest::{Method, RequestBuilder, Response, redirect::Policy};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::{
    harness::{
        Service, Setup,
        conversation::{With, turn},
        eventually, in_time,
    },
    operators::with_operator,
    rig::{Rig, halting},
    tenants::{callers, two_tenants},
};

/// A browser's requests, as its own pages make them.
struct Browser {
    origin: String,
    cookie: String,
}

impl Browser {
    fn on(service: &Service) -> Self {
        let origin = format!("http://127.0.0.1:{}", service.address.port());
        Self {
            origin,
            cookie: String::new(),
        }
    }

    async fn signed_in(service: &Service, key: &str) -> Self {
        let mut browser = Self::on(service);
        let answer = browser.post("/sign-in", &format!("key={key}")).await;
        let cookie = header(&answer, "set-cookie");
        assert!(
            cookie.contains("HttpOnly") && !cookie.contains(key),
            "{cookie}"
        );
        cookie
            .split(';')
            .next()
            .unwrap()
            .clone_into(&mut browser.cookie);
        browser
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let client = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .redirect(Policy::none());
        let request = client
            .build()
            .unwrap()
            .request(method, format!("{}/console{path}", self.origin));
        request.header("cookie", format!("other=1; {}", self.cookie))
    }

    async fn get(&self, path: &str) -> Response {
        self.request(Method::GET, path).send().await.unwrap()
    }

    async fn text(&self, path: &str) -> String {
        self.get(path)
            .await
            .error_for_status()
            .unwrap()
            .text()
            .await
            .unwrap()
    }

    fn form(&self, path: &str, fields: &str) -> RequestBuilder {
        let request = self.request(Method::POST, path).body(fields.to_owned());
        request.header("content-type", "application/x-www-form-urlencoded")
    }

    async fn post(&self, path: &str, fields: &str) -> Response {
        self.form(path, fields)
            .header("origin", &self.origin)
            .send()
            .await
            .unwrap()
    }
}

fn header<'a>(answer: &'a Response, name: &str) -> &'a str {
    answer.headers()[name].to_str().unwrap()
}

#[tokio::test]
async fn serve_prints_the_address_of_a_console_that_just_opens() {
    let mut rig = Rig::new(Reply::words(1)).await;
    let line = format!("console at http://{}/console", rig.service.address);
    assert_eq!(rig.service.next_line().await, Some(line));
    for (path, status) in [
        ("", 200),
        ("/", 303),
        ("/runs", 200),
        ("/sessions", 200),
        ("/try", 200),
        ("/nothing", 404),
        ("/runs/run_0", 404),
        ("/runs?state=%3Cb%3E", 400),
        ("/runs?age=x", 400),
        ("/session?id=%00", 400),
        ("/blob", 400),
    ] {
        let answer = Browser::on(&rig.service).get(path).await;
        assert_eq!(answer.status(), status, "{path}");
        if status != 303 {
            assert!(
                header(&answer, "content-security-policy").starts_with("default-src 'none'"),
                "{path}"
            );
        }
    }

    let without = Rig::with(Reply::words(1), &[("no-console", "true")]).await;
    assert_eq!(Browser::on(&without.service).get("").await.status(), 404);
}

#[tokio::test]
async fn no_other_site_can_send_a_form_or_read_under_its_own_name() {
    let rig = Rig::new(halting()).await;
    let (browser, run) = (
        Browser::on(&rig.service),
        rig.start_halfway("Hello").await.0,
    );
    let cancel = format!("/runs/{run}/cancel");
    for headers in [
        &[][..],
        &[("origin", "https://elsewhere.test")],
        &[("origin", "http://127.0.0.1:1")],
        &[("origin", "null")],
        &[("origin", &browser.origin), ("sec-fetch-site", "same-site")],
        &[
            ("origin", "http://elsewhere.test"),
            ("host", "elsewhere.test"),
            ("sec-fetch-site", "same-origin"),
        ],
    ] {
        for path in [&cancel, "/try", "/sign-out"] {
            let add =
                |form: RequestBuilder, (name, value): &(&str, &str)| form.header(*name, *value);
            let form = headers.iter().fold(browser.form(path, "prompt=Hi"), add);
            assert_eq!(
                form.send().await.unwrap().status(),
                403,
                "{path} {headers:?}"
            );
        }
    }
    let rebound = browser
        .request(Method::GET, "/runs")
        .header("host", "elsewhere.test");
    assert_eq!(rebound.send().await.unwrap().status(), 403);
    assert_eq!((rig.creates(), rig.sim.counts().cancels), (1, 0));

    assert_eq!(browser.post(&cancel, "").await.status(), 303);
    rig.until(|sim| sim.counts().cancels == 1).await;
}

#[tokio::test]
async fn a_form_that_is_sent_twice_starts_one_run() {
    let rig = Rig::new(Reply::words(1)).await;
    let browser = Browser::on(&rig.service);
    let start = async |fields| header(&browser.post("/try", fields).await, "location").to_owned();
    let first = start("prompt=a%0D%0Ab&nonce=1").await;
    assert_eq!(start("prompt=a%0D%0Ab&nonce=1").await, first);
    rig.whole(first.rsplit('/').next().unwrap()).await;
    assert_eq!(prompt_of(&rig.sim.responses()[0].request()), "a\nb");
    assert_ne!(start("prompt=a%0D%0Ab&nonce=2").await, first);
    assert_eq!(browser.post("/try", "prompt=+").await.status(), 400);
    assert_eq!(
        browser
            .post("/try", &format!("prompt={}", "x".repeat((2 << 20) + 1)))
            .await
            .status(),
        413
    );
}

#[tokio::test]
async fn each_key_sees_only_what_is_its_own() {
    let sim = Simulator::start(Reply::words(1)).await.unwrap();
    let service = with_operator(&sim).await;
    let [ann, _] = callers(&service);
    let run = ann
        .run(turn("diary", "Dear diary").agent("guide"))
        .await
        .0
        .id;
    let page = format!("/runs/{run}");
    let own_pages = [
        page.clone(),
        format!("{page}/status"),
        format!("{page}/answer"),
        format!("/blob?id={run}.input.0"),
        "/session?id=diary&tenant=ann".to_owned(),
    ];

    let stranger = Browser::on(&service);
    assert_eq!(stranger.post("/sign-in", "key=eve").await.status(), 403);
    let [hers, his, operator] = ["ann", "bob", "olga"].map(|key| Browser::signed_in(&service, key));
    let (hers, his, operator) = tokio::join!(hers, his, operator);
    for path in &own_pages {
        assert!(
            header(&stranger.get(path).await, "location").starts_with("/console/sign-in?next=")
        );
        assert!(his.get(path).await.status().is_client_error(), "{path}");
        assert_eq!(
            (
                hers.get(path).await.status().as_u16(),
                operator.get(path).await.status().as_u16()
            ),
            (200, 200)
        );
    }
    for (path, sign) in [
        ("/runs", &*run),
        ("/sessions?tenant=ann", "diary"),
        ("", "simulated"),
    ] {
        assert!(hers.text(path).await.contains(sign) && operator.text(path).await.contains(sign));
        assert!(
            !his.get(path).await.text().await.unwrap().contains(sign),
            "{path}"
        );
    }
    assert!(
        operator.text(&page).await.contains("A trade secret.")
            && !hers.text(&page).await.contains("A trade secret.")
    );
    assert_eq!(his.post(&format!("{page}/cancel"), "").await.status(), 404);
    for path in [
        "/try",
        &format!("{page}/dismiss"),
        &format!("{page}/continue"),
    ] {
        assert_eq!(operator.post(path, "prompt=Hi").await.status(), 403);
    }
    assert_eq!(service.log().matches("an operator's access").count(), 5);

    // A ticket is for the console alone.
    let as_key = service.rpc_with_key(hers.cookie.split_once('=').unwrap().1);
    assert!(as_key.try_poll(&run).await.is_err());
    for next in [
        "https://elsewhere.test/console",
        "//elsewhere.test",
        "/console%0D%0Ax:y",
    ] {
        let answer = stranger
            .post("/sign-in", &format!("key=ann&next={next}"))
            .await;
        assert_eq!(header(&answer, "location"), "/console");
    }
}

#[tokio::test]
async fn a_ticket_outlasts_a_restart_but_not_its_key() {
    let sim = Simulator::start(halting()).await.unwrap();
    let setup = two_tenants(&sim, "");
    let (keys, mut service) = (setup.path("ann.keys"), setup.start().await);
    let browser = Browser::signed_in(&service, "ann").await;
    let rpc = service.rpc_with_key("ann");
    let run = rpc.start("Hello").await;
    rpc.stream(&run).await.deltas(1).await;
    service.crash_and_restart().await;
    let answer = browser.get(&format!("/runs/{run}/answer")).await;
    assert_eq!(answer.status(), 200);

    fs::write(keys, "# revoked\n").unwrap();
    eventually("the key to be revoked", async || {
        browser.get("/runs").await.status() == 303
    })
    .await;
    assert!(
        !in_time("the stream to end", answer.text())
            .await
            .unwrap()
            .contains("event: end")
    );
}

#[tokio::test]
async fn beyond_loopback_it_asks_for_a_key_though_the_apis_do_not() {
    let sim = Simulator::start(Reply::words(1)).await.unwrap();
    let setup = Setup::on(&sim).set("allow-unauthenticated", true);
    let mut serve = setup.command(&["serve", "--listen", "0.0.0.0:0"]);
    let mut child = serve.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    lines.next_line().await.unwrap();
    let line = lines.next_line().await.unwrap().unwrap();
    let origin = line
        .strip_prefix("console at ")
        .unwrap()
        .strip_suffix("/console")
        .unwrap();
    let browser = Browser {
        origin: origin.replace("localhost", "127.0.0.1"),
        cookie: String::new(),
    };

    assert_eq!(browser.get("/runs").await.status(), 303);
    assert_eq!(
        header(&browser.post("/try", "prompt=Hi").await, "location"),
        "/console/sign-in"
    );
    assert!(browser.text("/sign-in").await.contains("[operators.NAME]"));
}
