//! Prompts, outputs and secrets stay out of logs and errors, and the store is its owner's alone.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use continuo::{
    pb::{StartRunRequest, input::Kind},
    simulator::{At, Failure, Fault, HttpError, Item, Reply, Script, Simulator},
};
use serde_json::json;

use crate::harness::{
    Setup, Storage,
    conversation::{With, delete_run, inputs, item, tool_output, turn},
};

/// Every prompt and output holds this, and every secret holds `SECRET`.
const PRIVATE: &str = "hush";
const SECRET: &str = "hush-secret";

fn secretive(sim: &Simulator) -> Setup {
    let config = format!(
        r#"
        [upstreams.main]
        base_url = "{}"
        api_key = {{ file = "upstream.key" }}
        headers = {{ x-gateway-token = {{ env = "GATEWAY" }} }}

        [agents.a]
        instructions = "hush-instructions"
        options.tools = [{{ type = "mcp", headers = {{ authorization = "hush-secret-mcp" }} }}]

        [tenants]
        ann.keys = [{{ env = "ANN" }}]
        bob.keys = [{{ env = "BOB" }}]
        "#,
        sim.base_url()
    );
    (Setup::new().config(&config).set("log", "trace"))
        .file("upstream.key", "hush-secret-upstream")
        .env("GATEWAY", "hush-secret-gateway")
        .env("ANN", "hush-secret-ann")
        .env("BOB", "hush-secret-bob")
}

#[track_caller]
fn assert_lacks(word: &str, text: &str) {
    assert_eq!(text.lines().find(|line| line.contains(word)), None);
}

#[tokio::test]
async fn nothing_private_is_logged_whatever_befalls_a_run() {
    let says = || Reply::text("hush-output and hush-more");
    let quotes = |status| {
        let message = "hush-prompt with hush-secret-upstream, hush-secret-gateway";
        HttpError::status(status).message(message)
    };
    let unresumable = says().fault(Fault::Cut(At::Deltas(1)));
    let troubles = [
        says(),
        says().fault(Fault::Junk(At::Deltas(1))),
        says().fault(Fault::CutMidEvent(At::Deltas(1))),
        unresumable.resumes(Fault::Answer(quotes(400))),
        says().ending(Failure::new("server_error", "Failed on hush-prompt")),
        Reply::of([Item::refusal("hush-refusal")]),
        Reply::of([Item::function_call("f", r#"{"hush":1}"#)]),
        Reply::refuse(quotes(400).param("tools")),
        Reply::refuse(quotes(401)),
        Reply::refuse(quotes(403)),
        Reply::refuse(HttpError::status(502).body("<p>hush-secret-upstream</p>")),
    ];
    let count = troubles.len();
    let script = troubles.into_iter().fold(Script::new(), Script::reply);
    let script = script.reply(says().gate("never", At::Deltas(1)));
    let sim = Simulator::start(script).await.unwrap();
    let mut service = secretive(&sim).start().await;
    let ann = service.rpc_with_key("hush-secret-ann");
    let request = turn("s", "hush-prompt").agent("a");

    for _ in 0..count {
        let id = ann.start(request.clone()).await;
        let updates = ann.stream(&id).await.rest().await;
        assert_lacks(SECRET, &format!("{updates:#?}"));
    }
    let id = ann.start(request).await;
    ann.stream(&id).await.deltas(1).await;
    service.crash_and_restart().await;
    let ann = service.rpc_with_key("hush-secret-ann");
    ann.cancel(&id).await;
    sim.wait_until(|it| it.counts().cancels > 0).await.unwrap();
    sim.begin_outage(quotes(500));
    let status = delete_run(&ann, &id).await.unwrap_err();
    assert_lacks(PRIVATE, &format!("{status:?}"));
    sim.end_outage();
    service.stop().await;

    let sent = format!("{:?}", sim.calls()[0]);
    for part in ["upstream", "gateway", "mcp"] {
        assert!(sent.contains(&format!("{SECRET}-{part}")));
    }
    assert!(service.log().contains(&id));
    assert_lacks(PRIVATE, &service.log());
}

#[tokio::test]
async fn a_refusal_quotes_nothing_private() {
    let sim = Simulator::start(Reply::new()).await.unwrap();
    let service = secretive(&sim).start().await;
    let options = |json: &str| "hush".with(|request| request.options_json = json.into());
    let raw_item = |json: &str| inputs("", [Kind::ItemJson(json.into())]);
    let nested = format!("{}\"hush\"{}", "[".repeat(101), "]".repeat(101));

    let mistakes: [StartRunRequest; _] = [
        options(r#""hush""#),
        options(r#"{"tools": hush}"#),
        options(r#"{"tools": "hush"#),
        options(r#"{"instructions": "hush"}"#),
        options(r#"{"conversation": "hush"}"#),
        options(&format!(r#"{{"tools": {nested}}}"#)),
        raw_item(r#""hush""#),
        raw_item(r#"{"role": "hush", "role": "hush"}"#),
        raw_item(r#"{"content": "hush" "hush"}"#),
        inputs("", [item(json!({"id": "hush"}))]),
        inputs("s", [tool_output("unknown", "hush")]),
        inputs("s", [tool_output("", "hush")]),
        "hush".agent("unknown"),
        "hush".label("note", &"hush".repeat(1000)),
    ];
    let ann = service.rpc_with_key("hush-secret-ann");
    let mut refusals = Vec::new();
    for request in mistakes {
        refusals.push(ann.try_start(request).await.unwrap_err());
    }
    let stranger = service.rpc_with_key("hush-secret-wrong");
    refusals.push(stranger.try_start("hush").await.unwrap_err());

    assert_lacks(PRIVATE, &format!("{refusals:#?}"));
    assert_lacks(PRIVATE, &service.log());
}

fn open_to_others(path: &Path) -> bool {
    fs::metadata(path).unwrap().permissions().mode() & 0o077 != 0
}

#[tokio::test]
async fn the_store_is_its_owner_s_alone_and_holds_no_key() {
    let sim = Simulator::start(Reply::text("Read.")).await.unwrap();
    for is_prepared in [false, true] {
        let setup = secretive(&sim);
        let store = setup.path("store");
        if is_prepared {
            fs::create_dir(&store).unwrap();
            fs::set_permissions(&store, Permissions::from_mode(0o755)).unwrap();
        }
        let mut service = setup.storage(Storage::at(&store)).start().await;
        let ann = service.rpc_with_key("hush-secret-ann");
        ann.run(turn("s", &"hush-prompt ".repeat(100_000))).await;
        service.stop().await;

        assert!(!open_to_others(&store));
        let large = fs::read_dir(store.join("large")).unwrap();
        let files = large.map(|entry| entry.unwrap().path());
        let mut stored = String::new();
        for file in files.chain([store.join("db")]) {
            assert!(!open_to_others(&file), "{file:?}");
            stored += &String::from_utf8_lossy(&fs::read(file).unwrap());
        }
        assert!(stored.contains("hush-prompt") && !stored.contains(SECRET));
    }
}
