//! MCP servers and tools that fail, change their key or are missing.

use super::*;

#[tokio::test]
async fn the_model_is_told_what_went_wrong() {
    let round = calls([
        ("read", r#"{"fail":true}"#),
        ("read", "[1"),
        ("send", "{}"),
        ("put", r#"{"size":100000}"#),
        ("put", HOLD),
    ]);
    let server =
        "approval = 'never'\ntools = ['read', 'put']\ntimeout = '4s'\nmax_result_size = '1KiB'";
    let bench = Bench::new(server, [round, done()]).await;

    let request = turn("s", "Go")
        .agent("worker")
        .options(json!({"tool_choice": "required"}));
    assert_eq!(bench.service.rpc().run(request).await.1.text, "All done.");

    let results = bench.results();
    let expected = [
        "Error: read 1",
        "not a JSON object",
        "no such tool",
        "had 100000 bytes",
        "within 4s",
    ];
    assert!(
        results
            .iter()
            .zip(expected)
            .all(|(it, part)| it.contains(part)),
        "{results:?}"
    );
    assert!(results.len() == 5 && results[3].len() < 1100);
    let sent = last_request(&bench.sim);
    assert_eq!(
        (
            sent["tools"].as_array().unwrap().len(),
            sent.get("tool_choice")
        ),
        (2, None)
    );
    bench.tools.until_cancelled().await;
}

#[tokio::test]
async fn a_server_that_is_down_fails_the_run_at_no_cost() {
    let sim = Simulator::start(done()).await.unwrap();
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!(
        "url = 'http://{}/mcp?key=hunter2'",
        closed.local_addr().unwrap()
    );
    for server in [
        &url,
        "command = ['no-such-program']",
        "command = ['sh', '-c', 'echo $TOKEN is wrong >&2']\nenv.TOKEN = { env = 'KEY' }",
    ] {
        let config = format!("agents.worker.mcp_servers = ['box']\n[mcp_servers.box]\n{server}");
        let service = Setup::on(&sim)
            .config(&config)
            .env("KEY", "hunter2")
            .set("create-retry", "200ms")
            .start()
            .await;
        let ended = Ended::read(
            &service.rpc(),
            &service.rpc().start("Go".agent("worker")).await,
        )
        .await;
        assert!(ended.failed("TOOLS_UNAVAILABLE").retryable);
        assert!(service.log().contains("does not list") && !service.log().contains("hunter2"));
    }
    assert_eq!(sim.counts().creates, 0);
}

#[tokio::test]
async fn a_server_gets_a_rotated_key() {
    let (sim, tools) = (
        Simulator::start(done()).await.unwrap(),
        McpServer::start().await,
    );
    let config = config(&tools.url(), "headers.x-key = { file = 'key' }", "");
    let service = Setup::on(&sim)
        .config(&config)
        .file("key", "old")
        .start()
        .await;
    let has = async |key| {
        service.rpc().run("Go".agent("worker")).await;
        tools.key.lock().as_ref().is_some_and(|it| it == key)
    };
    assert!(has("old").await);
    std::fs::write(service.setup.path("key"), "new").unwrap();
    eventually("the new key", async || has("new").await).await;
}

#[tokio::test]
async fn check_lists_the_tools_and_names_one_that_is_missing() {
    let (sim, tools) = (
        Simulator::start(done()).await.unwrap(),
        McpServer::start().await,
    );
    for (server, code, expected) in [
        ("", 0, "box.send: never repeated, needs approval"),
        ("tools = ['sned']", 1, "no tool \"sned\""),
    ] {
        let setup = Setup::on(&sim).config(&config(&tools.url(), server, ""));
        let output = setup.command(&["check"]).output().await.unwrap();
        let printed = String::from_utf8(output.stdout).unwrap();
        assert!(
            output.status.code() == Some(code) && printed.contains(expected),
            "{printed}"
        );
    }
}
