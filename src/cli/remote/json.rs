//! The `--json` form of the contract's messages.
//!
//! It is protobuf's JSON under the contract's field names, with 64-bit integers as numbers and an
//! unset message as `null`. A script cannot fetch a blob, so every payload is given inline.

use std::sync::LazyLock;

use anyhow::{Context, Result};
use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor, SerializeOptions};
use serde_json::{Value, json};

use crate::{
    client::{Client, Snapshot, Started},
    pb::{self, item::Action, payload::Content, update::Kind},
};

const OPTIONS: SerializeOptions = SerializeOptions::new()
    .use_proto_field_name(true)
    .skip_default_fields(false)
    .stringify_64_bit_integers(false);

/// A message whose type has this name in the contract. Blobs in it are not fetched.
pub fn message(name: &str, message: &impl Message) -> Result<Value> {
    static CONTRACT: LazyLock<DescriptorPool> =
        LazyLock::new(|| DescriptorPool::decode(pb::DESCRIPTORS).unwrap_or_default());
    let descriptor = CONTRACT.get_message_by_name(&format!("continuo.v1.{name}"));
    let descriptor = descriptor.with_context(|| format!("the contract has no {name}"))?;
    let dynamic = DynamicMessage::decode(descriptor.clone(), &*message.encode_to_vec())?;
    let mut json = dynamic.serialize_with_options(serde_json::value::Serializer, &OPTIONS)?;
    add_nulls(&mut json, &descriptor);
    Ok(json)
}

pub fn started(started: &Started) -> Result<Value> {
    Ok(json!({"run": message("Run", &started.run)?, "resume_token": started.resume_token}))
}

pub async fn snapshot(snapshot: &Snapshot, client: &Client) -> Result<Value> {
    let mut output = snapshot.output.clone();
    for item in &mut output.items {
        inline_item(item, client).await?;
    }
    Ok(json!({
        "run": message("Run", &snapshot.run)?,
        "resume_token": snapshot.resume_token.as_deref().unwrap_or_default(),
        "output": message("Output", &output)?,
        "retry_after": format!("{}s", snapshot.retry_after.as_secs_f64()),
    }))
}

pub async fn update(update: &pb::Update, client: &Client) -> Result<Value> {
    let mut update = update.clone();
    match &mut update.kind {
        Some(Kind::Item(item)) => inline_item(item, client).await?,
        Some(Kind::Event(event)) => inline(&mut event.payload, client).await?,
        _ => {}
    }
    message("Update", &update)
}

pub async fn description(
    mut description: pb::DescribeRunResponse,
    client: &Client,
) -> Result<Value> {
    inline(&mut description.input, client).await?;
    inline(&mut description.settings, client).await?;
    message("DescribeRunResponse", &description)
}

async fn inline_item(item: &mut pb::Item, client: &Client) -> Result<()> {
    inline(&mut item.payload, client).await?;
    match &mut item.action {
        Some(Action::ToolCall(call)) => inline(&mut call.arguments, client).await,
        Some(Action::ApprovalRequest(request)) => inline(&mut request.arguments, client).await,
        None => Ok(()),
    }
}

async fn inline(
    payloads: impl IntoIterator<Item = &mut pb::Payload>,
    client: &Client,
) -> Result<()> {
    for payload in payloads {
        payload.content = Some(Content::Json(client.read(payload).await?));
    }
    Ok(())
}

/// Protobuf's JSON leaves an unset message out, and the library has no option to write it.
fn add_nulls(json: &mut Value, descriptor: &MessageDescriptor) {
    match json {
        Value::Array(list) => list.iter_mut().for_each(|it| add_nulls(it, descriptor)),
        Value::Object(object) => {
            for field in descriptor.fields().filter(|field| !field.is_map()) {
                if field.containing_oneof().is_none() {
                    object.entry(field.name()).or_insert(Value::Null);
                }
                if let Some((json, inner)) =
                    object.get_mut(field.name()).zip(field.kind().as_message())
                {
                    add_nulls(json, inner);
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn line(kind: Kind) -> Value {
        // It never connects, since no payload here is a blob.
        let client = Client::new("127.0.0.1:1").unwrap();
        let kind = Some(kind);
        let given = pb::Update {
            sequence: 1,
            resume_token: String::new(),
            kind,
        };
        update(&given, &client).await.unwrap()
    }

    #[tokio::test]
    async fn a_run_has_every_field() {
        let run = pb::Run {
            state: pb::RunState::Completed.into(),
            usage: Some(pb::Usage {
                input_tokens: u64::MAX,
                ..Default::default()
            }),
            labels: [("key".into(), "v".into())].into(),
            create_time: "2030-01-02T03:04:05.600Z".parse().ok(),
            ..Default::default()
        };
        let usage = json!({
            "input_tokens": u64::MAX, "cached_input_tokens": 0,
            "output_tokens": 0, "reasoning_tokens": 0,
        });
        let expected = json!({
            "id": "", "state": "RUN_STATE_COMPLETED", "failure": null, "wait_reason": "",
            "pending_output_indexes": [], "usage": usage, "model": "", "agent": "",
            "session_id": "", "labels": {"key": "v"}, "upstream_response_id": "",
            "create_time": "2030-01-02T03:04:05.600Z", "settle_time": null, "expire_time": null,
            "history_edits": [], "upstream": "", "continuations": 0,
            "after_run_id": "", "answer_to_run_id": "", "total_usage": null, "tenant": "",
        });
        assert_eq!(line(Kind::Settled(run.into())).await["settled"], expected);
    }

    #[tokio::test]
    async fn only_the_chosen_member_of_a_oneof_appears() {
        let content = Some(Content::Json("{}".into()));
        let call = pb::ToolCall {
            arguments: Some(pb::Payload { content }),
            ..Default::default()
        };
        let item = pb::Item {
            action: Some(Action::ToolCall(call)),
            ..Default::default()
        };
        let call = json!({"call_id": "", "name": "", "arguments": {"json": "{}"}});
        let expected = json!({"output_index": 0, "type": "", "payload": null, "tool_call": call});
        assert_eq!(
            line(Kind::Item(item.into())).await,
            json!({"sequence": 1, "resume_token": "", "item": expected})
        );
    }

    #[tokio::test]
    async fn a_state_from_a_newer_server_is_its_number() {
        assert_eq!(line(Kind::StateChange(99)).await["state_change"], 99);
    }
}
