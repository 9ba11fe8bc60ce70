//! SIGTERM: each run is let go as soon as that loses nothing.

use continuo::{
    pb::{self, RunState, poll_run_request::Target},
    simulator::{At, Dialect, Item, Reply, Script},
};
use rustix::process::Signal;
use tonic::Code;

use crate::{
    harness::{eventually, reason, text_of},
    rig::{HALFWAY, Rig, halting, millis, token_after},
    serving::is_serving,
};

/// Longer than any test waits, so an exit shows that nothing used it up.
const LONG_GRACE: (&str, &str) = ("drain-grace", "1h");

async fn begin_drain(rig: &Rig) {
    rig.service.signal(Signal::TERM);
    let is_unready = async || !is_serving(rig.service.address, "").await;
    eventually("readiness to drop", is_unready).await;
}

#[tokio::test]
async fn a_background_run_is_left_running_for_the_next_process() {
    let mut rig = Rig::with(halting(), &[LONG_GRACE, ("max-concurrent", "1")]).await;
    let (run, head) = rig.start_halfway("Hello").await;
    let queued = rig.start("Hello").await;
    let mut reader = rig.rpc().stream(token_after(&head)).await;
    let mut queued_reader = rig.rpc().stream(&queued).await;

    rig.service.stop().await;
    for reader in [&mut reader, &mut queued_reader] {
        let status = reader.try_next().await.unwrap_err();
        assert_eq!(status.code(), Code::Unavailable);
        assert_eq!(reason(&status), "DRAINING");
    }
    let counts = rig.sim.counts();
    assert_eq!((counts.creates, counts.live, counts.cancels), (1, 1, 0));

    rig.service.launch().await;
    rig.sim.open(HALFWAY);
    assert_eq!(rig.resumes_whole(&run, &head).await.text_deltas(), 20);
    rig.whole(&queued).await;
    assert_eq!(rig.creates(), 2);
}

#[tokio::test]
async fn a_create_in_flight_gets_to_learn_its_id() {
    let mut rig = Rig::with(halting().gate("id", At::Start), &[LONG_GRACE]).await;
    let run = rig.start("Hello").await;
    rig.until(|sim| sim.held("id") == 1).await;
    begin_drain(&rig).await;
    rig.sim.open("id");
    assert!(rig.service.exit().await.success());

    rig.service.launch().await;
    rig.sim.open(HALFWAY);
    rig.whole(&run).await;
    assert_eq!(rig.creates(), 1);
}

#[tokio::test]
async fn a_run_that_only_claims_background_mode_gets_to_finish() {
    let script = Script::from(halting()).dialect(Dialect::Ollama);
    let mut rig = Rig::with(script, &[LONG_GRACE]).await;
    let (run, head) = rig.start_halfway("Hello").await;
    let mut reader = rig.rpc().stream(token_after(&head)).await;
    begin_drain(&rig).await;
    rig.until(|sim| sim.counts().polls > 0).await;

    assert!(is_serving(rig.service.address, "liveness").await);
    let refused = rig.rpc().try_start("Hello").await.unwrap_err();
    assert_eq!(refused.code(), Code::Unavailable);
    let waiting = pb::PollRunRequest {
        target: Some(Target::RunId(run.clone())),
        wait: millis(50_000),
    };
    let polled = rig.rpc().poll_run(waiting).await.unwrap().into_inner();
    assert_eq!(polled.run.unwrap().state(), RunState::Running);

    rig.sim.open(HALFWAY);
    let rest = reader.rest().await;
    assert!(rig.service.exit().await.success());
    rig.service.launch().await;
    assert_eq!([head, rest].concat(), rig.whole(&run).await.updates);
}

#[tokio::test]
async fn a_foreground_run_that_outlasts_the_grace_period_is_lost() {
    let script = Script::from(halting()).dialect(Dialect::LlamaCpp);
    let flags = [("drain-grace", "100ms"), ("lost-after", "100ms")];
    let mut rig = Rig::with(script, &flags).await;
    let (run, head) = rig.start_halfway("Hello").await;
    rig.service.stop().await;

    rig.service.launch().await;
    let ended = rig.ended(&run).await;
    ended.failed("UPSTREAM_LOST");
    assert_eq!(ended.output.text, text_of(&head));
}

#[tokio::test]
async fn a_stalled_reader_does_not_hold_up_the_exit() {
    let flood = Reply::of([Item::Bytes(6_000_000)]).delta_bytes(100_000);
    let mut rig = Rig::with(flood, &[LONG_GRACE]).await;
    let run = rig.start("Hello").await;
    let _stalled = rig.rpc().stream(&run).await;
    rig.rpc().stream(&run).await.rest().await;
    rig.service.stop().await;
}

#[tokio::test]
async fn a_hang_up_drains_too() {
    let mut rig = Rig::new(halting()).await;
    let (_, head) = rig.start_halfway("Hello").await;
    let mut reader = rig.rpc().stream(token_after(&head)).await;
    // An ignored signal is inherited, as under `nohup`, and has to stay ignored.
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    rig.service.signal(Signal::HUP);
    if ignored.is_some_and(|mask| u64::from_str_radix(mask.trim(), 16).unwrap() & 1 == 1) {
        rig.start_halfway("Hello").await;
        rig.service.signal(Signal::TERM);
    }
    assert!(rig.service.exit().await.success());
    assert_eq!(reason(&reader.try_next().await.unwrap_err()), "DRAINING");
}
