//! A history is refused. The next turn completes, with as little left out as can be.

use continuo::{
    pb::input::Kind,
    simulator::{Dialect, Ending, Failure, HttpError, Item, Reply, Script, prompt_of},
};
use serde_json::{Value, json};

use crate::{
    harness::conversation::{
        With, history, inputs, item, last_request, outline, tool_output, turn,
    },
    rig::{Rig, each},
};

/// An upstream whose answer to "one" is `first`, and which refuses each item that `objects` to.
async fn picky(
    first: Vec<Item>,
    objects: impl Fn(usize, &Value) -> Option<Reply> + Send + Sync + 'static,
) -> Rig {
    let choose = move |request: &Value| {
        let mut items = request["input"].as_array().unwrap().iter().enumerate();
        match items.find_map(|(index, item)| objects(index, item)) {
            _ if prompt_of(request) == "one" => Reply::of(first.clone()),
            Some(refusal) => refusal,
            None => Reply::of([reasoning("fresh"), Item::text("Fine.")]),
        }
    };
    Rig::new(Script::new().reply_with(choose)).await
}

fn reasoning(content: &str) -> Item {
    let id = format!("rs_{content}");
    Item::Raw(json!({"type": "reasoning", "id": id, "summary": [], "encrypted_content": content}))
}

fn refuse_if(applies: bool, error: HttpError) -> Option<Reply> {
    applies.then(|| Reply::refuse(error))
}

fn sent(rig: &Rig) -> String {
    last_request(&rig.sim)["input"].to_string()
}

/// Takes two more turns. The second needs one create, and keeps the first one's reasoning.
async fn recovers(rig: &Rig) -> Vec<String> {
    let stored = history(&rig.service, "s").await;
    let edits = rig.run_whole(turn("s", "two")).await.run.history_edits;
    let calls = rig.sim.counts().calls;
    assert_eq!(
        rig.run_whole(turn("s", "three")).await.run.history_edits,
        edits
    );

    assert_eq!(rig.sim.counts().calls, calls + 1);
    assert!(sent(rig).contains("rs_fresh"));
    let (stored, now) = (stored.as_array().unwrap(), history(&rig.service, "s").await);
    assert!(now.as_array().unwrap().starts_with(stored));
    edits
}

fn asking_about(url: &str) -> Kind {
    let content =
        json!([{"type": "input_image", "image_url": url}, {"type": "input_text", "text": "one"}]);
    item(json!({"type": "message", "role": "user", "content": content}))
}

