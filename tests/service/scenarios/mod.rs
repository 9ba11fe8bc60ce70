//! What real servers do beside the specification, by kind, and the outcome that each should have.

mod calls;
mod errors;
mod gateways;
mod histories;
mod losses;
mod rate_limits;
mod settings;
mod streams;

use continuo::simulator::{HttpError, Reply};
use serde_json::{Value, json};

/// Sends exactly these events. Those without a number get their index.
fn stream(events: impl IntoIterator<Item = Value>) -> Reply {
    let line = |(index, mut event): (usize, Value)| {
        let members = event.as_object_mut().unwrap();
        members.entry("sequence_number").or_insert(index.into());
        format!("{event}\n")
    };
    Reply::recording(&events.into_iter().enumerate().map(line).collect::<String>())
}

/// The event `response.{name}`, whose Response has these members too.
fn lifecycle(name: &str, mut response: Value) -> Value {
    response["id"] = json!("resp_1");
    response["status"] = json!(if name == "created" {
        "in_progress"
    } else {
        name
    });
    json!({"type": format!("response.{name}"), "response": response})
}

fn delta(text: &str) -> Value {
    json!({"type": "response.output_text.delta", "output_index": 0, "delta": text})
}

fn message(text: &str) -> Value {
    json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]})
}

/// An answer with this status and this `error` object.
fn http_error(status: u16, error: Value) -> HttpError {
    HttpError::status(status).body(json!({ "error": error }).to_string())
}
