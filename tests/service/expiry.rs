//! A settled run is deleted when its retention ends.

use std::{fs, path::Path};

use continuo::{
    pb,
    simulator::{At, Item, Reply, Script},
};
use tonic::Code;

use crate::{
    harness::{conversation::session, eventually, reason},
    rig::{Rig, halting, request, token_after},
};

async fn until_gone(rig: &Rig, run: &str) {
    let rpc = rig.rpc();
    let is_gone = async || {
        let stream = rpc.try_stream(run).await;
        stream.is_err_and(|status| status.code() == Code::NotFound)
    };
    eventually("the expiry", is_gone).await;
}

#[tokio::test]
async fn a_run_is_kept_for_thirty_days_from_when_it_settled() {
    let rig = Rig::new(Reply::words(5)).await;
    let run = rig.run_whole("Hello").await.run;
    let kept = run.expire_time.unwrap().seconds - run.settle_time.unwrap().seconds;
    assert_eq!(kept, 30 * 24 * 60 * 60);
}

#[tokio::test]
async fn an_expired_run_is_not_found_and_its_request_id_is_free() {
    let rig = Rig::with(halting(), &[("retention", "1s")]).await;
    let order = request(|it| it.request_id = "order-1".into());
    let (run, head) = rig.start_halfway(order.clone()).await;
    let (live, _) = rig.start_halfway("Hello").await;
    // On a slow machine, the run may expire before the cancel has its answer.
    let _ = rig.rpc().try_cancel(&run).await;
    until_gone(&rig, &run).await;

    for target in [&run, token_after(&head)] {
        let status = rig.rpc().try_stream(target).await.err().unwrap();
        assert_eq!(status.code(), Code::NotFound);
        assert_eq!(reason(&status), "RUN_NOT_FOUND");
    }
    let listed = rig.rpc().list_runs(pb::ListRunsRequest::default()).await;
    let listed = listed.unwrap().into_inner().runs;
    assert!(listed.into_iter().map(|run| run.id).eq([live]));
    assert_ne!(rig.start(order).await, run);
}

/// Waits until a run that starts now has been deleted, which its session shows by going with it.
async fn until_a_later_run_is_deleted(rig: &Rig) {
    let run = rig.start("Call").await;
    until_gone(rig, &run).await;
    let id = format!("session-of-{run}");
    let is_deleted = async || {
        let session = session(&rig.rpc(), &id).await;
        session.is_err_and(|status| status.code() == Code::NotFound)
    };
    eventually("the delete", is_deleted).await;
}

#[tokio::test]
async fn a_reader_whose_run_expires_under_it_gets_an_error_and_no_gap() {
    let flood = Reply::of([Item::Bytes(8_000_000)]).delta_bytes(100_000);
    let script = Script::from(flood.gate("go", At::Deltas(0)))
        .when("Call", Reply::of([Item::function_call("weather", "{}")]));
    let rig = Rig::with(script, &[("retention", "100ms")]).await;
    let run = rig.start("Hello").await;
    let mut stalled = rig.rpc().stream(&run).await;
    rig.sim.open("go");
    until_gone(&rig, &run).await;
    // A run is gone for callers before it is deleted. The sweep that deletes the first of these
    // has taken the flood too, and is over before the one that deletes the second.
    until_a_later_run_is_deleted(&rig).await;
    until_a_later_run_is_deleted(&rig).await;

    let mut sequences = Vec::new();
    let status = loop {
        match stalled.try_next().await {
            Ok(update) => sequences.push(update.expect("an error before the end").sequence),
            Err(status) => break status,
        }
    };
    assert_eq!(status.code(), Code::NotFound);
    assert!(!sequences.is_empty());
    assert!(sequences.iter().copied().eq(1..=sequences.len() as u64));
}

fn size_of(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|it| size_of(&it.path())).sum(),
        Err(_) => fs::metadata(path).map_or(0, |file| file.len()),
    }
}

#[tokio::test]
async fn expiry_frees_space_for_reuse() {
    const ROUNDS: u64 = 24;
    const SIZE: usize = 1_000_000;
    let reply = Reply::of([Item::Bytes(SIZE)]).delta_bytes(20_000);
    let rig = Rig::on_sled(reply, &[("retention", "1ms")]).await;
    let folder = rig.service.storage();
    let folder = Path::new(&folder.location);
    let empty = size_of(folder);

    for round in 0..ROUNDS {
        until_gone(&rig, &rig.start(format!("Round {round}")).await).await;
    }
    // The deltas alone are this large, and each run holds its text three more times.
    let written = ROUNDS * SIZE as u64;
    eventually("space to be freed", async || {
        size_of(folder).saturating_sub(empty) < written * 2 / 3
    })
    .await;
}
