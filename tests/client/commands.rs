//! The real binary's client commands.

use std::{fs, io::Read, process::Stdio, time::Duration};

use continuo::pb::{self, RunState, input::Kind};
use rustix::{
    process::{Pid, Signal, kill_process},
    pty::{self, OpenptFlags},
};
use serde_json::{Value, json};
use tokio::{io::AsyncReadExt, process::Command};

use crate::{
    messages::*,
    script::{Port, Server, Step, send},
};

fn continuo(address: &str, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_continuo"));
    command.args(arguments).kill_on_drop(true);
    command.env_clear().env("CONTINUO_SERVER", address);
    command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

/// The exit code, standard output and standard error.
fn parts(output: std::process::Output) -> (i32, String, String) {
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (
        output.status.code().unwrap(),
        text(output.stdout),
        text(output.stderr),
    )
}

async fn execute(server: &Server, arguments: &[&str]) -> (i32, String, String) {
    parts(continuo(&server.address, arguments).output().await.unwrap())
}

fn answering(answer: &str, end: RunState) -> Vec<Vec<Step>> {
    vec![
        vec![started()],
        vec![batch([text(1, answer), settled(2, end)])],
    ]
}

#[tokio::test]
async fn piped_output_is_exact_and_the_exit_code_tells_the_end() {
    for (state, expected) in [
        (RunState::Completed, 0),
        (RunState::Failed, 3),
        (RunState::Incomplete, 4),
        (RunState::Cancelled, 5),
    ] {
        let server = Server::start(answering("a\r\x1b[1m", state));
        let (code, stdout, stderr) = execute(&server, &["run", "hi"]).await;
        assert_eq!((code, &*stdout), (expected, "a\r\x1b[1m"));
        assert_eq!(stderr.is_empty(), expected == 0);
        assert!(!stderr.contains('\x1b'));
    }
}

#[tokio::test]
async fn ctrl_c_prints_the_command_that_resumes() {
    let server = Server::start(vec![
        vec![started()],
        vec![batch([text(1, "one ")]), Step::Hang],
        vec![batch([text(2, "two"), settled(3, RunState::Completed)])],
    ]);
    let mut command = continuo(&server.address, &["run", "hi"]);
    let mut child = command.env("CONTINUO_API_KEY", "secret").spawn().unwrap();
    let mut first = [0; 4];
    child
        .stdout
        .as_mut()
        .unwrap()
        .read_exact(&mut first)
        .await
        .unwrap();
    let pid = Pid::from_raw(child.id().unwrap().cast_signed()).unwrap();
    kill_process(pid, Signal::INT).unwrap();

    let (code, rest, stderr) = parts(child.wait_with_output().await.unwrap());
    assert_eq!((code, &first, &*rest), (130, b"one ", ""));
    let words: Vec<_> = stderr.lines().last().unwrap().split_whitespace().collect();
    assert_eq!(
        words,
        ["continuo", "stream", "t1", "--server", &server.address]
    );
    assert_eq!(
        execute(&server, &words[1..]).await,
        (0, "two".into(), String::new())
    );
}

#[tokio::test]
async fn giving_up_says_how_to_carry_on() {
    let arguments = ["run", "hi", "--retry-for", "0s"];
    let server = Server::start(vec![vec![started()], vec![batch([text(1, "a")])]]);
    let (code, _, stderr) = execute(&server, &arguments).await;
    assert!(
        code == 7 && stderr.contains("continuo stream t1"),
        "{stderr}"
    );

    let server = Server::start(vec![vec![Step::Crash]]);
    let (code, _, stderr) = execute(&server, &arguments).await;
    let flag = format!("--request-id {}", server.starts()[0].request_id);
    assert!(code == 7 && stderr.contains(&flag), "{stderr}");

    let port = Port::reserve();
    let output = continuo(&port.address(), &arguments).output().await;
    let (code, _, stderr) = parts(output.unwrap());
    assert!(code == 7 && stderr.contains("continuo serve"), "{stderr}");
    assert!(!stderr.contains("may have started"));
}

#[tokio::test]
async fn a_closed_pipe_ends_the_command_quietly() {
    let server = Server::start(vec![vec![
        batch([text(1, &"a".repeat(1 << 20))]),
        Step::Hang,
    ]]);
    let mut child = continuo(&server.address, &["stream", "t0"])
        .spawn()
        .unwrap();
    drop(child.stdout.take());
    let (code, _, stderr) = parts(child.wait_with_output().await.unwrap());
    assert_eq!((code, &*stderr), (0, ""));
}

/// What a command shows on a terminal.
async fn on_terminal(server: &Server, arguments: &[&str]) -> String {
    let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    pty::grantpt(&master).unwrap();
    pty::unlockpt(&master).unwrap();
    let name = pty::ptsname(&master, Vec::new()).unwrap();
    let terminal = fs::File::options().write(true).open(name.to_str().unwrap());

    let mut command = continuo(&server.address, arguments);
    let mut child = command.stdout(terminal.unwrap()).spawn().unwrap();
    assert!(child.wait().await.unwrap().success());
    let mut shown = Vec::new();
    drop(command);
    // Reading a terminal whose other side has closed ends in an error.
    let _ = fs::File::from(master).read_to_end(&mut shown);
    String::from_utf8(shown).unwrap()
}

#[tokio::test]
async fn a_terminal_gets_harmless_text_and_a_final_newline() {
    let server = Server::start(answering("a\x1b]0;title\x07\rb", RunState::Completed));
    let shown = on_terminal(&server, &["run", "hi"]).await;
    assert_eq!(shown, "a\\u001b]0;title\\u0007b\r\n");
}

#[tokio::test]
async fn only_a_terminal_gets_an_empty_line_between_two_messages() {
    let two_messages = || {
        let mut second = text(3, "Done.");
        second.kind = Some(pb::update::Kind::TextDelta(pb::Delta {
            text: "Done.".into(),
            output_index: 2,
        }));
        let end = settled(4, RunState::Completed);
        vec![batch([text(1, "One "), text(2, "moment."), second, end])]
    };
    let whole = polled(RunState::Completed, "One moment.Done.", Duration::ZERO);
    let server = Server::start(vec![
        two_messages(),
        vec![whole],
        two_messages(),
        two_messages(),
    ]);

    for command in ["stream", "poll"] {
        let shown = on_terminal(&server, &[command, RUN_ID]).await;
        assert_eq!(shown, "One moment.\r\n\r\nDone.\r\n");
    }
    assert_eq!(
        execute(&server, &["stream", RUN_ID]).await.1,
        "One moment.Done."
    );
}

#[tokio::test]
async fn input_required_names_the_calls_and_how_to_answer() {
    let calls = vec![
        tool_call("c1", "weather", "[1]"),
        approval_request("a1", "read"),
    ];
    let mut replies = answering("", RunState::InputRequired);
    replies.extend([vec![waiting_on(calls)], vec![started()]]);
    let server = Server::start(replies);

    let (code, _, stderr) = execute(&server, &["run", "hi"]).await;
    assert!(
        code == 6 && stderr.contains("c1: call weather [1]"),
        "{stderr}"
    );
    let suggested = stderr.lines().last().unwrap().replace("TEXT", "x=1");
    let words: Vec<_> = suggested
        .split_whitespace()
        .skip(1)
        .chain(["--detach"])
        .collect();
    assert_eq!(execute(&server, &words).await.1, "t0\n");

    let answer = &server.starts()[1];
    let output = pb::ToolOutput {
        call_id: "c1".into(),
        output: "x=1".into(),
    };
    let approval = pb::Approval {
        approval_request_id: "a1".into(),
        approve: true,
        reason: String::new(),
    };
    assert_eq!(answer.session_id, "chat");
    assert_eq!(
        answer.input,
        [
            Kind::ToolOutput(output).into(),
            Kind::Approval(approval).into()
        ]
    );
}

#[tokio::test]
async fn json_is_one_object_a_line() {
    let server = Server::start(answering("a\nb", RunState::Failed));
    let (code, stdout, _) = execute(&server, &["run", "hi", "--json"]).await;
    let lines: Vec<Value> = stdout.lines().map(|line| line.parse().unwrap()).collect();

    assert_eq!((code, lines.len()), (3, 3));
    assert_eq!(lines[0]["resume_token"], "t0");
    let delta = json!({"text": "a\nb", "output_index": 0});
    assert_eq!(
        lines[1],
        json!({"sequence": 1, "resume_token": "t1", "text_delta": delta})
    );
    assert_eq!(lines[2]["settled"]["state"], "RUN_STATE_FAILED");
    assert_eq!(lines[2]["settled"]["failure"]["reason"], "UPSTREAM_LOST");
}

#[tokio::test]
async fn a_poll_of_a_live_run_names_the_rest() {
    let server = Server::start(vec![vec![polled(RunState::Running, "a", Duration::ZERO)]]);
    let (code, stdout, stderr) = execute(&server, &["poll", " t0\n"]).await;
    assert_eq!((code, &*stdout), (0, "a"));
    assert!(stderr.contains("continuo stream t1"), "{stderr}");
}

#[tokio::test]
async fn a_list_stops_at_its_limit_and_keeps_labels_on_their_line() {
    let labelled = pb::Run {
        labels: [("k".into(), "a\nb".into())].into(),
        ..run(RunState::Failed)
    };
    let page = send(pb::ListRunsResponse {
        runs: vec![labelled; 3],
        next_page_token: "more".into(),
    });
    let server = Server::start(vec![vec![page]]);

    let (code, stdout, stderr) = execute(&server, &["list", "-n", "2", "--state", "FAILED"]).await;
    assert_eq!((code, stdout.lines().count()), (0, 3));
    assert!(stdout.contains("k=a\\u000ab") && stderr.contains("more"));
    let request = &server.requests::<pb::ListRunsRequest>("list_runs")[0];
    assert_eq!(request.state(), RunState::Failed);
}

#[tokio::test]
async fn a_session_is_shown_across_pages() {
    let page = |items: &[Value], next: &str| {
        vec![send(pb::GetSessionResponse {
            session: Some(pb::Session::default()),
            items: items.iter().map(|item| inline(&item.to_string())).collect(),
            next_page_token: next.into(),
            ..Default::default()
        })]
    };
    let server = Server::start(vec![
        page(&[], ""),
        page(&[json!({"role": "user", "content": "hi"})], "p1"),
        page(
            &[json!({"role": "assistant", "content": [{"text": "hello"}]})],
            "",
        ),
    ]);
    let (_, stdout, _) = execute(&server, &["session", "show", "chat"]).await;
    assert!(
        stdout.ends_with("\nuser: hi\n\nassistant: hello\n"),
        "{stdout}"
    );
}

#[tokio::test]
async fn a_prompt_file_reads_the_same_however_it_was_saved() {
    let windows = "\u{feff} \r\nné\r\n\r\nyes \r\n \r\n";
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [b"n\xc3\xa9\n\nyes\n".to_vec(), windows.into(), utf16] {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, bytes).unwrap();
        let server = Server::start(vec![vec![started()], vec![started()]]);

        execute(
            &server,
            &["run", "-d", "--file", file.path().to_str().unwrap()],
        )
        .await;
        let mut from_stdin = continuo(&server.address, &["run", "-d"]);
        from_stdin
            .stdin(file.reopen().unwrap())
            .output()
            .await
            .unwrap();

        let inputs: Vec<_> = server
            .starts()
            .into_iter()
            .flat_map(|it| it.input)
            .collect();
        assert_eq!(inputs, vec![Kind::Text("né\n\nyes".into()).into(); 2]);
    }
}

