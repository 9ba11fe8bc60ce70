//! One connection to an MCP server, in whichever revision of the protocol that speaks.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use http::HeaderMap;
use rmcp::{
    RoleClient,
    model::{ClientCapabilities, ClientConfig, Implementation, ProtocolVersion},
    service::{ClientLifecycleMode, ClientServiceExt, Peer, RunningService},
    transport::{
        StreamableHttpClientTransport, streamable_http_client::StreamableHttpClientTransportConfig,
    },
};

use super::process::Process;
use crate::{
    config::McpTransport,
    upstream::{http_client, secret_headers},
};

/// The library's 16 would have a few slow calls hold up all other runs.
const MAX_REQUESTS: usize = 1024;

pub struct Connection {
    service: RunningService<RoleClient, ClientConfig>,
    /// Each call that is under way holds a clone.
    pub calls: Arc<()>,
    /// Those that it was opened with.
    headers: HeaderMap,
    _process: Option<Process>,
}

impl Connection {
    pub async fn open(transport: &McpTransport) -> Result<Self> {
        let identity = Implementation::new("continuo", env!("CARGO_PKG_VERSION"));
        let client = ClientConfig::new(ClientCapabilities::default(), identity);
        let lifecycle = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::V_2026_07_28],
            legacy_version: Some(ProtocolVersion::V_2025_11_25),
        };
        let headers = headers_of(transport)?;
        let (service, _process) = match transport {
            McpTransport::Stdio {
                program,
                arguments,
                env,
            } => {
                let (process, output, input) = Process::start(program, arguments, env)?;
                let service = client
                    .serve_with_lifecycle((output, input), lifecycle)
                    .await;
                let service = service.map_err(|error| match process.last_words() {
                    words if words.is_empty() => anyhow!("{error}"),
                    words => anyhow!("{error}; it last wrote: {words}"),
                })?;
                (service, Some(process))
            }
            McpTransport::Http { url, roots, .. } => {
                let pairs = headers.iter().map(|(name, it)| (name.clone(), it.clone()));
                let config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
                    .custom_headers(pairs.collect())
                    .max_concurrent_requests(MAX_REQUESTS)
                    // That would send a call a second time.
                    .reinit_on_expired_session(false);
                let http = http_client(url, roots).build()?;
                let transport = StreamableHttpClientTransport::with_client(http, config);
                (
                    client.serve_with_lifecycle(transport, lifecycle).await?,
                    None,
                )
            }
        };
        Ok(Self {
            service,
            calls: Arc::default(),
            headers,
            _process,
        })
    }

    /// Whether it is still open, and no secret in its headers has been rotated.
    pub fn is_current(&self, transport: &McpTransport) -> bool {
        !self.peer().is_transport_closed()
            && headers_of(transport).is_ok_and(|it| it == self.headers)
    }

    pub fn peer(&self) -> &Peer<RoleClient> {
        self.service.peer()
    }
}

fn headers_of(transport: &McpTransport) -> Result<HeaderMap> {
    match transport {
        McpTransport::Stdio { .. } => Ok(HeaderMap::new()),
        McpTransport::Http { headers, .. } => Ok(secret_headers(headers)?),
    }
}
