//! What a run was asked, and what has happened to it.

use super::{
    Engine,
    callers::Caller,
    error::{Error, Result},
    payload::{Payload, Room},
};
use crate::{
    budget::without_blocking,
    limits,
    responses::{Object, Options, shown_in_full},
    run::{
        Notice, Record, Request, SettingsBlobId,
        timeline::{Event, Kind},
    },
    store::{Action, Blob, Effect, Tries},
};

/// It has room to name every item that an input can have, and leaves the rest of a message enough.
const INPUT_BYTES: usize = limits::MESSAGE_SIZE - (512 << 10);

/// How a run was asked.
pub struct Description {
    /// Its own items, without the history.
    pub input: Vec<Payload>,
    /// Responses request fields, as far as the caller may see them.
    pub settings: Payload,
}

impl Engine {
    /// How `run` was asked, which `caller` has found in order to read it.
    pub async fn describe(&self, caller: &Caller, run: &Record) -> Result<Description> {
        self.with_request(run, |request| {
            let settings = settings_for(caller, &request)?;
            let items = request.input.iter().map(|json| json.get().to_owned());
            Ok(Description {
                input: Room::of(INPUT_BYTES).input(run.id, items),
                settings: Payload::new(settings, true, SettingsBlobId(run.id)),
            })
        })
        .await
    }

    /// The JSON of a description's settings.
    pub(super) async fn shown_settings(&self, caller: &Caller, run: &Record) -> Result<String> {
        (self.with_request(run, |request| settings_for(caller, &request))).await
    }

    async fn with_request<T>(
        &self,
        run: &Record,
        read: impl FnOnce(Request) -> Result<T>,
    ) -> Result<T> {
        let _reservation = self.reserve_read(run.request_size).await;
        let json = self.shared.blob_of(run.id, Blob::Request(run.id)).await?;
        without_blocking(json.len(), || read(Request::decode(&json)?))
    }

    /// The run's own events, between its storing and its settling, and then those that followed.
    pub async fn timeline(&self, run: &Record) -> Result<Vec<Event>> {
        let mut own = run.timeline.clone();
        // Its first wait is stored only with its next change.
        own.wait(&run.wait_reason, run.created);
        let (late, during) =
            (own.events.into_iter()).partition::<Vec<_>, _>(|it| it.kind == Kind::LateUsage);
        let mut events = vec![Event::moment(Kind::Stored, "", run.created)];
        events.extend(during);
        if let Some(settlement) = run.settlement() {
            events.push(Event {
                outcome: run.failure().map_or("", |it| it.reason.into()).to_owned(),
                ..Event::moment(Kind::Settled, run.run_state().into(), settlement.time)
            });
            events.extend(late);
            for webhook in self.config.webhooks.keys() {
                let id = Action::delivery_id(webhook, &Notice::id_of(run));
                events.extend(self.store().effect(id).await?.and_then(delivery));
            }
        }
        Ok(events)
    }
}

/// An agent's settings are for operators. Anyone else sees what the request itself has set.
fn settings_for(caller: &Caller, Request { echo, settings, .. }: &Request) -> Result<String> {
    let mut shown = Object::parse(echo.map_or("{}", |it| it.get())).unwrap_or_default();
    if caller.is_operator() || settings.agent.is_empty() {
        let options =
            Options::parse(&settings.options_json).map_err(|_| Error::StoreDamaged("request"))?;
        let mut all = shown_in_full(&options);
        for (name, text) in [
            ("model", &settings.model),
            ("instructions", &settings.instructions),
        ] {
            if !text.is_empty() {
                all.set(name, text);
            }
        }
        all.set_missing(shown);
        shown = all;
    }
    shown.retain(|_, value| value.get() != "null");
    Ok(shown.to_json())
}

fn delivery(effect: Effect) -> Option<Event> {
    let (webhook, Tries { count, last, error }, is_over) = match effect.action {
        Action::Notify { webhook, tries, .. } => (webhook, tries, false),
        Action::ForgetDelivery { webhook, tries, .. } => (webhook, tries, true),
        _ => return None,
    };
    let outcome = match (error, is_over) {
        (None, false) => String::new(),
        (None, true) => "delivered".to_owned(),
        (Some(cause), false) => format!("trying again: {cause}"),
        (Some(cause), true) => format!("given up: {cause}"),
    };
    Some(Event {
        end: last.filter(|_| is_over),
        count: count.max(1),
        outcome,
        ..Event::period(Kind::Webhook, &webhook, effect.since)
    })
}
