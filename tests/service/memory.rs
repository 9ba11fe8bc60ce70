//! What readers and large requests cost the service in memory.

#![cfg(target_os = "linux")]

use std::fs;

use continuo::{
    pb::{
        self, RunState, input::Kind, run_service_client::RunServiceClient,
        stream_run_request::Target,
    },
    simulator::{At, Item, Reply, Script},
};
use futures::future::join_all;
use serde_json::{Value, json};
use tonic::{Code, Streaming, transport::Endpoint};

use crate::{
    harness::{
        Service,
        conversation::{With, history, inputs, refused, turn},
        http::id_of,
        in_time, text_of,
    },
    rig::Rig,
};

/// The most memory that the process has had resident, in bytes.
fn peak_memory(service: &Service) -> usize {
    let status = fs::read_to_string(format!("/proc/{}/status", service.pid())).unwrap();
    let mut words = status.split_whitespace().skip_while(|it| *it != "VmHWM:");
    words.nth(1).unwrap().parse::<usize>().unwrap() * 1024
}

/// A stream on a connection of its own, which has had its first update and takes 64 KiB more.
async fn stalled_reader(service: &Service, run: &str) -> Streaming<pb::StreamRunResponse> {
    let endpoint = Endpoint::new(format!("http://{}", service.address)).unwrap();
    let channel = endpoint.initial_stream_window_size(1 << 16).connect_lazy();
    let target = Some(Target::RunId(run.to_owned()));
    let mut client = RunServiceClient::new(channel);
    let stream = client.stream_run(pb::StreamRunRequest { target }).await;
    let mut stream = stream.unwrap().into_inner();
    while stream.message().await.unwrap().unwrap().updates.is_empty() {}
    stream
}

#[tokio::test(flavor = "multi_thread")]
async fn stalled_readers_do_not_each_hold_the_output() {
    const MEGABYTES: usize = 8;
    const READERS: usize = 100;
    let flood = Reply::of(vec![Item::Bytes(1_000_000); MEGABYTES]).delta_bytes(16_000);
    let script = Script::from(flood.clone()).reply(flood.gate("go", At::Deltas(0)));
    let rig = Rig::new(script).await;
    let read_text = async |run: &str| text_of(&rig.rpc().stream(run).await.rest().await);
    let stall_half = async |run: &str| {
        let readers = (0..READERS / 2).map(|_| stalled_reader(&rig.service, run));
        in_time("the readers", join_all(readers)).await
    };

    read_text(&rig.start("Hello").await).await;
    let with_one_reader = peak_memory(&rig.service);

    // Half of them follow the live run, and half catch up from the store.
    let run = rig.start("Hello").await;
    let _following = stall_half(&run).await;
    rig.sim.open("go");
    let text = read_text(&run).await;
    let _catching_up = stall_half(&run).await;
    // This gives the service as long as it needs to send a reader everything.
    assert!(read_text(&run).await == text);

    let growth = peak_memory(&rig.service).saturating_sub(with_one_reader);
    println!("{READERS} stalled readers added {growth} bytes");
    assert_eq!(text.len(), MEGABYTES * 1_000_000);
    assert!(growth < READERS * text.len() / 4);
}

