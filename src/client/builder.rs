//! A client's settings.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use secrecy::{ExposeSecret, SecretString};
use tonic::{
    metadata::AsciiMetadataValue,
    transport::{Certificate, ClientTlsConfig, Endpoint, Identity},
};

use super::{
    Client, Error, Result,
    address::{bad_address, origin},
    connection::{Connection, Credentials, Patience},
    error::root_cause,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

// A stream that nobody reads keeps its share of the connection's window. The window is this much
// larger than a share so that idle readers do not starve the calls beside them.
const STREAM_WINDOW: u32 = 1 << 20;
const CONNECTION_WINDOW: u32 = 1 << 30;

/// Settings for a [`Client`], from [`Client::builder`].
#[derive(Debug, Clone)]
#[must_use]
pub struct Builder {
    address: String,
    api_key: Option<SecretString>,
    tenant: Option<String>,
    ca_file: Option<PathBuf>,
    identity_files: Option<(PathBuf, PathBuf)>,
    patience: Patience,
}

impl Client {
    /// A client with the default settings. It connects on first use.
    pub fn new(address: impl Into<String>) -> Result<Self> {
        Self::builder(address).build()
    }

    /// Configures a client for `host:port`, `http://host:port` or `https://host:port`.
    pub fn builder(address: impl Into<String>) -> Builder {
        Builder::new(address.into())
    }
}

impl Builder {
    fn new(address: String) -> Self {
        Self {
            address,
            api_key: None,
            tenant: None,
            ca_file: None,
            identity_files: None,
            patience: Patience {
                connect_for: Duration::from_secs(2),
                retry_for: Duration::from_secs(300),
                idle_limit: Duration::from_secs(45),
            },
        }
    }

    /// Sends this bearer key with every call. White space around it is dropped.
    pub fn api_key(mut self, key: impl Into<String>) -> Self {
        self.api_key = Some(key.into().into());
        self
    }

    /// With an operator's key, sees only this tenant's runs, and can read its sessions.
    pub fn tenant(mut self, name: impl Into<String>) -> Self {
        self.tenant = Some(name.into());
        self
    }

    /// Uses TLS, and trusts the authorities in this PEM file instead of the system's.
    pub fn ca_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.ca_file = Some(path.into());
        self
    }

    /// Uses mutual TLS, with the certificate and the private key in these PEM files.
    pub fn identity_files(mut self, cert: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        self.identity_files = Some((cert.into(), key.into()));
        self
    }

    /// How long a call keeps retrying without progress. The default is 5 minutes.
    pub fn retry_for(mut self, limit: Duration) -> Self {
        self.patience.retry_for = limit;
        self
    }

    /// How long to keep trying a server that has never answered, unless the call names a run.
    /// The default is 2 seconds, so that a wrong address is a quick error.
    pub fn connect_for(mut self, limit: Duration) -> Self {
        self.patience.connect_for = limit;
        self
    }

    /// How long the server may be silent before its connection counts as dead. The default is
    /// 45 seconds, which is three heartbeats.
    pub fn idle_limit(mut self, limit: Duration) -> Self {
        self.patience.idle_limit = limit;
        self
    }

    /// Checks the settings and reads their files. The client connects on first use.
    pub fn build(self) -> Result<Client> {
        if self.patience.idle_limit.is_zero() {
            return Err(Error::Invalid("the idle limit cannot be zero".into()));
        }
        let tenant = self
            .tenant
            .as_deref()
            .map(|it| it.trim().try_into())
            .transpose();
        let credentials = Credentials {
            authorization: self.authorization()?,
            tenant: tenant
                .map_err(|_| Error::Invalid("the tenant holds a control character".into()))?,
        };
        let connection = Connection::new(self.endpoint()?, credentials, self.patience);
        Ok(Client {
            connection: Arc::new(connection),
            observer: None,
        })
    }

    fn endpoint(&self) -> Result<Endpoint> {
        let has_certificates = self.ca_file.is_some() || self.identity_files.is_some();
        let origin = origin(&self.address, has_certificates)?;
        let uses_tls = origin.starts_with("https:");
        if has_certificates && !uses_tls {
            return Err(Error::Invalid(format!(
                "certificates need an https:// address, not {origin}"
            )));
        }

        let endpoint = Endpoint::from_shared(origin)
            .map_err(|error| bad_address(root_cause(&error)))?
            .connect_timeout(CONNECT_TIMEOUT)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW);
        if !uses_tls {
            return Ok(endpoint);
        }
        endpoint
            .tls_config(self.tls()?)
            .map_err(|error| Error::Invalid(format!("cannot set up TLS: {}", root_cause(&error))))
    }

    fn tls(&self) -> Result<ClientTlsConfig> {
        let tls = ClientTlsConfig::new().timeout(CONNECT_TIMEOUT);
        let tls = match &self.ca_file {
            Some(path) => tls.ca_certificate(Certificate::from_pem(pem(path, "CERTIFICATE")?)),
            None => tls.with_native_roots(),
        };
        Ok(match &self.identity_files {
            Some((cert, key)) => tls.identity(Identity::from_pem(
                pem(cert, "CERTIFICATE")?,
                pem(key, "PRIVATE KEY")?,
            )),
            None => tls,
        })
    }

    fn authorization(&self) -> Result<Option<AsciiMetadataValue>> {
        let key = self.api_key.as_ref().map(|key| key.expose_secret().trim());
        let Some(key) = key.filter(|key| !key.is_empty()) else {
            return Ok(None);
        };
        let mut value = AsciiMetadataValue::try_from(format!("Bearer {key}"))
            .map_err(|_| Error::Invalid("the API key holds a control character".into()))?;
        value.set_sensitive(true);
        Ok(Some(value))
    }
}

/// Reads a PEM file. TLS would take one without a `section` for an empty list, and fail obscurely.
fn pem(path: &Path, section: &str) -> Result<String> {
    let name = path.display();
    let bytes =
        fs::read(path).map_err(|error| Error::Invalid(format!("cannot read {name}: {error}")))?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    if !text.contains(&format!("{section}-----")) {
        return Err(Error::Invalid(format!("{name} holds no PEM {section}")));
    }
    Ok(text.into_owned())
}
