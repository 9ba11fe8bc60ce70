//! Everything that a response will say, worked out when it is created.

use std::{sync::Arc, time::SystemTime};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    At, Dialect, Ending, ErrorEvent, ErrorShape, Failure, Item, Reply, Status,
    reply::Usage,
    request::Create,
    timeline::{Lazy, Timeline},
    writer::{Finish, Writer},
};

pub(super) struct Plan {
    pub id: String,
    pub timeline: Timeline,
    /// The index of `response.in_progress`.
    pub starts_at: usize,
    /// The index of the first event of the ending.
    pub ends_at: usize,
    /// The final status and response. A response that stays queued has none.
    pub outcome: Option<(Status, Lazy)>,
    envelope: Envelope,
    /// A recording's own sequence numbers. Other events are numbered by their index.
    recorded_numbers: Vec<Option<u64>>,
}

/// The members of a response that never change, as JSON text, which is far smaller than a `Value`.
#[derive(Clone)]
struct Envelope(Arc<str>);

impl Envelope {
    fn with(&self, status: Status) -> Value {
        let mut response: Value = serde_json::from_str(&self.0).unwrap_or_default();
        response["status"] = json!(status);
        response["output"] = json!([]);
        for unknown in ["completed_at", "error", "incomplete_details", "usage"] {
            response[unknown] = Value::Null;
        }
        response
    }
}

impl Plan {
    pub fn new(reply: &Reply, create: &Create, prompt: &str, dialect: Dialect) -> Self {
        let nonce = uuid::Uuid::new_v4().simple().to_string();
        let parse = |line: &String| serde_json::from_str(line).unwrap_or_default();
        let recorded: Vec<Value> = reply.events.iter().map(parse).collect();
        let id = match recorded.iter().find_map(|e| e["response"]["id"].as_str()) {
            Some(id) => id.to_owned(),
            None if dialect == Dialect::OpenRouter => format!("gen-{nonce}"),
            None => format!("resp_{nonce}"),
        };
        let background = create.background() && dialect.stores();
        let mut envelope = create.echo();
        envelope["id"] = json!(id);
        envelope["object"] = json!("response");
        envelope["created_at"] = json!(SystemTime::UNIX_EPOCH.elapsed().map_or(0, |t| t.as_secs()));
        envelope["background"] = json!(match dialect {
            Dialect::Ollama => create.background(),
            _ => background,
        });
        if !dialect.stores() {
            envelope["store"] = json!(false);
        }
        if let (Dialect::LlamaCpp, Some(members)) = (dialect, envelope.as_object_mut()) {
            members.retain(|name, _| {
                matches!(name.as_str(), "id" | "object" | "created_at" | "model")
            });
        }
        let mut plan = Self {
            id,
            timeline: Timeline::new(dialect.numbers_events()),
            starts_at: 0,
            ends_at: 0,
            outcome: None,
            envelope: Envelope(envelope.to_string().into()),
            recorded_numbers: Vec::new(),
        };
        if !recorded.is_empty() {
            plan.replay(&reply.events, &recorded);
            return plan;
        }

        plan.open(background);
        if matches!(reply.ending, Ending::StaysQueued) {
            return plan;
        }
        plan.announce("response.in_progress", Status::InProgress);
        let writer = Writer {
            timeline: &mut plan.timeline,
            output: Vec::new(),
            nonce: &nonce,
            seed: crc32fast::hash(prompt.as_bytes()),
            delta_bytes: reply.delta_bytes,
            encrypt_reasoning: create.includes("reasoning.encrypted_content"),
            obfuscated: dialect == Dialect::OpenAi && create.obfuscated(),
            indexed: dialect.numbers_events(),
        };
        let hides_limit = !dialect.reports_token_limit()
            && matches!(&reply.ending, Ending::Incomplete(reason) if reason == "max_output_tokens");
        let ending = if hides_limit {
            &Ending::Completed
        } else {
            &reply.ending
        };
        let output = write_output(writer, reply, ending, dialect);
        let limit = create.0["max_output_tokens"]
            .as_u64()
            .filter(|_| hides_limit);
        let usage = reply.usage.unwrap_or_else(|| Usage {
            input: prompt.split(' ').count() as u64,
            output: limit.unwrap_or(plan.deltas(0).count() as u64),
            ..Usage::default()
        });
        plan.end(ending, output, usage);
        plan
    }

    /// The response with no output, as polls show it until it ends.
    pub fn bare_response(&self, status: Status) -> Value {
        self.envelope.with(status)
    }

    /// The index of the first event whose sequence number is above `number`.
    pub fn after(&self, number: u64) -> usize {
        let len = self.timeline.len();
        if self.recorded_numbers.is_empty() {
            return usize::try_from(number.saturating_add(1)).map_or(len, |next| next.min(len));
        }
        let mut numbers = self.recorded_numbers.iter();
        numbers.position(|n| *n > Some(number)).unwrap_or(len)
    }

    /// The index of the event that follows `at`, for a reader that begins at index `from`.
    pub fn locate(&self, at: At, from: usize) -> Option<usize> {
        match at {
            At::Start => Some(from),
            At::Events(count) => from.checked_add(count),
            At::Deltas(0) => self.deltas(from).next(),
            At::Deltas(count) => self.deltas(from).nth(count - 1).map(|last| last + 1),
            At::End => Some(self.ends_at),
        }
    }

