//! A run's journal as server-sent events.
//!
//! `response.created` has the number 0, and each update's event has that update's sequence. The
//! update that ends a run with an error becomes two events, so `response.failed` has one more.

use std::fmt::Write;

use super::{client::Client, ending, error::HttpError, item, view::ResponseView};
use crate::{
    responses::{Item, Object, TextKind},
    run::{
        Damaged,
        journal::{self, Delta, Kind, Payload, Transcript},
    },
};

/// About how many bytes the event of a word has beside its text.
const WORD_EVENT_SIZE: usize = 240;

/// Writes the events of one run. It has to be given all updates, even those that the reader has had.
pub struct Events {
    response: ResponseView,
    transcript: Transcript,
    /// The number of the last event that the reader has.
    after: Option<u64>,
    client: Client,
    text: String,
}

impl Events {
    pub fn new(response: ResponseView, after: Option<u64>, client: Client) -> Self {
        let mut events = Self {
            response,
            transcript: Transcript::default(),
            after,
            client,
            text: String::new(),
        };
        let status = if events.response.is_background() {
            "queued"
        } else {
            "in_progress"
        };
        events.write_lifecycle(0, "response.created", status);
        events
    }

    /// What has been written since the last call.
    pub fn take(&mut self) -> String {
        std::mem::take(&mut self.text)
    }

    /// Whether the run's last event has been written.
    pub fn has_ended(&self) -> bool {
        self.transcript.settled.is_some()
    }

    /// Writes the events of the run's next update.
    pub fn push(&mut self, number: u64, update: &Kind) -> Result<(), Damaged> {
        self.transcript.add(update)?;
        match update {
            Kind::Settled(settled) => self.write_ending(number, settled)?,
            _ if self.after >= Some(number) => {}
            Kind::Queued(()) => self.write_lifecycle(number, "response.queued", "queued"),
            Kind::Running(()) => {
                self.write_lifecycle(number, "response.in_progress", "in_progress")
            }
            Kind::Delta(delta) => self.write_delta(number, delta),
            Kind::Item(done) => {
                let item = Item::parse(&done.json.inline).map_err(|_| Damaged("item"))?;
                let item = item::view(self.response.item_id(done.output_index), &item, "completed");
                let event = members_of(done.extra.as_ref()).with("output_index", done.output_index);
                self.write(
                    number,
                    "response.output_item.done",
                    event.with("item", item),
                );
            }
            Kind::Event(event) => self.write_other(number, event),
        }
        Ok(())
    }

    /// Writes an error that ends this stream and not the run. It has the last number again, since
    /// some clients resume from whichever they saw last.
    pub fn interrupt(&mut self, error: HttpError) {
        let number = self.after.take().unwrap_or(0);
        self.write_error(number, &self.client.as_event(error));
    }

    fn write_lifecycle(&mut self, number: u64, name: &str, status: &str) {
        let response = self.response.live(status, &self.transcript);
        self.write(number, name, Object::default().with("response", response));
    }

    fn write_delta(&mut self, number: u64, delta: &Delta) {
        let kind = delta.kind();
        let item_id = (self.response.item_id(delta.output_index)).named_for(kind.item_type());
        if kind == TextKind::Answer && delta.extra.is_none() {
            return self.write_word(number, &item_id, delta);
        }
        let mut event = members_of(delta.extra.as_deref())
            .with("item_id", item_id)
            .with("output_index", delta.output_index)
            .with(kind.index_member(), delta.part_index)
            .with("delta", &delta.text);
        if kind == TextKind::Answer {
            event.set_if_absent("logprobs", [(); 0]);
        }
        self.write(number, kind.delta_event(), event);
    }

    /// Nearly every event is such a delta, and building an object for each would cost a sixth of the throughput.
    fn write_word(&mut self, number: u64, item_id: &str, delta: &Delta) {
        let (name, index, part) = (
            TextKind::Answer.delta_event(),
            delta.output_index,
            delta.part_index,
        );
        let text = serde_json::to_string(&delta.text).unwrap_or_default();
        self.after = Some(number);
        self.text.reserve(WORD_EVENT_SIZE + text.len());
        let _ = write!(
            self.text,
            "event: {name}\nid: {number}\ndata: {{\"type\":\"{name}\",\"sequence_number\":{number},\"item_id\":\"{item_id}\",\
             \"output_index\":{index},\"content_index\":{part},\"delta\":{text},\"logprobs\":[]}}\n\n"
        );
    }

    fn write_other(&mut self, number: u64, event: &journal::Event) {
        let name = event.event_type.as_str();
        let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_');
        // A gateway's own events break some SDKs, and a gap in the numbers breaks none.
        if !name.starts_with("response.") || !name.chars().all(is_plain) {
            return;
        }
        let mut members = members_of(Some(&event.json));
        let index = members
            .get("output_index")
            .and_then(|it| it.get().parse().ok());
        let item_type = index.and_then(|it| self.transcript.stream().item_type(it));
        if let Some((index, item_type)) = index.zip(item_type) {
            let id = self.response.item_id(index);
            let item = members
                .get("item")
                .and_then(|it| Item::parse(it.get()).ok());
            match item {
                Some(item) => {
                    members.remove("item_id");
                    members.set("item", item::view(id, &item, "in_progress"));
                }
                None => members.set("item_id", id.named_for(item_type)),
            }
            let kind = match item_type {
                "message" => TextKind::Answer,
                _ if name.contains("summary") => TextKind::Summary,
                _ => TextKind::Reasoning,
            };
            members.edit_object("part", |part| item::complete_part(part, Some(kind)));
        }
        members.edit_object("annotation", item::complete_annotation);
        if name == "response.output_text.done" {
            members.set_if_absent("logprobs", [(); 0]);
        }
        self.write(number, name, members);
    }

    fn write_ending(&mut self, mut number: u64, settled: &journal::Settled) -> Result<(), Damaged> {
        let run = settled.record()?;
        // The last event alone raises nothing in most clients.
        if let Some(error) = ending::error(&run) {
            let is_free_to_repeat = error.retry_after.is_some();
            let client = if is_free_to_repeat {
                Client::Safe
            } else {
                self.client
            };
            self.write_error(number, &client.as_event(error));
            number += 1;
        }
        let name = match ending::status(&run) {
            "completed" => "response.completed",
            "incomplete" => "response.incomplete",
            _ => "response.failed",
        };
        let response = self.response.ended(&run, &self.transcript);
        self.write(number, name, Object::default().with("response", response));
        Ok(())
    }

    /// Some clients read the members of the event, and some those of its `error`.
    fn write_error(&mut self, number: u64, HttpError { object, .. }: &HttpError) {
        let event = (Object::default().with("code", &object.code))
            .with("message", &object.message)
            .with("param", &object.param);
        self.write(number, "error", event.with("error", object));
    }

    fn write(&mut self, number: u64, name: &str, members: Object) {
        if self.after >= Some(number) {
            return;
        }
        self.after = Some(number);
        let mut event = Object::default()
            .with("type", name)
            .with("sequence_number", number);
        event.set_missing(members);
        // Where an upstream's JSON has line breaks, they are only white space.
        let data = event.to_json().replace(['\r', '\n'], " ");
        let _ = write!(self.text, "event: {name}\nid: {number}\ndata: {data}\n\n");
    }
}

fn members_of(payload: Option<&Payload>) -> Object<'_> {
    (payload.and_then(|it| Object::parse(&it.inline).ok())).unwrap_or_default()
}
