//! Counting runs and tokens, listing by time, and cancelling by label.

use std::time::{Duration, SystemTime};

use continuo::{
    pb,
    simulator::{Fault, HttpError, Reply, Script, Simulator},
};
use futures::future::join_all;
use tonic::Code;

use crate::{
    harness::{
        Rpc, Setup,
        conversation::{With, delete_run, refused},
        eventually,
    },
    rig::{HALFWAY, Rig, halting},
};

pub async fn usage(rpc: &Rpc, request: pb::GetUsageRequest) -> pb::GetUsageResponse {
    rpc.clone().get_usage(request).await.unwrap().into_inner()
}

pub async fn total(rpc: &Rpc, request: pb::GetUsageRequest) -> pb::UsageTotals {
    usage(rpc, request).await.total.unwrap()
}

pub fn by<const N: usize>(dimensions: [&str; N]) -> pb::GetUsageRequest {
    pb::GetUsageRequest {
        group_by: dimensions.map(Into::into).into(),
        ..Default::default()
    }
}

/// Each group as its key's values, its runs and its output tokens.
pub async fn groups(rpc: &Rpc, request: pb::GetUsageRequest) -> Vec<String> {
    let outline = |group: pb::UsageGroup| {
        let (key, totals) = (
            Vec::from_iter(group.key.into_values()),
            group.totals.unwrap(),
        );
        format!(
            "{} {} {}",
            key.join("/"),
            totals.runs,
            totals.usage.unwrap().output_tokens
        )
    };
    usage(rpc, request)
        .await
        .groups
        .into_iter()
        .map(outline)
        .collect()
}

pub async fn cancel_all(rpc: &Rpc, key: &str, value: &str) -> Result<u64, tonic::Status> {
    let labels = [(key.into(), value.into())].into();
    let reply = rpc
        .clone()
        .cancel_runs(pb::CancelRunsRequest { labels })
        .await;
    Ok(reply?.into_inner().cancelled_count)
}

#[tokio::test]
async fn totals_outlive_deletes_expiry_and_crashes() {
    let sim = Simulator::start(Reply::words(3).usage(10, 3).usage_details(4, 1))
        .await
        .unwrap();
    let setup = Setup::on(&sim).config("agents.writer.model = 'large'");
    let mut service = setup.set("retention", "2s").start().await;
    let rpc = service.rpc();
    delete_run(&rpc, &rpc.run("Hi".agent("writer")).await.0.id)
        .await
        .unwrap();
    join_all((0..4).map(|_| rpc.run("Hi".agent("writer")))).await;
    let last = rpc.run("Hi").await.0;
    service
        .http()
        .create(serde_json::json!({"input": "Hi", "store": false}))
        .await;
    eventually("expiry", async || rpc.try_poll(&last.id).await.is_err()).await;
    service.crash_and_restart().await;

    let rpc = service.rpc();
    assert_eq!(
        groups(&rpc, by(["agent", "model"])).await,
        ["/simulated 2 6", "writer/large 5 15"]
    );
    let usage = pb::Usage {
        input_tokens: 70,
        cached_input_tokens: 28,
        output_tokens: 21,
        reasoning_tokens: 7,
    };
    let expected = pb::UsageTotals {
        runs: 7,
        completed: 7,
        usage: Some(usage),
        ..Default::default()
    };
    assert_eq!(total(&rpc, by([])).await, expected);
    let of_writer = pb::GetUsageRequest {
        agent: "writer".into(),
        ..by(["upstream"])
    };
    assert_eq!(groups(&rpc, of_writer).await, ["default 5 15"]);
    let day = &last.create_time.unwrap().to_string()[..10];
    assert!(groups(&rpc, by(["day"])).await.last().unwrap().as_str() >= day);
}

#[tokio::test]
async fn only_a_run_that_may_have_been_billed_lacks_usage() {
    let script = Script::from(Reply::words(1).usage(u64::MAX, 1))
        .when("refused", Reply::refuse(HttpError::invalid("No.")))
        .when("doubtful", Reply::words(1).fault(Fault::Drop));
    let rig = Rig::new(script).await;
    for prompt in ["refused", "doubtful", "huge", "huge"] {
        rig.run(prompt).await;
    }
    let total = total(&rig.rpc(), by([])).await;
    assert_eq!(
        (total.failed, total.completed, total.runs_without_usage),
        (2, 2, 1)
    );
    assert_eq!(total.usage.unwrap().input_tokens, i64::MAX as u64);
}

