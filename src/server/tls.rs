//! TLS that offers HTTP/1.1 beside HTTP/2. tonic's own offers only the latter.

use std::{fs, io, path::Path, sync::Arc, time::Duration};

use anyhow::Context;
use async_stream::stream;
use futures::{Stream, StreamExt};
use rustls::{
    RootCertStore, ServerConfig,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};
use tokio::{task::JoinSet, time::timeout};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use super::coalescing::CoalescingSocket;

const HANDSHAKE_TIME: Duration = Duration::from_secs(20);

/// The service's side of TLS.
pub struct Tls(TlsAcceptor);

impl Tls {
    /// Reads the PEM files. With `client_authorities`, a caller needs a certificate from one of them.
    pub fn load(
        cert: &Path,
        key: &Path,
        client_authorities: Option<&Path>,
    ) -> anyhow::Result<Self> {
        let (cert, key) = (pem(cert)?, pem(key)?);
        let authorities = client_authorities.map(pem).transpose()?;
        let config = config(&cert, &key, authorities.as_deref());
        let mut config = config.context("cannot use --tls-cert, --tls-key and --tls-client-ca")?;
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(Self(Arc::new(config).into()))
    }

    /// The connections that complete a handshake. Each has a task for that, so that none holds up another.
    pub fn accept(
        self,
        mut sockets: impl Stream<Item = io::Result<CoalescingSocket>> + Unpin,
    ) -> impl Stream<Item = io::Result<TlsStream<CoalescingSocket>>> {
        stream! {
            let mut handshakes = JoinSet::new();
            loop {
                tokio::select! {
                    socket = sockets.next() => match socket {
                        Some(Ok(socket)) => drop(handshakes.spawn(timeout(HANDSHAKE_TIME, self.0.accept(socket)))),
                        Some(Err(error)) => yield Err(error),
                        None => break,
                    },
                    Some(handshake) = handshakes.join_next() => match handshake {
                        Ok(Ok(Ok(connection))) => yield Ok(connection),
                        Ok(Ok(Err(error))) => tracing::debug!(%error, "a TLS handshake has failed"),
                        _ => tracing::debug!("a TLS handshake was not finished"),
                    },
                }
            }
        }
    }
}

fn config(cert: &str, key: &str, client_authorities: Option<&str>) -> anyhow::Result<ServerConfig> {
    let provider = Arc::new(aws_lc_rs::default_provider());
    let builder = ServerConfig::builder_with_provider(Arc::clone(&provider));
    let builder = builder.with_safe_default_protocol_versions()?;
    let builder = match client_authorities {
        None => builder.with_no_client_auth(),
        Some(authorities) => {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(certificates(authorities)?);
            let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider);
            builder.with_client_cert_verifier(verifier.build()?)
        }
    };
    // The parser's errors can quote the file.
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).ok();
    Ok(builder.with_single_cert(certificates(cert)?, key.context("there is no private key")?)?)
}

fn certificates(pem: &str) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let certificates: Result<_, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
    certificates.ok().context("a certificate is damaged")
}

fn pem(path: &Path) -> anyhow::Result<String> {
    let text =
        fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
