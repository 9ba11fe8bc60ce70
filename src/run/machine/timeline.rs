//! Keeping the run's timeline.

use super::Machine;
use crate::{
    responses::Usage,
    run::{
        failure::Failure,
        input::Note,
        session::Repair,
        timeline::{Create, Event, Kind},
    },
    time::Timestamp,
};

impl Machine {
    /// Takes what only the run's owner sees.
    pub(super) fn note(&mut self, note: Note, now: Timestamp) {
        if self.record.is_settled() {
            return;
        }
        match note {
            // These two go with the record's next change, since a commit of their own would hold up the answer.
            Note::Accepted { request_id } => {
                (self.record.timeline).edit_create(|it| it.request_id = request_id);
            }
            Note::TakenOver => {
                let takeover = Event::moment(Kind::Takeover, "", now);
                self.record.timeline.add(takeover);
            }
            Note::Refused { cause, request_id } => {
                let create = Create {
                    request_id,
                    ..self.create()
                };
                let timeline = &mut self.edit().timeline;
                let start = timeline.withdraw_generation().unwrap_or(now);
                timeline.add(Event {
                    start,
                    create: Some(create.into()),
                    ..Event::moment(Kind::Refusal, &cause, now)
                });
            }
            Note::Broke(cause) => {
                (self.edit().timeline).add(Event::period(Kind::Break, &cause, now))
            }
            Note::Recovered { how, stall } => {
                let timeline = &mut self.edit().timeline;
                if let Some(stall) = stall {
                    timeline.add(Event::period(
                        Kind::Break,
                        "the stream fell silent",
                        now - stall,
                    ));
                }
                timeline.close(Kind::Break, "", now);
                timeline.add(Event::moment(Kind::Recovery, how, now));
            }
        }
    }

    /// A create is about to be sent, whose history gets these `repairs`.
    pub(super) fn note_generation(&mut self, repairs: &[Repair], now: Timestamp) {
        let record = &self.record;
        let purpose = if record.continuations.count() > 0 {
            "continues the stored text".to_owned()
        } else if record.paid_attempts() > 0 {
            format!("attempt {}", record.paid_attempts() + 1)
        } else if record.rounds.count > 0 {
            "goes on from the tools' results".to_owned()
        } else {
            record.fallback().map_or("", |_| "a fallback").to_owned()
        };
        let new = Vec::from_iter(repairs.iter().filter(|it| !record.repairs.contains(it)));
        let create = Some(self.create().into());
        let timeline = &mut self.edit().timeline;
        for repair in new {
            timeline.add(Event::moment(Kind::HistoryEdit, &repair.to_string(), now));
        }
        timeline.add(Event {
            create,
            ..Event::period(Kind::Generation, &purpose, now)
        });
    }

    /// The generation is over, as `outcome` says.
    pub(super) fn note_end(&mut self, outcome: &str, now: Timestamp) {
        let timeline = &mut self.edit().timeline;
        timeline.close(Kind::Break, "", now);
        timeline.close(Kind::Generation, outcome, now);
    }

    /// The reason alone, since a failure's message can quote the request.
    pub(super) fn note_loss(&mut self, failure: &Failure, now: Timestamp) {
        if !failure.upstream_request_id.is_empty() {
            (self.record.timeline)
                .edit_create(|it| it.request_id.clone_from(&failure.upstream_request_id));
        }
        self.note_end(&format!("lost: {}", <&str>::from(failure.reason)), now);
    }

    pub(super) fn note_first_token(&mut self, now: Timestamp) {
        if !self.record.timeline.has(Kind::FirstToken) {
            (self.edit().timeline).add(Event::moment(Kind::FirstToken, "", now));
        }
    }

    /// The open calls are about to be sent, some perhaps for the second time.
    pub(super) fn note_calls(&mut self, now: Timestamp) {
        let calls = self.open_tool_calls();
        let timeline = &mut self.edit().timeline;
        timeline.close(Kind::ToolCall, "interrupted", now);
        for (index, call) in calls {
            let name = format!("{}: {}", call.server, call.tool);
            timeline.add(Event {
                index: Some(index),
                ..Event::period(Kind::ToolCall, &name, now)
            });
        }
    }

    pub(super) fn note_result(&mut self, index: u32, outcome: &str, now: Timestamp) {
        let mut calls = self.edit().timeline.open(Kind::ToolCall);
        if let Some(call) = calls.find(|it| it.index == Some(index)) {
            call.close(outcome, now);
        }
    }

    /// Readers have had the run's last update, so this `usage` is kept apart from the rest.
    pub(super) fn note_late_usage(&mut self, usage: Option<Usage>, now: Timestamp) {
        if usage.is_some() {
            let create = Create {
                usage,
                response_id: self.record.response_ids.last().cloned().unwrap_or_default(),
                ..self.create()
            };
            let record = self.edit();
            record.late_usage = usage;
            record.timeline.add(Event {
                create: Some(create.into()),
                ..Event::moment(Kind::LateUsage, "", now)
            });
        }
    }

    fn create(&self) -> Create {
        Create {
            upstream: self.record.upstream.clone(),
            model: self.record.model.clone(),
            ..Create::default()
        }
    }
}