#[tokio::test]
async fn a_batch_shows_its_progress_and_is_cancelled_by_its_label() {
    let script = Script::from(halting()).when("quick", Reply::words(2));
    let rig = Rig::with(script, &[("max-concurrent", "2")]).await;
    let (rpc, in_batch) = (rig.rpc(), |text: &str| text.label("batch", "7"));
    rig.run(in_batch("quick")).await;
    let (other, _) = rig.start_halfway("slow".label("batch", "8")).await;
    rig.start_halfway(in_batch("slow")).await;
    join_all((0..30).map(|_| rig.start(in_batch("slow")))).await;

    let batch = pb::GetUsageRequest {
        labels: in_batch("").labels,
        ..by([])
    };
    let states = |it: pb::UsageTotals| [it.runs, it.queued, it.running, it.completed, it.cancelled];
    assert_eq!(states(total(&rpc, batch.clone()).await), [32, 30, 1, 1, 0]);
    assert_eq!(states(total(&rpc, by([])).await), [33, 30, 2, 1, 0]);
    assert_eq!(groups(&rpc, by(["label:batch"])).await, ["7 32 2", "8 1 0"]);

    assert_eq!(cancel_all(&rpc, "batch", "7").await.unwrap(), 31);
    assert_eq!(states(total(&rpc, batch).await), [32, 0, 0, 1, 31]);
    assert_eq!(rig.creates(), 3);
    let again = rig.service.cli(&["cancel", "--label", "batch=7"]).await;
    assert_eq!(again.stdout, b"0 runs are cancelled\n");
    rig.sim.open(HALFWAY);
    rig.whole(&other).await;

    let table = rig
        .service
        .cli(&["usage", "--by", "label:batch", "--since", "1h"])
        .await;
    let rows = String::from_utf8(table.stdout).unwrap();
    let rows = Vec::from_iter(
        rows.lines()
            .map(|it| Vec::from_iter(it.split_whitespace().take(2)).join(" ")),
    );
    assert_eq!(rows, ["LABEL:BATCH RUNS", "7 32", "8 1", "(all) 33"]);
}

#[tokio::test]
async fn a_time_range_has_its_start_and_not_its_end() {
    let (rig, mut runs) = (Rig::new(Reply::words(1)).await, Vec::new());
    for _ in 0..4 {
        runs.push(rig.run("Hi").await.run);
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    let (start_time, end_time) = (runs[1].create_time, runs[3].create_time);
    let between = pb::ListRunsRequest {
        start_time,
        end_time,
        ..Default::default()
    };
    let listed = rig
        .rpc()
        .list_runs(between)
        .await
        .unwrap()
        .into_inner()
        .runs;
    assert_eq!(listed, [runs[2].clone(), runs[1].clone()]);
    let since = start_time.unwrap().to_string();
    let printed = rig
        .service
        .cli(&["list", "--json", "--since", &since, "--until", "2999-01-01"])
        .await;
    assert_eq!(printed.stdout.iter().filter(|it| **it == b'\n').count(), 3);

    let in_hours = |hours: i64| {
        let now = prost_types::Timestamp::from(SystemTime::now());
        Some(prost_types::Timestamp {
            seconds: now.seconds + hours * 3600,
            nanos: 0,
        })
    };
    for dimension in ["model", "label:any"] {
        for (start_time, end_time, expected) in
            [(-2, 0, 4), (-4, -2, 0), (2, 4, 0)].map(|(a, b, n)| (in_hours(a), in_hours(b), n))
        {
            let request = pb::GetUsageRequest {
                start_time,
                end_time,
                ..by([dimension])
            };
            assert_eq!(total(&rig.rpc(), request).await.runs, expected);
        }
    }
}

#[tokio::test]
async fn bad_questions_are_refused_by_name() {
    let rig = Rig::new(Reply::words(1)).await;
    let time = |seconds| Some(prost_types::Timestamp { seconds, nanos: 0 });
    for (request, field) in [
        (by(["week"]), "group_by"),
        (by(["label:"]), "group_by"),
        (by(["day"; 17]), "group_by"),
        (
            pb::GetUsageRequest {
                start_time: time(9),
                end_time: time(8),
                ..by([])
            },
            "end_time",
        ),
    ] {
        let status = refused(
            rig.rpc().get_usage(request).await,
            Code::InvalidArgument,
            "INVALID_FIELD",
        );
        assert!(status.message().contains(field), "{status}");
    }
    let widest = pb::GetUsageRequest {
        start_time: time(i64::MIN / 2),
        end_time: time(i64::MAX / 2),
        ..by([])
    };
    assert_eq!(total(&rig.rpc(), widest).await.runs, 0);
    let everything = rig
        .rpc()
        .cancel_runs(pb::CancelRunsRequest::default())
        .await;
    refused(everything, Code::InvalidArgument, "INVALID_FIELD");
}
