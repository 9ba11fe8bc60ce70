//! A crash, a cancel or a drain in the middle of a turn.

use super::*;

#[tokio::test]
async fn after_a_crash_only_a_harmless_call_is_repeated() {
    let round = calls([
        ("send", "{}"),
        ("send", HOLD),
        ("put", HOLD),
        ("read", HOLD),
    ]);
    let mut bench = Bench::new(NEVER, [round, done()]).await;
    let id = bench.start().await;
    bench.tools.until_calls(4).await;
    let has_result = async || {
        !bench
            .service
            .rpc()
            .poll(&id)
            .await
            .output
            .unwrap()
            .items
            .is_empty()
    };
    eventually("a result", has_result).await;

    bench.service.crash_and_restart().await;
    bench.tools.release();

    assert_eq!(bench.ended(&id).await.output.text, "All done.");
    assert_eq!(
        bench.tools.calls(),
        ["put", "put", "read", "read", "send", "send"]
    );
    let results = bench.results();
    assert!(
        results[0].starts_with("send ") && results[1].contains("unknown"),
        "{results:?}"
    );
    assert_eq!(results[2..], ["put 2", "read 2"]);
    assert_eq!(bench.output(&id).await[1]["status"], "incomplete");
}

#[tokio::test]
async fn a_crash_in_any_generation_costs_no_round_twice() {
    let halting = |reply: Reply, gate| reply.gate(gate, At::Deltas(1));
    let first = halting(calls([("send", r#"{"to": "somebody far away"}"#)]), "first");
    let mut bench = Bench::new(NEVER, [first, halting(done(), "second")]).await;
    let id = bench.start().await;
    for (number, gate) in (1..).zip(["first", "second"]) {
        let has_id = async || {
            let known = bench
                .service
                .rpc()
                .poll(&id)
                .await
                .run
                .unwrap()
                .upstream_response_id;
            bench.sim.responses().len() == number && bench.sim.responses()[number - 1].id == known
        };
        eventually("a generation", has_id).await;
        bench.service.crash_and_restart().await;
        bench.sim.open(gate);
    }

    assert_eq!(bench.ended(&id).await.output.text, "All done.");
    assert_eq!(
        bench.output(&id).await[0]["arguments"],
        r#"{"to": "somebody far away"}"#
    );
    assert_eq!(
        (bench.tools.calls().len(), bench.sim.counts().creates),
        (1, 2)
    );
}

#[tokio::test]
async fn a_cancel_reaches_the_tool_and_the_history_tells_of_the_call() {
    let bench = Bench::new(NEVER, [calls([("send", HOLD)]), done()]).await;
    let id = bench.start().await;
    bench.tools.until_calls(1).await;

    bench.service.rpc().cancel(&id).await;

    bench.tools.until_cancelled().await;
    bench.run().await;
    assert!(bench.results()[0].contains("unknown"));
}

#[tokio::test]
async fn a_drain_lets_a_call_finish() {
    let mut bench = Bench::new(NEVER, [calls([("send", HOLD)]), done()]).await;
    let id = bench.start().await;
    bench.tools.until_calls(1).await;

    bench.service.signal(Signal::TERM);
    eventually("the drain", async || {
        bench.service.log().contains("draining")
    })
    .await;
    bench.tools.release();
    assert!(bench.service.exit().await.success());
    bench.service.launch().await;

    assert_eq!(bench.ended(&id).await.output.text, "All done.");
    assert_eq!(bench.results(), ["send 1"]);
}
