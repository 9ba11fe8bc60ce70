//! Everything it takes to send an upstream a request.

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use secrecy::ExposeSecret;
use url::Url;

use super::{
    credential_error::CredentialError,
    entra::{TokenCache, sign_in},
    http,
};
use crate::config::{Credential, Endpoint, Secret};

/// An upstream's URLs, headers and HTTP client. Clones share cached tokens.
#[derive(Clone)]
pub struct HttpEndpoint {
    config: Endpoint,
    tokens: TokenCache,
}

impl HttpEndpoint {
    /// Makes no request: signing in waits for the first call of [`headers`](Self::headers).
    pub fn new(config: &Endpoint) -> Self {
        Self {
            config: config.clone(),
            tokens: TokenCache::default(),
        }
    }

    /// The URL of a path such as `["responses", id, "cancel"]`, with each segment escaped.
    ///
    /// It may already have a query, so add parameters with [`Url::query_pairs_mut`].
    pub fn url(&self, segments: &[&str]) -> Url {
        self.config.address.join(segments)
    }

    /// The URL of a path that is beside a base URL's last `/v1`, and not under it.
    pub fn url_beside_version(&self, segment: &str) -> Url {
        let mut url = self.config.address.base.clone();
        let path = url.path().trim_end_matches('/');
        let path = format!("{}/{segment}", path.strip_suffix("/v1").unwrap_or(path));
        url.set_path(&path);
        url
    }

    /// Whether this is OpenAI's own service.
    pub fn is_openai(&self) -> bool {
        self.config.address.is_openai()
    }

    /// Whether this is Azure OpenAI.
    pub fn is_azure(&self) -> bool {
        self.config.address.is_azure
    }

    /// The credential and any extra headers. Keys rotate and tokens expire: ask for each request.
    pub async fn headers(&self) -> Result<HeaderMap, CredentialError> {
        let mut headers = secret_headers(&self.config.extra_headers)?;
        let name = self.config.credential.header_name(self.is_azure());
        if let Some((name, value)) = name.zip(self.credential().await?) {
            headers.insert(name, value);
        }
        Ok(headers)
    }

    /// A client that follows no redirects and has no timeout but the one for connecting.
    pub fn http_client(&self) -> reqwest::ClientBuilder {
        http::client(&self.config.address.base, &self.config.roots)
    }

    async fn credential(&self) -> Result<Option<HeaderValue>, CredentialError> {
        let (scheme, secret) = match &self.config.credential {
            Credential::None | Credential::Withheld(_) => return Ok(None),
            Credential::Key(key) if self.is_azure() => ("", key.get()),
            Credential::Key(key) => ("Bearer ", key.get()),
            Credential::Entra(login) => {
                ("Bearer ", self.tokens.get(|| sign_in(login.clone())).await?)
            }
        };
        sensitive(&format!("{scheme}{}", secret.expose_secret())).map(Some)
    }
}

/// Configured headers, with the values that their secrets have now.
pub(crate) fn secret_headers(list: &[(HeaderName, Secret)]) -> Result<HeaderMap, CredentialError> {
    let mut headers = HeaderMap::new();
    for (name, value) in list {
        headers.insert(name, sensitive(value.get().expose_secret())?);
    }
    Ok(headers)
}

/// A header value that the HTTP stack leaves out of its logs.
fn sensitive(text: &str) -> Result<HeaderValue, CredentialError> {
    let mut value = HeaderValue::from_str(text)
        .map_err(|_| CredentialError::new("the credential is not a valid header value", false))?;
    value.set_sensitive(true);
    Ok(value)
}
