//! What the engine needs of a model server, whatever protocol that speaks.

use std::time::Duration;

use async_trait::async_trait;
use futures::{future::BoxFuture, stream::BoxStream};

use crate::{
    budget::Reservation,
    responses::{Cursor, Options, Prefix, Received, Snapshot, Usage},
    run::{CallError, Feature, Settings, Terms},
};

/// One model server. Each method makes one call and says what its outcome means; retrying is the caller's.
#[async_trait]
pub trait Upstream: Send + Sync + 'static {
    /// Whether it may deny a generation that it has only just made.
    fn has_read_lag(&self) -> bool;

    /// Signs in and builds a create. Nothing is started yet, so a crash during this leaves no doubt.
    async fn prepare(&self, prompt: Prompt) -> Result<Create, CallError>;

    /// Streams the events of a generation from `cursor` on. `include` is what its create asked for.
    async fn replay(
        &self,
        id: &str,
        include: &[String],
        cursor: Cursor,
    ) -> Result<Events, CallError>;

    /// A generation as it stands.
    async fn poll(&self, id: &str, include: &[String]) -> Result<Snapshot, CallError>;

    /// Stops a background generation. Returns what that has used, if the server says.
    async fn cancel(&self, id: &str) -> Result<Option<Usage>, CallError>;

    /// Removes the upstream's copy of a generation, if it keeps one.
    async fn delete(&self, id: &str) -> Result<(), CallError>;

    /// How many generations it runs at once, if it says.
    async fn slots(&self) -> Option<usize>;

    /// The names of its models.
    async fn models(&self) -> Result<Vec<String>, CallError>;
}

/// What a generation is asked.
#[derive(Default)]
pub struct Prompt {
    /// How the model is asked, less the JSON of the options.
    pub settings: Settings,
    /// The options of those settings, parsed.
    pub options: Options,
    /// The JSON of the history's items and of the run's own.
    pub items: Vec<String>,
    /// What is stored of the answer, if an earlier generation was lost.
    pub prefix: Option<Prefix>,
    /// Whether the output will join a history.
    pub in_session: bool,
    /// What not to ask for.
    pub refused_features: Vec<Feature>,
    /// A name for the upstream's logs. It does not deduplicate by it.
    pub trace_id: String,
    /// Its share of memory, to be dropped once it has been sent.
    pub reservation: Reservation,
}

impl Prompt {
    /// Whether a create may ask for `feature`.
    pub fn allows(&self, feature: Feature) -> bool {
        !self.refused_features.contains(&feature)
    }

    /// About how many bytes it has.
    pub fn size(&self) -> usize {
        let items = self.items.iter().map(String::len).sum::<usize>();
        items + self.options.size() + self.settings.instructions.len()
    }
}

/// A create that has not been sent.
pub struct Create {
    /// What it asks for, and what may follow it.
    pub terms: Terms,
    /// The server's [slots](Upstream::slots), if it has just said.
    pub slots: Option<usize>,
    /// Sends it, once this is awaited.
    pub send: BoxFuture<'static, Result<Accepted, CallError>>,
}

/// How an upstream took a create.
pub struct Accepted {
    /// What it says of the generation.
    pub body: Body,
    /// The hint for a rate limit that the generation reports, which Azure gives beforehand.
    pub retry_after: Option<Duration>,
    /// Its name for the request, or empty.
    pub request_id: String,
}

/// The body of an answer to a create.
pub enum Body {
    /// The generation's events.
    Stream(Events),
    /// The Response, finished or not.
    Whole(Box<Snapshot>),
}

/// What one connection says of a generation. Its last item is an error, which says how it ended.
pub type Events = BoxStream<'static, Result<Received, CallError>>;
