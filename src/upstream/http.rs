//! The settings that every outgoing HTTP connection shares.

use std::time::Duration;

use reqwest::{Certificate, Client, ClientBuilder, redirect};
use url::Url;

use crate::config::{ExtraRoots, is_local};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Well under the four minutes after which cloud gateways forget a quiet connection.
const TCP_KEEPALIVE: Duration = Duration::from_secs(30);

/// A client for the host of `url`.
pub(super) fn client(url: &Url, roots: &ExtraRoots) -> ClientBuilder {
    let roots = roots
        .iter()
        .filter_map(|der| Certificate::from_der(der).ok());
    let builder = Client::builder()
        // A redirect would carry `api-key` and other secret headers to any host it names.
        .redirect(redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .tcp_keepalive(TCP_KEEPALIVE)
        .user_agent(concat!("continuo/", env!("CARGO_PKG_VERSION")));
    match (is_local(url), url.scheme()) {
        // This works on a system without a trust store too.
        (true, "http") => builder.no_proxy().tls_certs_only([]),
        (true, _) => builder.no_proxy().tls_certs_merge(roots),
        (false, _) => builder.tls_certs_merge(roots),
    }
}

/// An answer's body, unless it has more than `limit` bytes.
pub async fn read_up_to(
    mut response: reqwest::Response,
    limit: usize,
) -> reqwest::Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > limit {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}
