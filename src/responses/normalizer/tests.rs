//! What servers really send, and the regular stream that each becomes.

use serde_json::{Value, json};

use super::*;
use crate::responses::type_of;

/// A stream as one line for each event: its type without `response.`, its indexes and its text.
#[derive(Default)]
struct Outline {
    normalizer: Normalizer,
    lines: Vec<String>,
}

fn line(event: Regular) -> String {
    match event {
        Regular::Delta {
            output_index,
            part_index,
            text,
            ..
        } => format!("delta {output_index}.{part_index} {text}"),
        Regular::ItemDone {
            output_index,
            item,
            is_revision,
            ..
        } => {
            let verb = if is_revision { "revised" } else { "done" };
            format!("{verb} {output_index} {} {}", item.kind, item.status)
        }
        Regular::Other { members, .. } => {
            let names = ["output_index", "content_index", "summary_index"];
            let indexes = names.iter().filter_map(|name| members.get(name));
            let indexes: Vec<_> = indexes.map(RawValue::get).collect();
            let name = type_of(&members).replace("response.", "");
            format!("{name} {}", indexes.join("."))
        }
    }
}

impl Outline {
    fn of(events: impl IntoIterator<Item = Value>) -> Self {
        let mut outline = Self::default();
        for event in events {
            let event = Event::parse(&event.to_string()).unwrap().unwrap();
            let EventKind::Output(event) = event.kind else {
                panic!("not an output event");
            };
            (outline.normalizer).push(event, &mut |it| outline.lines.push(line(it)));
        }
        outline
    }

    /// Forgets the lines so far, and completes the response with `output`.
    fn complete(&mut self, output: &[Value]) -> Conclusion {
        self.lines.clear();
        let output = output
            .iter()
            .map(|it| Item::parse(&it.to_string()).unwrap());
        let sink = &mut |event: Regular| self.lines.push(line(event));
        (self.normalizer).conclude(Status::Completed, output.collect(), true, sink)
    }

    fn starting_with(&self, start: &str) -> Vec<&str> {
        let lines = self.lines.iter().map(String::as_str);
        lines.filter(|line| line.starts_with(start)).collect()
    }
}

fn message(id: &str, text: &str) -> Value {
    let content = [json!({"type": "output_text", "text": text})];
    json!({"type": "message", "id": id, "status": "completed", "content": content})
}

fn call(id: &str) -> Value {
    json!({"type": "function_call", "call_id": id, "name": "f", "status": "completed"})
}

fn item_event(stage: &str, index: Option<u32>, item: Value) -> Value {
    json!({"type": format!("response.output_item.{stage}"), "output_index": index, "item": item})
}

fn delta(index: Option<u32>, id: &str, text: &str) -> Value {
    json!({"type": "response.output_text.delta", "output_index": index, "item_id": id, "delta": text})
}

const WHOLE_MESSAGE: [&str; 6] = [
    "output_item.added 0",
    "content_part.added 0.0",
    "delta 0.0 Hi",
    "output_text.done 0.0",
    "content_part.done 0.0",
    "done 0 message completed",
];

#[test]
fn a_bare_delta_gets_its_item_and_its_part() {
    let done = item_event("done", None, message("m", "Hi"));
    assert_eq!(
        Outline::of([delta(None, "m", "Hi"), done]).lines,
        WHOLE_MESSAGE
    );
}

#[test]
fn an_item_that_was_only_listed_is_streamed() {
    let mut outline = Outline::default();
    let conclusion = outline.complete(&[message("m", "Hi")]);
    assert_eq!(outline.lines, WHOLE_MESSAGE);
    assert_eq!(serde_json::to_string(&conclusion.output).unwrap(), "[0]");
}

#[test]
fn text_in_an_added_item_is_told_once() {
    let events = ["added", "done"].map(|stage| item_event(stage, Some(0), message("m", "Hi")));
    assert_eq!(Outline::of(events).lines, WHOLE_MESSAGE);
}

#[test]
fn indexes_begin_at_zero_and_have_no_gaps() {
    let outline = Outline::of([delta(Some(3), "a", "x"), delta(Some(7), "b", "y")]);
    assert_eq!(
        outline.starting_with("delta"),
        ["delta 0.0 x", "delta 1.0 y"]
    );
}

#[test]
fn an_id_that_changes_with_each_event_names_one_item() {
    let outline = Outline::of([delta(Some(0), "a", "x"), delta(Some(0), "b", "y")]);
    assert_eq!(
        outline.starting_with("delta"),
        ["delta 0.0 x", "delta 0.0 y"]
    );
}

#[test]
fn items_that_share_an_index_stay_apart() {
    let mut outline = Outline::of([
        delta(Some(0), "m", "Hi"),
        item_event("added", Some(0), call("a")),
        item_event("done", Some(0), call("a")),
        item_event("added", Some(0), call("b")),
        item_event("done", Some(0), call("b")),
    ]);
    let calls = [
        "done 1 function_call completed",
        "done 2 function_call completed",
    ];
    assert_eq!(outline.starting_with("done"), calls);
    assert!(!outline.complete(&[call("a"), call("b")]).has_diverged);
    assert_eq!(outline.starting_with("done"), ["done 0 message completed"]);
}

