//! The Responses API.

mod access;
mod conversations;
mod errors;
mod hang_ups;
mod health;
mod histories;
mod items;
mod repeats;
mod requests;
mod streams;
mod transient;

use serde_json::{Value, json};

use crate::{
    harness::{
        conversation::{last_request, outline},
        http::{Http, id_of},
    },
    rig::Rig,
};

fn hello() -> Value {
    json!({"input": "Hello"})
}

/// [`hello`] with one more field.
fn hello_with(name: &str, value: impl Into<Value>) -> Value {
    json!({"input": "Hello", name: value.into()})
}

fn after(previous: &Value, input: impl Into<Value>) -> Value {
    json!({"previous_response_id": id_of(previous), "input": input.into()})
}

impl Rig {
    fn http(&self) -> Http {
        self.service.http()
    }

    /// The outline of what the upstream was last sent.
    fn sent(&self) -> Vec<String> {
        outline(&last_request(&self.sim)["input"])
    }

    /// The ids of all runs, newest first.
    async fn runs(&self) -> Vec<String> {
        let listed = self
            .rpc()
            .list_runs(continuo::pb::ListRunsRequest::default())
            .await;
        listed
            .unwrap()
            .into_inner()
            .runs
            .into_iter()
            .map(|run| run.id)
            .collect()
    }
}
