//! What a caller asks for when it starts a run.

use std::{collections::BTreeMap, fmt, str::FromStr, time::Duration};

use crate::{
    responses::{Options, echo_of},
    run::{InvalidId, RunId, Settings, session::Given},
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
    pub if_busy: IfBusy,
    /// Where in a session's history, or another's, it goes on from.
    pub after: Option<After>,
    /// The run that it says it answers.
    pub answer_to: Option<RunId>,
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

/// What becomes of a run whose session has one that has not settled.
#[derive(Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum IfBusy {
    Refuse,
    Enqueue,
    Interrupt,
}

/// A point in a history.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum After {
    /// Before its first turn.
    Start,
    /// After the turn of this run, or the turn with this id if a caller added it.
    Run(RunId),
}

impl After {
    const START: &str = "start";
}

impl From<Option<RunId>> for After {
    fn from(run: Option<RunId>) -> Self {
        run.map_or(Self::Start, Self::Run)
    }
}

impl fmt::Display for After {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Start => f.write_str(Self::START),
            Self::Run(run) => run.fmt(f),
        }
    }
}

impl FromStr for After {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        match text {
            Self::START => Ok(Self::Start),
            run => run.parse().map(Self::Run),
        }
    }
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
    /// A request of `tenant` in which nothing else is set.
    pub fn new(tenant: String) -> Self {
        Self {
            tenant,
            input: Vec::new(),
            agent: String::new(),
            model: String::new(),
            instructions: String::new(),
            options: Options::default(),
            adds_tools: true,
            continues: Continues::Nothing,
            if_busy: IfBusy::Refuse,
            after: None,
            answer_to: None,
            request_id: String::new(),
            fingerprint: String::new(),
            max_attempts: 1,
            timeout: None,
            labels: BTreeMap::new(),
            is_foreground: false,
            is_transient: false,
        }
    }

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
