//! What DescribeRun tells of a run: how it was asked, and what happened to it.

use continuo::{
    pb::{self, TimelineEventKind as Event},
    simulator::{At, Failure, Fault, HttpError, OnCancel, Reply, Script},
};
use serde_json::json;

use crate::{
    harness::{
        Rpc,
        conversation::{With, inputs, item},
        eventually,
    },
    rig::{HALFWAY, Rig, halting, request},
    usage::total,
};

pub async fn describe(rpc: &Rpc, run: &str) -> pb::DescribeRunResponse {
    let request = pb::DescribeRunRequest { run_id: run.into() };
    rpc.clone()
        .describe_run(request)
        .await
        .unwrap()
        .into_inner()
}

pub async fn events_of(rpc: &Rpc, run: &str, kind: Event) -> Vec<pb::TimelineEvent> {
    let timeline = describe(rpc, run).await.timeline.into_iter();
    timeline.filter(|it| it.kind() == kind).collect()
}

/// The kinds of a settled run's events, whose times are checked on the way.
async fn kinds(rig: &Rig, run: &str) -> Vec<Event> {
    let timeline = describe(&rig.rpc(), run).await.timeline;
    let time =
        |time: Option<prost_types::Timestamp>| time.map(|it| (it.seconds, it.nanos)).unwrap();
    assert!(
        timeline.is_sorted_by_key(|it| time(it.start_time)),
        "{timeline:#?}"
    );
    assert!(
        timeline
            .iter()
            .all(|it| time(it.start_time) <= time(it.end_time))
    );
    timeline.iter().map(pb::TimelineEvent::kind).collect()
}

#[tokio::test]
async fn a_plain_run_names_its_generation_and_the_upstream_s_request() {
    let rig = Rig::new(Reply::words(5).usage(11, 5).header("x-request-id", "req_7")).await;
    let run = rig.run_whole("Hello").await.run;

    let expected = [
        Event::Stored,
        Event::Generation,
        Event::FirstToken,
        Event::Settled,
    ];
    assert_eq!(kinds(&rig, &run.id).await, expected);
    let description = describe(&rig.rpc(), &run.id).await;
    let generation = &description.timeline[1];
    assert_eq!(
        (&*generation.upstream, &*generation.upstream_request_id),
        ("default", "req_7")
    );
    assert_eq!(generation.upstream_response_id, run.upstream_response_id);
    assert_eq!(
        (&*generation.outcome, generation.usage),
        ("completed", run.usage)
    );
    assert_eq!(description.timeline[3].detail, "COMPLETED");
    assert_eq!(description.run, Some(run));
}

#[tokio::test]
async fn a_second_attempt_shows_as_a_second_generation() {
    let script = Script::from(Reply::refuse(
        HttpError::status(504).header("x-request-id", "req_paid"),
    ))
    .reply(Reply::of([]).ending(Failure::default()))
    .reply(Reply::words(5));
    let rig = Rig::new(script).await;
    let run = rig.run_whole(request(|it| it.max_attempts = 3)).await.run;

    let generations = events_of(&rig.rpc(), &run.id, Event::Generation).await;
    let outline = Vec::from_iter(generations.iter().map(|it| (&*it.detail, &*it.outcome)));
    assert_eq!(
        outline,
        [
            ("", "lost: UPSTREAM_OUTCOME_UNKNOWN"),
            ("attempt 2", "failed"),
            ("attempt 3", "completed")
        ]
    );
    assert_eq!(generations[0].upstream_request_id, "req_paid");
    assert_eq!(generations[2].usage, run.usage);
}

#[tokio::test]
async fn the_refusals_of_a_long_wait_are_one_event() {
    let rig = Rig::new(Reply::words(5)).await;
    rig.sim.begin_outage(HttpError::status(503));
    let run = rig.start("Hello").await;
    let refusals = async || events_of(&rig.rpc(), &run, Event::Refusal).await;
    eventually("three refusals", async || {
        refusals().await.iter().any(|it| it.count >= 3)
    })
    .await;
    rig.sim.end_outage();
    rig.whole(&run).await;

    let expected = [
        Event::Stored,
        Event::Refusal,
        Event::Wait,
        Event::Generation,
        Event::FirstToken,
        Event::Settled,
    ];
    assert_eq!(kinds(&rig, &run).await, expected);
    let refusal = &refusals().await[0];
    assert!(refusal.detail.contains("503") && refusal.upstream_request_id.starts_with("req_"));
    assert_eq!(refusal.count as usize, rig.sim.counts().calls - 1);
}

#[tokio::test]
async fn a_run_in_the_queue_shows_its_wait_from_the_start() {
    let rig = Rig::with(halting(), &[("max-concurrent", "1")]).await;
    rig.start_halfway("First").await;
    let run = rig.start("Second").await;

    let description = describe(&rig.rpc(), &run).await;
    let [stored, wait] = &description.timeline[..] else {
        panic!("{description:?}")
    };
    assert_eq!((wait.start_time, wait.end_time), (stored.start_time, None));
    assert_eq!(wait.detail, description.run.unwrap().wait_reason);

    rig.sim.open(HALFWAY);
    rig.whole(&run).await;
    assert_eq!(
        kinds(&rig, &run).await[..3],
        [Event::Stored, Event::Wait, Event::Generation]
    );
}

