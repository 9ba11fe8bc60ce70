//! The tool loop: answering INPUT_REQUIRED with the caller's functions.

use std::{collections::BTreeMap, fmt};

use futures::{
    FutureExt,
    future::{BoxFuture, try_join_all},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{
    Value, json,
    value::{RawValue, to_raw_value},
};

use super::{Client, Error, Result, Snapshot};
use crate::pb::{self, RunState, input::Kind, item::Action};

type Handler = Box<dyn Fn(&str) -> BoxFuture<'static, Result<String, String>> + Send + Sync>;
type Approver = Box<dyn Fn(Approval) -> BoxFuture<'static, bool> + Send + Sync>;

/// A call to an MCP server that waits for consent.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Approval {
    /// The server that would be called.
    pub server_label: String,
    /// The tool's name.
    pub name: String,
    /// Its arguments, as JSON.
    pub arguments: String,
}

/// The functions that [`Client::run_with_tools`] calls for the model.
///
/// ```no_run
/// use continuo::client::{Client, Tools};
/// use serde_json::json;
///
/// #[derive(serde::Deserialize)]
/// struct Place {
///     city: String,
/// }
///
/// # async fn example(client: Client) -> Result<(), continuo::client::Error> {
/// let schema = json!({"type": "object", "properties": {"city": {"type": "string"}}});
/// let tools = Tools::new().function("weather", "Today's weather", schema, |place: Place| async move {
///     anyhow::Ok(format!("Sunny in {}", place.city))
/// });
/// let answer = client.run_with_tools("Do I need a coat in Oslo?", &tools).await?;
/// # Ok(())
/// # }
/// ```
#[must_use]
pub struct Tools {
    declarations: BTreeMap<String, Value>,
    handlers: BTreeMap<String, Handler>,
    approver: Option<Approver>,
    max_rounds: u32,
}

impl Tools {
    /// No functions, and a cap of 10 rounds.
    pub fn new() -> Self {
        Self {
            declarations: BTreeMap::new(),
            handlers: BTreeMap::new(),
            approver: None,
            max_rounds: 10,
        }
    }

