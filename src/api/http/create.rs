//! Checking a create, and taking its fingerprint.

use std::time::Duration;

use axum::http::HeaderMap;
use serde::Deserialize;

use super::{body::Body, extract::parse_header};
use crate::{
    api::checks,
    config::Config,
    engine::{Continues, Error, Result, Start},
    limits,
    responses::Options,
    run::session::Given,
};

/// A well-formed create.
pub struct Create {
    pub start: Start,
    /// Whether its sender says that it has sent it before.
    pub is_repeat: bool,
    pub is_streamed: bool,
}

/// What a create's headers say.
struct Headers {
    request_id: String,
    repeats: u32,
    max_attempts: u32,
    timeout: Option<Duration>,
}

impl Create {
    /// Fields that the service has no use for become options, and so go upstream.
    pub fn parse(config: &Config, tenant: String, headers: &HeaderMap, json: &str) -> Result<Self> {
        let (headers, mut body) = (Headers::parse(headers)?, Body::parse(json)?);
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
        let (input, continues, labels) = (
            take_input(&mut body)?,
            take_history(&mut body)?,
            body.labels()?.unwrap_or_default(),
        );
        let has_other_input =
            !matches!(continues, Continues::Nothing) || body.fields.get("prompt").is_some();
        if input.is_empty() && !has_other_input {
            return Err(Error::invalid("input", "is empty"));
        }
        let mut flag = |name| body.take::<bool>(name, "true or false");
        let (stream, background, store) = (flag("stream")?, flag("background")?, flag("store")?);

        let Body {
            mut fields,
            mut digest,
        } = body;
        // It is about padding, which the service's streams never have.
        fields.remove("stream_options");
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
        digest.number(headers.max_attempts.into());
        digest.number(headers.timeout.unwrap_or_default().as_nanos());

        let start = Start {
            input,
            agent,
            model,
            instructions,
            options: Options::parse(&options).map_err(|error| Error::invalid("body", error))?,
            continues,
            request_id: headers.request_id,
            fingerprint: digest.finish(),
            max_attempts: headers.max_attempts,
            timeout: headers.timeout,
            labels,
            is_foreground: background != Some(true),
            is_transient: store == Some(false),
            ..Start::new(tenant)
        };
        checks::tools(&start.options)?;
        Ok(Self {
            start,
            is_repeat: headers.repeats > 0,
            is_streamed: stream == Some(true),
        })
    }
}

impl Headers {
    fn parse(headers: &HeaderMap) -> Result<Self> {
        const KEY: &str = "Idempotency-Key";
        const ATTEMPTS: &str = "Continuo-Max-Attempts";
        const TIMEOUT: &str = "Continuo-Timeout";

        let timeout =
            parse_header::<humantime::Duration>(headers, TIMEOUT, "a time such as 90s or 2h")?;
        let timeout = timeout.map(Into::into);
        let request_id: String = parse_header(headers, KEY, "text")?.unwrap_or_default();
        let repeats = parse_header(headers, "x-stainless-retry-count", "a number")?.unwrap_or(0);
        let attempts = parse_header(headers, ATTEMPTS, "a number")?.unwrap_or(1);
        let max_attempts = checks::attempts(ATTEMPTS, attempts)?;
        checks::name(KEY, &request_id, limits::NAME_SIZE)?;
        checks::timeout(TIMEOUT, timeout)?;
        Ok(Self {
            request_id,
            repeats,
            max_attempts,
            timeout,
        })
    }
}

fn take_input(body: &mut Body) -> Result<Vec<Given>> {
    if (body.fields.get("input")).is_some_and(|it| it.get().starts_with('[')) {
        let items = body.take_items("input")?.into_iter();
        return Ok(items.map(|item| Given::Item(item.into())).collect());
    }
    let text = body.take("input", "text, or a list of items")?;
    Ok(Vec::from_iter(text.map(Given::Text)))
}

fn take_history(body: &mut Body) -> Result<Continues> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Conversation {
        Id(String),
        Object { id: String },
    }

    let previous = body.take::<String>("previous_response_id", "text")?;
    let conversation = body.take("conversation", "an id, or an object with an `id`")?;
    match (previous, conversation) {
        (None, None) => Ok(Continues::Nothing),
        (Some(id), None) => {
            checks::name("previous_response_id", &id, limits::NAME_SIZE)?;
            (id.parse().map(Continues::Run)).map_err(|_| Error::PreviousRunNotFound(id))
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
