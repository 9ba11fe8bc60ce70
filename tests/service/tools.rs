//! Runs that need input, and the runs that give it.

use continuo::{
    pb::{self, RunState, input::Kind, item::Action},
    simulator::{At, HttpError, Item, Reply, Script, Simulator, prompt_of},
};
use serde_json::{Value, json};
use tonic::Code;

use crate::harness::{
    Service, Setup,
    conversation::{
        With, echo, history, inputs, item, last_request, outline, refused, session, tool_output,
        turn,
    },
};

pub fn call(id: &str, arguments: &str) -> Item {
    Item::FunctionCall {
        name: "weather".into(),
        arguments: arguments.into(),
        call_id: Some(id.into()),
    }
}

pub fn two_calls() -> Reply {
    Reply::of([
        call("oslo", r#"{"city":"Oslo"}"#),
        call("rome", r#"{"city":"Rome"}"#),
    ])
}

fn approval(id: &str, approve: bool, reason: &str) -> Kind {
    Kind::Approval(pb::Approval {
        approval_request_id: id.into(),
        approve,
        reason: reason.into(),
    })
}

pub async fn open_calls(service: &Service, id: &str) -> Vec<String> {
    session(&service.rpc(), id).await.unwrap().pending_call_ids
}

/// Each kind of waiting item, with the id "c", and an answer to it.
fn all_kinds() -> [(Value, Value); 8] {
    let pair = |question: &str, answer: &str, output: Value| {
        (
            json!({"type": question, "id": "item_1", "call_id": "c"}),
            json!({"type": answer, "call_id": "c", "output": output}),
        )
    };
    let screenshot = json!({"type": "computer_screenshot", "image_url": "data:,"});
    [
        pair("function_call", "function_call_output", json!("ok")),
        pair("custom_tool_call", "custom_tool_call_output", json!("ok")),
        pair("computer_call", "computer_call_output", screenshot),
        pair("shell_call", "shell_call_output", json!([])),
        pair("apply_patch_call", "apply_patch_call_output", json!("ok")),
        (
            json!({"type": "local_shell_call", "id": "item_1", "call_id": "c"}),
            json!({"type": "local_shell_call_output", "id": "c", "output": "ok"}),
        ),
        (
            json!({"type": "mcp_approval_request", "id": "c"}),
            json!({"type": "mcp_approval_response", "approval_request_id": "c", "approve": true}),
        ),
        (
            json!({"type": "tool_search_call", "id": "item_1", "call_id": "c", "execution": "client"}),
            json!({"type": "tool_search_output", "call_id": "c", "tools": []}),
        ),
    ]
}

/// An upstream whose output is the items that follow "ask " in the prompt.
async fn asks_as_told() -> Simulator {
    let script =
        Script::new().reply_with(|request| match prompt_of(request).strip_prefix("ask ") {
            Some(items) => {
                let items: Vec<Value> = serde_json::from_str(items).unwrap();
                Reply::of(items.into_iter().map(Item::Raw))
            }
            None => Reply::text("Done."),
        });
    Simulator::start(script).await.unwrap()
}

#[tokio::test]
async fn a_two_tool_round_survives_a_crash_at_each_step() {
    let script = Script::new()
        .reply(two_calls().gate("arguments", At::Deltas(6)))
        .reply(Reply::text("Go to Rome.").gate("answer", At::Deltas(1)));
    let sim = Simulator::start(script).await.unwrap();
    let mut service = Service::on(&sim).await;
    let tools = json!([{"type": "function", "name": "weather"}]);
    let question = pb::StartRunRequest {
        model: "chosen".into(),
        instructions: "Advise.".into(),
        .."Where to?".options(json!({"tools": tools}))
    };

    let id = service.rpc().start(question).await;
    // The crash comes after the first call, and amid the arguments of the second.
    let mut updates = service.rpc().stream(&id).await;
    let token = loop {
        let update = updates.try_next().await.unwrap().unwrap();
        if matches!(update.kind, Some(pb::update::Kind::Item(_))) {
            break update.resume_token;
        }
    };
    service.crash_and_restart().await;
    sim.open("arguments");
    let rest = service.rpc().stream(&token).await.rest().await;
    let is_item = |it: &&pb::Update| matches!(it.kind, Some(pb::update::Kind::Item(_)));
    assert_eq!(rest.iter().filter(is_item).count(), 1);

    service.crash_and_restart().await;
    let (run, output) = service.rpc().outcome(&id).await;
    assert_eq!(run.state(), RunState::InputRequired);
    assert_eq!(run.pending_output_indexes, [0, 1]);
    for (item, city) in output.items.iter().zip(["Oslo", "Rome"]) {
        let Some(Action::ToolCall(call)) = &item.action else {
            panic!("{item:?}")
        };
        let arguments = call.arguments.as_ref().unwrap();
        let arguments = service.client().read(arguments).await.unwrap();
        assert_eq!(arguments, json!({"city": city}).to_string());
    }
    assert_eq!(
        open_calls(&service, &run.session_id).await,
        ["oslo", "rome"]
    );

    let outputs = [tool_output("rome", "Sun"), tool_output("oslo", "Sleet")];
    let answer = inputs(&run.session_id, outputs).request_id("answer");
    let id = service.rpc().start(answer.clone()).await;
    service.rpc().stream(&id).await.deltas(1).await;
    service.crash_and_restart().await;
    assert_eq!(service.rpc().start(answer.clone()).await, id);
    sim.open("answer");
    assert_eq!(service.rpc().outcome(&id).await.1.text, "Go to Rome.");

    service.crash_and_restart().await;
    assert_eq!(service.rpc().start(answer).await, id);
    assert_eq!(sim.counts().creates, 2);
    let sent = last_request(&sim);
    assert_eq!(sent["tools"], tools);
    assert_eq!(
        [&sent["model"], &sent["instructions"]],
        ["chosen", "Advise."]
    );
    assert_eq!(sent.get("previous_response_id"), None);
    let (asks, tells) = ("function_call", "function_call_output");
    let round = ["user: Where to?", asks, asks, tells, tells];
    assert_eq!(outline(&sent["input"]), round);
    let rome = json!({"type": tells, "call_id": "rome", "output": "Sun"});
    assert_eq!(sent["input"][4], rome);
    assert_eq!(outline(&history(&service, &run.session_id).await).len(), 6);
    assert!(open_calls(&service, &run.session_id).await.is_empty());
}

#[tokio::test]
async fn an_mcp_approval_survives_a_crash_at_each_step() {
    let asks = Reply::of([
        Item::text("One moment."),
        Item::approval("wiki", "edit", "{}"),
    ]);
    let script = Script::new()
        .reply(asks.gate("asking", At::Deltas(1)))
        .reply(Reply::text("It is edited.").gate("editing", At::Deltas(1)));
    let sim = Simulator::start(script).await.unwrap();
    let agent = "agents.editor.options.tools = [{ type = 'mcp', server_label = 'wiki' }]";
    let mut service = Setup::on(&sim).config(agent).start().await;

    let id = service.rpc().start(turn("s", "Edit").agent("editor")).await;
    service.rpc().stream(&id).await.deltas(1).await;
    service.crash_and_restart().await;
    sim.open("asking");
    let (run, output) = service.rpc().outcome(&id).await;
    assert_eq!(run.pending_output_indexes, [1]);
    let Some(Action::ApprovalRequest(asked)) = &output.items[1].action else {
        panic!("{output:?}")
    };
    assert_eq!((&*asked.server_label, &*asked.name), ("wiki", "edit"));

    // The tools in force are those that asked, even if the agent has changed since.
    service.setup = service.setup.clone().config("[agents.editor]");
    service.crash_and_restart().await;
    let answer = inputs("s", [approval(&asked.id, true, "")]);
    let id = service.rpc().start(answer).await;
    service.rpc().stream(&id).await.deltas(1).await;
    service.crash_and_restart().await;
    sim.open("editing");
    let (run, output) = service.rpc().outcome(&id).await;

    assert_eq!((&*run.agent, &*output.text), ("editor", "It is edited."));
    let sent = last_request(&sim);
    assert_eq!(sent["tools"][0]["server_label"], "wiki");
    assert_eq!(
        sent["input"][3],
        json!({"type": "mcp_approval_response", "approval_request_id": asked.id, "approve": true})
    );
    assert_eq!(sim.counts().creates, 2);
}

#[tokio::test]
async fn every_kind_of_waiting_item_can_be_answered_or_closed() {
    let sim = asks_as_told().await;
    let service = Service::on(&sim).await;

    for (question, answer) in all_kinds() {
        let kind = question["type"].as_str().unwrap();
        for reply in [item(answer.clone()), Kind::Text("Never mind".into())] {
            let (run, _) = service.rpc().run(format!("ask [{question}]")).await;
            assert_eq!(run.state(), RunState::InputRequired, "{kind}");
            assert_eq!(open_calls(&service, &run.session_id).await, ["c"], "{kind}");

            let is_answer = matches!(reply, Kind::ItemJson(_));
            let (_, output) = service.rpc().run(inputs(&run.session_id, [reply])).await;
            assert_eq!(output.text, "Done.", "{kind}");
            let input = &last_request(&sim)["input"];
            assert_eq!(input[1], question);
            assert_eq!(input[2]["type"], answer["type"]);
            assert_eq!(input[2] == answer, is_answer, "{kind}");
            assert_eq!(outline(input).len(), if is_answer { 3 } else { 4 });
            assert!(open_calls(&service, &run.session_id).await.is_empty());
        }
    }
}

#[tokio::test]
async fn tools_that_the_upstream_runs_wait_for_nobody() {
    let sim = asks_as_told().await;
    let service = Service::on(&sim).await;
    let hosted = json!([
        {"type": "web_search_call", "id": "ws_1"},
        {"type": "mcp_call", "id": "mcp_1"},
        {"type": "tool_search_call", "id": "ts_1", "execution": "server"},
        {"type": "shell_call", "id": "sh_1", "call_id": "c"},
        {"type": "shell_call_output", "id": "sho_1", "call_id": "c", "output": []},
    ]);

    let (run, _) = service.rpc().run(turn("s", &format!("ask {hosted}"))).await;
    assert_eq!(run.state(), RunState::Completed);
    assert!(open_calls(&service, "s").await.is_empty());
}

#[tokio::test]
async fn typed_answers_take_the_form_of_their_calls() {
    let sim = asks_as_told().await;
    let service = Service::on(&sim).await;
    let calls = json!([
        {"type": "custom_tool_call", "call_id": "custom"},
        {"type": "mcp_approval_request", "id": "mcp"},
    ]);
    service.rpc().run(turn("s", &format!("ask {calls}"))).await;

    let answers = [tool_output("custom", "42"), approval("mcp", false, "No.")];
    service.rpc().run(inputs("s", answers)).await;
    let input = &last_request(&sim)["input"];
    assert_eq!(input[3]["type"], "custom_tool_call_output");
    assert_eq!(input[4]["approve"], false);
    assert_eq!(input[4]["reason"], "No.");
}

#[tokio::test]
async fn answers_that_do_not_fit_are_refused_by_id_and_change_nothing() {
    let script = echo().when("Where", two_calls());
    let sim = Simulator::start(script).await.unwrap();
    let service = Service::on(&sim).await;
    service.rpc().run(turn("s", "Where to?")).await;
    let answer = |id| tool_output(id, "Sun");

    for (session, given, named) in [
        ("s", vec![answer("oslo")], "rome"),
        ("s", ["oslo", "rome", "bern"].map(answer).into(), "bern"),
        ("s", ["oslo", "rome", "oslo"].map(answer).into(), "oslo"),
        (
            "s",
            vec![answer("oslo"), approval("rome", true, "")],
            "rome",
        ),
        ("another", vec![answer("oslo")], "oslo"),
        ("", vec![answer("oslo")], "oslo"),
    ] {
        let start = service.rpc().try_start(inputs(session, given)).await;
        let status = refused(start, Code::InvalidArgument, "INVALID_FIELD");
        assert!(status.message().contains(named), "{status}");
    }
    assert_eq!(open_calls(&service, "s").await, ["oslo", "rome"]);
    assert_eq!(sim.counts().creates, 1);
}

#[tokio::test]
async fn calls_stay_open_through_an_answer_that_fails_or_is_discarded() {
    let script = echo()
        .when("Where", Reply::of([call("oslo", "{}")]))
        .when("Sleet", Reply::refuse(HttpError::quota()))
        .when("Sleet", Reply::words(3).gate("never", At::Deltas(1)));
    let sim = Simulator::start(script).await.unwrap();
    let service = Service::on(&sim).await;
    let rpc = service.rpc();
    let (asking, _) = rpc.run(turn("s", "Where to?")).await;
    let answer = inputs("s", [tool_output("oslo", "Sleet")]);

    assert_eq!(rpc.cancel(&asking.id).await, asking);
    assert_eq!(rpc.run(answer.clone()).await.0.state(), RunState::Failed);
    let id = rpc.start(answer).await;
    rpc.stream(&id).await.deltas(1).await;
    service.client().discard(&id).await.unwrap();
    assert_eq!(open_calls(&service, "s").await, ["oslo"]);

    // The upstream refuses a history with an open call.
    assert_eq!(rpc.run(turn("s", "Stay")).await.1.text, "re: Stay");
    let closing = &last_request(&sim)["input"][2];
    assert_eq!(closing["output"], "This call was not answered.");
}

#[tokio::test]
async fn a_caller_can_keep_the_history_itself_or_upstream() {
    let script = echo().when("Where", Reply::of([call("oslo", "{}")]));
    let sim = Simulator::start(script).await.unwrap();
    let service = Service::on(&sim).await;
    let (asking, _) = service.rpc().run("Where to?").await;
    let (call, answer) = (&sim.responses()[0].output()[0], tool_output("oslo", "Sun"));

    let chain = json!({"previous_response_id": asking.upstream_response_id});
    for request in [
        inputs("", [item(call.clone()), answer.clone()]),
        inputs("", [answer]).options(chain),
    ] {
        let (run, _) = service.rpc().run(request).await;
        assert_eq!(run.state(), RunState::Completed);
    }
}