    /// Declares a function to the model, with the JSON Schema of its `parameters`, and answers its
    /// calls as [`handler`](Self::handler) does.
    pub fn function<A, T, E, F>(
        mut self,
        name: &str,
        description: &str,
        parameters: Value,
        handler: impl Fn(A) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned,
        T: Serialize,
        E: fmt::Display,
        F: Future<Output = Result<T, E>> + Send + 'static,
    {
        let declaration = json!({
            "type": "function",
            "name": name,
            "description": description,
            "parameters": parameters,
        });
        self.declarations.insert(name.to_owned(), declaration);
        self.handler(name, handler)
    }

    /// Answers the calls of a function that the agent or the request's options declare.
    ///
    /// The model gets a string as it is and any other value as JSON. It is also told of an error,
    /// or of arguments that do not fit `A`, so that it can try again.
    pub fn handler<A, T, E, F>(
        mut self,
        name: &str,
        handler: impl Fn(A) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned,
        T: Serialize,
        E: fmt::Display,
        F: Future<Output = Result<T, E>> + Send + 'static,
    {
        let erased: Handler = Box::new(move |arguments| {
            // Some models send nothing at all to a function without parameters.
            let arguments = if arguments.is_empty() {
                "{}"
            } else {
                arguments
            };
            let call = serde_json::from_str(arguments).map(&handler);
            Box::pin(async move {
                let call = call.map_err(|error| format!("invalid arguments: {error}"))?;
                let value = call.await.map_err(|error| error.to_string())?;
                match serde_json::to_value(value).map_err(|error| error.to_string())? {
                    Value::String(text) => Ok(text),
                    value => Ok(value.to_string()),
                }
            })
        });
        self.handlers.insert(name.to_owned(), erased);
        self
    }

    /// Decides on MCP approval requests. Without this, such a request ends the loop.
    pub fn approver<F>(mut self, approver: impl Fn(Approval) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = bool> + Send + 'static,
    {
        self.approver = Some(Box::new(move |approval| approver(approval).boxed()));
        self
    }

    /// How many times the loop answers the model before it stops with [`Error::Unanswered`].
    pub fn max_rounds(mut self, rounds: u32) -> Self {
        self.max_rounds = rounds;
        self
    }

    /// Adds the declarations to a JSON array of tools.
    fn declare(&self, tools_json: &str) -> serde_json::Result<String> {
        if self.declarations.is_empty() {
            return Ok(tools_json.to_owned());
        }
        // Raw values keep the order of a schema's properties, which models follow.
        let mut tools: Vec<Box<RawValue>> = match tools_json.trim() {
            "" => Vec::new(),
            json => serde_json::from_str(json)?,
        };
        for declaration in self.declarations.values() {
            tools.push(to_raw_value(declaration)?);
        }
        serde_json::to_string(&tools)
    }

    /// The work that answers `item`, not yet begun, or why there is none.
    fn answer<'a>(
        &'a self,
        client: &'a Client,
        item: &'a pb::Item,
    ) -> Result<BoxFuture<'a, Result<pb::Input>>, String> {
        match &item.action {
            Some(Action::ToolCall(call)) => match self.handlers.get(&call.name) {
                Some(handler) => Ok(call_function(client, handler, call).boxed()),
                None => Err(format!("no function is named {:?}", call.name)),
            },
            Some(Action::ApprovalRequest(request)) => match &self.approver {
                Some(approver) => Ok(ask_approver(client, approver, request).boxed()),
                None => Err("no approver is set".to_owned()),
            },
            None => Err(format!("the loop cannot answer a {:?}", item.r#type)),
        }
    }
}

impl Default for Tools {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Tools {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tools")
            .field("functions", &self.handlers.keys())
            .field("max_rounds", &self.max_rounds)
            .finish_non_exhaustive()
    }
}

impl Client {
    /// Runs a request and answers the model's calls until a run completes. The calls of one round
    /// are made concurrently, and only if `tools` can answer them all.
    pub async fn run_with_tools(
        &self,
        request: impl Into<pb::StartRunRequest>,
        tools: &Tools,
    ) -> Result<Snapshot> {
        let mut request = request.into();
        request.extra_tools_json = tools.declare(&request.extra_tools_json).map_err(|error| {
            Error::Invalid(format!("cannot add the tools to extra_tools_json: {error}"))
        })?;
        // The server carries over the agent, the model, the instructions and the options.
        let follow_up = pb::StartRunRequest {
            max_attempts: request.max_attempts,
            timeout: request.timeout,
            labels: request.labels.clone(),
            ..Default::default()
        };

        let mut snapshot = self.run(request).await?;
        let mut rounds = 0;
        while snapshot.run.state() == RunState::InputRequired {
            let unanswered = |why| Error::Unanswered {
                why,
                snapshot: Box::new(snapshot.clone()),
            };
            if rounds == tools.max_rounds {
                return Err(unanswered(format!("the cap of {rounds} rounds is reached")));
            }
            rounds += 1;

            let answers = snapshot.pending().map(|item| tools.answer(self, item));
            let answers: Vec<_> = answers.collect::<Result<_, _>>().map_err(unanswered)?;
            let request = pb::StartRunRequest {
                input: try_join_all(answers).await?,
                session_id: snapshot.run.session_id.clone(),
                // Not random, so that a loop which is repeated after a crash finds its own runs.
                request_id: format!("answer-{}", snapshot.run.id),
                ..follow_up.clone()
            };
            snapshot = self.run(request).await?;
        }
        Ok(snapshot)
    }
}

async fn call_function(
    client: &Client,
    handler: &Handler,
    call: &pb::ToolCall,
) -> Result<pb::Input> {
    let output = handler(&arguments(client, call.arguments.as_ref()).await?).await;
    let output = pb::ToolOutput {
        call_id: call.call_id.clone(),
        output: output.unwrap_or_else(|error| format!("Error: {error}")),
    };
    Ok(Kind::ToolOutput(output).into())
}

async fn ask_approver(
    client: &Client,
    approver: &Approver,
    request: &pb::ApprovalRequest,
) -> Result<pb::Input> {
    let question = Approval {
        server_label: request.server_label.clone(),
        name: request.name.clone(),
        arguments: arguments(client, request.arguments.as_ref()).await?,
    };
    let approval = pb::Approval {
        approval_request_id: request.id.clone(),
        approve: approver(question).await,
        reason: String::new(),
    };
    Ok(Kind::Approval(approval).into())
}

async fn arguments(client: &Client, payload: Option<&pb::Payload>) -> Result<String> {
    match payload {
        Some(payload) => client.read(payload).await,
        None => Ok(String::new()),
    }
}
