//! What a test can learn about the calls that it caused.

use std::{collections::BTreeMap, fmt, sync::Arc};

use bytes::Bytes;
use serde_json::Value;

use super::{Status, generation::Generation, request::list};

/// One call to the API.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Call {
    /// Such as `POST`.
    pub method: String,
    /// Such as `/v1/responses`.
    pub path: String,
    /// What follows the `?`, if anything.
    pub query: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    /// The body as it came.
    pub body: Bytes,
    /// The status answered, if one has been.
    pub status: Option<u16>,
}

impl Call {
    /// The body as JSON, or null if it is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }
}

/// One response, as it stood when it was looked up.
#[derive(Clone)]
pub struct Response {
    /// Its id.
    pub id: String,
    /// Its status.
    pub status: Status,
    /// How many events it had generated.
    pub events: usize,
    generation: Arc<Generation>,
}

impl Response {
    pub(super) fn of(generation: Arc<Generation>) -> Self {
        let status = generation.status();
        let events = generation.progress.borrow().events();
        Self {
            id: generation.plan.id.clone(),
            status,
            events,
            generation,
        }
    }

    /// The body of its create.
    pub fn request(&self) -> Value {
        serde_json::from_slice(&self.generation.request).unwrap_or_default()
    }

    /// Its final output items: those that it ends with, or would if nothing stopped it.
    pub fn output(&self) -> Vec<Value> {
        let outcome = self.generation.plan.outcome.as_ref();
        outcome.map_or_else(Vec::new, |(_, done)| list(&done()["output"]).to_vec())
    }

    /// The text of the messages in [`Self::output`], joined.
    pub fn text(&self) -> String {
        let output = self.output();
        let parts = output.iter().flat_map(|item| list(&item["content"]));
        let texts = parts.filter(|part| part["type"] == "output_text");
        texts.flat_map(|part| part["text"].as_str()).collect()
    }
}

impl fmt::Debug for Response {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Response")
            .field("id", &self.id)
            .field("status", &self.status)
            .field("events", &self.events)
            .finish_non_exhaustive()
    }
}
