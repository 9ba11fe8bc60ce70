//! Streams that were recorded from hosted servers.
//!
//! They are not in this repository. `.ci/chat-recordings.py` takes them from pydantic-ai's tests (MIT),
//! into the folder that `CONTINUO_TEST_CHAT_RECORDINGS` names.

use std::{collections::BTreeSet, env, fs};

use continuo::pb::RunState;
use serde_json::Value;

use super::{ChatRig, sse};

/// The strings at `pointer` in each of `values`, joined.
fn joined<'a>(values: impl IntoIterator<Item = &'a Value>, pointer: &str) -> String {
    (values.into_iter())
        .filter_map(|it| it.pointer(pointer)?.as_str())
        .collect()
}

#[tokio::test]
#[ignore = "needs CONTINUO_TEST_CHAT_RECORDINGS"]
async fn every_recording_comes_through_whole() {
    let folder = env::var("CONTINUO_TEST_CHAT_RECORDINGS").expect("CONTINUO_TEST_CHAT_RECORDINGS");
    let (rig, mut hosts, mut count) = (ChatRig::new().await, BTreeSet::new(), 0);
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let (body, name) = (
            fs::read_to_string(&path).unwrap(),
            path.file_name().unwrap().to_str().unwrap(),
        );
        let data = body.lines().filter_map(|it| it.strip_prefix("data: "));
        let chunks: Vec<Value> = data
            .filter_map(|it| serde_json::from_str(it).ok())
            .collect();
        let deltas = Vec::from_iter(chunks.iter().map(|it| &it["choices"][0]["delta"]));
        let listed = |name: &'static str| {
            deltas
                .iter()
                .flat_map(move |it| it[name].as_array())
                .flatten()
        };
        let ended = rig.will_answer(sse(body.clone())).run("Hi").await;
        let response = rig.response(&ended).await;

        let text = joined(deltas.clone(), "/content");
        let (tagged, text) = match text.trim_start().strip_prefix("<think>") {
            Some(rest) => rest
                .split_once("</think>")
                .map(|(a, b)| (a, b.trim_start()))
                .unwrap(),
            None => ("", &*text),
        };
        assert_eq!(ended.output.text, text, "{name}");
        let in_members = ["/reasoning", "/reasoning_content"].map(|it| joined(deltas.clone(), it));
        let in_parts = joined(listed("content"), "/thinking/0/text");
        assert_eq!(
            ended.reasoning(),
            in_members.concat() + &in_parts + tagged,
            "{name}"
        );
        let arguments = joined(response["output"].as_array().unwrap(), "/arguments");
        assert_eq!(
            arguments,
            joined(listed("tool_calls"), "/function/arguments"),
            "{name}"
        );

        let expected = match joined(&chunks, "/choices/0/finish_reason").as_str() {
            _ if chunks.iter().any(|it| it["error"].is_object()) => RunState::Failed,
            "stop" => RunState::Completed,
            "tool_calls" => RunState::InputRequired,
            "length" => RunState::Incomplete,
            other => panic!("{name} ends in {other:?}"),
        };
        assert_eq!(ended.run.state(), expected, "{name}: {:?}", ended.run);
        let usages = chunks
            .iter()
            .flat_map(|it| [&it["usage"], &it["x_groq"]["usage"]]);
        let tokens = usages
            .filter_map(|it| it["completion_tokens"].as_u64())
            .next_back();
        assert_eq!(ended.run.usage.map(|it| it.output_tokens), tokens, "{name}");
        hosts.insert(name.split('_').next().unwrap().to_owned());
        count += 1;
    }
    println!("{count} streams from {hosts:?}");
    assert_eq!(hosts.len(), 5);
}
