//! What the keys of the configuration file mean.

mod agent;
mod headers;
mod mcp_server;
mod tenant;
mod upstream;
mod values;
mod webhook;

use self::values::{Result, named, reference};
use super::{Config, DEFAULT_UPSTREAM, document::Node, environment::Environment, limits::Limits};

/// A configuration of just the file's upstreams, if it names any.
pub(super) fn upstreams(root: &Node, limits: Limits, env: &Environment) -> Result<Option<Config>> {
    root.allow_only(&[
        "default_upstream",
        "upstreams",
        "agents",
        "tenants",
        "operators",
        "mcp_servers",
        "webhooks",
    ])?;
    let Some(section) = root.get("upstreams") else {
        return Ok(None);
    };
    let upstreams = named(&section, |node| upstream::read(node, limits, env))?;
    let mut names = upstreams.keys();
    let default_upstream = match (root.get("default_upstream"), names.next(), names.next()) {
        (_, None, _) => return Err(section.error("is empty; name an upstream or remove it")),
        (Some(node), ..) => reference(&node, "upstream", &upstreams)?,
        (None, Some(only), None) => only.clone(),
        _ if upstreams.contains_key(DEFAULT_UPSTREAM) => DEFAULT_UPSTREAM.to_owned(),
        _ => {
            let cause = "there are several, so set `default_upstream` at the top of the file";
            return Err(section.error(cause));
        }
    };
    Ok(Some(Config::for_upstreams(upstreams, default_upstream)))
}

/// Completes a configuration whose upstreams came from this file or from the environment.
pub(super) fn add_other_sections(
    root: &Node,
    config: &mut Config,
    env: &Environment,
) -> Result<()> {
    if let Some(node) = root.get("default_upstream") {
        config.default_upstream = reference(&node, "upstream", &config.upstreams)?;
    }
    if let Some(section) = root.get("mcp_servers") {
        config.mcp_servers = named(&section, |node| mcp_server::read(node, env))?;
    }
    if let Some(section) = root.get("agents") {
        config.agents = named(&section, |node| agent::read(node, config))?;
    }
    let mut taken = tenant::Taken::new();
    if let Some(section) = root.get("tenants") {
        config.tenants = tenant::tenants(&section, &config.agents, &mut taken, env)?;
    }
    if let Some(section) = root.get("operators") {
        config.operators = named(&section, |node| tenant::operator(node, &mut taken, env))?;
    }
    if let Some(section) = root.get("webhooks") {
        config.webhooks = named(&section, |node| webhook::read(node, config, env))?;
    }
    Ok(())
}
