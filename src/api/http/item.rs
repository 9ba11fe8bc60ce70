//! Items as callers get them: under the service's ids, and with every member that SDKs rely on.

use axum::Json;
use serde::Serialize;
use serde_json::json;

use crate::{
    responses::{Item, Object, TextKind},
    run::{hide_function_call, session::ItemId},
};

const EMPTY: [(); 0] = [];

/// `item` with its `id`, and with `status` if it needs one and has none.
pub fn view<'a>(id: ItemId, item: &'a Item, status: &str) -> Object<'a> {
    let mut members = item.members().with("id", id.named_for(&item.kind));
    match item.kind.as_str() {
        "message" | "" => {
            members.set("type", "message");
            members.set_if_absent("role", "assistant");
            members.set_if_absent("status", status);
            let is_answer = members.text("role") == "assistant";
            complete_parts(
                &mut members,
                "content",
                is_answer.then_some(TextKind::Answer),
            );
        }
        "reasoning" => {
            complete_parts(&mut members, "summary", Some(TextKind::Summary));
            if members.get("content").is_some() {
                complete_parts(&mut members, "content", Some(TextKind::Reasoning));
            }
        }
        "function_call" => {
            members.set("arguments", item.arguments());
            members.set_if_absent("name", "");
            members.set_if_absent("call_id", "");
            members.set_if_absent("status", status);
        }
        "function_call_output" => members.set_if_absent("status", status),
        _ => {
            hide_function_call(&mut members);
            return members;
        }
    }
    members.remove_nulls();
    members
}

/// Makes `list` a list of complete parts. Their text is of `kind`, or else is input.
fn complete_parts(item: &mut Object, list: &'static str, kind: Option<TextKind>) {
    let text = item
        .get(list)
        .and_then(|it| serde_json::from_str::<String>(it.get()).ok());
    match (text, kind) {
        (Some(text), Some(kind)) => item.set(list, [kind.part(&text)]),
        (Some(text), None) => item.set(list, [json!({"type": "input_text", "text": text})]),
        (None, _) => item.set_if_absent(list, EMPTY),
    }
    item.edit_list(list, |part| complete_part(part, kind));
}

/// Gives a part the type of `kind` if it has no clear one, and all that its type calls for.
pub fn complete_part(part: &mut Object, kind: Option<TextKind>) {
    if let Some(kind) = kind.filter(|_| matches!(&*part.text("type"), "" | "text")) {
        part.set("type", &kind.part("")["type"]);
    }
    match &*part.text("type").into_owned() {
        "output_text" => {
            part.set_if_absent("text", "");
            part.set_if_absent("annotations", EMPTY);
            part.set_if_absent("logprobs", EMPTY);
            part.edit_list("annotations", complete_annotation);
        }
        "reasoning_text" | "summary_text" => part.set_if_absent("text", ""),
        "refusal" => part.set_if_absent("refusal", ""),
        _ => {}
    }
}

pub fn complete_annotation(annotation: &mut Object) {
    if annotation.text("type") == "url_citation" {
        annotation.set_if_absent("title", "");
        annotation.set_if_absent("start_index", 0);
        annotation.set_if_absent("end_index", 0);
    }
}

/// A page of items.
#[derive(Serialize)]
pub struct List {
    object: &'static str,
    data: Vec<Object<'static>>,
    first_id: Option<String>,
    last_id: Option<String>,
    has_more: bool,
}

pub fn list(items: &[(ItemId, Item)], has_more: bool) -> Json<List> {
    let name = |(id, item): &(ItemId, Item)| id.named_for(&item.kind);
    let data = items
        .iter()
        .map(|(id, item)| view(*id, item, "completed").into_owned());
    Json(List {
        object: "list",
        data: data.collect(),
        first_id: items.first().map(name),
        last_id: items.last().map(name),
        has_more,
    })
}
