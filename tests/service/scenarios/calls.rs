//! Who is to run a call.

use continuo::{
    pb::{RunState, input::Kind},
    simulator::{Item, Reply, Script},
};
use serde_json::{Value, json};

use crate::{
    harness::conversation::{With, inputs, item, last_request, session, tool_output, turn},
    rig::{Rig, each},
};

async fn asking(items: impl IntoIterator<Item = Item>) -> Rig {
    Rig::new(Script::from(Reply::of(items)).reply(Reply::text("Done."))).await
}

fn custom_call(name: &str) -> Item {
    Item::Raw(json!({"type": "custom_tool_call", "call_id": "c", "name": name, "input": "x"}))
}

#[tokio::test]
async fn a_programs_call_is_answered_to_that_program() {
    let caller = json!({"type": "program", "caller_id": "call_program"});
    let call = json!({
        "type": "function_call", "status": "in_progress", "call_id": "c", "name": "f",
        "arguments": "{}", "caller": caller,
    });
    let own_item = item(json!({"type": "function_call_output", "call_id": "c", "output": "7"}));
    each(
        [
            tool_output("c", "7"),
            own_item,
            Kind::Text("Never mind.".into()),
        ],
        async |answer| {
            let mut rig = asking([Item::Raw(call.clone())]).await;
            assert_eq!(
                rig.run(turn("s", "Go")).await.run.state(),
                RunState::InputRequired
            );
            rig.service.crash_and_restart().await;
            rig.run_whole(inputs("s", [answer])).await;

            let output = &last_request(&rig.sim)["input"][2];
            assert_eq!(
                (&output["call_id"], &output["caller"]),
                (&json!("c"), &caller)
            );
        },
    )
    .await;
}

#[tokio::test]
async fn a_custom_call_is_for_the_caller_only_if_the_tool_may_be_its_own() {
    let custom = json!({"type": "custom", "name": "mine"});
    let cases = [
        (json!({"tools": [{"type": "x_search"}]}), "search", false),
        (json!({"tools": [custom]}), "search", false),
        (json!({"tools": [custom]}), "mine", true),
        (
            json!({"tools": [{"type": "namespace", "name": "n", "tools": [custom]}]}),
            "mine",
            true,
        ),
        (json!({"tools": [{"type": "tool_search"}]}), "found", true),
        (
            json!({"tools": [], "prompt": {"id": "pmpt_1"}}),
            "stored",
            true,
        ),
    ];
    each(cases, async |(options, name, is_callers)| {
        let rig = asking([custom_call(name)]).await;
        let ended = rig.run(turn("s", "Go").options(options.clone())).await;
        let expected = [RunState::Completed, RunState::InputRequired][usize::from(is_callers)];
        assert_eq!(ended.run.state(), expected, "{options}");
        let pending = session(&rig.rpc(), "s").await.unwrap().pending_call_ids;
        assert_eq!(pending.len(), usize::from(is_callers));
    })
    .await;
}

#[tokio::test]
async fn a_call_that_the_upstream_ran_does_not_hold_up_its_session() {
    let rig = asking([custom_call("search"), Item::text("Found.")]).await;
    rig.run_whole(turn("s", "Go")).await;
    // The simulator, like OpenAI, refuses a call that has no output.
    rig.run_whole(turn("s", "And?")).await;
}

#[tokio::test]
async fn a_new_type_of_item_waits_if_it_says_that_the_client_runs_it() {
    let call = |execution| json!({"type": "teleport", "call_id": "c", "execution": execution});
    let answers = [
        (tool_output("c", "Here."), "teleport_output"),
        (item(json!({"type": "arrival", "call_id": "c"})), "arrival"),
        (Kind::Text("Never mind.".into()), "teleport_output"),
    ];
    each(answers, async |(answer, sent_type)| {
        let rig = asking([Item::Raw(call("client"))]).await;
        assert_eq!(
            rig.run(turn("s", "Go")).await.run.pending_output_indexes,
            [0]
        );
        rig.run_whole(inputs("s", [answer])).await;

        let sent: &Value = &last_request(&rig.sim)["input"][2];
        assert_eq!(
            (&sent["type"], &sent["call_id"]),
            (&json!(sent_type), &json!("c"))
        );
        assert!(
            session(&rig.rpc(), "s")
                .await
                .unwrap()
                .pending_call_ids
                .is_empty()
        );
    })
    .await;
    asking([Item::Raw(call("server"))])
        .await
        .run_whole("Go")
        .await;
}

#[tokio::test]
async fn a_custom_tool_that_an_earlier_turn_declared_is_the_callers() {
    let script = Script::from(Reply::words(3)).reply(Reply::of([custom_call("sh")]));
    let rig = Rig::new(script).await;
    let declares = json!({"type": "additional_tools", "tools": [{"type": "custom", "name": "sh"}]});
    rig.run_whole(inputs("s", [item(declares)])).await;
    let ended = rig.run(turn("s", "Go").options(json!({"tools": []}))).await;
    assert_eq!(ended.run.state(), RunState::InputRequired);
}
