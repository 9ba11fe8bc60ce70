//! Tools that the service runs: rounds, approvals, crashes and tools that go wrong.

use continuo::{
    pb::{self, RunState, input::Kind},
    simulator::{At, Dialect, Failure, Item, Reply, Script, Simulator},
};
use futures::future::join_all;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    harness::{
        Service, Setup,
        conversation::{With, inputs, item, last_request, outline, said, tool_output, turn},
        eventually,
        http::{final_response, id_of, type_of},
    },
    local_model::{APIS, LocalModel, Mishap},
    mcp_server::McpServer,
    rig::{Ended, each, token_after},
    tenants::callers,
};

const NEVER: &str = "approval = 'never'";
const HOLD: &str = r#"{"hold":true}"#;

fn call(tool: &str, arguments: &str) -> Item {
    Item::function_call(format!("box__{tool}"), arguments)
}

fn calls<'a>(tools: impl IntoIterator<Item = (&'a str, &'a str)>) -> Reply {
    Reply::of(
        tools
            .into_iter()
            .map(|(tool, arguments)| call(tool, arguments)),
    )
}

fn done() -> Reply {
    Reply::text("All done.")
}

fn config(url: &str, server: &str, rest: &str) -> String {
    format!(
        "{rest}\n[mcp_servers.box]\nurl = '{url}'\n{server}\n[agents.worker]\nmcp_servers = ['box']\nmax_rounds = 3"
    )
}

fn approval(id: &str, approve: bool) -> Kind {
    Kind::Approval(pb::Approval {
        approval_request_id: id.into(),
        approve,
        reason: String::new(),
    })
}

struct Bench {
    sim: Simulator,
    tools: McpServer,
    service: Service,
}

impl Bench {
    async fn new(server: &str, replies: impl IntoIterator<Item = Reply>) -> Self {
        Self::on(
            server,
            replies.into_iter().fold(Script::new(), Script::reply),
        )
        .await
    }

    async fn on(server: &str, script: Script) -> Self {
        let (sim, tools) = (
            Simulator::start(script).await.unwrap(),
            McpServer::start().await,
        );
        let service = Setup::on(&sim)
            .config(&config(&tools.url(), server, ""))
            .start()
            .await;
        Self {
            sim,
            tools,
            service,
        }
    }

    async fn start(&self) -> String {
        self.service
            .rpc()
            .start(turn("s", "Go").agent("worker"))
            .await
    }

    async fn ended(&self, id: &str) -> Ended {
        Ended::read(&self.service.rpc(), id).await
    }

    async fn run(&self) -> Ended {
        self.ended(&self.start().await).await
    }

    /// The output of a run over HTTP, whose stream is checked on the way.
    async fn output(&self, id: &str) -> Vec<Value> {
        let events = self.service.http().whole(id).await;
        final_response(&events)["output"]
            .as_array()
            .unwrap()
            .clone()
    }

    /// The run that asks for an approval, and the id of its request.
    async fn ask(&self) -> (String, String) {
        let run = self.run().await.run;
        assert_eq!(run.state(), RunState::InputRequired);
        let output = self.output(&run.id).await;
        let request = output
            .iter()
            .find(|it| type_of(it) == "mcp_approval_request");
        (run.id, id_of(request.unwrap()).into())
    }

    /// What the model was last told of its calls.
    fn results(&self) -> Vec<String> {
        let sent = last_request(&self.sim);
        let outputs = sent["input"].as_array().unwrap().iter();
        outputs
            .filter_map(|it| Some(it["output"].as_str()?.into()))
            .collect()
    }
}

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

#[tokio::test]
async fn the_model_is_told_what_went_wrong() {
    let round = calls([
        ("read", r#"{"fail":true}"#),
        ("read", "[1"),
        ("send", "{}"),
        ("put", r#"{"size":100000}"#),
        ("put", HOLD),
    ]);
    let server =
        "approval = 'never'\ntools = ['read', 'put']\ntimeout = '4s'\nmax_result_size = '1KiB'";
    let bench = Bench::new(server, [round, done()]).await;

    let request = turn("s", "Go")
        .agent("worker")
        .options(json!({"tool_choice": "required"}));
    assert_eq!(bench.service.rpc().run(request).await.1.text, "All done.");

    let results = bench.results();
    let expected = [
        "Error: read 1",
        "not a JSON object",
        "no such tool",
        "had 100000 bytes",
        "within 4s",
    ];
    assert!(
        results
            .iter()
            .zip(expected)
            .all(|(it, part)| it.contains(part)),
        "{results:?}"
    );
    assert!(results.len() == 5 && results[3].len() < 1100);
    let sent = last_request(&bench.sim);
    assert_eq!(
        (
            sent["tools"].as_array().unwrap().len(),
            sent.get("tool_choice")
        ),
        (2, None)
    );
    bench.tools.until_cancelled().await;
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

#[tokio::test]
async fn a_server_that_is_down_fails_the_run_at_no_cost() {
    let sim = Simulator::start(done()).await.unwrap();
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!(
        "url = 'http://{}/mcp?key=hunter2'",
        closed.local_addr().unwrap()
    );
    for server in [
        &url,
        "command = ['no-such-program']",
        "command = ['sh', '-c', 'echo $TOKEN is wrong >&2']\nenv.TOKEN = { env = 'KEY' }",
    ] {
        let config = format!("agents.worker.mcp_servers = ['box']\n[mcp_servers.box]\n{server}");
        let service = Setup::on(&sim)
            .config(&config)
            .env("KEY", "hunter2")
            .set("create-retry", "200ms")
            .start()
            .await;
        let ended = Ended::read(
            &service.rpc(),
            &service.rpc().start("Go".agent("worker")).await,
        )
        .await;
        assert!(ended.failed("TOOLS_UNAVAILABLE").retryable);
        assert!(service.log().contains("does not list") && !service.log().contains("hunter2"));
    }
    assert_eq!(sim.counts().creates, 0);
}

#[tokio::test]
async fn a_server_gets_a_rotated_key() {
    let (sim, tools) = (
        Simulator::start(done()).await.unwrap(),
        McpServer::start().await,
    );
    let config = config(&tools.url(), "headers.x-key = { file = 'key' }", "");
    let service = Setup::on(&sim)
        .config(&config)
        .file("key", "old")
        .start()
        .await;
    let has = async |key| {
        service.rpc().run("Go".agent("worker")).await;
        tools.key.lock().as_ref().is_some_and(|it| it == key)
    };
    assert!(has("old").await);
    std::fs::write(service.setup.path("key"), "new").unwrap();
    eventually("the new key", async || has("new").await).await;
}

#[tokio::test]
async fn check_lists_the_tools_and_names_one_that_is_missing() {
    let (sim, tools) = (
        Simulator::start(done()).await.unwrap(),
        McpServer::start().await,
    );
    for (server, code, expected) in [
        ("", 0, "box.send: never repeated, needs approval"),
        ("tools = ['sned']", 1, "no tool \"sned\""),
    ] {
        let setup = Setup::on(&sim).config(&config(&tools.url(), server, ""));
        let output = setup.command(&["check"]).output().await.unwrap();
        let printed = String::from_utf8(output.stdout).unwrap();
        assert!(
            output.status.code() == Some(code) && printed.contains(expected),
            "{printed}"
        );
    }
}
