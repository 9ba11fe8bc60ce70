//! What a start recovers after `kill -9`.

use std::time::Duration;

use continuo::simulator::{At, Dialect, HttpError, Item, Reply, Script};

use crate::{
    harness::text_of,
    rig::{HALFWAY, Rig, each, halting, request},
};

#[tokio::test]
async fn a_live_run_re_attaches_at_its_cursor() {
    let mut rig = Rig::new(halting()).await;
    let (run, head) = rig.start_halfway("Hello").await;
    rig.service.crash_and_restart().await;
    rig.until(|sim| sim.counts().resumes == 1).await;
    rig.sim.open(HALFWAY);

    assert_eq!(rig.resumes_whole(&run, &head).await.text_deltas(), 20);
    assert_eq!(rig.sim.counts().calls, 2);
}

#[tokio::test]
async fn a_run_past_the_replay_window_gets_the_rest_from_a_poll() {
    let output = [Item::text("First."), Item::Words(20), Item::text("Last.")];
    let reply = Reply::of(output).gate(HALFWAY, At::Deltas(10));
    let mut rig = Rig::new(reply.replay_window(Duration::ZERO)).await;
    let (run, head) = rig.start_halfway("Hello").await;
    rig.service.crash_and_restart().await;
    rig.sim.open(HALFWAY);

    assert_eq!(rig.resumes_whole(&run, &head).await.text_deltas(), 10 + 2);
    assert_eq!(rig.creates(), 1);
}

#[tokio::test]
async fn with_all_slots_full_old_runs_re_attach_and_queued_ones_follow() {
    let mut rig = Rig::with(halting(), &[("max-concurrent", "3")]).await;
    let mut live = Vec::new();
    for _ in 0..3 {
        live.push(rig.start_halfway("Hello").await);
    }
    let queued = rig.start("Hello").await;

    rig.service.crash_and_restart().await;
    rig.until(|sim| sim.counts().resumes == 3).await;
    let late = rig.start("Hello").await;
    rig.until_waiting(&late, "limit of concurrent runs").await;
    assert_eq!(rig.creates(), 3);

    rig.sim.open(HALFWAY);
    for (run, head) in live {
        rig.resumes_whole(&run, &head).await;
    }
    rig.whole(&queued).await;
    rig.whole(&late).await;
    assert_eq!(rig.creates(), 5);
}

#[tokio::test]
async fn a_create_in_flight_leaves_doubt_unless_another_attempt_is_allowed() {
    let mut rig = Rig::new(Reply::words(5).gate("id", At::Start)).await;
    let once = rig.start("Hello").await;
    let twice = rig.start(request(|it| it.max_attempts = 2)).await;
    rig.until(|sim| sim.held("id") == 2).await;

    rig.service.crash_and_restart().await;
    rig.sim.open("id");
    rig.ended(&once).await.failed("UPSTREAM_OUTCOME_UNKNOWN");
    rig.whole(&twice).await;
    assert_eq!(rig.creates(), 3);
}

#[tokio::test]
async fn a_refused_create_leaves_no_doubt() {
    let refusal = HttpError::status(503).retry_after(Duration::from_secs(200));
    let mut rig = Rig::new(Script::from(Reply::refuse(refusal)).reply(Reply::words(5))).await;
    let run = rig.start("Hello").await;
    rig.until_waiting(&run, "503").await;

    rig.service.crash_and_restart().await;
    rig.whole(&run).await;
}

#[tokio::test]
async fn a_generation_that_did_not_outlast_the_crash_is_lost() {
    let scripts = [
        Script::from(halting().expires_after(Duration::ZERO)),
        Script::from(halting().gate("never", At::End)).dialect(Dialect::LlamaCpp),
    ];
    each(scripts, async |script| {
        let mut rig = Rig::with(script, &[("lost-after", "100ms")]).await;
        let (run, head) = rig.start_halfway("Hello").await;
        rig.service.kill().await;
        rig.sim.open(HALFWAY);
        rig.until(|sim| sim.counts().live == 0).await;
        rig.service.launch().await;

        let ended = rig.ended(&run).await;
        ended.failed("UPSTREAM_LOST");
        assert_eq!((ended.output.text, rig.creates()), (text_of(&head), 1));
    })
    .await;
}
