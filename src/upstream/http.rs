//! The settings that every outgoing HTTP connection shares.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use futures::{StreamExt, stream};
use reqwest::{
    Body, Certificate, Client, ClientBuilder, RequestBuilder, header::CONTENT_LENGTH, redirect,
};
use url::Url;

use super::allowance::Allowance;
use crate::{
    budget::Reservation,
    config::{ExtraRoots, is_local},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Well under the four minutes after which cloud gateways forget a quiet connection.
const TCP_KEEPALIVE: Duration = Duration::from_secs(30);

/// A client for the host of `url`.
pub(crate) fn client(url: &Url, roots: &ExtraRoots) -> ClientBuilder {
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

/// Tells whether the connection has taken all of a request's body.
#[derive(Clone)]
pub struct Progress(Arc<AtomicUsize>);

impl Progress {
    /// Whether the server cannot have the whole request.
    pub fn has_unsent_bytes(&self) -> bool {
        self.0.load(Ordering::SeqCst) > 0
    }
}

/// Gives `request` a body that frees each of its `pieces` once that is sent, and then `reservation`.
pub fn with_body(
    request: RequestBuilder,
    pieces: Vec<Bytes>,
    reservation: Reservation,
) -> (RequestBuilder, Progress) {
    let size = pieces.iter().map(Bytes::len).sum::<usize>();
    let progress = Progress(Arc::new(size.into()));
    let unsent = Arc::clone(&progress.0);
    let pieces = pieces.into_iter().filter(|piece| !piece.is_empty());
    let pieces = stream::iter(pieces).map(move |piece| {
        let _held = &reservation;
        unsent.fetch_sub(piece.len(), Ordering::SeqCst);
        Ok::<_, Infallible>(piece)
    });
    let request = request.header(CONTENT_LENGTH, size);
    (request.body(Body::wrap_stream(pieces)), progress)
}

/// An answer's body, unless it has more than `limit` bytes.
pub async fn read_up_to(
    mut response: reqwest::Response,
    limit: usize,
) -> reqwest::Result<Option<Vec<u8>>> {
    let (mut body, mut allowance) = (Vec::new(), Allowance::default());
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > limit {
            return Ok(None);
        }
        allowance.grow_to(body.len() + chunk.len()).await;
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}
