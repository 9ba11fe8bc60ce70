//! `continuo check`.

use std::{
    fmt::Display,
    io::{self, Write},
    process::ExitCode,
    sync::Arc,
    time::Duration,
};

use anyhow::{anyhow, bail};
use futures::{StreamExt, stream::FuturesOrdered};
use reqwest::{Client, StatusCode};

use crate::{
    config::{Api, Config, Endpoint, McpServer, Source, Upstream},
    mcp,
    upstream::{HttpEndpoint, client_of},
};

const TIMEOUT: Duration = Duration::from_secs(20);
const ENOUGH_BODY: usize = 16 * 1024;
/// Has the shape of a response id, and names none.
const UNKNOWN_ID: &str = "resp_000000000000000000000000000000000000000000000000";

/// Check the configuration and try each upstream's credentials and each MCP server, without generating anything
#[derive(clap::Args)]
pub struct Check {
    #[command(flatten)]
    source: Source,
}

impl Check {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let config = self.source.load()?;
        let mut probes: FuturesOrdered<_> = (config.upstreams.iter())
            .map(async |(name, upstream)| (name, upstream, examine(upstream).await))
            .collect();
        let mut exit_code = ExitCode::SUCCESS;
        while let Some((name, upstream, outcome)) = probes.next().await {
            let (endpoint, model) = (&upstream.endpoint, model(upstream.model.as_deref()));
            match outcome {
                Ok(more) => report("ok", name, format_args!("{endpoint}, {model}{more}")),
                Err(cause) => {
                    exit_code = ExitCode::FAILURE;
                    report("FAILED", name, format_args!("{endpoint}: {cause}"));
                }
            }
        }
        for (name, server) in &config.mcp_servers {
            if !report_tools(name, server).await {
                exit_code = ExitCode::FAILURE;
            }
        }
        report_agents_and_tenants(&config);
        for (name, webhook) in &config.webhooks {
            report("webhook", name, webhook.url.origin().ascii_serialization());
        }
        Ok(exit_code)
    }
}

/// Returns whether the server has all the tools that the configuration names.
async fn report_tools(name: &str, config: &McpServer) -> bool {
    let tools = match Arc::new(mcp::Server::new(name, config)).list().await {
        Ok(listing) => listing.tools,
        Err(cause) => {
            report("FAILED", name, format_args!("MCP server: {cause}"));
            return false;
        }
    };
    let mut named = config.tools.iter().flatten();
    let missing = named.find(|name| tools.iter().all(|it| it.name != **name));
    match missing {
        Some(tool) => report(
            "FAILED",
            name,
            format_args!("MCP server: it has no tool {tool:?}"),
        ),
        None => report(
            "ok",
            name,
            format_args!("MCP server with {} tools", tools.len()),
        ),
    }
    for tool in tools.iter() {
        let mark = match (tool.is_read_only, tool.is_repeatable) {
            (true, _) => "read-only",
            (false, true) => "idempotent",
            (false, false) => "never repeated",
        };
        let approval = if tool.needs_approval {
            ", needs approval"
        } else {
            ""
        };
        let whole_name = format!("{name}.{}", tool.name.escape_debug());
        report("tool", &whole_name, format_args!("{mark}{approval}"));
    }
    missing.is_none()
}

fn report_agents_and_tenants(config: &Config) {
    for (name, agent) in &config.agents {
        let upstream = &agent.upstream;
        let inherited = || config.upstreams.get(upstream)?.model.as_deref();
        let model = model(agent.model.as_deref().or_else(inherited));
        let fallbacks = agent.fallbacks.iter().map(|it| match &it.model {
            Some(model) => format!(", then {} with model {}", it.upstream, model.escape_debug()),
            None => format!(", then {}", it.upstream),
        });
        let servers = agent
            .mcp_servers
            .iter()
            .map(|it| format!(", tools of {it}"));
        let more = String::from_iter(fallbacks.chain(servers));
        report(
            "agent",
            name,
            format_args!("upstream {upstream}, {model}{more}"),
        );
    }
    for (name, tenant) in &config.tenants {
        match &tenant.agents {
            Some(agents) => {
                let agents = Vec::from_iter(agents.iter().map(String::as_str)).join(", ");
                report("tenant", name, format_args!("agents {agents}"));
            }
            None => report("tenant", name, "any run"),
        }
    }
    for name in config.operators.keys() {
        report(
            "operator",
            name,
            "reads and cancels the runs of every tenant",
        );
    }
}

fn report(label: &str, name: &str, details: impl Display) {
    // Without a reader, the exit code still gives the verdict.
    let _ = writeln!(io::stdout(), "{label:<7} {name}: {details}");
}

fn model(name: Option<&str>) -> String {
    match name {
        Some(name) => format!("model {}", name.escape_debug()),
        None => "no default model".to_owned(),
    }
}

/// Tries an upstream, and returns what else there is to say of it.
async fn examine(upstream: &Upstream) -> anyhow::Result<String> {
    probe(&upstream.endpoint).await?;
    let slots = client_of(upstream, 0).map_err(unreachable)?.slots().await;
    let api = (upstream.conduct.api == Api::ChatCompletions).then(|| ", Chat Completions".into());
    let server = slots.map(|slots| format!(", llama-server with {slots} slots"));
    Ok(api.into_iter().chain(server).collect())
}

/// Fetches a response that does not exist, which takes the same permission as a run does.
///
/// A server that keeps no responses has no such route, so it is asked for its models instead.
async fn probe(endpoint: &Endpoint) -> anyhow::Result<()> {
    let endpoint = &HttpEndpoint::new(endpoint);
    let client = endpoint.http_client().timeout(TIMEOUT).build();
    let client = client.map_err(unreachable)?;
    let (_, body) = get(&client, endpoint, &["responses", UNKNOWN_ID]).await?;
    // Servers that lack the route tend to quote the whole path.
    if body.contains(UNKNOWN_ID) && !body.contains(&format!("/{UNKNOWN_ID}")) {
        return Ok(());
    }
    let (status, body) = get(&client, endpoint, &["models"]).await?;
    if !status.is_success() || !body.trim_start().starts_with(['{', '[']) {
        bail!("found no API at this URL ({status}); a base URL usually ends in /v1");
    }
    Ok(())
}

/// The status and the start of the body. Bodies are never shown, since some echo the key.
async fn get(
    client: &Client,
    endpoint: &HttpEndpoint,
    path: &[&str],
) -> anyhow::Result<(StatusCode, String)> {
    let headers = endpoint.headers().await.map_err(|error| {
        let outlook = error.is_transient().then_some(" (this may pass)");
        anyhow!("{error}{}", outlook.unwrap_or_default())
    })?;
    let request = client.get(endpoint.url(path)).headers(headers);
    let mut response = request.send().await.map_err(unreachable)?;
    let status = response.status();
    match status.as_u16() {
        401 | 403 | 407 => bail!("access was refused ({status})"),
        300..=399 => bail!("it redirects ({status}); set the URL that it redirects to"),
        408 | 429 | 500 | 502.. => bail!("it is not serving requests ({status})"),
        _ => {}
    }
    let mut body = Vec::new();
    while body.len() < ENOUGH_BODY
        && let Some(chunk) = response.chunk().await.map_err(unreachable)?
    {
        body.extend_from_slice(&chunk);
    }
    Ok((status, String::from_utf8_lossy(&body).into_owned()))
}

fn unreachable(error: reqwest::Error) -> anyhow::Error {
    anyhow!("cannot reach it: {}", anyhow!(error).root_cause())
}