#[test]
fn a_final_output_in_another_order_repeats_nothing() {
    let mut outline = Outline::of([
        item_event("done", Some(0), message("m", "Hi")),
        item_event("done", Some(1), call("a")),
    ]);
    let conclusion = outline.complete(&[call("a"), message("renamed", "Hi")]);
    assert_eq!(outline.lines, [""; 0]);
    assert_eq!(conclusion.output[0].get(), "1");
    assert!(conclusion.output[1].get().contains("renamed"));
}

#[test]
fn the_end_of_a_text_that_was_not_streamed_follows_as_a_delta() {
    let mut outline = Outline::of([delta(Some(0), "m", "H")]);
    assert!(!outline.complete(&[message("m", "Hi")]).has_diverged);
    assert_eq!(outline.starting_with("delta"), ["delta 0.0 i"]);
}

#[test]
fn only_white_space_at_the_edges_may_differ() {
    for (last, has_diverged) in [("a b", false), ("a b\nc", false), ("ab", true), ("a", true)] {
        let mut outline = Outline::of([delta(Some(0), "m", "\n\na b\n")]);
        let conclusion = outline.complete(&[message("m", last)]);
        assert_eq!(conclusion.has_diverged, has_diverged, "{last:?}");
    }
}

#[test]
fn a_delta_after_its_finished_item_is_dropped() {
    let done = item_event("done", Some(0), message("m", "Hi"));
    assert_eq!(
        Outline::of([done, delta(Some(0), "m", "Hi")]).lines,
        WHOLE_MESSAGE
    );
}

#[test]
fn a_call_that_was_never_finished_is_not_made_up() {
    let mut outline = Outline::of([item_event("added", Some(0), call("a"))]);
    assert!(outline.complete(&[]).has_diverged);
    assert_eq!(outline.lines, ["done 0 function_call incomplete"]);
}

#[test]
fn another_event_follows_its_item_to_the_new_index() {
    let progress =
        |index| json!({"type": "response.web_search_call.searching", "output_index": index});
    let added = item_event("added", Some(4), json!({"type": "web_search_call"}));
    let lines = Outline::of([added, progress(4), progress(9)]).lines;
    assert_eq!(
        lines[1..],
        ["web_search_call.searching 0", "web_search_call.searching "]
    );
}

#[test]
fn a_delta_with_a_wrong_index_finds_its_item_by_id() {
    let outline = Outline::of([
        item_event("added", Some(0), message("m", "")),
        delta(Some(1), "m", "Hi"),
        item_event("done", Some(0), message("m", "Hi")),
    ]);
    assert_eq!(outline.lines, WHOLE_MESSAGE);
}

#[test]
fn a_delta_that_comes_after_its_parts_end_is_not_told_twice() {
    let done = json!({"type": "response.output_text.done", "output_index": 0, "text": "Hello"});
    let outline = Outline::of([
        delta(Some(0), "m", "Hel"),
        done,
        delta(Some(0), "m", "l"),
        delta(Some(0), "m", "o"),
    ]);
    assert_eq!(
        outline.starting_with("delta"),
        ["delta 0.0 Hel", "delta 0.0 lo"]
    );
}

#[test]
fn reasoning_and_its_summary_are_each_completed() {
    let summary =
        json!({"type": "response.reasoning_summary_text.delta", "output_index": 0, "delta": "SUM"});
    let mut outline = Outline::of([summary]);
    outline.complete(&[json!({
        "type": "reasoning",
        "summary": [{"type": "summary_text", "text": "SUMMARY"}],
        "content": [{"type": "reasoning_text", "text": "THINK"}],
    })]);
    assert_eq!(
        outline.starting_with("delta"),
        ["delta 0.0 THINK", "delta 0.0 MARY"]
    );
}

#[test]
fn arguments_come_in_deltas_between_their_calls_beginning_and_end() {
    let mut whole = call("c");
    whole["arguments"] = json!("{}");
    let stray =
        json!({"type": "response.function_call_arguments.delta", "output_index": 0, "delta": "{"});
    let (added, done) = (
        item_event("added", Some(0), call("c")),
        item_event("done", Some(0), whole),
    );
    for (events, deltas) in [
        (vec![stray.clone(), done.clone(), stray.clone()], 1),
        (vec![added, stray, done], 2),
    ] {
        let expected = ["output_item.added 0"].into_iter();
        let expected = expected.chain(std::iter::repeat_n(
            "function_call_arguments.delta 0",
            deltas,
        ));
        let expected = expected.chain([
            "function_call_arguments.done 0",
            "done 0 function_call completed",
        ]);
        assert_eq!(Outline::of(events).lines, Vec::from_iter(expected));
    }
}