/// What the peak grows by, in a service that has had a small run, as a multiple of `size`.
async fn cost_of(request: pb::StartRunRequest, size: usize) -> f64 {
    let rig = Rig::new(Reply::words(1)).await;
    rig.run_whole("Hello").await;
    let before = peak_memory(&rig.service);
    rig.rpc().run(request).await;
    assert_eq!(rig.sim.counts().calls, 2);
    (peak_memory(&rig.service) - before) as f64 / size as f64
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "moves a gigabyte"]
async fn large_json_of_tiny_parts_costs_a_few_times_its_size() {
    const SIZE: usize = 15 << 20;
    let list = |element: &str| vec![element; SIZE / (element.len() + 1)].join(",");
    let item = |json| inputs("", [Kind::ItemJson(json)]);
    let options = |json| "Hi".with(|it| it.options_json = json);
    let (zeros, objects) = (list("0"), list("{}"));
    let cases = [
        (
            "parts",
            item(format!(
                r#"{{"role":"user","content":[{}]}}"#,
                list(r#"{"type":"input_text","text":""}"#)
            )),
        ),
        (
            "empty parts",
            item(format!(
                r#"{{"type":"message","role":"user","content":[{objects}]}}"#
            )),
        ),
        (
            "an unknown option",
            options(format!(r#"{{"x":[{zeros}]}}"#)),
        ),
        (
            "include",
            options(format!(r#"{{"tools":[],"include":[{zeros}]}}"#)),
        ),
        (
            "background options",
            options(format!(r#"{{"background_options":{{"x":[{objects}]}}}}"#)),
        ),
        (
            "a namespace",
            options(format!(
                r#"{{"tools":[{{"type":"namespace","tools":[{objects}]}}]}}"#
            )),
        ),
        (
            "credentials",
            options(format!(
                r#"{{"tools":[{{"type":"mcp","headers":[{}]}}]}}"#,
                list(r#""""#)
            )),
        ),
    ];
    let mut worst = 0.0_f64;
    for (name, request) in cases {
        let cost = cost_of(request, SIZE).await;
        println!("{name}: {cost:.1} times its size");
        worst = worst.max(cost);
    }
    assert!(worst < 10.0);
}

#[tokio::test]
async fn json_that_would_swell_when_it_is_split_is_refused() {
    let rig = Rig::new(Reply::words(1)).await;
    let members = serde_json::Map::from_iter((0..=100_000).map(|it| (it.to_string(), json!(0))));
    for options in [members.into(), json!({"tools": vec![json!({}); 10_001]})] {
        let outcome = rig.rpc().try_start("Hi".options(options)).await;
        refused(outcome, Code::InvalidArgument, "INVALID_FIELD");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "moves a gigabyte"]
async fn large_sessions_take_turns() {
    let rig = Rig::new(Reply::words(1)).await;
    let file = json!({"role": "user", "content": [{"type": "input_file", "file_data": "x".repeat(30 << 20)}]});
    let (rpc, file) = (rig.rpc(), file.to_string());
    for is_first in [true, false] {
        let runs = (0..20).map(async |number: u8| {
            let request = match is_first {
                true => inputs(&number.to_string(), [Kind::ItemJson(file.clone())]),
                false => turn(&number.to_string(), "And then?"),
            };
            assert_eq!(rpc.run(request).await.0.state(), RunState::Completed);
        });
        join_all(runs).await;
        println!("a peak of {} MiB", peak_memory(&rig.service) >> 20);
    }
    assert!(peak_memory(&rig.service) < 768 << 20);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "moves gigabytes"]
async fn large_work_of_every_kind_fits_the_chart_s_limit_together() {
    let image = Item::Image {
        bytes: 20_000_000,
        partials: 0,
    };
    let rig = Rig::new(Script::from(Reply::words(1)).when("Draw", Reply::of([image]))).await;
    let http = rig.service.http();
    let file = json!([{"role": "user", "content": [{"type": "input_file", "file_data": "x".repeat(120 << 20)}]}]);
    let conversation = http.post("/conversations", json!({})).await.ok();
    let path = format!("/conversations/{}/items", id_of(&conversation));
    for _ in 0..4 {
        http.post(&path, json!({"items": file})).await.ok();
    }
    let (rpc, file) = (rig.rpc(), Kind::ItemJson(file[0].to_string()));
    let requests = (0..6).map(|_| rpc.run(inputs("", [file.clone()])));
    let images = (0..6).map(|_| http.create(json!({"input": "Draw"})));
    let follow_up = rpc.run(turn(id_of(&conversation), "And then?"));
    let (requests, ..) = tokio::join!(join_all(requests), join_all(images), follow_up);

    println!("a peak of {} MiB", peak_memory(&rig.service) >> 20);
    assert!(
        requests
            .iter()
            .all(|it| it.0.state() == RunState::Completed)
    );
    assert_eq!(rig.creates(), 13);
    assert!(peak_memory(&rig.service) < 2 << 30);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "moves a gigabyte"]
async fn large_items_do_not_stay_with_their_live_runs() {
    const RUNS: usize = 150;
    const SIZE: usize = 3_000_000;
    let image = Item::Image {
        bytes: SIZE,
        partials: 0,
    };
    let rig = Rig::new(Reply::of([image, Item::Words(2)]).gate("end", At::Deltas(1))).await;
    let mut runs = Vec::new();
    for number in 0..RUNS {
        runs.push(rig.start(turn(&number.to_string(), "Draw")).await);
        rig.rpc().stream(&runs[number]).await.deltas(1).await;
    }
    println!("a peak of {} MiB", peak_memory(&rig.service) >> 20);
    assert!(peak_memory(&rig.service) < RUNS * SIZE);

    rig.sim.open("end");
    let items = rig.items(&rig.whole(&runs[0]).await.output).await;
    assert!(items[0]["result"].as_str().unwrap().len() > SIZE);
    assert!(history(&rig.service, "0").await.as_array().unwrap()[1..] == items);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "moves a gigabyte"]
async fn large_lists_of_tiny_parts_do_not_swell_over_http() {
    const PARTS: usize = 5_000_000;
    let rig = Rig::new(Reply::words(1)).await;
    let (http, before) = (rig.service.http(), peak_memory(&rig.service));
    let tiny = Value::from(vec![json!({}); PARTS]);
    let refused = http.try_create(json!({"input": tiny})).await;
    refused.refused(400, "invalid_field");
    let items = json!({"items": [{"role": "user", "content": tiny}]});
    let conversation = http.post("/conversations", items).await.ok();
    let path = format!("/conversations/{}/items", id_of(&conversation));
    assert!(http.get(&path).await.ok()["data"][0]["content"] == tiny);

    let cost = (peak_memory(&rig.service) - before) as f64 / (PARTS * "{},".len()) as f64;
    println!("{cost:.1} times its size");
    assert!(cost < 10.0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stalled_upload_holds_up_no_small_request() {
    let rig = Rig::new(Reply::words(1)).await;
    let mut stalled = tokio::net::TcpStream::connect(rig.service.address)
        .await
        .unwrap();
    let head = "POST /v1/responses HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: 100000000\r\n\r\n{";
    tokio::io::AsyncWriteExt::write_all(&mut stalled, head.as_bytes())
        .await
        .unwrap();
    rig.run_whole("Hello").await;

    // These fill more than HTTP/2's usual window, on the connection that the small one then uses.
    let rpc = rig.rpc();
    let large = join_all((0..4).map(|_| rpc.run("x".repeat(2 << 20))));
    let small = async {
        for _ in 0..5 {
            rpc.run("Hello").await;
        }
        assert_eq!(rig.creates(), 6);
        drop(stalled);
    };
    tokio::join!(large, small);
    assert_eq!(rig.creates(), 10);
}
