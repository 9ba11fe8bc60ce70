//! An agent's MCP servers.

use std::{collections::BTreeMap, sync::Arc};

use futures::future::try_join_all;
use serde_json::value::{RawValue, to_raw_value};

use crate::{
    config::Config,
    mcp::{Listing, Server},
    run::Offer,
};

/// The servers whose tools an agent's runs may use. Agents that name the same server share its connection.
pub struct Toolbox {
    servers: BTreeMap<String, Arc<Server>>,
    pub max_rounds: usize,
}

/// The tools for one generation.
pub struct Offered {
    pub offers: Vec<Offer>,
    /// The JSON array of their functions.
    pub declarations: Box<RawValue>,
}

impl Toolbox {
    pub fn of_agents(config: &Config) -> BTreeMap<String, Self> {
        let servers = config.mcp_servers.iter();
        let all: Vec<_> = servers
            .map(|(name, it)| (name.clone(), Arc::new(Server::new(name, it))))
            .collect();
        let agents = config
            .agents
            .iter()
            .filter(|(_, it)| !it.mcp_servers.is_empty());
        let toolboxes = agents.map(|(name, agent)| {
            let own = all
                .iter()
                .filter(|(name, _)| agent.mcp_servers.contains(name));
            let toolbox = Self {
                servers: own.cloned().collect(),
                max_rounds: agent.max_rounds,
            };
            (name.clone(), toolbox)
        });
        toolboxes.collect()
    }

    pub fn has(&self, server: &str) -> bool {
        self.servers.contains_key(server)
    }

    /// The tools of one server. The error is fit for callers and the model, and the log has its cause.
    pub async fn list(&self, name: &str) -> Result<Listing, String> {
        let server = self
            .servers
            .get(name)
            .ok_or("the agent has no such server")?;
        Arc::clone(server).list().await.map_err(|cause| {
            tracing::warn!(
                server = name,
                cause,
                "an MCP server does not list its tools"
            );
            format!("the MCP server {name} is unavailable")
        })
    }

    /// The tools of all its servers.
    pub async fn offer(&self) -> Result<Offered, String> {
        let listings = try_join_all(self.servers.keys().map(|name| self.list(name))).await?;
        let tools = (self.servers.keys().zip(&listings))
            .flat_map(|(server, it)| it.tools.iter().map(move |tool| (server, tool)));
        let offers = tools.clone().map(|(server, tool)| Offer {
            server: server.clone(),
            tool: tool.name.clone(),
            needs_approval: tool.needs_approval,
        });
        let declarations = Vec::from_iter(tools.map(|(_, tool)| &tool.declaration));
        Ok(Offered {
            offers: offers.collect(),
            declarations: to_raw_value(&declarations).map_err(|error| error.to_string())?,
        })
    }
}
