//! `[webhooks.NAME]`.

use super::values::{Result, extra_roots, names, reference, secret};
use crate::{
    config::{Config, Webhook, address, document::Node, environment::Environment},
    run::Notice,
};

pub(super) fn read(node: &Node, config: &Config, env: &Environment) -> Result<Webhook> {
    node.allow_only(&["url", "secret", "tenants", "agents", "events", "ca_file"])?;
    let required = |key| (node.get(key)).ok_or_else(|| node.error(format_args!("needs a `{key}`")));
    let events = Notice::TYPES.map(|name| (name.to_owned(), ())).into();
    let roots = extra_roots(node)?;
    Ok(Webhook {
        url: required("url")?.parse(address::parse_any_url)?,
        keys: secret(&required("secret")?, env)?,
        roots,
        tenants: node.optional("tenants", |list| {
            names(list, |it| reference(it, "tenant", &config.tenants))
        })?,
        agents: node.optional("agents", |list| {
            names(list, |it| reference(it, "agent", &config.agents))
        })?,
        events: node.optional("events", |list| {
            names(list, |it| reference(it, "event", &events))
        })?,
    })
}
