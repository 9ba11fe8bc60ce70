//! A run as a Response object.

use serde_json::json;

use super::{ending, item};
use crate::{
    engine::{Engine, Result},
    responses::{Object, Usage},
    run::{
        Record, RunId,
        journal::Transcript,
        session::{ItemId, Place},
    },
};

/// What SDKs and the Open Responses schema need of a Response, where nothing else is known.
const DEFAULTS: &str = r#"{"completed_at":null,"error":null,"incomplete_details":null,
    "usage":null,"model":"","instructions":null,"previous_response_id":null,"background":true,"store":true,
    "tools":[],"tool_choice":"auto","parallel_tool_calls":true,"max_tool_calls":null,"max_output_tokens":null,
    "text":{},"reasoning":{},"truncation":"disabled","temperature":1.0,"top_p":1.0,"top_logprobs":0,
    "presence_penalty":0.0,"frequency_penalty":0.0,"service_tier":"default","safety_identifier":null,
    "prompt_cache_key":null}"#;
/// What is passed on of the upstream's final Response. Its other members may repeat an agent's settings.
const PASSED_ON: [&str; 5] = [
    "content_filters",
    "moderation",
    "service_tier",
    "timings",
    "tool_usage",
];

/// What a run's Response has at any time. It rests on nothing that changes, so a replay is exact.
pub struct ResponseView {
    run: RunId,
    members: Object<'static>,
}

impl ResponseView {
    pub async fn of(engine: &Engine, run: &Record) -> Result<Self> {
        let echo = engine.echo(run).await?;
        let mut members = (Object::default().with("id", run.id.response_id()))
            .with("object", "response")
            .with("created_at", run.created.seconds());
        members.set_missing(Object::parse(&echo).unwrap_or_default());
        members.set_missing(Object::parse(DEFAULTS).unwrap_or_default());
        members.set_if_absent("metadata", &run.labels);
        members.edit_object("text", |text| {
            text.set_if_absent("format", json!({"type": "text"}));
            text.edit_object("format", |format| {
                if format.text("type") == "json_schema" {
                    format.set_if_absent("description", ());
                    format.set_if_absent("strict", false);
                }
            });
        });
        members.edit_object("reasoning", |reasoning| {
            reasoning.set_if_absent("effort", ());
            reasoning.set_if_absent("summary", ());
        });
        members.set_if_absent("model", "");
        Ok(Self {
            run: run.id,
            members: members.into_owned(),
        })
    }

    pub fn is_background(&self) -> bool {
        self.members
            .get("background")
            .is_some_and(|it| it.get() == "true")
    }

    /// The Response of a run that is live, with the items of `transcript`.
    pub fn live(&self, status: &str, transcript: &Transcript) -> Object<'static> {
        let items: Vec<_> = transcript.items().collect();
        let output = items
            .iter()
            .map(|(index, it)| item::view(self.item_id(*index), it, "completed"));
        (self.members.clone().with("status", status)).with("output", Vec::from_iter(output))
    }

    /// The Response of a run as it was when it `settled`.
    pub fn ended(&self, settled: &Record, transcript: &Transcript) -> Object<'static> {
        let status = ending::status(settled);
        let mut response = self.live(status, transcript);
        let upstreams = transcript
            .settled
            .as_ref()
            .and_then(|it| it.response.as_ref());
        let upstreams = Object::parse(upstreams.map_or("{}", |it| &it.inline)).unwrap_or_default();
        for name in PASSED_ON {
            if let Some(value) = upstreams.non_null(name) {
                response.set(name, value);
            }
        }
        let model = upstreams.text("model");
        let names = [&*settled.agent, &model, &settled.model];
        if let Some(name) = names.into_iter().find(|name| !name.is_empty()) {
            response.set("model", name);
        }
        let completion = settled.settlement().filter(|_| status == "completed");
        let incomplete = ending::incomplete_reason(settled).map(|it| json!({ "reason": it }));
        let own =
            json!({"upstream": settled.upstream, "continuations": settled.continuation_count()});
        response
            .with("continuo", own)
            .with("completed_at", completion.map(|it| it.time.seconds()))
            .with("error", ending::error(settled).map(|it| it.object))
            .with("incomplete_details", incomplete)
            .with("usage", settled.usage.map(|it| usage(it, &upstreams)))
    }

    pub fn item_id(&self, output_index: u32) -> ItemId {
        ItemId {
            run: self.run,
            place: Place::Output(output_index),
        }
    }
}

/// A run as it stands. As at OpenAI, a live one shows no output, since frameworks act on each poll's.
pub async fn current(engine: &Engine, run: &Record) -> Result<Object<'static>> {
    let view = ResponseView::of(engine, run).await?;
    if !run.is_settled() {
        return Ok(view.live(ending::status(run), &Transcript::default()));
    }
    let _reservation = engine.reserve_read(run.output_size).await;
    let transcript = engine.transcript(run).await?;
    let settled = transcript
        .settled
        .as_ref()
        .map(|it| it.record())
        .transpose()?;
    Ok(view.ended(settled.as_ref().unwrap_or(run), &transcript))
}

/// The run's sums, beside whatever else the upstream has counted.
fn usage(sums: Usage, upstreams: &Object) -> Object<'static> {
    let theirs = Object::parse(upstreams.get("usage").map_or("{}", |it| it.get()));
    let mut usage = (theirs.unwrap_or_default())
        .with("input_tokens", sums.input_tokens)
        .with("output_tokens", sums.output_tokens)
        .with(
            "total_tokens",
            sums.input_tokens.saturating_add(sums.output_tokens),
        );
    for (details, name, sum) in [
        (
            "input_tokens_details",
            "cached_tokens",
            sums.cached_input_tokens,
        ),
        (
            "output_tokens_details",
            "reasoning_tokens",
            sums.reasoning_tokens,
        ),
    ] {
        usage.set_if_absent(details, json!({}));
        usage.edit_object(details, |details| details.set(name, sum));
    }
    usage.into_owned()
}
