//! A bad request is refused by name, and harms nothing.

use continuo::{
    pb::{self, input::Kind},
    simulator::Reply,
};
use tonic::{Code, Status};
use tonic_types::StatusExt;

use crate::{
    harness::reason,
    rig::{Rig, request},
};

#[track_caller]
pub fn assert_blames(status: &Status, field: &str) {
    assert_eq!(status.code(), Code::InvalidArgument, "{field}: {status:?}");
    let info = status.get_details_error_info().unwrap();
    assert_eq!(info.reason, "INVALID_FIELD");
    assert_eq!(info.domain, "continuo.dev");
    assert_eq!(info.metadata["field"], field);
    assert!(status.message().contains(field), "{status:?}");
}

/// What PollRun, StreamRun and CancelRun say to a target that all of them refuse.
async fn refusals(rig: &Rig, target: &str) -> [Status; 3] {
    let rpc = rig.rpc();
    [
        rpc.try_poll(target).await.unwrap_err(),
        rpc.try_stream(target).await.err().unwrap(),
        rpc.try_cancel(target).await.unwrap_err(),
    ]
}

#[tokio::test]
async fn a_malformed_start_names_its_field_and_stores_nothing() {
    let rig = Rig::new(Reply::words(5)).await;
    let item = |json: &str| request(|it| it.input.push(Kind::ItemJson(json.into()).into()));
    let options = |json: &str| request(|it| it.options_json = json.into());
    let seconds = |seconds| Some(prost_types::Duration { seconds, nanos: 0 });
    let cases = [
        ("input", pb::StartRunRequest::default()),
        ("input", "".into()),
        ("input", " \r\n".into()),
        ("input[1]", request(|it| it.input.push(Default::default()))),
        ("input[1].item_json", item("")),
        ("input[1].item_json", item(r#"{"role": "#)),
        ("input[1].item_json", item("[]")),
        ("options_json", options("{")),
        ("options_json", options("[1]")),
        ("options_json", options("{} {}")),
        ("wait", request(|it| it.wait = seconds(-1))),
        ("timeout", request(|it| it.timeout = seconds(-1))),
        ("timeout", request(|it| it.timeout = seconds(0))),
        ("timeout", request(|it| it.timeout = seconds(i64::MAX))),
        ("model", request(|it| it.model = "a\nb".into())),
        ("request_id", request(|it| it.request_id = "a\0b".into())),
        ("labels", request(|it| it.labels = [<_>::default()].into())),
    ];
    for (field, case) in cases {
        assert_blames(&rig.rpc().try_start(case).await.unwrap_err(), field);
    }
    for owned in ["stream", "background", "input", "model", "instructions"] {
        let case = options(&format!(r#"{{"{owned}": false}}"#));
        let status = rig.rpc().try_start(case).await.unwrap_err();
        assert_blames(&status, "options_json");
        assert!(status.message().contains(&format!("`{owned}`")));
    }

    let listed = rig.rpc().list_runs(pb::ListRunsRequest::default()).await;
    assert_eq!(listed.unwrap().into_inner().runs, []);
    assert_eq!(rig.sim.counts().calls, 0);
}

#[tokio::test]
async fn a_token_that_is_empty_cut_or_damaged_is_never_another_position() {
    let rig = Rig::new(Reply::words(5)).await;
    let before = rig.run_whole("Hello").await;
    let token = &before.updates[3].resume_token;

    let mut broken = vec![" \n".to_owned(), format!("{token}A"), "🎻".repeat(11)];
    for at in 0..token.len() {
        let other = if &token[at..=at] == "A" { "B" } else { "A" };
        broken.push([&token[..at], other, &token[at + 1..]].concat());
        broken.push(token[..at].to_owned());
    }
    for token in broken {
        for status in refusals(&rig, &token).await {
            assert_blames(&status, "resume_token");
        }
    }
    let no_target = rig.rpc().poll_run(pb::PollRunRequest::default()).await;
    assert_blames(&no_target.unwrap_err(), "resume_token");

    let padded = format!(" \t{token}\r\n");
    let rest = rig.rpc().stream(&padded).await.rest().await;
    assert_eq!(rest, before.updates[4..]);
}

#[tokio::test]
async fn a_run_of_another_store_is_not_found() {
    let (here, there) = tokio::join!(Rig::new(Reply::new()), Rig::new(Reply::words(5)));
    let foreign = there.run_whole("Hello").await;

    for target in [&foreign.run.id, &foreign.updates[0].resume_token, "run_x"] {
        for status in refusals(&here, target).await {
            assert_eq!(status.code(), Code::NotFound);
            assert_eq!(reason(&status), "RUN_NOT_FOUND");
        }
    }
}

#[tokio::test]
async fn json_as_editors_save_it_is_accepted() {
    let rig = Rig::new(Reply::words(5)).await;
    let item = "\u{feff}{\r\n\"role\": \"user\", \"content\": \"Hi\"\r\n}\r\n";
    rig.run_whole(request(|it| {
        it.input = vec![Kind::ItemJson(item.into()).into()];
        it.options_json = "\u{feff}{\r\n\"temperature\": 0.5\r\n}\r\n".into();
    }))
    .await;

    let sent = rig.sim.responses()[0].request();
    assert_eq!(sent["input"][0]["content"], "Hi");
    assert_eq!(sent["input"][0]["type"], "message");
    assert_eq!(sent["temperature"], 0.5);
}
