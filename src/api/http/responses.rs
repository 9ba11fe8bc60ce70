//! The routes under `/responses`.

use std::time::Duration;

use axum::{
    Json,
    extract::State,
    http::{HeaderMap, HeaderValue, StatusCode},
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};

use super::{
    client::Client,
    create::Create,
    ending,
    error::{HttpError, Result},
    events::Events,
    extract::{JsonText, Parameters, Run, parse_header},
    item, sending,
    state::Api,
    view::{self, ResponseView},
};
use crate::{
    budget::without_blocking,
    engine::{Caller, Engine, Error, Purpose},
    responses::Object,
    run::{Keep, Record, RunState},
};

/// How long a foreground stream holds its headers, so that an upstream's refusal can be its status.
const REFUSAL_WAIT: Duration = Duration::from_secs(1);

/// What a create is answered with.
enum Answer {
    Events(ResponseView),
    Object(Object<'static>),
    Failure(HttpError),
}

pub async fn create(
    State(api): State<Api>,
    caller: Caller,
    headers: HeaderMap,
    JsonText(body, upload): JsonText,
) -> Result<Response> {
    let client = Client::of(&headers);
    let (config, tenant) = (api.engine.config(), caller.own_tenant()?.to_owned());
    let Create {
        start,
        is_repeat,
        is_streamed,
    } = without_blocking(body.len(), || {
        Create::parse(config, tenant, &headers, &body)
    })?;
    drop(body);
    let is_foreground = start.is_foreground;
    let (run, creator) = api.engine.start_attached(&caller, start, is_repeat).await?;
    drop(upload);
    let id = HeaderValue::try_from(run.id.response_id()).ok();

    let answering = answer(&api.engine, &run, is_foreground, is_streamed);
    let mut response = match caller.attend(answering).await {
        Ok(Answer::Events(view)) => {
            let events = Events::new(view, None, client);
            sending::events(api, caller, run, events, Some(creator))
        }
        Ok(Answer::Object(object)) => sending::deliver(Json(object).into_response(), creator).await,
        Ok(Answer::Failure(error)) => {
            let is_free_to_repeat = error.retry_after.is_some();
            let error = if is_free_to_repeat {
                error
            } else {
                client.as_answer(error)
            };
            sending::deliver(error.into_response(), creator).await
        }
        Err(error) => {
            creator.dismiss();
            client.as_answer(error.into()).into_response()
        }
    };
    if let Some(id) = id {
        response.headers_mut().insert("x-request-id", id);
    }
    Ok(response)
}

async fn answer(
    engine: &Engine,
    run: &Record,
    is_foreground: bool,
    is_streamed: bool,
) -> Result<Answer, Error> {
    let settled = match (is_foreground, is_streamed) {
        (true, true) => engine.settled_at_once(run.id, REFUSAL_WAIT).await?,
        (true, false) => Some(engine.outcome(run.id).await?),
        (false, _) => None,
    };
    Ok(match settled.as_ref().and_then(ending::error) {
        Some(error) => Answer::Failure(error),
        None if is_streamed => Answer::Events(ResponseView::of(engine, run).await?),
        None => Answer::Object(view::current(engine, settled.as_ref().unwrap_or(run)).await?),
    })
}

pub async fn retrieve(
    State(api): State<Api>,
    Run(run, caller): Run,
    query: Parameters,
    headers: HeaderMap,
) -> Result<Response> {
    if query.get("stream", "true or false")? != Some(true) {
        return Ok(Json(view::current(&api.engine, &run).await?).into_response());
    }
    // A browser that reconnects sends the query that it began with, beside the header.
    let in_query = query.get::<i64>("starting_after", "a sequence number")?;
    let in_header = parse_header(&headers, "Last-Event-ID", "a sequence number")?;
    let after = in_query
        .max(in_header)
        .and_then(|it| u64::try_from(it).ok());
    // `response.failed` has the number after the journal's last.
    let reached = after.unwrap_or(0).saturating_sub(1);
    if !run.is_released && !api.engine.has_reached(run.id, reached).await? {
        return Err(Error::invalid("starting_after", "is past the response's last event").into());
    }
    let view = ResponseView::of(&api.engine, &run).await?;
    let events = Events::new(view, after, Client::of(&headers));
    Ok(sending::events(api, caller, run, events, None))
}

pub async fn cancel(
    State(api): State<Api>,
    Run(run, caller): Run,
) -> Result<Json<Object<'static>>> {
    let run = caller.attend(api.engine.cancel(run, Keep::Answer)).await?;
    if run.run_state() != RunState::Cancelled {
        let message = format!("cannot cancel a response that is {}", ending::status(&run));
        return Err(HttpError::new(
            StatusCode::BAD_REQUEST,
            "RUN_SETTLED",
            message,
        ));
    }
    // The answer has the run's content, so an operator's cancel is also a read.
    caller.check_access(&run, Purpose::Read)?;
    Ok(Json(view::current(&api.engine, &run).await?))
}

pub async fn delete(State(api): State<Api>, Run(run, _): Run) -> Result<Json<Value>> {
    let id = run.id.response_id();
    api.engine.delete(run).await?;
    Ok(Json(
        json!({"id": id, "object": "response.deleted", "deleted": true}),
    ))
}

pub async fn input_items(
    State(api): State<Api>,
    Run(run, _): Run,
    query: Parameters,
) -> Result<Json<item::List>> {
    let page = api.engine.input_items(&run, query.page()?).await?;
    Ok(item::list(&page.items, page.has_more))
}
