//! Faults that take hours, exact timing or a broken part.

use std::{sync::Arc, time::Duration};

use continuo::{
    engine::Fatal,
    pb::{self, RunState},
    simulator::Status,
    store::Blob,
};
use tokio::time::{Instant, sleep};

use super::{
    cluster::{Cluster, LEASE},
    generation::Plan,
    model::POISON,
};
use crate::harness::{Rpc, text_of};

const SECOND: Duration = Duration::from_secs(1);

/// A cluster whose generations each have a number of words, one a second.
async fn cluster(replicas: usize, words: &[usize]) -> (Arc<Cluster>, Rpc) {
    let cluster = Cluster::start(1, replicas, 4).await;
    let plans = words.iter().map(|count| Plan::words(*count, SECOND));
    cluster.model.lock().plans = plans.collect();
    let rpc = cluster.rpc(0);
    (cluster, rpc)
}

fn with_timeout(seconds: u32) -> pb::StartRunRequest {
    pb::StartRunRequest {
        timeout: Some((seconds * SECOND).try_into().unwrap()),
        .."Hello".into()
    }
}

fn failure_of((run, _): (pb::Run, pb::Output)) -> (String, bool) {
    let failure = run.failure.expect("the run has not failed");
    (failure.reason, failure.retryable)
}

fn statuses(cluster: &Cluster) -> Vec<Status> {
    let model = cluster.model.lock();
    model.generations.iter().map(|it| it.status()).collect()
}

async fn assert_whole(rpc: &Rpc, run: &str, words: usize) {
    let streamed = text_of(&rpc.stream(run).await.rest().await);
    let (run, output) = rpc.outcome(run).await;
    assert_eq!(run.state(), RunState::Completed);
    let id = run.upstream_response_id;
    let expected: String = (0..words).map(|it| format!("{id}·{it} ")).collect();
    assert_eq!([streamed, output.text], [expected.as_str(); 2]);
}

#[tokio::test(start_paused = true)]
async fn past_the_timeout_a_finished_answer_is_delivered_and_an_unfinished_one_cancelled() {
    let (cluster, rpc) = cluster(1, &[10, 10_000]).await;
    let finished = rpc.start(with_timeout(60)).await;
    rpc.stream(&finished).await.deltas(1).await;
    let unfinished = rpc.start(with_timeout(60)).await;
    rpc.stream(&unfinished).await.deltas(1).await;

    *cluster.downtime.lock() = 3_600 * SECOND;
    cluster.replicas[0].kill();
    cluster.until_all_serve().await;
    assert_whole(&rpc, &finished, 10).await;
    assert_eq!(failure_of(rpc.outcome(&unfinished).await).0, "TIMED_OUT");
    sleep(SECOND).await;
    assert_eq!(statuses(&cluster), [Status::Completed, Status::Cancelled]);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_times_out_before_its_create_leaves_sends_none() {
    let (cluster, rpc) = cluster(1, &[]).await;
    cluster.store_faults.lock().delay = Some(("commit", 5 * SECOND));
    let failure = failure_of(rpc.run(with_timeout(1)).await);
    assert_eq!(failure, ("TIMED_OUT".into(), true));
    assert_eq!(cluster.model.lock().calls, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_silent_run_stays_with_its_owner() {
    let (cluster, rpc) = cluster(2, &[]).await;
    cluster.model.lock().plans = vec![Plan::words(1, LEASE * 10)];
    assert_whole(&rpc, &rpc.start("Hello").await, 1).await;
    let trace = cluster.world.trace();
    let commits: Vec<_> = trace.iter().filter(|it| it.ends_with("commit")).collect();
    assert!(!commits.is_empty() && commits.iter().all(|it| it.ends_with("0.1 commit")));
}

#[tokio::test(start_paused = true)]
async fn a_history_that_lacks_an_item_fails_the_run_and_sends_nothing() {
    let (cluster, rpc) = cluster(1, &[1]).await;
    let turn = pb::StartRunRequest {
        session_id: "chat".into(),
        .."Hello".into()
    };
    assert_whole(&rpc, &rpc.start(turn.clone()).await, 1).await;
    (cluster.database).lose_blobs(|blob| matches!(blob, Blob::History(_, 1)));

    // Twice, since the first has to leave the session free.
    for _ in 0..2 {
        let failure = failure_of(rpc.run(turn.clone()).await);
        assert_eq!(failure, ("STORE_DAMAGED".into(), false));
    }
    assert_eq!(statuses(&cluster).len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_a_driver_fails_its_run_alone() {
    for replicas in [1, 2] {
        let (cluster, rpc) = cluster(replicas, &[10, 10_000]).await;
        let healthy = rpc.start("Hello").await;
        rpc.stream(&healthy).await.deltas(1).await;

        let (run, output) = rpc.run(POISON).await;
        assert_eq!(output.text.split_whitespace().count(), 3);
        assert_eq!(failure_of((run, output)), ("INTERNAL".into(), false));
        assert_whole(&rpc, &healthy, 10).await;
        assert_eq!(statuses(&cluster), [Status::Completed, Status::Cancelled]);
        assert!(cluster.fatal_errors.lock().is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_the_committer_stops_the_process_and_the_next_finishes_its_runs() {
    for replicas in [1, 2] {
        let (cluster, rpc) = cluster(replicas, &[10]).await;
        let run = rpc.start("Hello").await;
        rpc.stream(&run).await.deltas(1).await;

        cluster.store_faults.lock().panics_in = Some("commit");
        sleep(2 * SECOND).await;
        assert!(matches!(cluster.fatal_errors.lock()[..], [Fatal::Task]));
        cluster.until_all_serve().await;
        assert_whole(&rpc, &run, 10).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_drain_ends_though_the_store_never_answers() {
    let (cluster, rpc) = cluster(2, &[30]).await;
    let run = rpc.start("Hello").await;
    rpc.stream(&run).await.deltas(1).await;
    cluster.store_faults.lock().delay = Some(("commit", 86_400 * SECOND));
    sleep(2 * SECOND).await;

    let (process, began) = (cluster.replicas[0].process().unwrap(), Instant::now());
    cluster.store_faults.lock().delay = None;
    cluster.replicas[0].drain();
    process.killed.cancelled().await;
    // The grace period, and five seconds for the last commits.
    assert_eq!(began.elapsed().as_secs(), 2 + 5);
    assert_whole(&cluster.rpc(1), &run, 30).await;
}
