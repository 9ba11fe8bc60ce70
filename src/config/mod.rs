//! Upstreams, agents, tenants, MCP servers and webhooks, from the environment and an optional TOML file.
//!
//! Settings are only read and checked here. Nothing in this module touches the network.

mod address;
mod conduct;
mod credential;
mod document;
mod endpoint;
mod entra;
mod environment;
mod error;
mod file;
mod keys;
mod limits;
mod mcp_server;
mod roots;
mod secret;
mod source;
mod tenant;
mod text;
mod webhook;

use std::collections::{BTreeMap, BTreeSet};

use self::limits::DEFAULT_LIMIT;
pub(crate) use self::{
    address::is_local,
    credential::Credential,
    entra::{Identity, Login},
    error::{one_line, quoted},
    mcp_server::{McpTransport, Variable},
    roots::ExtraRoots,
    secret::Secret,
};
pub use self::{
    conduct::{Api, Conduct, Continuation},
    endpoint::Endpoint,
    error::ConfigError,
    keys::{Proof, Ticket},
    mcp_server::{Approval, McpServer},
    source::Source,
    tenant::{Holder, Operator, Tenant},
    webhook::Webhook,
};
use crate::responses::Options;

/// The name of the upstream that the environment describes.
const DEFAULT_UPSTREAM: &str = "default";

/// A checked configuration: every name in it refers to something that exists.
#[derive(Clone, Debug)]
pub struct Config {
    /// The model servers, by name.
    pub upstreams: BTreeMap<String, Upstream>,
    /// The upstream of runs that name no agent.
    pub default_upstream: String,
    /// The agents, by name.
    pub agents: BTreeMap<String, Agent>,
    /// The tenants, by name. Empty when callers need no key.
    pub tenants: BTreeMap<String, Tenant>,
    /// The operators, by name.
    pub operators: BTreeMap<String, Operator>,
    /// The servers whose tools agents may use, by name.
    pub mcp_servers: BTreeMap<String, McpServer>,
    /// The endpoints that are told when runs settle, by name.
    pub webhooks: BTreeMap<String, Webhook>,
}

impl Config {
    /// One upstream named "default", with no agents and no tenants.
    pub fn for_upstream(upstream: Upstream) -> Self {
        let name = DEFAULT_UPSTREAM.to_owned();
        Self::for_upstreams([(name.clone(), upstream)].into(), name)
    }

    fn for_upstreams(upstreams: BTreeMap<String, Upstream>, default_upstream: String) -> Self {
        Self {
            upstreams,
            default_upstream,
            agents: BTreeMap::new(),
            tenants: BTreeMap::new(),
            operators: BTreeMap::new(),
            mcp_servers: BTreeMap::new(),
            webhooks: BTreeMap::new(),
        }
    }

    /// The one tenant or operator who has the key of `proof`.
    ///
    /// The time taken does not depend on how much of any key matches.
    pub fn holder(&self, proof: &Proof) -> Option<Holder> {
        let tenants = self.tenants.values().map(|it| &it.keys);
        let operators = self.operators.values().map(|it| &it.keys);
        let index = keys::sole_holder(tenants.chain(operators), proof)?;
        match index.checked_sub(self.tenants.len()) {
            None => self.tenants.keys().nth(index).cloned().map(Holder::Tenant),
            Some(index) => self
                .operators
                .keys()
                .nth(index)
                .cloned()
                .map(Holder::Operator),
        }
    }
}

/// A model server, and how much work it is given.
#[derive(Clone, Debug)]
pub struct Upstream {
    /// Where it is and how to sign in.
    pub endpoint: Endpoint,
    /// The model for runs that get none from their request or agent.
    pub model: Option<String>,
    /// The most runs that generate at once, if the operator has said.
    pub max_concurrent: Option<usize>,
    /// The most runs that wait for a turn.
    pub max_queued: usize,
    /// What it may be asked, and how its errors are read.
    pub conduct: Conduct,
}

impl Upstream {
    /// An upstream with the default limits, and the model that its address implies, if any.
    pub fn new(endpoint: Endpoint) -> Self {
        Self {
            model: endpoint.address.implied_model.clone(),
            endpoint,
            max_concurrent: None,
            max_queued: DEFAULT_LIMIT,
            conduct: Conduct::default(),
        }
    }

    /// The most runs that generate at once, unless the server says that it has fewer slots.
    pub fn limit(&self) -> usize {
        self.max_concurrent.unwrap_or(DEFAULT_LIMIT)
    }
}

/// Named defaults for a run.
#[derive(Clone)]
pub struct Agent {
    /// The name of its upstream.
    pub upstream: String,
    /// Its model, if not the upstream's.
    pub model: Option<String>,
    /// Its instructions, or nothing.
    pub instructions: String,
    /// Further request fields. None of them is null.
    pub options: Options,
    /// Whether to ask the upstream for background mode.
    pub background: bool,
    /// The most of its runs that generate at once, whoever started them.
    pub max_concurrent: Option<usize>,
    /// Where its runs go when its upstream cannot take them, in order.
    pub fallbacks: Vec<Fallback>,
    /// The names of the servers whose tools the service runs for it.
    pub mcp_servers: BTreeSet<String>,
    /// How many rounds of their calls one run may have.
    pub max_rounds: usize,
}

/// Another place for an agent's runs.
#[derive(Clone, Debug)]
pub struct Fallback {
    /// The name of an upstream.
    pub upstream: String,
    /// The model, if not that upstream's, or else the run's own.
    pub model: Option<String>,
}

impl Agent {
    const DEFAULT_ROUNDS: usize = 25;

    /// An agent that sets nothing but its upstream.
    pub fn on(upstream: &str) -> Self {
        Self {
            upstream: upstream.to_owned(),
            model: None,
            instructions: String::new(),
            options: Options::default(),
            background: true,
            max_concurrent: None,
            fallbacks: Vec::new(),
            mcp_servers: BTreeSet::new(),
            max_rounds: Self::DEFAULT_ROUNDS,
        }
    }
}

impl std::fmt::Debug for Agent {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        // Instructions are a prompt, and prompts stay out of logs.
        f.debug_struct("Agent")
            .field("upstream", &self.upstream)
            .field("model", &self.model)
            .finish_non_exhaustive()
    }
}
