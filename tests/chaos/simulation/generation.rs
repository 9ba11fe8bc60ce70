//! What the model says to one create, and when.

use std::time::Duration;

use continuo::simulator::Status;
use parking_lot::Mutex;
use rand::{RngExt, rngs::SmallRng, seq::IndexedRandom};
use serde_json::{Value, json};
use tokio::time::Instant;

/// The shape of an answer.
#[derive(Clone)]
pub struct Plan {
    /// How many deltas each message has.
    pub messages: Vec<usize>,
    pub ends_in_call: bool,
    pub status: Status,
    /// The time from one event to the next.
    pub pace: Duration,
    /// Whether events lack `output_index`, as llama.cpp's do.
    pub omits_indexes: bool,
    /// Whether a continuation's finished item begins with its prefix, as llama.cpp's does.
    pub repeats_prefix: bool,
}

impl Plan {
    pub fn words(count: usize, pace: Duration) -> Self {
        Self {
            messages: vec![count],
            ends_in_call: false,
            status: Status::Completed,
            pace,
            omits_indexes: false,
            repeats_prefix: false,
        }
    }

    pub fn draw(random: &mut SmallRng) -> Self {
        let endings = [Status::Incomplete, Status::Failed];
        Self {
            messages: (0..random.random_range(1..3))
                .map(|_| random.random_range(1..14))
                .collect(),
            ends_in_call: random.random_bool(0.15),
            status: match random.random_bool(0.15) {
                true => *endings.choose(random).unwrap(),
                false => Status::Completed,
            },
            pace: Duration::from_millis(*[0, 2, 20, 60, 150].choose(random).unwrap()),
            omits_indexes: random.random_bool(0.2),
            repeats_prefix: random.random_bool(0.5),
        }
    }
}

/// What a create asks, and of whom.
pub struct Order {
    pub upstream: &'static str,
    pub prompt: String,
    /// Only a local server has one. It gives the same answer each time, less this.
    pub prefix: Option<String>,
}

/// A response. Unless it is a local server's, it goes on whether or not anyone listens.
pub struct Generation {
    pub id: String,
    pub order: Order,
    pub output: Vec<Value>,
    pub plan: Plan,
    began: Instant,
    /// The events between the first and the last.
    body: Vec<Value>,
    /// How many events there were when it was cancelled.
    cancelled_after: Mutex<Option<usize>>,
}

impl Generation {
    pub fn new(id: String, order: Order, plan: Plan) -> Self {
        let (mut output, mut body) = (Vec::new(), Vec::new());
        let mut add = |empty: Value, deltas: &[String], done: Value| {
            let index = Some(output.len()).filter(|_| !plan.omits_indexes);
            let event = |name: &str, member: &str, value: &Value| {
                let name = format!("response.{name}");
                json!({"type": name, "output_index": index, "item_id": done["id"], member: value})
            };
            body.push(event("output_item.added", "item", &empty));
            let delta = |text| event("output_text.delta", "delta", &json!(text));
            body.extend(deltas.iter().map(delta));
            body.push(event("output_item.done", "item", &done));
            output.push(done);
        };
        for (number, count) in plan.messages.iter().enumerate() {
            // Short, so that no later word is taken for the beginning of the answer.
            let stem = order.prefix.as_ref().map_or(&*id, |_| &order.prompt[..4]);
            let words: Vec<_> = (0..*count).map(|it| format!("{stem}·{it} ")).collect();
            let given = order
                .prefix
                .as_ref()
                .map_or(0, |it| it.matches(' ').count());
            let text = words[if plan.repeats_prefix { 0 } else { given }..].concat();
            let message = |status, content| {
                let id = format!("msg_{number}");
                json!({"type": "message", "id": id, "role": "assistant", "status": status, "content": content})
            };
            let content = json!([{"type": "output_text", "text": text, "annotations": []}]);
            let empty = message("in_progress", json!([]));
            add(empty, &words[given..], message("completed", content));
        }
        if plan.ends_in_call {
            let call = |arguments| json!({"type": "function_call", "id": "fc", "call_id": "c", "name": "f", "arguments": arguments});
            add(call(""), &[], call("{}"));
        }
        Self {
            id,
            order,
            output,
            plan,
            began: Instant::now(),
            body,
            cancelled_after: Mutex::default(),
        }
    }

    pub fn due(&self, number: usize) -> Instant {
        self.began + self.plan.pace * number as u32
    }

    fn last_number(&self) -> usize {
        self.cancelled_after.lock().unwrap_or(self.body.len() + 1)
    }

    pub fn status(&self) -> Status {
        match *self.cancelled_after.lock() {
            Some(_) => Status::Cancelled,
            None if Instant::now() < self.due(self.body.len() + 1) => Status::InProgress,
            None => self.plan.status,
        }
    }

    pub fn cancel(&self) {
        if self.status() == Status::InProgress {
            let next = (1..).find(|number| self.due(*number) > Instant::now());
            *self.cancelled_after.lock() = next;
        }
    }

    /// The data of an event whose time has come, unless the stream ends before it.
    pub fn event(&self, number: usize) -> Option<Value> {
        let lifecycle = |name: &str, status| json!({"type": format!("response.{name}"), "response": self.response(status)});
        let mut event = match number {
            0 => lifecycle("created", Status::InProgress),
            _ if number < self.last_number() => self.body[number - 1].clone(),
            _ if number == self.last_number() => lifecycle(name_of(self.status()), self.status()),
            _ => return None,
        };
        event["sequence_number"] = number.into();
        Some(event)
    }

    pub fn response(&self, status: Status) -> Value {
        let mut response = json!({"id": self.id, "status": name_of(status), "background": self.order.prefix.is_none()});
        match status {
            Status::Queued | Status::InProgress | Status::Cancelled => return response,
            Status::Completed => {}
            Status::Incomplete => {
                response["incomplete_details"] = json!({"reason": "max_output_tokens"});
            }
            Status::Failed => response["error"] = json!({"code": "server_error", "message": "no"}),
        }
        response["output"] = self.output.clone().into();
        response
    }
}

fn name_of(status: Status) -> &'static str {
    match status {
        Status::Queued => "queued",
        Status::InProgress => "in_progress",
        Status::Completed => "completed",
        Status::Incomplete => "incomplete",
        Status::Failed => "failed",
        Status::Cancelled => "cancelled",
    }
}
