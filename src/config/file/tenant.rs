//! `[tenants.NAME]` and `[operators.NAME]`.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::values::{Result, named, reference, secret};
use crate::config::{
    Agent, Operator, Tenant,
    document::Node,
    environment::Environment,
    keys::{KeyDigest, Keys},
    secret::Secret,
};

/// The keys that have a holder.
pub(super) type Taken = HashSet<KeyDigest>;

pub(super) fn tenants(
    section: &Node,
    agents: &BTreeMap<String, Agent>,
    taken: &mut Taken,
    env: &Environment,
) -> Result<BTreeMap<String, Tenant>> {
    let count = section.entries()?.len();
    if count == 0 {
        // Whoever wrote this expects callers to need a key.
        return Err(section.error("is empty; name a tenant, or remove it to ask for no keys"));
    }
    named(section, |node| {
        node.allow_only(&[
            "keys",
            "agents",
            "allow_overrides",
            "max_concurrent",
            "upstream_ids",
        ])?;
        let keys = keys(node, taken, env)?;
        let upstream_ids = node.optional("upstream_ids", Node::boolean)?;
        let agents = node.optional("agents", |list| allowed_agents(list, agents))?;
        let allow_overrides = node.optional("allow_overrides", |it| match it.boolean()? {
            false if agents.is_none() => Err(it.error("needs `agents`, or a run could name none")),
            is_allowed => Ok(is_allowed),
        })?;
        Ok(Tenant {
            allow_overrides: allow_overrides.unwrap_or(agents.is_none()),
            agents,
            max_concurrent: node.optional("max_concurrent", Node::limit)?,
            upstream_ids: upstream_ids.unwrap_or(count == 1),
            keys,
        })
    })
}

pub(super) fn operator(node: &Node, taken: &mut Taken, env: &Environment) -> Result<Operator> {
    node.allow_only(&["keys"])?;
    keys(node, taken, env).map(|keys| Operator { keys })
}

fn keys(holder: &Node, taken: &mut Taken, env: &Environment) -> Result<Vec<Secret<Keys>>> {
    let sources = holder.optional("keys", Node::items)?.unwrap_or_default();
    if sources.is_empty() {
        return Err(holder.error(r#"needs keys, such as keys = [{ env = "NAME" }]"#));
    }
    let (mut keys, mut own) = (Vec::new(), Vec::new());
    for source in &sources {
        let secret: Secret<Keys> = secret(source, env)?;
        let current = secret.get();
        if current.digests().iter().any(|key| taken.contains(key)) {
            return Err(source.error("an earlier tenant or operator has the same key"));
        }
        own.extend_from_slice(current.digests());
        keys.push(secret);
    }
    taken.extend(own);
    Ok(keys)
}

fn allowed_agents(list: &Node, agents: &BTreeMap<String, Agent>) -> Result<BTreeSet<String>> {
    let names = list.items()?;
    if names.is_empty() {
        return Err(list.error("is empty; name an agent, or remove it to allow any run"));
    }
    (names.iter().map(|name| reference(name, "agent", agents))).collect()
}
