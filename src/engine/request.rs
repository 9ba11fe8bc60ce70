//! What a caller asks for when it starts a run.

use std::{collections::BTreeMap, time::Duration};

use crate::{
    responses::{Options, echo_of},
    run::{RunId, Settings, session::Given},
};

/// A well-formed request for a run. Empty fields are unset.
#[allow(missing_docs)]
pub struct Start {
    pub tenant: String,
    pub input: Vec<Given>,
    pub agent: String,
    pub model: String,
    pub instructions: String,
    pub options: Options,
    /// Whether the tools in its options join those of its agent, as opposed to replacing them.
    pub adds_tools: bool,
    pub continues: Continues,
    pub request_id: String,
    /// The same for requests that ask for the same thing.
    pub fingerprint: String,
    pub max_attempts: u32,
    pub timeout: Option<Duration>,
    pub labels: BTreeMap<String, String>,
    /// Whether the caller stays for the answer, as opposed to coming back for it.
    pub is_foreground: bool,
    /// Whether the run is to be [kept only until it is delivered](crate::run::Record::is_transient).
    pub is_transient: bool,
}

/// The history that a run is sent.
pub enum Continues {
    /// None.
    Nothing,
    /// A session's, which is created on first use. An answer inherits the settings of the run that asked.
    Session(String),
    /// A session's, which has to exist. No settings are inherited.
    Conversation(String),
    /// The one that ends with this run. No settings are inherited.
    Run(RunId),
}

impl Continues {
    /// The session's id, or empty.
    pub fn session_id(&self) -> &str {
        match self {
            Self::Session(id) | Self::Conversation(id) => id,
            Self::Nothing | Self::Run(_) => "",
        }
    }
}

impl Start {
    /// About how many bytes it has.
    pub(super) fn size(&self) -> usize {
        let input = self.input.iter().map(|given| match given {
            Given::Text(text) | Given::ToolOutput { output: text, .. } => text.len(),
            Given::Approval { reason, .. } => reason.len(),
            Given::Item(item) => item.json.len(),
        });
        input.sum::<usize>() + self.options.size() + self.instructions.len()
    }

    /// Its [echo](crate::run::Request::echo). Of its `settings` that has only a name, since the rest may be an agent's.
    pub(super) fn echo(&self, settings: &Settings) -> String {
        let name = [&settings.agent, &settings.model];
        let mut echo = echo_of(&self.options)
            .with("model", name.into_iter().find(|it| !it.is_empty()))
            .with("background", !self.is_foreground)
            .with("store", !self.is_transient);
        if !self.instructions.is_empty() {
            echo.set("instructions", &self.instructions);
        }
        match &self.continues {
            Continues::Nothing => {}
            Continues::Session(id) | Continues::Conversation(id) => {
                echo.set("conversation", BTreeMap::from([("id", id)]));
            }
            Continues::Run(run) => echo.set("previous_response_id", run.response_id()),
        }
        echo.to_json()
    }
}
