//! Calls that wait for approval, and the ways to answer them.

use super::*;

#[tokio::test]
async fn a_write_waits_for_approval_beside_the_caller_s_own_function() {
    let own = Item::FunctionCall {
        name: "weather".into(),
        arguments: "{}".into(),
        call_id: Some("oslo".into()),
    };
    for (approves, result) in [
        (true, "send 1"),
        (false, "Error: the user did not allow this call."),
    ] {
        let round = calls([("read", "{}"), ("send", "{}")]).and(own.clone());
        let mut bench = Bench::new("", [round, done()]).await;
        let (_, request) = bench.ask().await;
        assert_eq!(bench.tools.calls(), ["read"]);
        bench.service.crash_and_restart().await;

        let answers = inputs(
            "s",
            [approval(&request, approves), tool_output("oslo", "Sleet")],
        );
        assert_eq!(bench.service.rpc().run(answers).await.1.text, "All done.");

        assert_eq!(bench.results(), ["Sleet", "read 1", result]);
        assert_eq!(bench.tools.calls().len(), 1 + usize::from(approves));
    }
}

#[tokio::test]
async fn a_client_s_loop_approves_a_call() {
    let bench = Bench::new("", [calls([("send", "{}")]), done()]).await;
    let tools = continuo::client::Tools::new().approver(async |it| it.name == "send");
    let answer = bench
        .service
        .client()
        .run_with_tools("Go".agent("worker"), &tools)
        .await;
    assert_eq!(
        (answer.unwrap().text(), bench.results()),
        ("All done.", vec!["send 1".into()])
    );
}

#[tokio::test]
async fn an_approved_call_is_made_once_however_it_is_answered() {
    let bench = Bench::new("", [calls([("send", HOLD)]), done()]).await;
    let (asking, request) = bench.ask().await;
    let (rpc, http) = (bench.service.rpc(), bench.service.http());
    let yes = |session| inputs(session, [approval(&request, true)]).after(&asking);
    let at_once = join_all(["a", "b", "s"].map(|session| rpc.start(yes(session)))).await;
    bench.tools.until_calls(1).await;
    bench.tools.release();

    for id in at_once.into_iter().chain([rpc.start(yes("c")).await]) {
        assert_eq!(bench.output(&id).await[0]["output"], "send 1");
    }
    let answer =
        json!({"type": "mcp_approval_response", "approval_request_id": request, "approve": true});
    let previous = asking.replace("run_", "resp_");
    let by_id = json!({"previous_response_id": previous, "input": [answer]});
    let whole = json!({"model": "worker", "input": [bench.output(&asking).await[0], answer]});
    for body in [by_id, whole] {
        assert_eq!(http.create(body).await["output"][0]["output"], "send 1");
        assert_eq!(bench.results(), ["send 1"]);
    }
    assert_eq!(bench.tools.calls(), ["send"]);
}

#[tokio::test]
async fn a_caller_who_stores_nothing_can_approve_and_send_the_rounds_back() {
    let replies = [calls([("read", "{}")]), calls([("send", "{}")]), done()];
    let bench = Bench::new("", replies).await;
    let mut input = vec![json!({"role": "user", "content": "Go"})];
    let create = async |input: &mut Vec<Value>| {
        let body = json!({"model": "worker", "input": input, "store": false});
        let output = bench.service.http().create(body).await["output"].take();
        input.extend(output.as_array().unwrap().clone());
    };

    create(&mut input).await;
    let request = id_of(&input[2]).to_owned();
    input.push(
        json!({"type": "mcp_approval_response", "approval_request_id": request, "approve": true}),
    );
    create(&mut input).await;
    // Some frameworks keep only the output.
    input.remove(3);
    input.push(json!({"role": "user", "content": "Thanks"}));
    create(&mut input).await;

    let (asks, tells) = ("function_call", "function_call_output");
    let sent = last_request(&bench.sim)["input"].take();
    assert_eq!(
        [1, 2, 3, 4].map(|it| type_of(&sent[it])),
        [asks, tells, asks, tells]
    );
    assert_eq!(bench.results(), ["read 1", "send 1"]);
}

#[tokio::test]
async fn a_branch_that_refuses_a_call_hears_that_it_has_been_made() {
    let bench = Bench::new("", [calls([("send", "{}")]), done()]).await;
    let (asking, request) = bench.ask().await;
    let rpc = bench.service.rpc();
    rpc.run(inputs("s", [approval(&request, true)])).await;

    for input in [approval(&request, false), Kind::Text("Well?".into())] {
        rpc.run(inputs("s", [input]).after(&asking)).await;
        assert_eq!(bench.results(), ["send 1"]);
    }
    assert_eq!(bench.tools.calls(), ["send"]);
}

#[tokio::test]
async fn an_approval_is_not_used_up_by_an_agent_that_cannot_make_the_call() {
    let replies = [calls([("send", "{}")]), done()];
    let bench = Bench::new("[agents.other]", replies).await;
    let (asking, request) = bench.ask().await;
    let yes = inputs("s", [approval(&request, true)]).after(&asking);

    bench.service.rpc().run(yes.clone().agent("other")).await;
    assert!(bench.results()[0].contains("not made"));
    let summarise = json!({"tool_choice": "none"});
    bench.service.rpc().run(yes.options(summarise)).await;

    assert_eq!(bench.results(), ["send 1"]);
    assert_eq!(last_request(&bench.sim).get("tools"), None);
}

#[tokio::test]
async fn only_what_the_model_asked_of_this_tenant_can_be_approved() {
    let script = Script::new().reply(calls([("send", "{}")])).reply(done());
    let (sim, tools) = (
        Simulator::start(script).await.unwrap(),
        McpServer::start().await,
    );
    let tenants = "tenants.ann.keys = [{ env = 'A' }]\ntenants.bob.keys = [{ env = 'B' }]";
    let setup = Setup::on(&sim).config(&config(&tools.url(), "", tenants));
    let service = setup.env("A", "ann").env("B", "bob").start().await;
    let [ann, bob] = callers(&service);
    let (asking, _) = ann.run("Go".agent("worker")).await;
    let id = format!("{}_o0", asking.id.replace("run_", "mcpr_"));

    for (caller, arguments) in [(ann, r#"{"to":"eve"}"#), (bob, "{}")] {
        let request = json!({"type": "mcp_approval_request", "id": id, "server_label": "box", "name": "send", "arguments": arguments});
        let input = inputs("", [item(request), approval(&id, true)]);
        assert_eq!(
            caller.run(input.agent("worker")).await.0.state(),
            RunState::Completed
        );
        assert!(
            last_request(&sim)["input"][1]["output"]
                .as_str()
                .unwrap()
                .contains("not known")
        );
    }
    assert_eq!(tools.calls(), [""; 0]);
}
