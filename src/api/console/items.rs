//! Input and output items as markup, and the large ones as plain text.

use std::borrow::Cow;

use async_stream::try_stream;
use axum::{
    body::Body,
    extract::{Query, State, rejection::QueryRejection},
    http::header::CONTENT_TYPE,
    response::IntoResponse,
};
use bytesize::ByteSize;
use futures::stream::BoxStream;
use maud::{Markup, html};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{error::Result, format, links, state::Console};
use crate::{
    engine::{Caller, Error, Payload},
    responses::{Channel, Item, Object, for_each_element, without_tool_credentials},
};

/// How much is shown of a call's arguments, of its result, and of an item that has no view of its own.
const EXCERPT: usize = 16 << 10;

/// An item of a run or a session of `tenant`.
pub fn payload(payload: &Payload, tenant: &str) -> Markup {
    match payload {
        Payload::Json(json) => {
            item(&Item::from_string(without_tool_credentials(json.clone())).unwrap_or_default())
        }
        large => json(large, tenant),
    }
}

/// Any JSON, or a link to it.
pub fn json(payload: &Payload, tenant: &str) -> Markup {
    match payload {
        Payload::Json(json) => html! { pre tabindex="0" { (indented(json)) } },
        Payload::Blob { id, size } => html! {
            p.attachment {
                a href=(links::to("/blob", &[("tenant", tenant), ("id", id)])) { (ByteSize(*size)) " of JSON" }
                ", too large to show here"
            }
        },
    }
}

pub fn item(item: &Item) -> Markup {
    let members = item.members();
    match item.kind.as_str() {
        "message" | "" if !item.role.is_empty() => message(&item.role, &members),
        "reasoning" => html! {
            @if item.has_text() {
                details.reasoning { summary { "Reasoning" } .text { (item.text(Channel::Reasoning)) } }
            }
        },
        "function_call" | "custom_tool_call" | "mcp_call" | "mcp_approval_request" => {
            call(item, &members)
        }
        "function_call_output" | "custom_tool_call_output" => html! {
            .call { p { strong { "Tool result" } " " small { (item.call_id) } } (member(&members, "output")) }
        },
        "mcp_approval_response" => {
            let is_approved = members.get("approve").is_some_and(|it| it.get() == "true");
            html! { .call { p { strong { @if is_approved { "Approved" } @else { "Denied" } } " " (members.text("reason")) } } }
        }
        kind => html! {
            details.call { summary { strong { (kind) } " " small { (item.status) } } (excerpt(&item.json)) }
        },
    }
}

fn message(role: &str, members: &Object) -> Markup {
    let mut parts = vec![html! { .text { (members.text("content")) } }];
    for_each_element(members.get("content").unwrap_or(RawValue::NULL), |part| {
        let part = Object::parse(part.get()).unwrap_or_default();
        parts.push(match part.text("text") + part.text("refusal") {
            text if text.is_empty() => {
                html! { p.attachment { (part.text("type")) " " (part.text("filename")) } }
            }
            text => html! { .text { (text) } },
        });
    });
    html! { .message.theirs[role != "assistant"] { small { (role) } @for part in parts { (part) } } }
}

fn call(item: &Item, members: &Object) -> Markup {
    html! {
        .call {
            p {
                strong { @if !item.server_label.is_empty() { (item.server_label) ": " } (item.name) } " "
                small { @if item.kind == "mcp_approval_request" { "needs approval" } @else { (item.status.replace('_', " ")) } }
            }
            @if item.kind == "mcp_approval_request" {
                // Whole, since nobody should approve what they cannot read.
                pre tabindex="0" { (item.arguments()) }
            } @else {
                @for name in ["arguments", "input", "output", "error"] { (member(members, name)) }
            }
        }
    }
}

/// A member of a call, which is mostly text that holds JSON.
fn member(members: &Object, name: &str) -> Markup {
    let text = match members.get(name).map(|it| it.get()) {
        None | Some("null" | "\"\"") => return html! {},
        Some(json) if json.starts_with('"') => members.text(name),
        Some(json) => json.into(),
    };
    html! { small { (name) } (excerpt(&text)) }
}

fn excerpt(text: &str) -> Markup {
    let (shown, rest) = text.split_at(text.floor_char_boundary(EXCERPT));
    html! {
        pre tabindex="0" { (shown) }
        @if !rest.is_empty() { small { (format::number(rest.len() as u64)) " more bytes are not shown." } }
    }
}

fn indented(json: &str) -> Cow<'_, str> {
    serde_json::from_str::<Value>(json).map_or(json.into(), |it| format!("{it:#}").into())
}

#[derive(Deserialize)]
pub struct BlobName {
    id: String,
}

pub async fn blob(
    State(console): State<Console>,
    caller: Caller,
    name: Result<Query<BlobName>, QueryRejection>,
) -> Result<impl IntoResponse> {
    let mut reader = console.engine.blob(&caller, &name?.id, 0).await?;
    let pieces: BoxStream<Result<_, Error>> = Box::pin(try_stream! {
        while let Some(piece) = caller.attend(reader.next()).await? {
            yield piece;
        }
    });
    Ok((
        [(CONTENT_TYPE, "text/plain; charset=utf-8")],
        Body::from_stream(pieces),
    ))
}
