//! TLS that offers HTTP/1.1 beside HTTP/2. tonic's own offers only the latter.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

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
/// How long the files are trusted before the next connection reads them again.
const FRESH_FOR: Duration = Duration::from_secs(1);

/// The service's side of TLS, which follows its files.
pub struct Tls {
    files: Files,
    /// What they held at the last read, usable or not.
    texts: Option<Texts>,
    read_at: Instant,
    acceptor: TlsAcceptor,
}

/// The PEM files. With `client_authorities`, a caller needs a certificate from one of them.
pub struct Files {
    pub cert: PathBuf,
    pub key: PathBuf,
    pub client_authorities: Option<PathBuf>,
}

#[derive(PartialEq)]
struct Texts {
    cert: String,
    key: String,
    client_authorities: Option<String>,
}

impl Files {
    fn read(&self) -> anyhow::Result<Texts> {
        Ok(Texts {
            cert: pem(&self.cert)?,
            key: pem(&self.key)?,
            client_authorities: self.client_authorities.as_deref().map(pem).transpose()?,
        })
    }

    /// A pipe gives its content once, and would block a second reader.
    fn can_be_read_again(&self) -> bool {
        let mut paths = [&self.cert, &self.key]
            .into_iter()
            .chain(&self.client_authorities);
        paths.all(|path| path.is_file())
    }
}

impl Texts {
    fn acceptor(&self) -> anyhow::Result<TlsAcceptor> {
        let config = config(&self.cert, &self.key, self.client_authorities.as_deref());
        let mut config = config.context("cannot use --tls-cert, --tls-key and --tls-client-ca")?;
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(Arc::new(config).into())
    }
}

impl Tls {
    pub fn load(files: Files) -> anyhow::Result<Self> {
        let texts = files.read()?;
        Ok(Self {
            files,
            acceptor: texts.acceptor()?,
            texts: Some(texts),
            read_at: Instant::now(),
        })
    }

    /// The acceptor for the files as they are now, or else as they last were usable.
    fn current(&mut self) -> &TlsAcceptor {
        if self.read_at.elapsed() >= FRESH_FOR && self.files.can_be_read_again() {
            self.read_at = Instant::now();
            let texts = self.files.read();
            if texts.as_ref().ok() != self.texts.as_ref() {
                self.texts = None;
                match texts.and_then(|texts| self.texts.insert(texts).acceptor()) {
                    Ok(acceptor) => {
                        tracing::info!("the TLS files have changed, and are in use");
                        self.acceptor = acceptor;
                    }
                    Err(error) => tracing::warn!("keeping the earlier TLS files: {error:#}"),
                }
            }
        }
        &self.acceptor
    }

    /// The connections that complete a handshake. Each has a task for that, so that none holds up another.
    pub fn accept(
        mut self,
        mut sockets: impl Stream<Item = io::Result<CoalescingSocket>> + Unpin,
    ) -> impl Stream<Item = io::Result<TlsStream<CoalescingSocket>>> {
        stream! {
            let mut handshakes = JoinSet::new();
            loop {
                tokio::select! {
                    socket = sockets.next() => match socket {
                        Some(Ok(socket)) => drop(handshakes.spawn(timeout(HANDSHAKE_TIME, self.current().accept(socket)))),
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
