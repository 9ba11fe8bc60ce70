//! What happens while PostgreSQL keeps a statement waiting.

use continuo::{
    pb::{self, run_service_client::RunServiceClient, stream_run_request::Target},
    simulator::{Reply, Simulator},
};
use futures::future::try_join_all;
use tonic::transport::Endpoint;

use crate::{
    harness::{Setup, Storage, in_time},
    tables::Tables,
};

/// The table that a stream reads.
const JOURNALS: &str = "journals";

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn stalled_readers_keep_no_connection() {
    // Together, more readers than the 12 connections that a replica may open.
    const ROUNDS: usize = 7;
    const READERS: i64 = 2;
    let sim = Simulator::start(Reply::text("fine")).await.unwrap();
    let setup = Setup::on(&sim).set("heartbeat", "20ms");
    let service = setup.storage(Storage::postgres().await).start().await;
    let id = service.rpc().run("Hello").await.0.id;
    let request = || pb::StreamRunRequest {
        target: Some(Target::RunId(id.clone())),
    };
    let no_window = Endpoint::new(format!("http://{}", service.address)).unwrap();
    let no_window = RunServiceClient::new(no_window.initial_stream_window_size(0).connect_lazy());
    let mut tables = Tables::of(&service.storage()).await;

    let mut stalled = Vec::new();
    for _ in 0..ROUNDS {
        tables.execute(&format!("BEGIN; LOCK {JOURNALS}")).await;
        let open = async |_| no_window.clone().stream_run(request()).await;
        stalled.extend(try_join_all((0..READERS).map(open)).await.unwrap());
        tables.until_blocked(JOURNALS, READERS).await;

        // A stream stalls at its first heartbeat, with its query under way. That has happened
        // once a later stream has had several.
        let later = service.rpc().stream_run(request()).await;
        let mut later = later.unwrap().into_inner();
        for _ in 0..3 {
            let heartbeat = in_time("a heartbeat", later.message()).await;
            assert_eq!(heartbeat.unwrap().unwrap().updates, []);
        }
        tables.execute("COMMIT").await;

        assert_eq!(service.rpc().run("Hello").await.1.text, "fine");
    }
}
