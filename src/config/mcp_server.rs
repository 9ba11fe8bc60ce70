//! A server whose tools the service runs.

use std::{collections::BTreeSet, fmt, time::Duration};

use http::HeaderName;
use secrecy::ExposeSecret;
use url::Url;

use super::{roots::ExtraRoots, secret::Secret};

/// An MCP server, and the terms on which its tools are called.
#[derive(Clone)]
pub struct McpServer {
    pub(crate) transport: McpTransport,
    /// The tools that the model may use, if not all.
    pub tools: Option<BTreeSet<String>>,
    /// Which calls wait for a caller's consent.
    pub approval: Approval,
    /// How long one call may take.
    pub timeout: Duration,
    /// How many bytes of a result are kept.
    pub max_result_size: usize,
}

#[derive(Clone)]
pub(crate) enum McpTransport {
    Stdio {
        program: String,
        arguments: Vec<String>,
        env: Vec<(String, Variable)>,
    },
    Http {
        url: Url,
        headers: Vec<(HeaderName, Secret)>,
        roots: ExtraRoots,
    },
}

impl McpTransport {
    /// The texts in it that may be keys, to be kept out of errors.
    pub(crate) fn secrets(&self) -> Vec<String> {
        // A header has its key after any scheme.
        let key = |it: &Secret| Some(it.get().expose_secret().rsplit(' ').next()?.to_owned());
        match self {
            Self::Stdio { env, .. } => Vec::from_iter(env.iter().filter_map(|(_, it)| match it {
                Variable::Secret(secret) => key(secret),
                Variable::Text(_) => None,
            })),
            Self::Http { url, headers, .. } => {
                let parts = [url.as_str(), url.query().unwrap_or_default(), url.path()];
                let keys = headers.iter().filter_map(|(_, it)| key(it));
                parts.map(String::from).into_iter().chain(keys).collect()
            }
        }
    }
}

/// The value of one of a program's environment variables.
#[derive(Clone)]
pub(crate) enum Variable {
    Text(String),
    Secret(Secret),
}

/// Which calls need approval.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Approval {
    /// Those of tools that are not marked read-only.
    #[default]
    Writes,
    /// All.
    Always,
    /// None.
    Never,
}

impl fmt::Debug for McpServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A URL or an argument may hold a key.
        f.debug_struct("McpServer")
            .field("approval", &self.approval)
            .finish_non_exhaustive()
    }
}
