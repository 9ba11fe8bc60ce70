//! `continuo simulate`, and its controls over HTTP.

use std::{fs, path::Path, process::Stdio};

use continuo::simulator::{At, Reply, Script};
use reqwest::Method;
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use crate::client::{Client, Stream, background, json_of};

/// The command, with a script of this name and text in `folder`.
fn simulate(folder: &Path, name: &str, script: &str) -> Command {
    let path = folder.join(name);
    fs::write(&path, script).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_continuo"));
    command.args(["simulate", "--listen", "127.0.0.1:0", "--pace", "0s"]);
    command.arg("--script").arg(path).kill_on_drop(true);
    command
}

async fn spawn(mut command: Command) -> (Child, Client) {
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let url = lines.next_line().await.unwrap().unwrap();
    (child, Client::new(&url))
}

#[cfg(unix)]
#[tokio::test]
async fn it_answers_by_default_and_stops_on_sigterm() {
    use rustix::process::{Pid, Signal, kill_process};

    let folder = tempfile::tempdir().unwrap();
    let (mut child, client) = spawn(simulate(folder.path(), "empty.toml", "")).await;
    let answer = client.stream().await.text();
    assert!(answer.starts_with("This is a simulated answer"));
    assert_eq!(client.stream().await.text(), answer);
    let pid = Pid::from_raw(child.id().unwrap().try_into().unwrap()).unwrap();
    kill_process(pid, Signal::TERM).unwrap();
    assert!(child.wait().await.unwrap().success());
}

#[tokio::test]
async fn the_script_in_the_manual_works_with_a_bom_and_crlf() {
    let manual = include_str!("../../docs/guides/simulator.md").lines();
    let script = manual.skip_while(|line| *line != "```toml").skip(1);
    let script: Vec<_> = script.take_while(|line| *line != "```").collect();
    let script = format!("\u{feff}{}", script.join("\r\n"));
    let folder = tempfile::tempdir().unwrap();
    let (_child, client) = spawn(simulate(folder.path(), "script.toml", &script)).await;

    assert_eq!(client.create(background()).await.status(), 429);
    let call = client.stream().await;
    assert_eq!(call.last()["response"]["output"][1]["name"], "weather");
    let open = "/simulator/gates/halfway/open";
    assert_eq!(client.call(Method::POST, open).await.status(), 204);
    let doomed = json_of(client.create(json!({"input": "doomed"})).await).await;
    assert_eq!(doomed["error"]["code"], "server_error");
}

#[tokio::test]
async fn a_serialized_script_is_controlled_over_http() {
    let script = Script::from(Reply::text("a b").gate("start", At::Start));
    let script = serde_json::to_string(&script).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let (_child, client) = spawn(simulate(folder.path(), "script.json", &script)).await;
    let get = async |path| json_of(client.call(Method::GET, path).await).await;

    let create = client.request(Method::POST, "/v1/responses");
    let create = create.bearer_auth("secret").body(background().to_string());
    let open = create.send().await.unwrap();
    client.call(Method::POST, "/simulator/cut").await;
    assert!(Stream::read(open).await.broke);
    assert_eq!(get("/simulator/counts").await["live"], 1);
    let calls = get("/simulator/calls").await;
    assert_eq!(calls[0]["body"], background());
    assert!(!calls.to_string().contains("secret"));

    let responses = get("/simulator/responses").await;
    let id = responses[0]["id"].as_str().unwrap();
    let outage = client.request(Method::PUT, "/simulator/outage");
    outage.body(r#"{"status": 503}"#).send().await.unwrap();
    assert_eq!(client.poll(id).await.status(), 503);
    client.call(Method::DELETE, "/simulator/outage").await;
    assert_eq!(client.poll(id).await.status(), 200);
    let forget = format!("/simulator/responses/{id}/forget");
    client.call(Method::POST, &forget).await;
    assert_eq!(client.poll(id).await.status(), 404);
}

#[tokio::test]
async fn a_bad_script_is_refused_with_its_cause() {
    let folder = tempfile::tempdir().unwrap();
    for (reply, cause) in [
        ("outptu = []", "outptu"),
        ("pace = 'soon'", "pace"),
        ("recording = 'missing.jsonl'", "missing.jsonl"),
        ("refuse = { status = 42 }", "status"),
        ("headers = { 'a b' = 'c' }", "header"),
        ("output = [{ bytes = 2000000000 }]", "1 GiB"),
    ] {
        let mut command = simulate(folder.path(), "bad.toml", &format!("[[replies]]\n{reply}"));
        let output = command.output().await.unwrap();
        let complaint = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(complaint.contains(cause), "{complaint}");
    }
}
