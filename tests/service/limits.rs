//! Each limit in `docs/reference/limits.md`: what reaches it works, and what passes it is refused.

use std::time::Duration;

use continuo::{
    limits,
    pb::{self, input::Kind},
    simulator::{At, Fault, Item, Reply},
};
use serde_json::json;
use tonic::Code;

use crate::{
    bad_input::assert_blames,
    rig::{Rig, each, request},
};

fn text(size: usize) -> String {
    "x".repeat(size)
}

fn nested(depth: usize) -> String {
    format!("{}1{}", r#"{"a":"#.repeat(depth), "}".repeat(depth))
}

#[tokio::test]
async fn a_field_may_reach_its_limit_and_not_pass_it() {
    type Fill = fn(&mut pb::StartRunRequest, usize);
    let cases: [(&str, usize, Fill); 13] = [
        ("model", 512, |it, size| it.model = text(size)),
        ("request_id", 512, |it, size| it.request_id = text(size)),
        ("session_id", 512, |it, size| it.session_id = text(size)),
        ("instructions", 16 << 20, |it, size| {
            it.instructions = text(size);
        }),
        ("options_json", 16 << 20, |it, size| {
            it.options_json = format!(r#"{{"a":"{}"}}"#, text(size - 8));
        }),
        ("options_json", 100, |it, depth| {
            it.options_json = nested(depth);
        }),
        ("input[1].item_json", 100, |it, depth| {
            it.input.push(Kind::ItemJson(nested(depth)).into());
        }),
        ("input", 10_000, |it, count| {
            it.input = vec![it.input[0].clone(); count];
        }),
        ("labels", 64, |it, count| {
            it.labels = (0..count).map(|key| (key.to_string(), text(1))).collect();
        }),
        ("labels.key", 128, |it, size| {
            it.labels = [(text(size), text(1))].into();
        }),
        (r#"labels["x"]"#, 1024, |it, size| {
            it.labels = [(text(1), text(size))].into();
        }),
        ("max_attempts", 100, |it, count| {
            it.max_attempts = count as u32;
        }),
        ("timeout", 365 * 24 * 60 * 60, |it, seconds| {
            it.timeout = Duration::from_secs(seconds as u64).try_into().ok();
        }),
    ];
    let rig = Rig::new(Reply::text("Fine.")).await;
    for (field, limit, fill) in cases {
        let past = rig.rpc().try_start(request(|it| fill(it, limit + 1))).await;
        assert_blames(&past.unwrap_err(), field);
        let ended = rig.run(request(|it| fill(it, limit))).await;
        assert_eq!(ended.output.text, "Fine.", "{field}: {:?}", ended.run);
    }
}

#[tokio::test]
async fn json_of_any_depth_and_a_long_call_id_are_refused() {
    let rig = Rig::new(Reply::new()).await;
    let bottomless = request(|it| it.options_json = nested(1_000_000));
    let status = rig.rpc().try_start(bottomless).await.unwrap_err();
    assert_blames(&status, "options_json");

    let answer = Kind::ToolOutput(pb::ToolOutput {
        call_id: text(4097),
        output: text(1),
    });
    let answer = request(|it| it.input = vec![answer.into()]);
    let status = rig.rpc().try_start(answer).await.unwrap_err();
    assert_blames(&status, "input[0].tool_output.call_id");
}

#[tokio::test]
async fn a_50_mb_pdf_goes_upstream_whole() {
    let rig = Rig::new(Reply::text("Read it.")).await;
    let data = format!("data:application/pdf;base64,{}", text(50_000_000 / 3 * 4));
    let item =
        format!(r#"{{"role":"user","content":[{{"type":"input_file","file_data":"{data}"}}]}}"#);
    let input = vec![Kind::ItemJson(item).into()];
    rig.run_whole(request(|it| it.input = input)).await;

    let sent = rig.sim.responses()[0].request();
    assert!(sent["input"][0]["content"][0]["file_data"] == data);
}

#[tokio::test]
async fn a_request_past_the_limit_is_refused_by_its_size() {
    let rig = Rig::new(Reply::words(5)).await;
    let status = rig.rpc().try_start(text(128 << 20)).await.unwrap_err();
    assert_eq!(status.code(), Code::OutOfRange, "{status:?}");
    assert!(status.message().contains(&limits::REQUEST_SIZE.to_string()));
    rig.run_whole("Hello").await;
}

#[tokio::test]
async fn an_event_past_the_limit_fails_its_run_whether_streamed_or_polled() {
    let (bytes, partials) = (3 << 20, 0);
    let reply = Reply::text("Here:").and(Item::Image { bytes, partials });
    let cut = reply.clone().fault(Fault::Cut(At::Deltas(1)));
    let replies = [
        reply.gate("never", At::End),
        cut.clone(),
        cut.replay_window(Duration::ZERO),
    ];
    each(replies, async |reply| {
        let rig = Rig::with(reply, &[("max-event-size", "1MiB")]).await;
        let ended = rig.run("Draw").await;
        assert!(ended.failed("OUTPUT_TOO_LARGE").message.contains("1.0 MiB"));
        assert_eq!(ended.output.text, "Here:");
        rig.until(|sim| sim.counts().live == 0).await;
    })
    .await;
}

#[tokio::test]
async fn a_run_past_its_size_fails_and_is_stopped_upstream() {
    let endless = Reply::of([Item::Bytes(1_000_000)]).delta_bytes(10_000);
    let flags = [("max-run-size", "100kB")];
    let rig = Rig::with(endless.gate("never", At::End), &flags).await;
    let ended = rig.run("Hello").await;

    assert!(!ended.failed("OUTPUT_TOO_LARGE").retryable);
    assert!((80_000..=110_000).contains(&ended.output.text.len()));
    rig.until(|sim| sim.counts().live == 0).await;
}

#[tokio::test]
async fn ten_thousand_items_fit_a_poll_and_one_more_fails_the_run() {
    let notes = |count| Reply::of(vec![Item::Raw(json!({"type": "note"})); count]);
    let (most, more) = tokio::join!(Rig::new(notes(10_000)), Rig::new(notes(10_001)));
    let (_, ended) = tokio::join!(most.run_whole("Hello"), more.run("Hello"));
    assert!(ended.failed("OUTPUT_TOO_LARGE").message.contains("10000"));
}