#[tokio::test]
async fn a_break_and_a_takeover_each_have_their_recovery() {
    let mut rig = Rig::new(halting().gate("later", At::Deltas(15))).await;
    let (run, _) = rig.start_halfway("Hello").await;
    rig.sim.cut_streams();
    rig.sim.open(HALFWAY);
    rig.rpc().stream(&run).await.deltas(15).await;
    rig.service.crash_and_restart().await;
    rig.sim.open("later");
    rig.whole(&run).await;

    let kinds = kinds(&rig, &run).await;
    let expected = [
        Event::Break,
        Event::Recovery,
        Event::Takeover,
        Event::Recovery,
        Event::Settled,
    ];
    assert_eq!(kinds[3..], expected);
}

#[tokio::test]
async fn each_break_is_an_event_of_its_own_and_so_is_a_stall() {
    let cut = Fault::Cut(At::Deltas(2));
    let reply = Reply::words(9)
        .fault(cut.clone())
        .fault(cut)
        .fault(Fault::Stall(At::Deltas(2)));
    let rig = Rig::with(reply, &[("silence", "1s")]).await;
    let run = rig.run_whole("Hello").await.run.id;

    let breaks = events_of(&rig.rpc(), &run, Event::Break).await;
    let is_stall = |it: &pb::TimelineEvent| (it.count, it.detail == "the stream fell silent");
    assert_eq!(
        Vec::from_iter(breaks.iter().map(is_stall)),
        [(1, false), (1, false), (1, true)]
    );
    assert_eq!(events_of(&rig.rpc(), &run, Event::Recovery).await.len(), 3);
}

#[tokio::test]
async fn the_tools_that_an_input_declares_lose_their_credentials() {
    let rig = Rig::new(Reply::words(1)).await;
    for size in [1, 1 << 20] {
        let tool = json!({"type": "mcp", "server_description": "x".repeat(size)});
        let mut signed = tool.clone();
        signed["authorization"] = "hush".into();
        let declaring =
            |tool| json!({"type": "additional_tools", "role": "developer", "tools": [tool]});
        let run = rig.start(inputs("", [item(declaring(signed))])).await;
        assert_eq!(
            rig.json(&describe(&rig.rpc(), &run).await.input.pop())
                .await,
            declaring(tool)
        );
    }
}

#[tokio::test]
async fn usage_that_comes_after_a_cancel_reaches_the_timeline_and_the_totals() {
    let rig = Rig::new(halting().usage(11, 20).on_cancel(OnCancel::TooLate)).await;
    let (run, _) = rig.start_halfway("Hello").await;
    assert_eq!(rig.rpc().cancel(&run).await.usage, None);

    let late = async || events_of(&rig.rpc(), &run, Event::LateUsage).await;
    eventually("the usage", async || !late().await.is_empty()).await;
    let total = total(&rig.rpc(), Default::default()).await;
    assert_eq!(
        (total.runs, total.cancelled, total.runs_without_usage),
        (1, 1, 0)
    );
    assert_eq!(total.usage, late().await[0].usage);
    assert_eq!(total.usage.unwrap().output_tokens, 20);
    assert_eq!(rig.ended(&run).await.run.usage, None);
}

#[tokio::test]
async fn the_settings_are_whole_but_for_their_credentials() {
    let rig = Rig::new(Reply::words(1)).await;
    let options = json!({"temperature": 0.5, "max_tokens": 9, "api_key": "hush", "extra": {"a": 1, "token": "hush"},
        "tools": [{"type": "mcp", "server_url": "https://mcp.test/?key=hush", "headers": {"x": "hush"}}]});
    let asked = "Hello".options(options).with(|it| {
        (it.model, it.instructions) = ("large".into(), "Be brief.".into());
    });
    let description = describe(&rig.rpc(), &rig.run(asked).await.run.id).await;

    let expected = json!({"temperature": 0.5, "max_tokens": 9, "extra": {"a": 1}, "model": "large",
        "instructions": "Be brief.", "background": true, "store": true,
        "tools": [{"type": "mcp", "server_url": "https://mcp.test"}]});
    assert_eq!(rig.json(&description.settings).await, expected);
    let input = rig.json(&description.input.first().cloned()).await;
    assert!(input.to_string().contains("Hello"), "{input}");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_largest_input_and_settings_are_described_within_one_message() {
    let rig = Rig::new(Reply::words(1)).await;
    let message =
        |number| json!({"type": "message", "role": "user", "content": format!("{number:0500}")});
    let asked = inputs("", (0..10_000).map(|it| item(message(it))));
    let run = rig
        .start(asked.with(|it| it.instructions = "x".repeat(5 << 20)))
        .await;

    let description = describe(&rig.rpc(), &run).await;
    assert_eq!(description.input.len(), 10_000);
    for number in [0, 9_999] {
        assert_eq!(
            rig.json(&description.input.get(number).cloned()).await,
            message(number)
        );
    }
    let settings = rig.json(&description.settings).await;
    assert_eq!(settings["instructions"].as_str().unwrap().len(), 5 << 20);
}

#[tokio::test]
async fn the_command_prints_the_story_with_no_control_character() {
    let rig = Rig::new(Reply::words(5)).await;
    let run = rig.run_whole("Hello".label("note", "\x1b[2J")).await.run.id;

    let shown = String::from_utf8(rig.service.cli(&["describe", &run]).await.stdout).unwrap();
    for part in [
        "Hello",
        r"note=\u001b[2J",
        "generation",
        "upstream default",
        "first token",
        "COMPLETED",
    ] {
        assert!(shown.contains(part), "{part}: {shown}");
    }
    let json = rig.service.cli(&["describe", &run, "--json"]).await.stdout;
    let json: serde_json::Value = serde_json::from_slice(&json).unwrap();
    assert_eq!(
        json["timeline"][1]["kind"],
        "TIMELINE_EVENT_KIND_GENERATION"
    );
}
