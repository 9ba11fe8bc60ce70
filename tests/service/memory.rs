//! What readers cost the service in memory.

#![cfg(target_os = "linux")]

use std::fs;

use continuo::{
    pb::{self, run_service_client::RunServiceClient, stream_run_request::Target},
    simulator::{At, Item, Reply, Script},
};
use futures::future::join_all;
use tonic::{Streaming, transport::Endpoint};

use crate::{
    harness::{Service, in_time, text_of},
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
