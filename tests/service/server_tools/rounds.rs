//! The rounds of one turn: their output, usage, attempts and limit.

use super::*;

#[tokio::test]
async fn a_whole_turn_has_one_token_and_one_sum_on_every_kind_of_upstream() {
    use Dialect::*;
    each(
        [OpenAi, LlamaCpp, Ollama, Vllm, OpenRouter],
        async |dialect| {
            let first = Reply::text("Looking. ")
                .and(call("read", "{}"))
                .and(call("put", "{}"));
            let replies = [first, calls([("read", "{}")]), done()].map(|it| it.usage(10, 1));
            let script = replies.into_iter().fold(Script::new(), Script::reply);
            let bench = Bench::on(NEVER, script.dialect(dialect)).await;

            let ended = bench.run().await;

            assert_eq!(ended.run.state(), RunState::Completed, "{dialect:?}");
            assert_eq!(
                (&*ended.output.text, ended.run.usage.unwrap().input_tokens),
                ("Looking. All done.", 30)
            );
            let output = bench.output(&ended.run.id).await;
            let shown = Vec::from_iter(output.iter().map(type_of));
            assert_eq!(
                shown,
                ["message", "mcp_call", "mcp_call", "mcp_call", "message"]
            );
            assert_eq!(
                [
                    &output[3]["server_label"],
                    &output[3]["name"],
                    &output[3]["output"]
                ],
                ["box", "read", "read 2"]
            );
            for read in 1..ended.updates.len() {
                let (head, rest) = ended.updates.split_at(read);
                assert_eq!(
                    bench
                        .service
                        .rpc()
                        .stream(token_after(head))
                        .await
                        .rest()
                        .await,
                    rest
                );
            }

            let sent = last_request(&bench.sim);
            let (asks, tells) = ("function_call", "function_call_output");
            assert_eq!(
                outline(&sent["input"])[2..],
                [asks, asks, tells, tells, asks, tells]
            );
            assert_eq!(
                (bench.results(), &sent["tools"][0]["name"]),
                (
                    ["read 1", "put 1", "read 2"].map(String::from).into(),
                    &json!("box__read")
                )
            );
            // The next turn has every round, as the model has had it before.
            bench.run().await;
            let next = last_request(&bench.sim)["input"].take();
            assert_eq!(
                next.as_array().unwrap()[2..8],
                sent["input"].as_array().unwrap()[2..]
            );
        },
    )
    .await;
}

#[tokio::test]
async fn a_later_round_is_continued_on_a_local_server() {
    each(APIS, async |api| {
        let (model, tools) = (LocalModel::llama_server().await, McpServer::start().await);
        model.model().calls.push_back("{}");
        model
            .model()
            .mishaps
            .extend([Mishap::Hold(1000), Mishap::Hold(3)]);
        let mut service = model
            .setup(api)
            .config(&config(&tools.url(), "", ""))
            .start()
            .await;
        let id = service.rpc().start("Go".agent("worker")).await;
        let answer = model.model().answer.clone();
        let words = answer.split(' ').count();
        service.rpc().stream(&id).await.deltas(words + 3).await;

        service.crash_and_restart().await;

        let ended = Ended::read(&service.rpc(), &id).await;
        assert_eq!(
            (ended.output.text, ended.run.continuations),
            (answer.repeat(2), 1)
        );
        assert_eq!((tools.calls().len(), model.creates()), (1, 3));
    })
    .await;
}

#[tokio::test]
async fn the_rounds_have_a_limit() {
    let bench = Bench::new("", [calls([("read", "{}")])]).await;
    bench.run().await.incomplete("TOO_MANY_ROUNDS");
    assert_eq!(
        (bench.tools.calls().len(), bench.sim.counts().creates),
        (3, 4)
    );
}

#[tokio::test]
async fn a_run_that_has_had_a_side_effect_is_not_retryable_and_keeps_its_rounds() {
    for (tool, history) in [("read", 0), ("send", 2)] {
        let fails = Reply::new().ending(Failure::default());
        let bench = Bench::new(NEVER, [calls([(tool, "{}")]), fails]).await;
        let ended = bench.run().await;
        assert_eq!(ended.failed("UPSTREAM_ERROR").retryable, tool == "read");
        assert_eq!(said(&bench.service, "s").await.len(), history);
    }
}

#[tokio::test]
async fn each_round_has_its_own_attempts() {
    let fails = || Reply::new().ending(Failure::default());
    let bench = Bench::new(NEVER, [fails(), calls([("send", "{}")]), fails(), done()]).await;
    let request = "Go".agent("worker").with(|it| it.max_attempts = 2);
    assert_eq!(bench.service.rpc().run(request).await.1.text, "All done.");
    assert_eq!(
        (bench.results(), bench.tools.calls().len()),
        (vec!["send 1".into()], 1)
    );
}

#[tokio::test]
async fn the_timeline_has_each_call_between_its_generations() {
    use pb::TimelineEventKind::{Generation, ToolCall};
    let bench = Bench::new(
        NEVER,
        [calls([("read", "{}"), ("unheard_of", "{}")]), done()],
    )
    .await;
    let timeline = describe(&bench.service.rpc(), &bench.run().await.run.id)
        .await
        .timeline;
    let steps = timeline
        .iter()
        .filter(|it| matches!(it.kind(), Generation | ToolCall));
    assert_eq!(
        Vec::from_iter(steps.map(|it| (&*it.detail, &*it.outcome))),
        [
            ("", "completed"),
            ("box: read", "output"),
            ("box: unheard_of", "error"),
            ("goes on from the tools' results", "completed")
        ]
    );
}
