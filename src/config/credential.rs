//! The ways of signing in to an upstream.

use std::{fmt, sync::Arc};

use http::header::{AUTHORIZATION, HeaderName};

use super::{entra::Login, secret::Secret};

#[derive(Clone, Debug)]
pub(crate) enum Credential {
    None,
    /// The environment has a key in this variable, but it is meant for another host.
    Withheld(&'static str),
    Key(Secret),
    Entra(Arc<Login>),
}

impl Credential {
    pub(crate) fn header_name(&self, is_azure: bool) -> Option<HeaderName> {
        match self {
            Self::None | Self::Withheld(_) => None,
            Self::Key(_) if is_azure => Some(HeaderName::from_static("api-key")),
            Self::Key(_) | Self::Entra(_) => Some(AUTHORIZATION),
        }
    }
}

impl fmt::Display for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("no key"),
            Self::Withheld(variable) => write!(
                f,
                "no key ({variable} is for another host; CONTINUO_UPSTREAM_API_KEY is for this one)"
            ),
            Self::Key(_) => f.write_str("an API key"),
            Self::Entra(login) => login.fmt(f),
        }
    }
}
