//! Whose leaving cancels a response.

use continuo::pb::RunState;

use super::{
    hello, hello_with,
    repeats::{first_try, repeating, send},
};
use crate::{
    harness::http::*,
    rig::{HALFWAY, Rig, halting},
};

/// Has the creator of a response hang up, and waits for its cancel, which any earlier one precedes.
async fn outwait_a_hang_up(rig: &Rig) {
    let cancels = rig.sim.counts().cancels;
    first_try(rig, &rig.http(), hello_with("user", "last"))
        .await
        .abort();
    rig.until(|sim| sim.counts().cancels > cancels).await;
    assert_eq!(
        rig.ended(&rig.runs().await[0]).await.run.state(),
        RunState::Cancelled
    );
}

#[tokio::test]
async fn the_creator_of_a_foreground_stream_cancels_without_any_grace() {
    let rig = Rig::with(halting(), &[("hang-up-grace", "10m")]).await;
    let head = rig.http().create_streamed(hello()).await.deltas(10).await;
    let events = rig.http().whole(id_of(&head[0]["response"])).await;
    assert_eq!(final_response(&events)["status"], "cancelled");
    assert_eq!(output_text(final_response(&events)), streamed_text(&head));
    rig.until(|sim| sim.counts().cancels == 1).await;
}

#[tokio::test]
async fn nobody_else_cancels_by_leaving() {
    let rig = Rig::with(halting(), &[("hang-up-grace", "200ms")]).await;
    let http = rig.http();
    http.create_streamed(hello_with("background", true))
        .await
        .deltas(10)
        .await;
    http.with("Idempotency-Key", "one")
        .create_streamed(hello())
        .await
        .deltas(10)
        .await;
    first_try(&rig, &http.with("Idempotency-Key", "two"), hello())
        .await
        .abort();
    let mut creator = http.create_streamed(hello()).await;
    let head = creator.deltas(10).await;
    http.stream(id_of(&head[0]["response"]), None)
        .await
        .deltas(10)
        .await;

    outwait_a_hang_up(&rig).await;
    rig.sim.open(HALFWAY);
    for run in &rig.runs().await[1..] {
        rig.whole(run).await;
    }
    assert_eq!((rig.creates(), rig.sim.counts().cancels), (5, 1));
}

#[tokio::test]
async fn a_repeat_within_the_grace_keeps_the_run_until_it_hangs_up_too() {
    let rig = Rig::with(halting(), &[("hang-up-grace", "3s")]).await;
    first_try(&rig, &rig.http(), hello()).await.abort();
    let (run, repeat) = (
        rig.runs().await.remove(0),
        send(&repeating(&rig.http()), hello()),
    );
    outwait_a_hang_up(&rig).await;
    assert_eq!(
        rig.http().retrieve(&run).await.ok()["status"],
        "in_progress"
    );

    repeat.abort();
    assert_eq!(rig.ended(&run).await.run.state(), RunState::Cancelled);
    assert_eq!(rig.creates(), 2);
}
