//! CancelRun settles the run here, and then stops it upstream.

use std::time::Duration;

use continuo::{
    pb::RunState,
    simulator::{At, Fault, HttpError, OnCancel, Reply, Script, Status, prompt_of},
};

use crate::{
    harness::text_of,
    rig::{HALFWAY, Rig, each, halting, token_after},
};

async fn until_cancelled_upstream(rig: &Rig) {
    rig.until(|sim| sim.responses()[0].status == Status::Cancelled)
        .await;
}

#[tokio::test]
async fn a_disconnect_cancels_nothing_and_a_cancel_reaches_every_reader() {
    let rig = Rig::new(halting()).await;
    let (run, head) = rig.start_halfway("Hello").await;
    let mut first = rig.rpc().stream(&run).await;
    let mut second = rig.rpc().stream(token_after(&head)).await;
    assert_eq!((rig.sim.counts().cancels, rig.sim.counts().live), (0, 1));

    let cancelled = rig.rpc().cancel(token_after(&head)).await;
    assert_eq!(cancelled.state(), RunState::Cancelled);
    let ended = rig.ended(&run).await;
    assert_eq!(ended.output.text, text_of(&head));
    assert_eq!(first.rest().await, ended.updates);
    assert_eq!(second.rest().await, ended.updates[head.len()..]);
    until_cancelled_upstream(&rig).await;
    assert_eq!(rig.rpc().cancel(&run).await, cancelled);
}

#[tokio::test]
async fn a_cancelled_run_stays_so_whatever_the_upstream_does_next() {
    use OnCancel::{Close, Failed, Hang, Ignore, TooLate};
    each([Close, Hang, Failed, Ignore, TooLate], async |on_cancel| {
        let mut rig = Rig::new(halting().on_cancel(on_cancel)).await;
        let (run, head) = rig.start_halfway("Hello").await;
        let cancelled = rig.rpc().cancel(&run).await;
        rig.until(|sim| sim.counts().cancels == 1).await;
        rig.sim.open(HALFWAY);
        rig.until(|sim| sim.counts().live + sim.counts().streams == 0)
            .await;

        rig.service.stop().await;
        rig.service.launch().await;
        let ended = rig.ended(&run).await;
        assert_eq!(ended.run, cancelled);
        assert_eq!(ended.output.text, text_of(&head));
        assert_eq!(rig.sim.counts().cancels, 1);
    })
    .await;
}

#[tokio::test]
async fn a_generation_that_someone_else_cancels_ends_the_run() {
    use OnCancel::{Close, Failed, Hang};
    each([Close, Hang, Failed], async |on_cancel| {
        let rig = Rig::with(halting().on_cancel(on_cancel), &[("silence", "50ms")]).await;
        let (run, head) = rig.start_halfway("Hello").await;
        let id = &rig.sim.responses()[0].id;
        let url = format!("{}/responses/{id}/cancel", rig.sim.base_url());
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        client.post(url).send().await.unwrap();

        let ended = rig.ended(&run).await;
        assert_eq!(ended.run.state(), RunState::Cancelled, "{on_cancel:?}");
        assert_eq!(ended.output.text, text_of(&head));
    })
    .await;
}

#[tokio::test]
async fn a_cancel_before_the_id_is_delivered_once_the_id_comes() {
    let replies = [
        halting().fault(Fault::HoldHeaders("id".into())),
        halting().gate("id", At::Start),
    ];
    each(replies, async |reply| {
        let rig = Rig::new(reply).await;
        let run = rig.start("Hello").await;
        rig.until(|sim| sim.held("id") == 1).await;
        assert_eq!(rig.rpc().cancel(&run).await.state(), RunState::Cancelled);

        rig.sim.open("id");
        until_cancelled_upstream(&rig).await;
        assert_eq!(rig.ended(&run).await.updates.len(), 1);
    })
    .await;
}

#[tokio::test]
async fn a_cancel_is_delivered_through_an_outage_and_a_crash() {
    let mut rig = Rig::new(halting()).await;
    let (run, _) = rig.start_halfway("Hello").await;
    rig.sim.begin_outage(HttpError::status(503));
    let cancelled = rig.rpc().cancel(&run).await;
    rig.until(|sim| sim.counts().calls >= 3).await;

    rig.service.kill().await;
    rig.sim.end_outage();
    rig.service.launch().await;
    until_cancelled_upstream(&rig).await;
    assert_eq!(rig.ended(&run).await.run, cancelled);
}

#[tokio::test]
async fn a_run_between_refused_creates_is_cancelled_without_another() {
    let refusal = HttpError::status(503).retry_after(Duration::from_secs(200));
    let mut rig = Rig::new(Script::from(Reply::refuse(refusal)).reply(halting())).await;
    let run = rig.start("Hello").await;
    rig.until_waiting(&run, "503").await;

    assert_eq!(rig.rpc().cancel(&run).await.state(), RunState::Cancelled);
    rig.service.stop().await;
    assert_eq!(rig.sim.counts().calls, 1);
}

#[tokio::test]
async fn a_cancel_that_races_completion_leaves_one_outcome_and_nothing_running() {
    const LAST: u64 = 29;
    // Each generation stops just before its end, at a gate named by its prompt.
    let gated = |request: &_| Reply::words(5).gate(prompt_of(request), At::End);
    let mut rig = Rig::new(Script::new().reply_with(gated)).await;
    let mut answers = Vec::new();
    for round in 0..=LAST {
        let gate = round.to_string();
        let run = rig.start(gate.as_str()).await;
        let mut reader = rig.rpc().stream(&run).await;
        let mut updates = reader.deltas(5).await;
        // The cancel has to win the first round and lose the last. The others are races.
        if round > 0 {
            rig.sim.open(&gate);
            tokio::time::sleep(Duration::from_micros(round * round * 10)).await;
        }
        if round == LAST {
            rig.whole(&run).await;
        }
        let answer = rig.rpc().cancel(&run).await;
        updates.extend(reader.rest().await);
        answers.push((answer, updates));
    }
    assert_eq!(answers[0].0.state(), RunState::Cancelled);
    assert_eq!(answers[LAST as usize].0.state(), RunState::Completed);
    // The first gate never opens, so only a cancel can end that generation.
    rig.until(|sim| sim.counts().live == 0).await;

    // After a drain, whichever side lost has had its chance to write.
    rig.service.stop().await;
    rig.service.launch().await;
    for (answer, updates) in answers {
        let ended = match answer.state() {
            RunState::Cancelled => rig.ended(&answer.id).await,
            _ => rig.whole(&answer.id).await,
        };
        assert_eq!((ended.run, ended.updates), (answer, updates));
    }
}

#[tokio::test]
async fn a_settled_run_is_returned_unchanged() {
    let rig = Rig::new(Reply::words(5)).await;
    let run = rig.run_whole("Hello").await.run;
    assert_eq!(rig.rpc().cancel(&run.id).await, run);
    assert_eq!(rig.sim.counts().cancels, 0);
}
