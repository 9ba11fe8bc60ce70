//! A timeline as bars on one axis.

use maud::{Markup, html};

use super::{format, plot::percent};
use crate::{
    run::timeline::{Event, Kind},
    time::Timestamp,
};

/// `events` begins with the run's storing, and lacks `omitted` others.
pub fn draw(events: &[Event], omitted: u32, now: Timestamp) -> Markup {
    let origin = events.first().map_or(now, |it| it.start);
    let is_live = events.iter().all(|it| it.kind != Kind::Settled);
    let ends = events.iter().map(|it| it.end.unwrap_or(now));
    let length = (ends.chain(is_live.then_some(now)).max())
        .unwrap_or(now)
        .since(origin);
    let place = |time: Timestamp| {
        percent(100.0 * time.since(origin).as_secs_f64() / length.as_secs_f64().max(0.001))
    };
    html! {
        ol.waterfall {
            @for event in events {
                @let (name, tone) = look(event);
                @let end = event.end.unwrap_or(now);
                li {
                    .what {
                        strong { (name) }
                        @if event.count > 1 { " ×" (format::number(event.count.into())) }
                        small { (details(event).join(" · ")) }
                    }
                    // A line has round ends, and so shows as a dot where it has no length.
                    svg aria-hidden="true" {
                        line.(tone).open[event.end.is_none()] x1=(place(event.start)) x2=(place(end)) y1="50%" y2="50%" {}
                    }
                    span.number title=(format::utc(event.start)) {
                        @if event.end == Some(event.start) {
                            span.muted { "at " (format::duration(event.start.since(origin))) }
                        } @else {
                            (format::duration(end.since(event.start)))
                        }
                    }
                }
            }
        }
        @if omitted > 0 { p.muted { (format::number(omitted.into())) " events in the middle were left out." } }
    }
}

/// Its name, and the class that colours it.
fn look(event: &Event) -> (&'static str, &'static str) {
    match event.kind {
        Kind::Stored => ("Stored", "plain"),
        Kind::Wait => ("Waiting", "warn"),
        Kind::Generation => ("Generation", "busy"),
        Kind::Refusal => ("Refused", "bad"),
        Kind::FirstToken => ("First token", "good"),
        Kind::Break => ("Stream broke", "bad"),
        Kind::Recovery => ("Recovered", "good"),
        Kind::HistoryEdit => ("History edited", "warn"),
        Kind::ToolCall => ("Tool call", "tool"),
        Kind::Takeover => ("Taken over", "warn"),
        Kind::Settled if event.outcome.is_empty() => ("Settled", "plain"),
        Kind::Settled => ("Settled", "bad"),
        Kind::LateUsage => ("Late usage", "busy"),
        Kind::Webhook => ("Webhook", "tool"),
    }
}

fn details(event: &Event) -> Vec<String> {
    let mut details = vec![event.detail.clone()];
    if event.kind == Kind::Takeover {
        details.push("by a restarted service, or by another replica".to_owned());
    }
    if let Some(create) = &event.create {
        details.push(format!("on {}", create.upstream));
        details.extend(
            (!create.request_id.is_empty()).then(|| format!("request {}", create.request_id)),
        );
        details.extend(create.usage.map(|it| {
            format!(
                "{} tokens in, {} out",
                format::number(it.input_tokens),
                format::number(it.output_tokens)
            )
        }));
    }
    details.push(event.outcome.clone());
    details.retain(|it| !it.is_empty());
    details
}
