//! Where an upstream is and how to sign in to it.

use std::fmt;

use http::HeaderName;

use super::{
    ConfigError,
    address::{self, Address},
    credential::Credential,
    roots::ExtraRoots,
    secret::Secret,
};

/// An upstream's address and credential.
///
/// It displays as the base URL and the kind of credential, and holds back every secret.
#[derive(Clone, Debug)]
pub struct Endpoint {
    pub(crate) address: Address,
    pub(crate) credential: Credential,
    pub(crate) extra_headers: Vec<(HeaderName, Secret)>,
    pub(crate) roots: ExtraRoots,
}

impl Endpoint {
    /// A server that needs no credential.
    pub fn for_url(base_url: &str) -> Result<Self, ConfigError> {
        let url = address::parse_url(base_url).map_err(|why| ConfigError::at("base URL", why))?;
        Ok(Self {
            address: Address::openai(&url),
            credential: Credential::None,
            extra_headers: Vec::new(),
            roots: ExtraRoots::default(),
        })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} with {}", self.address.base, self.credential)
    }
}
