//! Slots, the queue behind them, and the pace after a rate limit.

use std::{
    sync::OnceLock,
    time::{Duration, Instant},
};

use continuo::{
    pb::RunState,
    simulator::{Failure, HttpError, Reply, Script, prompt_of},
};
use tonic::Code;
use tonic_types::StatusExt;

use crate::{
    harness::reason,
    rig::{HALFWAY, Rig, each, halting, millis, request},
};

const ONE_SLOT: (&str, &str) = ("max-concurrent", "1");

#[tokio::test]
async fn runs_past_the_slots_queue_in_order_and_past_the_queue_are_refused() {
    let rig = Rig::with(halting(), &[ONE_SLOT, ("max-queued", "3")]).await;
    let mut runs = vec![rig.start_halfway("0").await.0];
    for prompt in ["1", "2", "3"] {
        let run = rig.rpc().try_start(prompt).await.unwrap().run.unwrap();
        assert_eq!(run.state(), RunState::Queued);
        assert!(run.wait_reason.contains("limit of concurrent runs"));
        runs.push(run.id);
    }

    let late = request(|it| it.request_id = "late".into());
    let status = rig.rpc().try_start(late.clone()).await.unwrap_err();
    assert_eq!(status.code(), Code::ResourceExhausted);
    assert_eq!(reason(&status), "QUEUE_FULL");
    let delay = status.get_details_retry_info().unwrap().retry_delay;
    assert!(delay > Some(Duration::ZERO));
    assert_eq!(rig.creates(), 1);

    rig.sim.open(HALFWAY);
    for run in runs {
        rig.whole(&run).await;
    }
    rig.run_whole(late).await;
    let responses = rig.sim.responses();
    let prompts = responses.iter().map(|it| prompt_of(&it.request()));
    assert!(prompts.eq(["0", "1", "2", "3", "Hello"]));
}

#[tokio::test]
async fn a_queued_run_that_is_cancelled_or_times_out_costs_nothing_and_leaves_its_place() {
    let rig = Rig::with(halting(), &[ONE_SLOT, ("max-queued", "2")]).await;
    let (first, _) = rig.start_halfway("Hello").await;
    let cancelled = rig.start("Hello").await;
    rig.rpc().cancel(&cancelled).await;
    let hurried = rig.run(request(|it| it.timeout = millis(100))).await;
    let failure = hurried.failed("TIMED_OUT");
    assert!(failure.retryable && failure.message.contains("waiting for a turn"));

    let runs = [first, rig.start("Hello").await, rig.start("Hello").await];
    rig.sim.open(HALFWAY);
    for run in runs {
        rig.whole(&run).await;
    }
    assert_eq!(rig.creates(), 3);
}

#[tokio::test]
async fn every_kind_of_ending_frees_its_slot() {
    let script = Script::from(halting())
        .reply(Reply::refuse(HttpError::quota()))
        .reply(Reply::new().ending(Failure::default()))
        .reply(Reply::words(5));
    let rig = Rig::with(script, &[ONE_SLOT]).await;
    let (first, _) = rig.start_halfway("Hello").await;
    rig.rpc().cancel(&first).await;
    rig.run("Hello").await.failed("UPSTREAM_QUOTA");
    rig.run("Hello").await.failed("UPSTREAM_ERROR");
    rig.run_whole("Hello").await;
}

#[tokio::test]
async fn a_rate_limit_holds_back_runs_that_never_saw_it() {
    let limited = HttpError::rate_limit().retry_after(Duration::from_secs(50));
    let script = Script::from(Reply::refuse(limited)).reply(Reply::words(5));
    let rig = Rig::with(script, &[("max-concurrent", "5")]).await;
    let first = rig.start("Hello").await;
    rig.until_waiting(&first, "429").await;

    for _ in 0..4 {
        let run = rig.start("Hello").await;
        rig.until_waiting(&run, "limiting the rate").await;
    }
    let queued = rig.start("Hello").await;
    rig.rpc().cancel(&first).await;
    rig.until_waiting(&queued, "limiting the rate").await;
    assert_eq!(rig.sim.counts().calls, 1);
}

#[tokio::test]
async fn a_rate_limit_within_a_stream_holds_them_back_too() {
    let limited = Reply::new().ending(Failure::new("rate_limit_exceeded", "Slow down."));
    let rig = Rig::new(limited.header("retry-after", "3600")).await;
    rig.run("Hello").await.failed("UPSTREAM_RATE_LIMITED");

    let held = rig.run(request(|it| it.timeout = millis(1_000))).await;
    held.failed("TIMED_OUT");
    assert_eq!(rig.creates(), 1);
}

#[tokio::test]
async fn a_crowd_that_is_rate_limited_starts_no_storm() {
    const RUNS: usize = 40;
    let first_create = OnceLock::new();
    let script = Script::new().reply_with(move |_| {
        let first = first_create.get_or_init(Instant::now);
        match first.elapsed() < Duration::from_secs(1) {
            true => Reply::refuse(HttpError::rate_limit()),
            false => Reply::words(5),
        }
    });
    let rig = Rig::new(script).await;
    each(0..RUNS, async |_| drop(rig.run_whole("Hello").await)).await;

    // Left to itself, each run would be refused three times in that second.
    let refused = rig.sim.counts().calls - RUNS;
    assert!((1..=RUNS + 10).contains(&refused), "{refused}");
}
