//! `[agents.NAME]`.

use super::values::{Result, reference};
use crate::{
    config::{Agent, Config, Fallback, document::Node, text},
    responses::Options,
};

/// Each is stored with every run of the agent.
const MAX_FALLBACKS: usize = 16;

pub(super) fn read(node: &Node, config: &Config) -> Result<Agent> {
    node.allow_only(&[
        "upstream",
        "model",
        "instructions",
        "instructions_file",
        "options",
        "options_file",
        "background",
        "max_concurrent",
        "fallbacks",
        "mcp_servers",
        "max_rounds",
    ])?;
    let upstream = node.optional("upstream", |it| {
        reference(it, "upstream", &config.upstreams)
    })?;
    let instructions = inline_or_file(node, "instructions", |it| it.string().map(Into::into))?;
    let json = inline_or_file(node, "options", |it| match it.as_str() {
        Some(json) => Ok(json.to_owned()),
        None => it.to_json(),
    })?;
    let upstream = upstream.unwrap_or_else(|| config.default_upstream.clone());
    let may_store = config
        .upstreams
        .get(&upstream)
        .is_none_or(|it| it.conduct.store);
    let options = json.map(|(at, json)| match Options::parse(&json) {
        Ok(options) if options.asks_to_store() && !may_store => {
            Err(at.error("asks for `store`, which its upstream has turned off"))
        }
        parsed => parsed.map_err(|cause| at.error(cause)),
    });
    let servers = node
        .optional("mcp_servers", Node::items)?
        .unwrap_or_default();
    let servers = (servers.iter()).map(|it| reference(it, "MCP server", &config.mcp_servers));
    Ok(Agent {
        mcp_servers: servers.collect::<Result<_>>()?,
        max_rounds: (node.optional("max_rounds", Node::limit)?).unwrap_or(Agent::DEFAULT_ROUNDS),
        upstream,
        model: node.optional("model", Node::word)?,
        instructions: instructions.map_or_else(String::new, |(_, text)| text.trim().to_owned()),
        options: Options::default().overridden_by(options.transpose()?.unwrap_or_default()),
        background: node.optional("background", Node::boolean)?.unwrap_or(true),
        max_concurrent: node.optional("max_concurrent", Node::limit)?,
        fallbacks: (node.optional("fallbacks", |it| read_fallbacks(it, config))?)
            .unwrap_or_default(),
    })
}

fn read_fallbacks(list: &Node, config: &Config) -> Result<Vec<Fallback>> {
    let read = |node: &Node| {
        node.allow_only(&["upstream", "model"])?;
        let upstream = node.get("upstream");
        let upstream = upstream.ok_or_else(|| node.error("needs an `upstream`"))?;
        Ok(Fallback {
            upstream: reference(&upstream, "upstream", &config.upstreams)?,
            model: node.optional("model", Node::word)?,
        })
    };
    match list.items()? {
        nodes if nodes.len() > MAX_FALLBACKS => {
            Err(list.error(format_args!("has more than {MAX_FALLBACKS} entries")))
        }
        nodes => nodes.iter().map(read).collect(),
    }
}

/// The text of `key` or of the file that `key_file` names, and which of the two it came from.
fn inline_or_file<'a>(
    agent: &Node<'a>,
    key: &str,
    inline: impl FnOnce(&Node) -> Result<String>,
) -> Result<Option<(Node<'a>, String)>> {
    match (agent.get(key), agent.get(&format!("{key}_file"))) {
        (Some(_), Some(file)) => Err(file.error(format_args!("cannot be combined with `{key}`"))),
        (Some(node), None) => inline(&node).map(|text| Some((node, text))),
        (None, Some(file)) => match file.file(text::read)? {
            text if text.trim().is_empty() => Err(file.error("the file is empty")),
            text => Ok(Some((file, text))),
        },
        (None, None) => Ok(None),
    }
}