#[tokio::test]
async fn a_bad_file_is_refused_by_name() {
    let server = Server::start(Vec::new());
    for (flag, bytes, size, cause) in [
        ("--file", &b"n\xe9"[..], 2, "not UTF-8"),
        ("--file", b"a\0b\0", 4, "not UTF-8"),
        ("--file", b" \r\n", 3, "is empty"),
        ("--file", b"", 1 << 30, "too large"),
        ("--attach", b"plain", 5, "not a PNG"),
    ] {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, bytes).unwrap();
        file.as_file().set_len(size).unwrap();
        let path = file.path().to_str().unwrap();

        let (code, _, stderr) = execute(&server, &["run", flag, path]).await;
        assert!(
            code == 1 && stderr.contains(path) && stderr.contains(cause),
            "{stderr}"
        );
    }
    assert!(server.calls().is_empty());
}

#[tokio::test]
async fn an_attachment_goes_by_its_content() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("chart.pdf"), b"\x89PNG\r\n\x1a\n").unwrap();
    fs::write(folder.path().join("report"), b"%PDF-1.7").unwrap();
    let server = Server::start(vec![vec![started()]]);

    let arguments = [
        "run",
        "-d",
        "see",
        "--attach",
        "chart.pdf",
        "--attach",
        "report",
    ];
    let mut command = continuo(&server.address, &arguments);
    command.current_dir(&folder).output().await.unwrap();

    let Some(Kind::ItemJson(item)) = &server.starts()[0].input[0].kind else {
        panic!("no item");
    };
    let parts = &item.parse::<Value>().unwrap()["content"];
    assert_eq!(parts[0]["image_url"], "data:image/png;base64,iVBORw0KGgo=");
    assert_eq!(parts[1]["filename"], "report.pdf");
    assert_eq!(parts[2], json!({"type": "input_text", "text": "see"}));
}
