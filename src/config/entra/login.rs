//! What it takes to ask Entra ID for a token.

use std::{fmt, path::PathBuf};

use url::Url;

use crate::config::{roots::ExtraRoots, secret::Secret};

/// An app registration in a directory.
pub(crate) struct App {
    pub(crate) tenant_id: String,
    pub(crate) client_id: String,
}

pub(crate) enum Identity {
    Workload { app: App, token_file: PathBuf },
    ClientSecret { app: App, secret: Secret },
    Managed { client_id: Option<String> },
    Cli { tenant_id: Option<String> },
}

impl Identity {
    fn name(&self) -> &'static str {
        match self {
            Self::Workload { .. } => "workload identity",
            Self::ClientSecret { .. } => "client secret",
            Self::Managed { .. } => "managed identity",
            Self::Cli { .. } => "Azure CLI",
        }
    }
}

/// One identity, and the scope that it asks tokens for.
pub(crate) struct Login {
    pub(crate) identity: Identity,
    pub(crate) scope: String,
    pub(crate) authority: Url,
    pub(crate) roots: ExtraRoots,
}

impl fmt::Display for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Entra ID ({})", self.identity.name())
    }
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
