//! `[mcp_servers.NAME]`.

use std::time::Duration;

use bytesize::ByteSize;

use super::{
    headers::{self, suggests_secret},
    values::{Result, extra_roots, names, secret},
};
use crate::config::{
    McpServer, McpTransport, Variable, address, document::Node, environment::Environment,
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);
const DEFAULT_RESULT_SIZE: usize = 256 << 10;
/// Leaves room for escapes in the 16 MiB that one message of the protocol may have.
const MAX_RESULT_SIZE: u64 = 8 << 20;

pub(super) fn read(node: &Node, env: &Environment) -> Result<McpServer> {
    let (own, transport): (&[_], _) = match (node.get("command"), node.get("url")) {
        (Some(_), Some(url)) => return Err(url.error("cannot be combined with `command`")),
        (Some(command), None) => (&["command", "env"], read_program(node, &command, env)),
        (None, Some(url)) => (
            &["url", "headers", "ca_file"],
            read_address(node, &url, env),
        ),
        (None, None) => return Err(node.error("needs a `command` or a `url`")),
    };
    node.allow_only(&[own, &["tools", "approval", "timeout", "max_result_size"]].concat())?;
    let approval = node.optional("approval", |it| {
        it.parse(|text| {
            text.parse()
                .or(Err("must be `writes`, `always` or `never`"))
        })
    })?;
    let timeout = node.optional("timeout", |it| {
        it.parse(|text| match humantime::parse_duration(text) {
            Ok(time) if !time.is_zero() && time <= MAX_TIMEOUT => Ok(time),
            _ => Err("must be a time of up to a day, such as 90s"),
        })
    })?;
    let size = node.optional("max_result_size", |it| {
        it.parse(|text| match text.parse() {
            Ok(ByteSize(size @ 1..=MAX_RESULT_SIZE)) => Ok(size as usize),
            _ => Err("must be a size of up to 8 MiB, such as 64KiB"),
        })
    })?;
    Ok(McpServer {
        transport: transport?,
        tools: node.optional("tools", |it| names(it, Node::word))?,
        approval: approval.unwrap_or_default(),
        timeout: timeout.unwrap_or(DEFAULT_TIMEOUT),
        max_result_size: size.unwrap_or(DEFAULT_RESULT_SIZE),
    })
}

fn read_program(node: &Node, command: &Node, env: &Environment) -> Result<McpTransport> {
    let words = command.items()?;
    let (program, arguments) = (words.split_first()).ok_or_else(|| command.error("is empty"))?;
    let variable = |(name, node): (&str, Node)| {
        let value = match node.as_str() {
            _ if name.is_empty() || name.contains(['=', '\0']) => {
                return Err(node.error("is not the name of a variable"));
            }
            Some(text) if !suggests_secret(name) => Variable::Text(text.to_owned()),
            _ => Variable::Secret(secret(&node, env)?),
        };
        Ok((name.to_owned(), value))
    };
    let variables = node.optional("env", |it| {
        it.entries()?.into_iter().map(variable).collect()
    })?;
    Ok(McpTransport::Stdio {
        program: program.word()?,
        arguments: (arguments.iter().map(|it| it.string().map(Into::into)))
            .collect::<Result<_>>()?,
        env: variables.unwrap_or_default(),
    })
}

fn read_address(node: &Node, url: &Node, env: &Environment) -> Result<McpTransport> {
    let headers = node.optional("headers", |it| headers::read(it, None, env))?;
    let roots = extra_roots(node)?;
    Ok(McpTransport::Http {
        url: url.parse(address::parse_any_url)?,
        headers: headers.unwrap_or_default(),
        roots,
    })
}
