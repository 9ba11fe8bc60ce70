//! The generation cannot come back. With `lost-after` at a day, a run that waits for it hangs its test.

use continuo::simulator::{At, Dialect, Fault, Script};
use serde_json::json;

use super::http_error;
use crate::{
    harness::{conversation::delete_run, text_of},
    rig::{Rig, each, halting},
};

const FOREGROUND: [Dialect; 4] = [
    Dialect::LlamaCpp,
    Dialect::Ollama,
    Dialect::Vllm,
    Dialect::OpenRouter,
];

#[derive(Clone, Copy)]
enum Break {
    Cut,
    Crash,
    Outage,
}

#[tokio::test]
async fn a_run_without_background_mode_settles_without_waiting_for_it() {
    let breaks = |dialect| [Break::Cut, Break::Crash, Break::Outage].map(|it| (dialect, it));
    each(
        FOREGROUND.into_iter().flat_map(breaks),
        async |(dialect, cause)| {
            let mut rig = Rig::with(
                Script::from(halting()).dialect(dialect),
                &[("lost-after", "1d")],
            )
            .await;
            let (run, head) = rig.start_halfway("Hello").await;
            match cause {
                Break::Cut => rig.sim.cut_streams(),
                Break::Crash => rig.service.crash_and_restart().await,
                Break::Outage => {
                    rig.sim.begin_outage(http_error(503, json!("Loading.")));
                    rig.sim.cut_streams();
                }
            }
            let ended = rig.ended(&run).await;
            assert!(
                ended
                    .failed("UPSTREAM_LOST")
                    .message
                    .contains("background mode")
            );
            assert_eq!(ended.output.text, text_of(&head));
        },
    )
    .await;
}

#[tokio::test]
async fn a_foreground_stream_that_closes_early_settles_too() {
    let script = Script::from(halting().fault(Fault::Close(At::Deltas(3))));
    let rig = Rig::with(script.dialect(Dialect::OpenRouter), &[("lost-after", "1d")]).await;
    rig.run("Hello").await.failed("UPSTREAM_LOST");
}

#[tokio::test]
async fn a_gateway_that_supports_no_call_about_a_response_holds_up_nothing() {
    let unsupported =
        json!({"type": "internal_server_error", "message": "That is not supported for x."});
    let rig = Rig::with(halting(), &[("lost-after", "200ms")]).await;
    let (lost, cancelled) = (
        rig.start_halfway("One").await.0,
        rig.start_halfway("Two").await.0,
    );
    rig.sim.begin_outage(http_error(500, unsupported));
    rig.rpc().cancel(&cancelled).await;
    rig.sim.cut_streams();

    rig.ended(&lost).await.failed("UPSTREAM_LOST");
    for run in [lost, cancelled] {
        delete_run(&rig.rpc(), &run).await.unwrap();
    }
}
