//! What a reader may expect of a response's stream.

use serde_json::Value;

pub fn events(stream: &str) -> Vec<Value> {
    let data = stream.lines().filter_map(|it| it.strip_prefix("data: "));
    data.map(|it| serde_json::from_str(it).unwrap()).collect()
}

/// The numbers rise, the stream ends with its Response, and a completed one has the text of the deltas.
///
/// Returns that Response.
pub fn assert_whole(stream: &str) -> Value {
    let events = events(stream);
    let numbers = events.iter().map(|it| it["sequence_number"].as_u64());
    let numbers: Vec<_> = numbers.map(Option::unwrap).collect();
    assert!(numbers.is_sorted_by(|a, b| a < b), "{stream}");

    let response = events.last().unwrap()["response"].clone();
    match response["status"].as_str() {
        Some("completed") => {
            let output = response["output"].as_array().unwrap();
            let mut deltas = events.clone();
            deltas.retain(|it| it["type"] == "response.output_text.delta");
            let is_kept = |it: &Value| it["output_index"].as_u64() < Some(output.len() as u64);
            assert!(deltas.iter().all(is_kept), "{stream}");
            for (index, item) in output.iter().enumerate() {
                let deltas = deltas.iter().filter(|it| it["output_index"] == index);
                let parts = item["content"].as_array().into_iter().flatten();
                let parts = parts.filter(|it| item["type"] == "message" && is_answer(it));
                let (streamed, stored) = (join(deltas, "delta"), join(parts, "text"));
                assert_eq!(streamed.trim(), stored.trim(), "{stream}");
            }
        }
        Some("incomplete" | "failed" | "cancelled") => {}
        _ => panic!("it has not settled: {stream}"),
    }
    response
}

/// Servers have their own names for a part of the answer.
fn is_answer(part: &Value) -> bool {
    !matches!(part["type"].as_str(), Some("refusal" | "reasoning_text"))
}

fn join<'a>(objects: impl Iterator<Item = &'a Value>, member: &str) -> String {
    objects.filter_map(|it| it[member].as_str()).collect()
}
