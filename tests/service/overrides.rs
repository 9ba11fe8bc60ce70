//! What a caller may change of an agent, and adding tools to an agent's own.

use continuo::{
    pb::StartRunRequest,
    simulator::{Item, Reply, Simulator},
};
use serde_json::{Value, json};
use tonic::Code;

use crate::{
    harness::{
        Service,
        conversation::{With, echo, inputs, item, last_request, refused, tool_output, turn},
    },
    tenants::{callers, two_tenants},
};

/// Ann is held to the agent, and Bob may override it.
const CONFIG: &str = r#"
    tenants.ann.agents = ["support"]
    tenants.bob.agents = ["support"]
    tenants.bob.allow_overrides = true

    [agents.support]
    model = "small"
    instructions = "Be kind."
    options = { max_output_tokens = 100, tools = [{ type = "web_search" }, { type = "function", name = "own" }] }
"#;

async fn start() -> (Simulator, Service) {
    let call = Reply::of([Item::function_call("mine", "{}")]);
    let sim = Simulator::start(echo().when("Call", call)).await.unwrap();
    let service = two_tenants(&sim, CONFIG).start().await;
    (sim, service)
}

fn ask() -> StartRunRequest {
    "Hi".agent("support")
}

fn adding(request: StartRunRequest, tools: Value) -> StartRunRequest {
    request.with(|it| it.extra_tools_json = tools.to_string())
}

fn function(name: &str) -> Value {
    json!({"type": "function", "name": name})
}

fn tools_sent(sim: &Simulator) -> Vec<String> {
    let name = |tool: &Value| {
        tool["name"]
            .as_str()
            .or(tool["type"].as_str())
            .unwrap()
            .to_owned()
    };
    last_request(sim)["tools"]
        .as_array()
        .unwrap()
        .iter()
        .map(name)
        .collect()
}

#[tokio::test]
async fn a_limited_tenant_cannot_override_its_agent_unless_that_is_allowed() {
    let (sim, service) = start().await;
    let [ann, bob] = callers(&service);
    let hosted = json!({"type": "code_interpreter"});
    let with_tool = |tool: &Value| ask().options(json!({"tools": [function("f"), tool]}));
    let twice = r#"[{"type":"mcp","type":"function"}]"#;
    let declaring =
        item(json!({"type": "additional_tools", "role": "developer", "tools": [hosted]}));

    let cases = [
        (ask().with(|it| it.model = "large".into()), "model"),
        (
            ask().with(|it| it.instructions = "Be rude.".into()),
            "instructions",
        ),
        (
            ask().options(json!({"max_output_tokens": null})),
            "options_json.max_output_tokens",
        ),
        (
            ask().options(json!({"max_output_tokens": 101})),
            "options_json.max_output_tokens",
        ),
        (
            ask().options(json!({"Max_Output_Tokens": 101})),
            "options_json.Max_Output_Tokens",
        ),
        (
            ask().options(json!({"service_tier": "priority"})),
            "options_json.service_tier",
        ),
        (ask().options(json!({"tools": null})), "options_json.tools"),
        (with_tool(&hosted), "options_json.tools[1]"),
        (
            with_tool(&json!({"server_label": "x"})),
            "options_json.tools[1]",
        ),
        (with_tool(&function("own")), "options_json.tools[1]"),
        (
            with_tool(&json!({"type": "function", "Type": "mcp"})),
            "options_json.tools[1]",
        ),
        (
            with_tool(&json!({"type": "namespace", "tools": [hosted]})),
            "options_json.tools[1]",
        ),
        (adding(ask(), json!([hosted])), "options_json.tools[0]"),
        (
            ask().with(|it| it.extra_tools_json = twice.into()),
            "options_json.tools[0]",
        ),
        (
            inputs("", [declaring]).agent("support"),
            "input[0].tools[0]",
        ),
    ];
    for (request, field) in &cases {
        let outcome = ann.try_start(request.clone()).await;
        let status = refused(outcome, Code::PermissionDenied, "OVERRIDE_NOT_ALLOWED");
        assert!(
            status.message().starts_with(&format!("`{field}`")),
            "{status}"
        );
    }
    assert_eq!(sim.counts().calls, 0);
    for (request, _) in cases {
        bob.start(request).await;
    }
}

