//! Writing the turns of a conversation, and reading what came of them.

use std::fmt::Debug;

use continuo::{
    pb::{self, StartRunRequest, input::Kind},
    simulator::{Reply, Script, Simulator, prompt_of},
};
use futures::TryStreamExt;
use serde_json::Value;
use tonic::{Code, Status};

use super::{Rpc, Service, reason};

/// Answers "x" with "re: x", unless a rule is added that says otherwise.
pub fn echo() -> Script {
    Script::new().reply_with(|request| Reply::text(format!("re: {}", prompt_of(request))))
}

pub fn turn(session: &str, text: &str) -> StartRunRequest {
    inputs(session, [Kind::Text(text.into())])
}

pub fn inputs(session: &str, input: impl IntoIterator<Item = Kind>) -> StartRunRequest {
    StartRunRequest {
        session_id: session.into(),
        input: input.into_iter().map(Into::into).collect(),
        ..Default::default()
    }
}

pub fn tool_output(call_id: &str, output: &str) -> Kind {
    Kind::ToolOutput(pb::ToolOutput {
        call_id: call_id.into(),
        output: output.into(),
    })
}

pub fn item(json: Value) -> Kind {
    Kind::ItemJson(json.to_string())
}

/// Sets one more field of a request.
pub trait With: Into<StartRunRequest> {
    fn with(self, change: impl FnOnce(&mut StartRunRequest)) -> StartRunRequest {
        let mut request = self.into();
        change(&mut request);
        request
    }

    fn agent(self, name: &str) -> StartRunRequest {
        self.with(|request| request.agent = name.into())
    }

    fn options(self, json: Value) -> StartRunRequest {
        self.with(|request| request.options_json = json.to_string())
    }

    fn request_id(self, id: &str) -> StartRunRequest {
        self.with(|request| request.request_id = id.into())
    }

    fn if_busy(self, choice: pb::IfBusy) -> StartRunRequest {
        self.with(|request| request.set_if_busy(choice))
    }

    fn after(self, run: &str) -> StartRunRequest {
        self.with(|request| request.after_run_id = run.into())
    }

    fn answer_to(self, run: &str) -> StartRunRequest {
        self.with(|request| request.answer_to_run_id = run.into())
    }

    fn label(self, key: &str, value: &str) -> StartRunRequest {
        self.with(|request| drop(request.labels.insert(key.into(), value.into())))
    }
}

impl<T: Into<StartRunRequest>> With for T {}

/// Expects a call to have failed so.
#[track_caller]
pub fn refused<T: Debug>(outcome: Result<T, Status>, code: Code, why: &str) -> Status {
    let status = outcome.unwrap_err();
    let found = (status.code(), reason(&status));
    assert_eq!(found, (code, why.to_owned()), "{}", status.message());
    status
}

/// The body of the last create that the upstream accepted.
pub fn last_request(sim: &Simulator) -> Value {
    sim.responses().last().unwrap().request()
}

/// An array of items, with each message as "role: text" and anything else as its type.
pub fn outline(items: &Value) -> Vec<String> {
    let line = |item: &Value| match (item["role"].as_str(), item["content"][0]["text"].as_str()) {
        (Some(role), Some(text)) => format!("{role}: {text}"),
        _ => item["type"].as_str().unwrap().to_owned(),
    };
    items.as_array().unwrap().iter().map(line).collect()
}

/// All of a session's items as an array, with blobs fetched.
pub async fn history(service: &Service, session: &str) -> Value {
    let client = service.client();
    let payloads: Vec<_> = client.history(session).try_collect().await.unwrap();
    let mut items = Vec::new();
    for payload in &payloads {
        items.push(serde_json::from_str(&client.read(payload).await.unwrap()).unwrap());
    }
    Value::Array(items)
}

/// The [`outline`] of a session's history.
pub async fn said(service: &Service, session: &str) -> Vec<String> {
    outline(&history(service, session).await)
}

pub async fn session_page(
    rpc: &Rpc,
    id: &str,
    page_size: u32,
    page_token: &str,
) -> Result<pb::GetSessionResponse, Status> {
    let request = pb::GetSessionRequest {
        session_id: id.into(),
        page_size,
        page_token: page_token.into(),
    };
    Ok(rpc.clone().get_session(request).await?.into_inner())
}

pub async fn session(rpc: &Rpc, id: &str) -> Result<pb::Session, Status> {
    Ok(session_page(rpc, id, 1, "").await?.session.unwrap())
}

pub async fn delete_session(rpc: &Rpc, id: &str) -> Result<(), Status> {
    let request = pb::DeleteSessionRequest {
        session_id: id.into(),
    };
    rpc.clone().delete_session(request).await.map(drop)
}

pub async fn delete_run(rpc: &Rpc, id: &str) -> Result<(), Status> {
    let target = Some(pb::delete_run_request::Target::RunId(id.into()));
    let request = pb::DeleteRunRequest { target };
    rpc.clone().delete_run(request).await.map(drop)
}

/// The id of the blob that holds a payload.
pub fn blob_id(payload: &pb::Payload) -> String {
    match &payload.content {
        Some(pb::payload::Content::Blob(blob)) => blob.id.clone(),
        _ => panic!("the payload is inline"),
    }
}

pub async fn open_blob(rpc: &Rpc, id: &str) -> Result<(), Status> {
    let request = pb::ReadBlobRequest {
        blob_id: id.into(),
        offset: 0,
    };
    rpc.clone().read_blob(request).await.map(drop)
}

pub async fn agent_names(rpc: &Rpc) -> Result<Vec<String>, Status> {
    let reply = rpc.clone().list_agents(pb::ListAgentsRequest {}).await?;
    let agents = reply.into_inner().agents.into_iter();
    Ok(agents.map(|agent| agent.name).collect())
}
