//! The client commands and the demo, against the real service.

use std::process::{Output, Stdio};

use continuo::simulator::{At, Dialect, Failure, Reply, Script, Simulator};
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::AsyncReadExt;

use crate::{
    harness::{Setup, in_time},
    rig::{HALFWAY, Rig, halting},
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
