//! One MCP server: which tools it has, and calling them.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use rmcp::model::{CallToolRequestParams, JsonObject};
use serde_json::{Value, json};
use tokio::{
    sync::Mutex,
    time::{Instant, timeout},
};

use super::{connection::Connection, result};
use crate::{
    config::{Approval, McpServer, one_line},
    run::{ToolResult, function_name},
};

/// Has room for the ten seconds that a server of an older revision may leave a probe unanswered.
const LISTING_TIME: Duration = Duration::from_secs(20);
const MAX_PAGES: usize = 100;

/// A server, which is connected to when it is first needed.
pub struct Server {
    name: String,
    config: McpServer,
    /// The outcome of the last try to list its tools, and when that came.
    latest: Mutex<Option<(Instant, Result<Listing, String>)>>,
}

/// A server's tools, on a connection that has just been seen to work.
#[derive(Clone)]
pub struct Listing {
    connection: Arc<Connection>,
    /// Those that the operator allows.
    pub tools: Arc<[Tool]>,
    timeout: Duration,
    max_result_size: usize,
}

/// One tool, as its server and the operator describe it.
pub struct Tool {
    /// Its server's name for it.
    pub name: String,
    /// The function that the model is shown.
    pub declaration: Value,
    /// Whether it is marked as changing nothing.
    pub is_read_only: bool,
    /// Whether it is marked so that a second call does no harm.
    pub is_repeatable: bool,
    /// Whether a call waits for a caller's consent.
    pub needs_approval: bool,
}

impl Server {
    /// Connects to nothing yet.
    pub fn new(name: &str, config: &McpServer) -> Self {
        Self {
            name: name.to_owned(),
            config: config.clone(),
            latest: Mutex::default(),
        }
    }

    /// Asks for its tools, or says why that fails. Callers who ask at once share one answer.
    pub async fn list(self: Arc<Self>) -> Result<Listing, String> {
        let asked = Instant::now();
        // In a task, so that a run which is cancelled does not stop a server that is starting for others.
        let listing = tokio::spawn(async move {
            let mut latest = self.latest.lock().await;
            if let Some((time, listed)) = &*latest
                && (*time > asked || listed.as_ref().is_ok_and(|it| self.is_at_work(it, *time)))
            {
                return listed.clone();
            }
            let known = latest
                .take()
                .and_then(|it| it.1.ok())
                .map(|it| it.connection);
            let listed = timeout(LISTING_TIME, self.reach(known)).await;
            let listed = listed.context("it does not answer").flatten();
            let listed = listed.map_err(|error| self.described(&error));
            latest.insert((Instant::now(), listed)).1.clone()
        });
        listing.await.unwrap_or_else(|error| Err(error.to_string()))
    }

    /// A server that does one thing at a time would seem dead, were it asked during a call.
    fn is_at_work(&self, listing: &Listing, listed_at: Instant) -> bool {
        Arc::strong_count(&listing.connection.calls) > 1
            && listed_at.elapsed() < self.config.timeout
            && listing.connection.is_current(&self.config.transport)
    }

    async fn reach(&self, known: Option<Arc<Connection>>) -> Result<Listing> {
        if let Some(connection) = known.filter(|it| it.is_current(&self.config.transport))
            && let Ok(listing) = self.list_on(connection).await
        {
            return Ok(listing);
        }
        let connection = Connection::open(&self.config.transport).await?;
        self.list_on(connection.into()).await
    }

    async fn list_on(&self, connection: Arc<Connection>) -> Result<Listing> {
        let listing = connection.peer().list_all_tools_with_max_pages(MAX_PAGES);
        let allowed = self.config.tools.as_ref();
        let tools = listing.await?.items.into_iter();
        let tools = tools.filter(|it| allowed.is_none_or(|names| names.contains(&*it.name)));
        Ok(Listing {
            tools: tools.map(|it| self.tool(it)).collect(),
            connection,
            timeout: self.config.timeout,
            max_result_size: self.config.max_result_size,
        })
    }

    fn tool(&self, tool: rmcp::model::Tool) -> Tool {
        let marks = tool.annotations.unwrap_or_default();
        let is_read_only = marks.read_only_hint == Some(true);
        let mut parameters = Arc::unwrap_or_clone(tool.input_schema);
        // OpenAI refuses an object's schema without this.
        parameters.entry("properties").or_insert(json!({}));
        Tool {
            declaration: json!({
                "type": "function",
                "name": function_name(&self.name, &tool.name),
                "description": tool.description.unwrap_or_default(),
                "parameters": parameters,
                // By default, OpenAI would make every parameter a required one.
                "strict": false,
            }),
            name: tool.name.into(),
            is_read_only,
            is_repeatable: is_read_only || marks.idempotent_hint == Some(true),
            needs_approval: match self.config.approval {
                Approval::Writes => !is_read_only,
                Approval::Always => true,
                Approval::Never => false,
            },
        }
    }

    /// The library's errors name its own types, and quote the URL and the server's answer, which may hold a key.
    fn described(&self, error: &anyhow::Error) -> String {
        let whole = format!("{error:#}");
        let mut cause = whole
            .rsplit("] error: ")
            .next()
            .unwrap_or(&whole)
            .to_owned();
        for secret in self
            .config
            .transport
            .secrets()
            .iter()
            .filter(|it| it.len() > 4)
        {
            cause = cause.replace(secret, "...");
        }
        one_line(&cause[..cause.floor_char_boundary(1000)])
    }
}

impl Listing {
    /// Sends one call, and never a second. Dropping the future asks the server to cancel it.
    pub async fn call(&self, tool: &str, arguments: JsonObject) -> ToolResult {
        let _under_way = Arc::clone(&self.connection.calls);
        let request = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        match timeout(self.timeout, self.connection.peer().call_tool_once(request)).await {
            Ok(answer) => result::of(answer, self.max_result_size),
            Err(_) => ToolResult::unknown(&format!(
                "the tool did not answer within {}",
                humantime::format_duration(self.timeout)
            )),
        }
    }
}