#[tokio::test]
async fn a_later_turn_is_held_to_the_agent_that_its_session_keeps() {
    let (_sim, service) = start().await;
    let [ann, _] = callers(&service);
    ann.run(turn("chat", "Hi").agent("support")).await;
    let swap = turn("chat", "Again").with(|it| it.model = "large".into());
    refused(
        ann.try_start(swap).await,
        Code::PermissionDenied,
        "OVERRIDE_NOT_ALLOWED",
    );
    assert_eq!(ann.run(turn("chat", "Again")).await.0.agent, "support");
}

#[tokio::test]
async fn a_limited_tenant_adds_functions_and_ordinary_options() {
    let (sim, service) = start().await;
    let [ann, _] = callers(&service);
    let options =
        json!({"tools": [function("mine")], "temperature": 0.5, "max_output_tokens": 100});
    ann.run(ask().options(options).with(|it| it.model = "small".into()))
        .await;

    assert_eq!(tools_sent(&sim), ["web_search", "own", "mine"]);
    let sent = last_request(&sim);
    assert_eq!(
        (&sent["temperature"], &sent["instructions"]),
        (&json!(0.5), &json!("Be kind."))
    );
}

#[tokio::test]
async fn extra_tools_join_the_agents_and_options_replace_them() {
    let (sim, service) = start().await;
    let [_, bob] = callers(&service);
    let mine = json!([function("mine")]);

    let first = adding(turn("chat", "Call").agent("support"), mine.clone());
    bob.run(first).await;
    assert_eq!(tools_sent(&sim), ["web_search", "own", "mine"]);
    let call = sim.responses()[0].output()[0].clone();
    let answer = inputs(
        "chat",
        [tool_output(call["call_id"].as_str().unwrap(), "Done")],
    );
    bob.run(adding(answer, json!([function("later")]))).await;
    assert_eq!(tools_sent(&sim), ["web_search", "own", "later"]);

    bob.run(adding(
        ask().options(json!({"tools": [function("other")]})),
        mine,
    ))
    .await;
    assert_eq!(tools_sent(&sim), ["other", "mine"]);
    let outcome = bob.try_start(adding(ask(), function("mine"))).await;
    refused(outcome, Code::InvalidArgument, "INVALID_FIELD");

    let tools = json!([function("typed")]).to_string();
    let output = service
        .cli(&[
            "run",
            "Hi",
            "--api-key",
            "bob",
            "-a",
            "support",
            "--extra-tools",
            &tools,
        ])
        .await;
    assert!(output.status.success(), "{output:?}");
    assert_eq!(tools_sent(&sim), ["web_search", "own", "typed"]);
}

#[tokio::test]
async fn over_http_tools_are_added_and_the_same_overrides_are_refused() {
    let (sim, service) = start().await;
    let [ann, bob] = ["ann", "bob"].map(|key| service.http().with("api-key", key));
    for http in [&ann, &bob] {
        http.create(
            json!({"model": "support", "input": "Hi", "tools": [function("mine")], "store": false}),
        )
        .await;
        assert_eq!(tools_sent(&sim), ["web_search", "own", "mine"]);
    }

    let answer = ann
        .try_create(json!({"model": "support", "input": "Hi", "max_output_tokens": 500}))
        .await;
    assert_eq!(
        answer.refused(403, "override_not_allowed")["param"],
        "max_output_tokens"
    );
    let items =
        json!([{"type": "additional_tools", "role": "developer", "tools": [{"type": "mcp"}]}]);
    let answer = ann.post("/conversations", json!({"items": items})).await;
    answer.refused(403, "override_not_allowed");
}
