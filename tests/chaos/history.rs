//! What clients and the upstream saw, with no word from the service's insides.

use continuo::{
    pb::{self, update::Kind},
    simulator::Status,
};
use serde_json::Value;
use tonic::Code;

#[derive(Clone, Default)]
pub struct History {
    pub runs: Vec<Run>,
    /// Upstream calls made while nothing but readers could have caused one.
    pub calls_for_readers: usize,
    /// Whether a run, or a reader of it, was held up behind another that had stopped reading.
    pub blocked_by_stalled_reader: bool,
}

/// One request, however often it was sent.
#[derive(Clone, Default)]
pub struct Run {
    /// Both its prompt and its request id.
    pub name: String,
    /// Each answer to its start, on either API.
    pub starts: Vec<pb::StartRunResponse>,
    pub reads: Vec<Read>,
    pub polls: Vec<pb::PollRunResponse>,
    pub event_reads: Vec<EventRead>,
    /// Whether a cancel was sent. It may have been applied and never answered.
    pub cancel_sent: bool,
    pub cancel_answer: Option<pb::Run>,
    /// Whether its caller deleted it once it had ended.
    pub deleted: bool,
    /// Errors that calling again cannot mend.
    pub refusals: Vec<Code>,
    /// The run as read once the faults were over and the service had been killed a last time.
    pub audit: Option<Audit>,
    /// What the upstream generated for it.
    pub generations: Vec<Generation>,
}

/// One StreamRun call.
#[derive(Clone)]
pub struct Read {
    pub token: String,
    pub updates: Vec<pb::Update>,
    /// Whether the service ended the stream with OK.
    pub ended: bool,
}

/// One stream of the Responses API.
#[derive(Clone)]
pub struct EventRead {
    pub after: Option<u64>,
    pub events: Vec<Value>,
}

#[derive(Clone)]
pub struct Audit {
    /// Its stream in the Responses API, if the trial has that.
    pub events: Option<Vec<Value>>,
    pub journal: Vec<pb::Update>,
    pub text: String,
    /// The polled items, with their blobs read.
    pub items: Vec<Value>,
}

#[derive(Clone)]
pub struct Generation {
    pub upstream: String,
    /// On a local server, the text that it was given to go on from. That may be empty.
    pub prefix: Option<String>,
    pub status: Status,
    /// What it ends with, or would have if nothing had stopped it.
    pub output: Vec<Value>,
}

impl Run {
    pub fn id(&self) -> &str {
        &self.starts[0].run.as_ref().unwrap().id
    }

    pub fn beginning(&self) -> &str {
        &self.starts[0].resume_token
    }

    pub fn journal(&self) -> &[pb::Update] {
        self.audit.as_ref().map_or(&[], |audit| &audit.journal)
    }

    /// How many of the journal's updates `token` has behind it, if the journal has that token.
    pub fn position(&self, token: &str) -> Option<usize> {
        if token == self.beginning() {
            return Some(0);
        }
        let mut journal = self.journal().iter();
        Some(journal.position(|update| update.resume_token == token)? + 1)
    }

    /// How the journal ends.
    pub fn settled(&self) -> Option<&pb::Run> {
        settlement(self.journal().last()?)
    }

    /// Its state, or its failure's reason if it has one.
    pub fn outcome(&self) -> &str {
        if self.deleted {
            return "DELETED";
        }
        self.settled()
            .map_or("UNSETTLED", |run| match &run.failure {
                Some(failure) => &failure.reason,
                None => run.state().as_str_name().trim_start_matches("RUN_STATE_"),
            })
    }
}

pub fn settlement(update: &pb::Update) -> Option<&pb::Run> {
    match &update.kind {
        Some(Kind::Settled(run)) => Some(run),
        _ => None,
    }
}
