//! Which create gets which reply.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use axum::http::HeaderMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Dialect, Fault, Reply};

/// The pace of the answer that a create gets when the script has none for it.
const READING_PACE: Duration = Duration::from_millis(20);

type Chooser = Arc<dyn Fn(&Value) -> Reply + Send + Sync>;

/// How a simulator behaves.
///
/// A create gets its reply from the first of these that has one: the rules of [`Self::when`], the
/// closure of [`Self::reply_with`], the list of [`Self::reply`], and a paced [`Reply::answer`].
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct Script {
    pub(super) dialect: Dialect,
    pub(super) api_key: Option<String>,
    #[serde(with = "humantime_serde")]
    pace: Option<Duration>,
    rules: Vec<Rule>,
    replies: Vec<Reply>,
    #[serde(skip)]
    chooser: Option<Chooser>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    when: String,
    replies: Vec<Reply>,
}

/// Why a script cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum ScriptError {
    /// The script, or a recording that it names, cannot be read.
    #[error("cannot read {0:?}")]
    Unreadable(PathBuf, #[source] io::Error),
    /// It is malformed, or asks for something impossible.
    #[error("invalid script: {0}")]
    Invalid(String),
}

fn invalid(cause: impl ToString) -> ScriptError {
    ScriptError::Invalid(cause.to_string())
}

fn read(path: &Path) -> Result<String, ScriptError> {
    fs::read_to_string(path).map_err(|error| ScriptError::Unreadable(path.into(), error))
}

impl Script {
    /// A script that gives every create a paced, readable answer.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads a file: JSON if its name ends in `.json`, and otherwise TOML.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ScriptError> {
        let path = path.as_ref();
        let text = read(path)?;
        let text = text.trim_start_matches('\u{feff}');
        let mut script: Self = match path.extension() {
            Some(ending) if ending == "json" => serde_json::from_str(text).map_err(invalid)?,
            _ => toml::from_str(text).map_err(invalid)?,
        };
        script.prepare(path.parent().unwrap_or(path))?;
        Ok(script)
    }

    /// Adds the reply to the next create. The last one added repeats.
    pub fn reply(mut self, reply: Reply) -> Self {
        self.replies.push(reply);
        self
    }

    /// Gives this reply when the [prompt](super::prompt_of) contains `text`. Calls with the same
    /// text make a list of their own, whose last reply repeats.
    pub fn when(mut self, text: impl Into<String>, reply: Reply) -> Self {
        let when = text.into();
        match self.rules.iter_mut().find(|rule| rule.when == when) {
            Some(rule) => rule.replies.push(reply),
            None => self.rules.push(Rule {
                when,
                replies: vec![reply],
            }),
        }
        self
    }

    /// Makes each reply from the request's JSON. A closure is left out when a script is serialized.
    pub fn reply_with(mut self, choose: impl Fn(&Value) -> Reply + Send + Sync + 'static) -> Self {
        self.chooser = Some(Arc::new(choose));
        self
    }

    /// Imitates this kind of server.
    pub fn dialect(mut self, dialect: Dialect) -> Self {
        self.dialect = dialect;
        self
    }

    /// Requires this key, as a bearer token or in an `api-key` header.
    pub fn api_key(mut self, key: impl Into<String>) -> Self {
        self.api_key = Some(key.into());
        self
    }

    /// Sets the pace of replies that have none of their own.
    pub fn pace(mut self, pace: Duration) -> Self {
        self.pace = Some(pace);
        self
    }

    /// Reads the recordings, relative to `folder`, and finds mistakes before any client does.
    pub(super) fn prepare(&mut self, folder: &Path) -> Result<(), ScriptError> {
        if let Some(rule) = self.rules.iter().find(|rule| rule.replies.is_empty()) {
            return Err(invalid(format!("rule {:?} has no replies", rule.when)));
        }
        let in_rules = self.rules.iter_mut().flat_map(|rule| &mut rule.replies);
        for reply in in_rules.chain(&mut self.replies) {
            if let Some(path) = reply.recording.take() {
                reply.events = Reply::recording(&read(&folder.join(&path))?).events;
                if reply.events.is_empty() {
                    return Err(invalid(format!("recording {path:?} has no events")));
                }
            }
            check(reply)?;
        }
        Ok(())
    }
}

impl From<Reply> for Script {
    fn from(reply: Reply) -> Self {
        Self::new().reply(reply)
    }
}

fn check(reply: &Reply) -> Result<(), ScriptError> {
    if !reply.events.is_empty() && !reply.output.is_empty() {
        return Err(invalid("a reply has both `output` and recorded events"));
    }
    if reply.output.iter().any(|item| item.is_too_large()) {
        return Err(invalid("an output item is larger than 1 GiB"));
    }
    <HeaderMap>::try_from(&reply.headers).map_err(invalid)?;
    let faults = reply.faults.iter().chain([&reply.resumes]);
    let answers = faults.filter_map(|fault| match fault {
        Fault::Answer(error) => Some(error),
        _ => None,
    });
    for error in answers.chain(&reply.refuse) {
        error.to_response().map_err(invalid)?;
    }
    Ok(())
}

/// A script under way: it knows how far each list of replies has got.
pub(super) struct ReplySelector {
    rules: Vec<(String, ReplySequence)>,
    chooser: Option<Chooser>,
    replies: ReplySequence,
    pace: Option<Duration>,
}

struct ReplySequence {
    replies: Vec<Arc<Reply>>,
    taken: AtomicUsize,
}

impl ReplySequence {
    fn new(replies: Vec<Reply>) -> Self {
        Self {
            replies: replies.into_iter().map(Arc::new).collect(),
            taken: AtomicUsize::new(0),
        }
    }

    fn next(&self) -> Arc<Reply> {
        let index = self.taken.fetch_add(1, Ordering::Relaxed);
        let reply = self.replies.get(index).or(self.replies.last());
        reply.cloned().unwrap_or_default()
    }
}

impl ReplySelector {
    pub fn new(mut script: Script) -> Self {
        if script.replies.is_empty() {
            let pace = script.pace.unwrap_or(READING_PACE);
            script.replies.push(Reply::answer().pace(pace));
        }
        let rules = script.rules.into_iter();
        Self {
            rules: rules
                .map(|r| (r.when, ReplySequence::new(r.replies)))
                .collect(),
            chooser: script.chooser,
            replies: ReplySequence::new(script.replies),
            pace: script.pace,
        }
    }

    pub fn next(&self, request: &Value, prompt: &str) -> Arc<Reply> {
        let rule = self.rules.iter().find(|(when, _)| prompt.contains(when));
        match (rule, &self.chooser) {
            (Some((_, replies)), _) => replies.next(),
            (None, Some(choose)) => Arc::new(choose(request)),
            (None, None) => self.replies.next(),
        }
    }

    pub fn pace_of(&self, reply: &Reply) -> Duration {
        reply.pace.or(self.pace).unwrap_or_default()
    }
}