    fn deltas(&self, from: usize) -> impl Iterator<Item = usize> {
        (from..self.timeline.len()).filter(|index| self.timeline.is_delta(*index))
    }

    fn announce(&mut self, kind: &'static str, status: Status) {
        let envelope = self.envelope.clone();
        self.timeline
            .push(kind, move || json!({"response": envelope.with(status)}));
    }

    fn open(&mut self, background: bool) {
        if background {
            self.announce("response.created", Status::Queued);
            self.announce("response.queued", Status::Queued);
        } else {
            self.announce("response.created", Status::InProgress);
        }
        self.starts_at = self.timeline.len();
        self.ends_at = self.timeline.len();
    }

    fn end(&mut self, ending: &Ending, output: Vec<Lazy>, usage: Usage) {
        let (kind, status) = match ending {
            Ending::Incomplete(_) => ("response.incomplete", Status::Incomplete),
            Ending::Failed(_) => ("response.failed", Status::Failed),
            _ => ("response.completed", Status::Completed),
        };
        let (envelope, details) = (self.envelope.clone(), ending.clone());
        let response: Lazy = Arc::new(move || {
            let mut response = envelope.with(status);
            response["output"] = output.iter().map(|item| item()).collect();
            conclude(&mut response, &details, usage);
            response
        });
        self.ends_at = self.timeline.len();
        self.outcome = Some((status, response.clone()));

        let terminal = |timeline: &mut Timeline| {
            timeline.push(kind, move || json!({"response": response()}));
        };
        let timeline = &mut self.timeline;
        let Ending::Failed(failure) = ending else {
            return terminal(timeline);
        };
        let error = |timeline: &mut Timeline, shape| {
            let failure = failure.clone();
            timeline.push("error", move || error_fields(&failure, shape));
        };
        match failure.error_event {
            None => terminal(timeline),
            Some(ErrorEvent::Alone(shape)) => error(timeline, shape),
            Some(ErrorEvent::Before(shape)) => {
                error(timeline, shape);
                terminal(timeline);
            }
            Some(ErrorEvent::After(shape)) => {
                terminal(timeline);
                error(timeline, shape);
            }
        }
    }

    fn replay(&mut self, lines: &[String], events: &[Value]) {
        for (line, event) in lines.iter().zip(events) {
            self.timeline.push_verbatim(line.clone(), event);
        }
        let numbers = events.iter().map(|event| event["sequence_number"].as_u64());
        self.recorded_numbers = numbers.collect();
        let starts = |event: &Value| event["type"] == "response.in_progress";
        self.starts_at = events.iter().position(starts).unwrap_or(0);

        let terminal = events.iter().enumerate().find_map(|(index, event)| {
            let status = Status::deserialize(&event["response"]["status"]).ok()?;
            (!status.is_live()).then(|| (index, status, event["response"].clone()))
        });
        // A recording that stops short has no answer to give to a poll.
        let failed = Status::Failed;
        let (index, status, response) =
            terminal.unwrap_or_else(|| (events.len(), failed, self.bare_response(failed)));
        self.ends_at = index;
        self.outcome = Some((status, Arc::new(move || response.clone())));
    }
}

fn write_output(mut writer: Writer, reply: &Reply, ending: &Ending, dialect: Dialect) -> Vec<Lazy> {
    let last_text = reply.output.iter().rposition(Item::is_text);
    for (index, item) in reply.output.iter().enumerate() {
        let is_last = index + 1 == reply.output.len();
        let precedes_call = matches!(reply.output.get(index + 1), Some(Item::FunctionCall { .. }));
        let is_forgotten = dialect == Dialect::Ollama && item.is_text() && precedes_call;
        let (status, announced) = match ending {
            _ if is_forgotten => ("in_progress", false),
            Ending::Incomplete(_) if is_last => ("incomplete", true),
            Ending::Failed(_) if is_last => ("incomplete", false),
            _ => ("completed", true),
        };
        let text = reply.final_text.as_deref();
        let finish = Finish {
            text: text.filter(|_| last_text == Some(index)),
            status,
            announced,
        };
        writer.write(item, finish);
        // The call then gets the message's index, and the final response lacks the message.
        writer.output.pop_if(|_| is_forgotten);
    }
    writer.output
}

/// Fills in the members that say how a response ended.
fn conclude(response: &mut Value, ending: &Ending, usage: Usage) {
    match ending {
        Ending::Failed(failure) => {
            if !failure.null_error {
                response["error"] = json!({"code": failure.code, "message": failure.message});
            }
            return;
        }
        Ending::Incomplete(reason) => response["incomplete_details"] = json!({"reason": reason}),
        _ => response["completed_at"] = response["created_at"].clone(),
    }
    response["usage"] = json!({
        "input_tokens": usage.input,
        "input_tokens_details": {"cached_tokens": usage.cached},
        "output_tokens": usage.output,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning},
        "total_tokens": usage.input.saturating_add(usage.output),
    });
}

/// The members of an `error` event.
pub(super) fn error_fields(Failure { code, message, .. }: &Failure, shape: ErrorShape) -> Value {
    match shape {
        ErrorShape::Flat => json!({"code": code, "message": message, "param": null}),
        ErrorShape::Nested => {
            json!({"error": {"type": code, "code": code, "message": message, "param": null}})
        }
    }
}
