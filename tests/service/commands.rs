//! The client commands and the demo, against the real service.

use std::process::{Output, Stdio};

use continuo::simulator::{At, Dialect, Failure, Item, Reply, Script, Simulator};
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::AsyncReadExt;

use crate::{
    harness::{Setup, conversation::echo, in_time},
    rig::{HALFWAY, Rig, halting},
    tools::two_calls,
};

#[track_caller]
fn printed(output: Output, code: i32) -> String {
    assert_eq!(output.status.code(), Some(code), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// `continuo run`, once it has printed the first byte of its answer.
async fn begin_run(rig: &Rig) -> (tokio::process::Child, String) {
    let server = rig.service.address.to_string();
    let mut command = (rig.service.setup).command(&["run", "Hello", "--server", &server]);
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let first = in_time("text", child.stdout.as_mut().unwrap().read_u8()).await;
    (child, char::from(first.unwrap()).into())
}

#[tokio::test]
async fn run_prints_the_answer_once_through_a_crash() {
    let mut rig = Rig::new(halting()).await;
    let (child, first) = begin_run(&rig).await;
    rig.service.crash_and_restart().await;
    rig.sim.open(HALFWAY);

    let output = in_time("the command", child.wait_with_output()).await;
    let rest = printed(output.unwrap(), 0);
    assert_eq!(first + &rest, rig.sim.responses()[0].text());
    assert_eq!(rig.creates(), 1);
}

#[tokio::test]
async fn ctrl_c_leaves_the_run_going_and_says_how_to_resume() {
    let rig = Rig::new(halting()).await;
    let (child, first) = begin_run(&rig).await;
    let pid = Pid::from_raw(child.id().unwrap() as i32).unwrap();
    kill_process(pid, Signal::INT).unwrap();
    let output = in_time("the command", child.wait_with_output()).await;
    let output = output.unwrap();
    let hint = String::from_utf8(output.stderr.clone()).unwrap();
    let head = first + &printed(output, 130);

    rig.sim.open(HALFWAY);
    let (_, resume) = hint.split_once("  continuo ").unwrap();
    let resume: Vec<_> = resume.split_whitespace().collect();
    let rest = printed(rig.service.cli(&resume).await, 0);
    assert_eq!(head + &rest, rig.sim.responses()[0].text());
}

#[tokio::test]
async fn a_detached_run_can_be_polled_and_streamed() {
    let Rig { service, sim: _sim } = Rig::new(Reply::text("Later.")).await;
    let token = printed(service.cli(&["run", "Hello", "--detach"]).await, 0);

    let polled = service.cli(&["poll", "--wait", &token]).await;
    assert_eq!(printed(polled, 0), "Later.");
    assert_eq!(printed(service.cli(&["stream", &token]).await, 0), "Later.");
}

#[tokio::test]
async fn a_cancelled_or_failed_run_exits_with_its_own_code() {
    let failing = Reply::text("So far").ending(Failure::default());
    let rig = Rig::new(Script::from(halting()).reply(failing)).await;
    let (run, _) = rig.start_halfway("Hello").await;

    printed(rig.service.cli(&["cancel", &run]).await, 0);
    printed(rig.service.cli(&["stream", &run]).await, 5);
    rig.until(|sim| sim.counts().live == 0).await;

    let failed = rig.service.cli(&["run", "Hello"]).await;
    assert!(String::from_utf8_lossy(&failed.stderr).contains("UPSTREAM_ERROR"));
    assert_eq!(printed(failed, 3), "So far");
}

async fn demo(setup: Setup) -> String {
    let output = in_time("the demo", setup.command(&["demo"]).output()).await;
    printed(output.unwrap(), 0)
}

#[tokio::test]
async fn the_demo_finishes_one_answer_through_a_kill_and_says_that_it_is_simulated() {
    let shown = demo(Setup::new()).await;
    for line in [
        "from the simulator, not from a model",
        "resumes from the token",
        "kill -9",
        "join to exactly the stored answer. Generations paid for: 1.",
    ] {
        assert!(shown.contains(line), "{shown}");
    }
}

#[tokio::test]
async fn the_demo_says_so_when_its_upstream_has_no_background_mode() {
    let endless = Reply::words(100).gate("never", At::Deltas(80));
    let script = Script::from(endless).dialect(Dialect::LlamaCpp);
    let sim = Simulator::start(script).await.unwrap();

    let shown = demo(Setup::on(&sim).set("lost-after", "100ms")).await;
    assert!(
        shown.contains("neither background mode nor continuation"),
        "{shown}"
    );
    assert!(!shown.contains("simulator"), "{shown}");
    assert_eq!(sim.counts().creates, 1);
}

#[tokio::test]
async fn an_answer_that_is_only_an_image_is_pointed_out_and_can_be_saved() {
    let image = Item::Image {
        bytes: 1 << 20,
        partials: 0,
    };
    let rig = Rig::new(Reply::of([image])).await;
    let said = String::from_utf8(rig.service.cli(&["run", "Draw"]).await.stderr).unwrap();
    let id = said.split(' ').find(|it| it.starts_with("run_")).unwrap();
    assert!(
        said.contains("has an image") && said.contains("--save-images"),
        "{said}"
    );

    let folder = rig.service.setup.path("pictures");
    let saving = ["poll", id, "--save-images", folder.to_str().unwrap()];
    printed(rig.service.cli(&saving).await, 0);
    let saved = std::fs::read(folder.join(format!("{id}-0.png"))).unwrap();
    assert_eq!((&saved[..4], saved.len()), (&b"\x89PNG"[..], 1 << 20));
}

#[tokio::test]
async fn a_conversation_is_imported_listed_stopped_and_edited() {
    let rig = Rig::new(echo().when("slow", halting()).when("ask", two_calls())).await;
    let cli = async |line: &str, code| {
        let words: Vec<_> = line.split(' ').collect();
        printed(rig.service.cli(&words).await, code)
    };
    let file = rig.service.setup.path("history.jsonl");
    std::fs::write(&file, "\r\n").unwrap();
    cli(&format!("session create --history {}", file.display()), 1).await;
    let lines = r#"{"role":"user","content":"Hi"}~~{"role":"assistant","content":"Hello"}~"#;
    std::fs::write(&file, format!("\u{feff}{}", lines.replace('~', "\r\n"))).unwrap();

    let creating = format!("session create s -l user=ann --history {}", file.display());
    assert_eq!(cli(&creating, 0).await, "s\n");
    cli("session create -l user=bob", 0).await;
    assert_eq!(cli("session list -l user=ann", 0).await.lines().count(), 2);

    let slow = cli("run -s s -d slow", 0).await;
    cli("run -s s -d --if-busy enqueue next", 0).await;
    let shown = cli("session show s", 0).await;
    assert_eq!(shown.matches("not settled]").count(), 2, "{shown}");
    cli(&format!("cancel --discard-turn {}", slow.trim()), 0).await;
    cli("run -s s --if-busy enqueue ask", 6).await;

    let waiting = cli("list --unanswered", 0).await;
    let asking = waiting.split_whitespace().find(|it| it.starts_with("run_"));
    cli(&format!("dismiss {}", asking.unwrap()), 0).await;
    assert_eq!(cli("list --unanswered", 0).await.lines().count(), 1);

    let shown = cli("session show s", 0).await;
    let after = shown.split("--after ").nth(1).unwrap().split(' ').next();
    cli(&format!("run -s s --after {} edited", after.unwrap()), 0).await;
    let shown = cli("session show s", 0).await;
    assert!(
        shown.contains("assistant: Hello") && !shown.contains("next"),
        "{shown}"
    );
    assert!(shown.ends_with("assistant: re: edited\n"), "{shown}");
}
