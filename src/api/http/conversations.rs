//! The routes under `/conversations`.

use std::collections::BTreeMap;

use axum::{Json, extract::State};
use serde_json::{Value, json};

use super::{
    body::Body,
    error::Result,
    extract::{Conversation, JsonText, Parameters},
    item,
    state::Api,
};
use crate::{
    budget::without_blocking,
    engine::{Caller, Error, NewSession},
    responses::{Item, Object},
    run::session::{ItemId, Session},
};

type Labels = BTreeMap<String, String>;

pub async fn create(
    State(api): State<Api>,
    caller: Caller,
    JsonText(json, _upload): JsonText,
) -> Result<Json<Value>> {
    let (labels, items) = labels_and_items(json)?;
    let new = NewSession {
        tenant: caller.own_tenant()?.to_owned(),
        labels: labels.unwrap_or_default(),
        items,
        ..NewSession::default()
    };
    Ok(view(api.engine.create_session(new).await?))
}

pub async fn retrieve(State(api): State<Api>, it: Conversation) -> Result<Json<Value>> {
    Ok(view(api.engine.find_session(&it.tenant, &it.id).await?))
}

pub async fn update(
    State(api): State<Api>,
    it: Conversation,
    JsonText(json, _upload): JsonText,
) -> Result<Json<Value>> {
    let (labels, items) = labels_and_items(json)?;
    if !items.is_empty() {
        return Err(Error::invalid("items", "are added at the conversation's /items").into());
    }
    let labels =
        labels.ok_or_else(|| Error::invalid("metadata", "is missing; `{}` removes all of it"))?;
    Ok(view(
        api.engine
            .label_session(&it.tenant, &it.id, &labels)
            .await?,
    ))
}

pub async fn delete(State(api): State<Api>, it: Conversation) -> Result<Json<Value>> {
    api.engine.delete_session(&it.tenant, &it.id).await?;
    Ok(Json(
        json!({"id": it.id, "object": "conversation.deleted", "deleted": true}),
    ))
}

pub async fn list_items(
    State(api): State<Api>,
    it: Conversation,
    query: Parameters,
) -> Result<Json<item::List>> {
    let page = api
        .engine
        .session_items(&it.tenant, &it.id, query.page()?)
        .await?;
    Ok(item::list(&page.items, page.has_more))
}

pub async fn add_items(
    State(api): State<Api>,
    it: Conversation,
    JsonText(json, _upload): JsonText,
) -> Result<Json<item::List>> {
    let (_, items) = labels_and_items(json)?;
    if items.is_empty() {
        return Err(Error::invalid("items", "is empty").into());
    }
    Ok(item::list(
        &api.engine.add_items(&it.tenant, &it.id, items).await?,
        false,
    ))
}

pub async fn retrieve_item(
    State(api): State<Api>,
    it: Conversation,
) -> Result<Json<Object<'static>>> {
    let id = item_id(&it)?;
    let found = api.engine.session_item(&it.tenant, &it.id, id).await?;
    Ok(Json(item::view(id, &found, "completed").into_owned()))
}

pub async fn delete_item(State(api): State<Api>, it: Conversation) -> Result<Json<Value>> {
    Ok(view(
        api.engine
            .remove_item(&it.tenant, &it.id, item_id(&it)?)
            .await?,
    ))
}

fn labels_and_items(json: String) -> Result<(Option<Labels>, Vec<Item>), Error> {
    let size = json.len();
    let check = move || {
        let mut body = Body::parse(&json)?;
        Ok((body.labels()?, body.take_items("items")?))
    };
    without_blocking(size, check)
}

fn item_id(path: &Conversation) -> Result<ItemId, Error> {
    (path.item.parse()).map_err(|_| Error::ItemNotFound("item_id".into()))
}

fn view(session: Session) -> Json<Value> {
    Json(json!({
        "id": session.id,
        "object": "conversation",
        "created_at": session.created.seconds(),
        "metadata": session.labels,
    }))
}