#[tokio::test]
async fn arguments_that_were_cut_short_are_never_sent() {
    each(
        [Dialect::LlamaCpp, Dialect::Ollama, Dialect::Vllm],
        async |dialect| {
            let cut = Reply::of([Item::function_call("tide", r#"{"po"#)]);
            let rig = Rig::new(Script::from(cut).reply(Reply::words(3)).dialect(dialect)).await;
            rig.run(turn("s", "one")).await;

            let edits = rig.run_whole(turn("s", "two")).await.run.history_edits;
            assert_eq!(edits, ["items 0 to 1: arguments that are no JSON left out"]);
            assert_eq!(last_request(&rig.sim)["input"][1]["arguments"], "{}");
        },
    )
    .await;
}

#[tokio::test]
async fn a_call_that_its_token_limit_cut_short_does_not_join_the_history() {
    let cut = Reply::of([Item::function_call("tide", r#"{"po"#)]);
    let cut = cut.ending(Ending::incomplete("max_output_tokens"));
    let rig = Rig::new(Script::from(cut).dialect(Dialect::LlamaCpp)).await;
    let ended = rig
        .run(turn("s", "one").options(json!({"max_output_tokens": 16})))
        .await;

    ended.incomplete("MAX_OUTPUT_TOKENS");
    assert_eq!(outline(&history(&rig.service, "s").await), ["user: one"]);
}

#[tokio::test]
async fn another_resources_reasoning_is_left_out_however_it_is_refused() {
    let words = "The encrypted content gAAA could not be verified.";
    let refusals = [
        Reply::refuse(HttpError::invalid(words)),
        Reply::refuse(HttpError::invalid(words).code("400")),
        Reply::new().ending(Failure::new("invalid_encrypted_content", "No.")),
        Reply::new().ending(Failure::new("gateway_error", words)),
    ];
    each(refusals, async |refusal| {
        let first = (0..20).flat_map(|_| [reasoning("foreign"), Item::text("So.")]);
        let objects = move |_, item: &Value| {
            (item["encrypted_content"] == "foreign").then(|| refusal.clone())
        };
        let rig = picky(first.collect(), objects).await;
        rig.run_whole(turn("s", "one")).await;

        assert_eq!(recovers(&rig).await, ["items 0 to 40: reasoning left out"]);
        let request = last_request(&rig.sim);
        assert_eq!(request["include"], json!(["reasoning.encrypted_content"]));
        assert_eq!(rig.sim.counts().calls, 4);
    })
    .await;
}

#[tokio::test]
async fn a_long_call_id_is_shortened_in_the_call_and_in_its_answer() {
    let id = format!("call_{}", "x".repeat(80));
    let call = json!({"type": "function_call", "call_id": id, "name": "f", "arguments": "{}"});
    let rig = picky(vec![Item::Raw(call)], |index, item| {
        let error = HttpError::invalid("String too long.").code("string_above_max_length");
        let is_long = item["call_id"].as_str().is_some_and(|it| it.len() > 64);
        refuse_if(is_long, error.param(format!("input[{index}].call_id")))
    })
    .await;
    rig.run(turn("s", "one")).await;
    rig.run_whole(inputs("s", [tool_output(&id, "7")])).await;

    assert_eq!(
        outline(&last_request(&rig.sim)["input"])[1..],
        ["function_call", "function_call_output"]
    );
    assert_eq!(recovers(&rig).await, ["all items: call ids shortened"]);
}

#[tokio::test]
async fn a_field_that_is_only_for_output_is_removed() {
    let mut said = super::message("So.");
    said["created_by"] = json!("me");
    said["content"][0]["timing"] = json!(1);
    let rig = picky(vec![reasoning("own"), Item::Raw(said)], |index, item| {
        let (at, unknown) = (
            format!("input[{index}]"),
            HttpError::invalid("No.").code("unknown_parameter"),
        );
        // Behind a gateway, the place is only in the words.
        let worded = HttpError::invalid(format!("Unknown parameter: '{at}.content[0].timing'."));
        refuse_if(
            item.get("created_by").is_some(),
            unknown.param(format!("{at}.created_by")),
        )
        .or(refuse_if(
            item["content"][0].get("timing").is_some(),
            worded,
        ))
    })
    .await;
    rig.run_whole(turn("s", "one")).await;

    let edits = recovers(&rig).await;
    assert_eq!(edits[0], "all items: `created_by` left out of each message");
    assert_eq!(
        edits[1..],
        ["all items: `content.timing` left out of each message"]
    );
    assert!(sent(&rig).contains("rs_own"));
}

#[tokio::test]
async fn only_the_link_that_has_expired_is_left_out() {
    const EXPIRED: &str = "https://files.test/a.png?sig=1";
    let rig = picky(vec![reasoning("own"), Item::text("A cat.")], |_, item| {
        let error = HttpError::invalid(format!("Error while downloading {EXPIRED}.")).param("url");
        refuse_if(item["content"][0]["image_url"] == EXPIRED, error)
    })
    .await;
    rig.run_whole(inputs("s", [asking_about("https://files.test/b.png")]))
        .await;
    rig.run_whole(inputs("s", [asking_about(EXPIRED)])).await;

    assert_eq!(
        recovers(&rig).await,
        ["item 3: linked images and files left out"]
    );
    assert!(sent(&rig).contains("b.png") && sent(&rig).contains("rs_own"));
}

#[tokio::test]
async fn an_mcp_call_whose_reasoning_is_left_out_goes_as_text_with_its_approval() {
    let asked = json!({"type": "mcp_approval_request", "id": "mcpr_1", "name": "send"});
    let approved =
        json!({"type": "mcp_approval_response", "approval_request_id": "mcpr_1", "approve": true});
    let call = json!({"type": "mcp_call", "id": "mcp_1", "approval_request_id": "mcpr_1", "name": "send", "output": "Sent."});
    let first = [
        Item::Raw(asked),
        Item::Raw(approved),
        reasoning("foreign"),
        Item::Raw(call),
        Item::text("So."),
    ];
    let rig = picky(first.into(), |_, item| {
        let orphan =
            HttpError::invalid("Item 'mcp_1' was provided without its required 'reasoning' item.");
        refuse_if(
            item["encrypted_content"] == "foreign",
            HttpError::invalid("The encrypted content could not be verified."),
        )
        .or(refuse_if(item["type"] == "mcp_call", orphan))
    })
    .await;
    rig.run_whole(turn("s", "one")).await;

    recovers(&rig).await;
    // An approval without its call would have the upstream make the call again.
    assert!(sent(&rig).contains("[The result: Sent.]") && !sent(&rig).contains("mcp_approval"));
}

#[tokio::test]
async fn an_expired_container_costs_no_reasoning_and_no_compaction() {
    let ran = json!({"type": "code_interpreter_call", "id": "ci_1", "container_id": "cntr_1"});
    let compaction = json!({"type": "compaction", "id": "cmp_1", "encrypted_content": "x"});
    let first = vec![
        Item::Raw(compaction),
        Item::Raw(ran),
        reasoning("own"),
        Item::text("42"),
    ];
    let mut rig = picky(first, |_, item| {
        refuse_if(
            item["container_id"] == "cntr_1",
            HttpError::invalid("Container is expired."),
        )
    })
    .await;
    rig.run_whole(turn("s", "one")).await;
    assert_eq!(recovers(&rig).await, ["items 0 to 4: containers left out"]);

    rig.service.crash_and_restart().await;
    let calls = rig.sim.counts().calls;
    rig.run_whole(turn("s", "four")).await;
    assert_eq!(rig.sim.counts().calls, calls + 1);
    assert!(sent(&rig).contains("rs_own") && sent(&rig).contains("cmp_1"));
}

#[tokio::test]
async fn a_refusal_that_says_nothing_costs_only_what_it_was_about() {
    let search = json!({"type": "web_search_call", "id": "ws_1"});
    let rig = picky(
        vec![reasoning("own"), Item::text("A cat."), Item::Raw(search)],
        |_, item| {
            refuse_if(
                item["content"][0]["type"] == "input_image",
                HttpError::status(422),
            )
        },
    )
    .await;
    rig.run_whole(inputs("s", [asking_about("data:image/png;base64,AA==")]))
        .await;

    assert_eq!(
        recovers(&rig).await,
        ["items 0 to 3: images, files and audio left out"]
    );
    assert!(sent(&rig).contains("rs_own") && sent(&rig).contains("ws_1"));
}

#[tokio::test]
async fn a_server_that_takes_only_plain_text_gets_that() {
    each(
        [HttpError::status(400), HttpError::status(500)],
        async |error| {
            let call =
                json!({"type": "function_call", "call_id": "c", "name": "tide", "arguments": "{}"});
            let rig = picky(
                vec![Item::text("Wait."), Item::Raw(call)],
                move |_, item| refuse_if(item["type"] != "message", error.clone()),
            )
            .await;
            rig.run(turn("s", "one")).await;
            rig.run_whole(inputs("s", [tool_output("c", "At six.")]))
                .await;

            let request = last_request(&rig.sim);
            let texts = request["input"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it["content"].as_str().unwrap());
            assert!(texts.eq([
                "one",
                "Wait.\n\n[Called tide with {}]",
                "[The result: At six.]"
            ]));
        },
    )
    .await;
}

#[tokio::test]
async fn an_item_that_was_not_stored_costs_neither_background_mode_nor_store() {
    let refusals = [
        "Item with id 'rs_1' not found. Items are not persisted when `store` is set to false.",
        "Reasoning 'rs_1' not found. Responses are not kept when `store` is false.",
    ];
    each(refusals, async |words| {
        let bare = json!({"type": "reasoning", "id": "rs_1", "summary": []});
        let rig = picky(vec![Item::Raw(bare), Item::text("So.")], move |_, item| {
            refuse_if(item["id"] == "rs_1", HttpError::status(404).message(words))
        })
        .await;
        rig.run_whole(turn("s", "one")).await;
        rig.run_whole(turn("s", "two")).await;

        let request = last_request(&rig.sim);
        assert_eq!(
            json!([request["background"], request["store"]]),
            json!([true, true])
        );
    })
    .await;
}

#[tokio::test]
async fn a_runs_own_input_and_settings_are_never_edited_and_a_failure_is_not_remembered() {
    let rig = picky(vec![reasoning("own"), Item::text("So.")], |_, item| {
        refuse_if(
            item["content"][0]["type"] == "input_image",
            HttpError::invalid("No images."),
        )
        .or(refuse_if(
            item["content"][0]["text"] == "hot",
            HttpError::invalid("Too hot.").param("temperature"),
        ))
    })
    .await;
    rig.run_whole(turn("s", "one")).await;
    rig.run(turn("s", "hot")).await.failed("UPSTREAM_REJECTED");
    assert_eq!(rig.sim.counts().calls, 2);

    let input = [
        asking_about("https://files.test/a.png"),
        Kind::Text("See?".into()),
    ];
    assert_eq!(
        rig.run(inputs("s", input))
            .await
            .failed("UPSTREAM_REJECTED")
            .message,
        "No images."
    );
    assert!(
        rig.run_whole(turn("s", "two"))
            .await
            .run
            .history_edits
            .is_empty()
    );
}

#[tokio::test]
async fn another_model_is_sent_the_whole_history_again() {
    let rig = picky(vec![reasoning("foreign"), Item::text("So.")], |_, item| {
        refuse_if(
            item["id"] == "rs_foreign",
            HttpError::invalid("It cannot be decrypted."),
        )
    })
    .await;
    rig.run_whole(turn("s", "one")).await;
    recovers(&rig).await;
    let calls = rig.sim.counts().calls;
    rig.run_whole(turn("s", "four").with(|it| it.model = "other".into()))
        .await;
    assert_eq!(rig.sim.counts().calls, calls + 2);
}

#[tokio::test]
async fn two_faults_behind_one_vague_refusal_cost_only_those_two() {
    let rig = picky(
        vec![reasoning("foreign"), Item::text("A cat.")],
        |_, item| {
            let is_link = item["content"][0]["image_url"] == "https://files.test/a.png";
            refuse_if(
                is_link || item["id"] == "rs_foreign",
                HttpError::invalid("Provider returned error"),
            )
        },
    )
    .await;
    let images = ["data:image/png;base64,AA==", "https://files.test/a.png"];
    rig.run_whole(inputs("s", images.map(asking_about))).await;

    assert_eq!(recovers(&rig).await.len(), 2);
    assert!(sent(&rig).contains("data:image/png"));
}

#[tokio::test]
async fn a_refusal_that_passes_or_is_about_something_else_costs_nothing() {
    let own_link = HttpError::invalid("Timeout while downloading https://files.test/new.png.");
    let timeout = json!({"code": "408", "type": "invalid_request_error", "param": "None"});
    let cases = [
        (Reply::refuse(HttpError::invalid("Try again.")), 3),
        (Reply::refuse(own_link), 3),
        (
            Reply::refuse(HttpError::status(404).message("Resource not found")),
            2,
        ),
        (Reply::refuse(super::http_error(200, timeout)), 2),
        (
            Reply::new().ending(Failure::new("invalid_model_output", "No.")),
            2,
        ),
    ];
    each(cases, async |(refusal, calls)| {
        let first = Reply::of([reasoning("own"), Item::text("A cat.")]);
        let rig = Rig::new(Script::from(first).reply(refusal).reply(Reply::words(3))).await;
        rig.run_whole(inputs("s", [asking_about("https://files.test/old.png")]))
            .await;
        let ended = rig
            .run(inputs("s", [asking_about("https://files.test/new.png")]))
            .await;
        assert_eq!(
            (ended.run.history_edits.len(), rig.sim.counts().calls),
            (0, calls)
        );
    })
    .await;
}

#[tokio::test]
async fn a_question_that_got_no_answer_does_not_break_alternating_roles() {
    let rig = Rig::new(Script::new().reply_with(|request| {
        let items = request["input"].as_array().unwrap();
        match items
            .windows(2)
            .any(|pair| pair[0]["role"] == pair[1]["role"])
        {
            true => Reply::refuse(HttpError::invalid("Roles must alternate.")),
            false if items.len() == 1 => {
                Reply::words(3).ending(Ending::incomplete("max_output_tokens"))
            }
            false => Reply::words(3),
        }
    }))
    .await;
    rig.run(turn("s", "one")).await;
    for text in ["two", "three"] {
        rig.run_whole(turn("s", text)).await;
    }
}

#[tokio::test]
async fn images_that_make_the_request_too_large_are_left_out() {
    let rig = picky(vec![reasoning("own"), Item::text("A cat.")], |_, item| {
        refuse_if(
            item["content"][0]["type"] == "input_image",
            HttpError::status(413).body("<html>"),
        )
    })
    .await;
    rig.run_whole(inputs("s", [asking_about("data:image/png;base64,AA==")]))
        .await;
    assert_eq!(
        recovers(&rig).await,
        ["items 0 to 2: images, files and audio left out"]
    );
}
