//! What a webhook is told of a run that has settled.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::record::{Outcome, Record};

/// An event in OpenAI's shape. It has no prompt and no output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notice {
    /// The same in every try.
    pub id: String,
    /// Its JSON.
    pub body: String,
}

impl Notice {
    /// One for each way in which a run settles.
    pub const TYPES: [&str; 5] = [
        "response.completed",
        "response.input_required",
        "response.incomplete",
        "response.failed",
        "response.cancelled",
    ];

    /// The id of the event of `run`.
    pub fn id_of(run: &Record) -> String {
        format!("evt_{}", hex::encode(run.id.0))
    }

    /// The event of `run` and its type, if the run has settled.
    pub fn of(run: &Record) -> Option<(&'static str, Self)> {
        let [completed, input_required, incomplete, failed, cancelled] = Self::TYPES;
        let settlement = run.settlement()?;
        let kind = match settlement.outcome {
            Outcome::Completed => completed,
            Outcome::InputRequired(_) => input_required,
            Outcome::Incomplete(_) => incomplete,
            Outcome::Failed(_) => failed,
            Outcome::Cancelled => cancelled,
        };
        let id = Self::id_of(run);
        let body = json!({
            "id": id,
            "object": "event",
            "created_at": settlement.time.0 / 1000,
            "type": kind,
            "data": {
                "id": run.id.response_id(),
                "run_id": run.id.to_string(),
                "session_id": run.session_id,
                "tenant": run.tenant,
                "agent": run.agent,
                "labels": run.labels,
            },
        });
        let body = body.to_string();
        Some((kind, Self { id, body }))
    }
}
