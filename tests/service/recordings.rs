//! Streams recorded from real servers, replayed through the service.
//!
//! They are not in this repository. `CONTINUO_TEST_RECORDINGS` names a folder of `.jsonl` files
//! with one event a line. The folder `misread` beside it has those of irregular servers.

use std::{env, fs, path::Path, time::Duration};

use continuo::{
    pb::RunState,
    simulator::{At, Fault, Reply, Script},
};
use serde_json::{Value, json};

use crate::{
    harness::conversation::{With, inputs, tool_output, turn},
    rig::{Ended, Rig},
};

/// The recordings that end with a call for the client, and that item's index.
const PENDING: &[(&str, u32)] = &[
    ("azure-function-call", 0),
    ("azure-reasoning-function-call", 1),
    ("lmstudio-function-call", 2),
    ("openai-apply-patch", 0),
    ("openai-function-call", 0),
    ("openai-legacy-no-sequence-number", 0),
    ("openai-mcp-approval-request", 2),
    ("openai-reasoning-function-call", 1),
    ("openai-shell-client", 0),
];
const OUT_OF_QUOTA: &str = "openai-error-insufficient-quota";

struct Recording {
    name: String,
    jsonl: String,
    events: Vec<Value>,
}

impl Recording {
    fn all_whole() -> Vec<Self> {
        let folder = env::var("CONTINUO_TEST_RECORDINGS").expect("CONTINUO_TEST_RECORDINGS");
        let read = |entry: std::io::Result<fs::DirEntry>| {
            let path = entry.unwrap().path();
            let name = path.file_name()?.to_str()?.strip_suffix(".jsonl")?.into();
            let jsonl = fs::read_to_string(&path).unwrap();
            let events = jsonl.lines().map(|it| serde_json::from_str(it).unwrap());
            let events = events.collect();
            Some(Self {
                name,
                jsonl,
                events,
            })
        };
        let all = fs::read_dir(folder).unwrap().filter_map(read);
        let whole: Vec<_> = all.filter(|it| !it.name.contains("-resume-")).collect();
        assert_eq!(whole.len(), 28);
        whole
    }

    fn response(&self) -> &Value {
        &self.events.last().unwrap()["response"]
    }

    fn output(&self) -> &[Value] {
        self.response()["output"].as_array().unwrap()
    }

    fn text(&self) -> String {
        let messages = self.output().iter().filter(|it| it["type"] == "message");
        let parts = messages.flat_map(|item| item["content"].as_array().unwrap());
        parts.filter_map(|part| part["text"].as_str()).collect()
    }

    fn of_type(&self, kind: &str) -> impl Iterator<Item = &Value> {
        self.events.iter().filter(move |it| it["type"] == kind)
    }

    async fn replay(&self, shape: impl FnOnce(Reply) -> Reply) -> (Ended, Vec<Value>) {
        println!("{}", self.name);
        let rig = Rig::new(shape(Reply::recording(&self.jsonl))).await;
        let ended = rig.run("Hello").await;
        let run = &ended.run;

        let pending = PENDING.iter().find(|(name, _)| *name == self.name);
        if let Some((_, index)) = pending {
            assert_eq!(run.state(), RunState::InputRequired, "{run:?}");
            assert_eq!(run.pending_output_indexes, [*index]);
        } else if self.name == OUT_OF_QUOTA {
            ended.failed("UPSTREAM_QUOTA");
        } else {
            assert_eq!(run.state(), RunState::Completed, "{run:?}");
        }
        assert_eq!(ended.output.text, self.text());
        let output_tokens = self.response()["usage"]["output_tokens"].as_u64();
        assert_eq!(run.usage.map(|usage| usage.output_tokens), output_tokens);
        assert_eq!(rig.creates(), 1);
        let items = rig.items(&ended.output).await;
        (ended, items)
    }
}

#[tokio::test]
#[ignore = "needs CONTINUO_TEST_RECORDINGS"]
async fn each_recording_gives_its_text_items_and_state() {
    for recording in Recording::all_whole() {
        let (ended, items) = recording.replay(|reply| reply).await;

        assert_eq!(items.len(), recording.output().len());
        for done in recording.of_type("response.output_item.done") {
            let index = done["output_index"].as_u64().unwrap() as usize;
            assert_eq!(items[index], done["item"]);
        }
        let deltas = recording.of_type("response.output_text.delta");
        assert!(ended.text_deltas() >= deltas.filter(|it| it["delta"] != "").count());
    }
}

#[tokio::test]
#[ignore = "needs CONTINUO_TEST_RECORDINGS"]
async fn each_recording_ends_the_same_when_it_is_cut_and_polled() {
    for recording in Recording::all_whole() {
        let cut = Fault::Cut(At::Events(recording.events.len() / 2));
        let broken = |reply: Reply| reply.fault(cut).replay_window(Duration::ZERO);
        let (_, items) = recording.replay(broken).await;

        let kind = |item: &Value| item["type"].clone();
        assert!(
            items
                .iter()
                .map(kind)
                .eq(recording.output().iter().map(kind))
        );
    }
}

#[tokio::test]
#[ignore = "needs CONTINUO_TEST_RECORDINGS"]
async fn no_event_of_a_recording_is_lost() {
    for recording in Recording::all_whole() {
        let (ended, _) = recording.replay(|reply| reply).await;
        let is_passed_on = |event: &&Value| {
            let name = event["type"].as_str().unwrap();
            let has_own_update = ["_text.delta", "refusal.delta", "output_item.done"];
            event.get("response").is_none()
                && name != "error"
                && !has_own_update.iter().any(|it| name.ends_with(it))
        };
        let mut unseen: Vec<_> = ended.events().map(|it| it.r#type.as_str()).collect();
        for event in recording.events.iter().filter(is_passed_on) {
            let found = unseen.iter().position(|name| event["type"] == *name);
            unseen.remove(found.unwrap_or_else(|| panic!("{event} is lost")));
        }
    }
}

#[tokio::test]
#[ignore = "needs CONTINUO_TEST_RECORDINGS"]
async fn irregular_servers_are_read_right() {
    let folder = env::var("CONTINUO_TEST_RECORDINGS").expect("CONTINUO_TEST_RECORDINGS");
    for (name, open_call, text) in [
        (
            "ollama-0.24-text-then-call",
            Some("call_v5zh76ij"),
            Some("Let me look. "),
        ),
        (
            "openai-programmatic-function-call",
            Some("call_VgDSZztLociNcutQZWkC2fmL"),
            Some(""),
        ),
        ("xai-x-search", None, None),
    ] {
        let jsonl = fs::read_to_string(Path::new(&folder).join(format!("../misread/{name}.jsonl")))
            .unwrap();
        let first: Value = serde_json::from_str(jsonl.lines().next().unwrap()).unwrap();
        let rig = Rig::new(Script::from(Reply::recording(&jsonl)).reply(Reply::words(3))).await;
        let tools = json!({"tools": first["response"]["tools"]});
        let ended = rig.run(turn("s", "Hello").options(tools)).await;

        assert!(text.is_none_or(|text| text == ended.output.text), "{name}");
        if let Some(id) = open_call {
            assert_eq!(ended.run.state(), RunState::InputRequired, "{name}");
            rig.run_whole(inputs("s", [tool_output(id, "7")])).await;
        } else {
            assert_eq!(ended.run.state(), RunState::Completed, "{name}");
            rig.run_whole(turn("s", "And?")).await;
        }
    }
}
