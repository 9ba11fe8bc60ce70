//! Checking the body of a create, and of the requests that have items or metadata as it does.

use std::collections::BTreeMap;

use axum::http::HeaderMap;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::extract::parse_header;
use crate::{
    api::{checks, digest::Digest},
    config::Config,
    engine::{Attempt, Continues, Error, Result, Start},
    limits,
    responses::{Item, Object, Options},
    run::session::Given,
};

/// A JSON object whose fields are taken out one by one.
pub struct Body<'a> {
    fields: Object<'a>,
    digest: Digest,
}

impl<'a> Body<'a> {
    pub fn parse(json: &'a str) -> Result<Self> {
        let mut digest = Digest::default();
        digest
            .json(json)
            .map_err(|problem| Error::invalid("body", problem))?;
        let fields =
            Object::parse(json).map_err(|_| Error::invalid("body", "has to be a JSON object"))?;
        Ok(Self { fields, digest })
    }

    /// A field, which has to be `what` unless it is null or absent.
    fn take<T: for<'de> Deserialize<'de>>(&mut self, name: &str, what: &str) -> Result<Option<T>> {
        let value = self.fields.remove(name);
        let value = serde_json::from_str(value.as_deref().map_or("null", RawValue::get));
        value.map_err(|_| Error::invalid(name, format!("has to be {what}")))
    }

    /// The list of items in a field.
    pub fn take_items(&mut self, name: &str) -> Result<Vec<Item>> {
        let list = self.fields.remove(name);
        let list = serde_json::from_str(list.as_deref().map_or("null", RawValue::get));
        let list: Option<Vec<&RawValue>> =
            list.map_err(|_| Error::invalid(name, "has to be a list of items"))?;
        let list = list.unwrap_or_default();
        checks::at_most(name, list.len(), limits::INPUT_ITEMS, "items")?;
        let item = |(position, json): (usize, &RawValue)| {
            let problem = "has to be a JSON object without repeated keys";
            let item = Item::parse(json.get())
                .map_err(|_| Error::invalid(format!("{name}[{position}]"), problem))?;
            let is_untyped_message = item.kind.is_empty() && !item.role.is_empty();
            Ok(match is_untyped_message {
                true => item.edited(|it| it.set("type", "message")),
                false => item,
            })
        };
        list.into_iter().enumerate().map(item).collect()
    }

    /// The labels that `metadata` stands for. The field stays.
    pub fn labels(&self) -> Result<BTreeMap<String, String>> {
        let metadata =
            serde_json::from_str(self.fields.get("metadata").map_or("null", RawValue::get));
        let labels: Option<_> =
            metadata.map_err(|_| Error::invalid("metadata", "has to be an object of strings"))?;
        let labels = labels.unwrap_or_default();
        checks::labels("metadata", &labels).map(|()| labels)
    }

    fn take_input(&mut self) -> Result<Vec<Given>> {
        if self
            .fields
            .get("input")
            .is_some_and(|it| it.get().starts_with('"'))
        {
            return Ok(Vec::from_iter(self.take("input", "text")?.map(Given::Text)));
        }
        let items = self.take_items("input")?.into_iter();
        Ok(items.map(|item| Given::Item(item.into())).collect())
    }

    fn take_history(&mut self) -> Result<Continues> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Conversation {
            Id(String),
            Object { id: String },
        }

        let previous = self.take::<String>("previous_response_id", "text")?;
        match (
            previous,
            self.take("conversation", "an id, or an object with an `id`")?,
        ) {
            (None, None) => Ok(Continues::Nothing),
            (Some(id), None) => {
                checks::name("previous_response_id", &id, limits::NAME_SIZE)?;
                id.parse()
                    .map(Continues::Run)
                    .map_err(|_| Error::PreviousRunNotFound(id))
            }
            (None, Some(Conversation::Id(id) | Conversation::Object { id })) => {
                checks::name("conversation", &id, limits::NAME_SIZE)?;
                Ok(Continues::Conversation(id))
            }
            (Some(_), Some(_)) => Err(Error::invalid(
                "conversation",
                "cannot be combined with `previous_response_id`",
            )),
        }
    }
}

/// The run that a create asks for. Fields that the service has no use for go upstream.
pub fn start(
    config: &Config,
    tenant: String,
    headers: &HeaderMap,
    json: &str,
) -> Result<(Start, Attempt)> {
    let request_id: String = parse_header(headers, "Idempotency-Key", "text")?.unwrap_or_default();
    let repeats: u32 = parse_header(headers, "x-stainless-retry-count", "a number")?.unwrap_or(0);
    let max_attempts: u32 = parse_header(headers, "Continuo-Max-Attempts", "a number")?
        .unwrap_or(1)
        .max(1);
    let timeout = parse_header::<humantime::Duration>(
        headers,
        "Continuo-Timeout",
        "a time such as 90s or 2h",
    )?;
    let timeout = timeout.map(Into::into);
    checks::name("Idempotency-Key", &request_id, limits::NAME_SIZE)?;
    checks::at_most(
        "Continuo-Max-Attempts",
        max_attempts as usize,
        limits::ATTEMPTS as usize,
        "attempts",
    )?;
    checks::timeout("Continuo-Timeout", timeout)?;

    let mut body = Body::parse(json)?;
    let name: String = body.take("model", "text")?.unwrap_or_default();
    checks::name("model", &name, limits::NAME_SIZE)?;
    let (agent, model) = match config.agents.contains_key(&name) {
        true => (name, String::new()),
        false => (String::new(), name),
    };
    let instructions: String = body.take("instructions", "text")?.unwrap_or_default();
    checks::at_most(
        "instructions",
        instructions.len(),
        limits::SETTING_SIZE,
        "bytes",
    )?;
    let (input, continues, labels) = (body.take_input()?, body.take_history()?, body.labels()?);
    if input.is_empty()
        && matches!(continues, Continues::Nothing)
        && body.fields.get("prompt").is_none()
    {
        return Err(Error::invalid("input", "is empty"));
    }
    let mut flag = |name| body.take::<bool>(name, "true or false");
    let (stream, background, store) = (flag("stream")?, flag("background")?, flag("store")?);

    let Body {
        mut fields,
        mut digest,
    } = body;
    // SDKs write null for what is unset, which must not remove an agent's setting.
    fields.retain(|name, value| name != "stream_options" && value.get() != "null");
    if store == Some(false) {
        fields.set("store", false);
    }
    let options = fields.to_json();
    checks::at_most(
        "body",
        options.len(),
        limits::SETTING_SIZE,
        "bytes beside its input",
    )?;
    // Fingerprints are stored, so what goes into one can never change.
    digest.number(max_attempts.into());
    digest.number(timeout.unwrap_or_default().as_nanos());

    let start = Start {
        tenant,
        input,
        agent,
        model,
        instructions,
        options: Options::parse(&options).map_err(|error| Error::invalid("body", error))?,
        continues,
        request_id,
        fingerprint: digest.finish(),
        max_attempts,
        timeout,
        labels,
        is_foreground: background != Some(true),
        is_transient: store == Some(false),
    };
    let attempt = Attempt {
        is_repeat: repeats > 0,
        is_streamed: stream == Some(true),
    };
    Ok((start, attempt))
}
