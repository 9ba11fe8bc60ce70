//! A run's description and its timeline as the contract's messages.

use super::view::time;
use crate::{
    engine::Description,
    pb,
    run::{
        Record,
        timeline::{Event, Kind},
    },
};

pub fn response(
    run: Record,
    description: Description,
    timeline: Vec<Event>,
) -> pb::DescribeRunResponse {
    pb::DescribeRunResponse {
        omitted_event_count: run.timeline.omitted,
        run: Some(run.into()),
        input: description.input.into_iter().map(Into::into).collect(),
        settings: Some(description.settings.into()),
        timeline: timeline.into_iter().map(Into::into).collect(),
    }
}

impl From<Event> for pb::TimelineEvent {
    fn from(event: Event) -> Self {
        let create = event.create.unwrap_or_default();
        Self {
            kind: pb::TimelineEventKind::from(event.kind).into(),
            start_time: time(event.start),
            end_time: event.end.and_then(time),
            count: event.count,
            detail: event.detail,
            outcome: event.outcome,
            upstream: create.upstream,
            model: create.model,
            upstream_request_id: create.request_id,
            upstream_response_id: create.response_id,
            usage: create.usage.map(Into::into),
        }
    }
}

impl From<Kind> for pb::TimelineEventKind {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Stored => Self::Stored,
            Kind::Wait => Self::Wait,
            Kind::Generation => Self::Generation,
            Kind::Refusal => Self::Refusal,
            Kind::FirstToken => Self::FirstToken,
            Kind::Break => Self::Break,
            Kind::Recovery => Self::Recovery,
            Kind::HistoryEdit => Self::HistoryEdit,
            Kind::ToolCall => Self::ToolCall,
            Kind::Takeover => Self::Takeover,
            Kind::Settled => Self::Settled,
            Kind::LateUsage => Self::LateUsage,
            Kind::Webhook => Self::Webhook,
        }
    }
}
