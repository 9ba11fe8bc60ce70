//! The caller's functions, as the tool loop declares and calls them.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use futures::{FutureExt, future::BoxFuture};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{
    Value, json,
    value::{RawValue, to_raw_value},
};

/// Takes a call's id and its arguments.
pub(super) type Handler =
    Box<dyn Fn(&str, &str) -> BoxFuture<'static, Result<String, String>> + Send + Sync>;
pub(super) type Approver = Box<dyn Fn(Approval) -> BoxFuture<'static, bool> + Send + Sync>;

/// A call that waits for consent.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Approval {
    /// The MCP server that would be called. Empty for one of the caller's own functions.
    pub server_label: String,
    /// The tool's name.
    pub name: String,
    /// Its arguments, as JSON.
    pub arguments: String,
}

/// A function's arguments together with the id of the call.
///
/// A crash between a function's end and the saving of its answer has it called again, with the
/// same id. So the id serves as an idempotency key for whatever must not happen twice.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Call<A> {
    /// The model's id for the call.
    pub id: String,
    /// Its arguments.
    pub arguments: A,
}

/// What a function can take: any type that its arguments deserialize to, or a [`Call`] of one.
pub trait FromCall: Sized {
    /// Reads the `arguments` of the call with this `id`.
    fn from_call(id: &str, arguments: &str) -> serde_json::Result<Self>;
}

impl<A: DeserializeOwned> FromCall for A {
    fn from_call(_: &str, arguments: &str) -> serde_json::Result<Self> {
        serde_json::from_str(arguments)
    }
}

impl<A: DeserializeOwned> FromCall for Call<A> {
    fn from_call(id: &str, arguments: &str) -> serde_json::Result<Self> {
        Ok(Self {
            id: id.to_owned(),
            arguments: serde_json::from_str(arguments)?,
        })
    }
}

/// The functions that [`run_with_tools`](super::Client::run_with_tools) calls for the model.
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
    pub(super) handlers: BTreeMap<String, Handler>,
    pub(super) approver: Option<Approver>,
    ask_before: BTreeSet<String>,
    ask_before_all: bool,
    pub(super) max_rounds: u32,
    pub(super) max_attempts: u32,
}

impl Tools {
    /// No functions, and a cap of 10 rounds.
    pub fn new() -> Self {
        Self {
            declarations: BTreeMap::new(),
            handlers: BTreeMap::new(),
            approver: None,
            ask_before: BTreeSet::new(),
            ask_before_all: false,
            max_rounds: 10,
            max_attempts: 1,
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
        A: FromCall,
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
        A: FromCall,
        T: Serialize,
        E: fmt::Display,
        F: Future<Output = Result<T, E>> + Send + 'static,
    {
        let erased: Handler = Box::new(move |id, arguments| {
            // Some models send nothing at all to a function without parameters.
            let arguments = if arguments.is_empty() {
                "{}"
            } else {
                arguments
            };
            let call = A::from_call(id, arguments).map(&handler);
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

    /// Has the approver asked before each call of this function.
    pub fn ask_before(mut self, name: &str) -> Self {
        self.ask_before.insert(name.to_owned());
        self
    }

    /// Has the approver asked before each call of any function.
    pub fn ask_before_all(mut self) -> Self {
        self.ask_before_all = true;
        self
    }

    /// Decides, one at a time, on MCP approval requests and on the calls that have to be asked
    /// about. Without this, such a call ends the loop.
    pub fn approver<F>(mut self, approver: impl Fn(Approval) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = bool> + Send + 'static,
    {
        self.approver = Some(Box::new(move |approval| approver(approval).boxed()));
        self
    }

    /// How many times the loop answers the model before it stops with
    /// [`Unanswered`](super::Error::Unanswered).
    pub fn max_rounds(mut self, rounds: u32) -> Self {
        self.max_rounds = rounds;
        self
    }

    /// How many attempts each answer may use when it fails for a passing reason. A request's own
    /// `max_attempts` goes before this.
    pub fn max_attempts(mut self, attempts: u32) -> Self {
        self.max_attempts = attempts;
        self
    }

    pub(super) fn needs_consent(&self, name: &str) -> bool {
        self.ask_before_all || self.ask_before.contains(name)
    }

    /// Adds the declarations to a JSON array of tools.
    pub(super) fn declare(&self, tools_json: &str) -> serde_json::Result<String> {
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
