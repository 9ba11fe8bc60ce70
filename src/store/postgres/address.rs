//! What a `postgres://` URL says, read as libpq reads it.

use std::{env, error::Error, time::Duration};

use sqlx::{
    ConnectOptions,
    postgres::{PgConnectOptions, PgSslMode},
};
use url::Url;

/// The driver would skip any other, even a misspelt `sslmode`, and log its value.
const PARAMETERS: [&str; 14] = [
    "application_name",
    "channel_binding",
    "connect_timeout",
    "dbname",
    "host",
    "options",
    "password",
    "port",
    "sslcert",
    "sslkey",
    "sslmode",
    "sslrootcert",
    "target_session_attrs",
    "user",
];
const CONNECT_TIME: Duration = Duration::from_secs(10);
/// The `sslrootcert` that stands for the system's authorities.
const SYSTEM: &str = "system";

/// Why a URL is refused. It holds no value that may be a password.
#[derive(Debug, thiserror::Error)]
pub enum UrlError {
    #[error("is not valid: {0}")]
    Malformed(Box<dyn Error + Send + Sync>),
    #[error("has the parameter {0:?}, which is none of {list}", list = PARAMETERS.join(", "))]
    Parameter(String),
    #[error("has a `{0}` that is not {1}")]
    Value(&'static str, &'static str),
}

/// One of the servers that a URL names.
#[derive(Clone)]
pub struct Address {
    pub options: PgConnectOptions,
    pub connect_time: Duration,
    /// The `options[NAME]`. They are set once connected, since PgBouncer refuses them before that.
    pub settings: Vec<(String, String)>,
}

impl Address {
    /// One for each of the URL's hosts, which commas separate.
    pub fn all_in(url: &str) -> Result<Vec<Self>, UrlError> {
        let (scheme, rest) = url.split_once("://").unwrap_or(("postgres", url));
        let (authority, tail) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let (user, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
        let one = |host| Url::parse(&format!("{scheme}://{user}{host}{tail}"));
        let urls = hosts.split(',').map(one);
        urls.map(|url| Self::of(&url.map_err(|error| UrlError::Malformed(error.into()))?))
            .collect()
    }

    fn of(url: &Url) -> Result<Self, UrlError> {
        let mut for_driver = url.clone();
        for_driver.set_query(None);
        let (mut connect_time, mut settings, mut needs_binding) = (CONNECT_TIME, Vec::new(), false);
        let mut root = env::var("PGSSLROOTCERT").unwrap_or_default();
        for (name, value) in url.query_pairs() {
            let setting = name
                .strip_prefix("options[")
                .and_then(|it| it.strip_suffix(']'));
            match (&*name, &*value) {
                (_, value) if let Some(name) = setting => {
                    settings.push((name.into(), value.into()))
                }
                ("sslrootcert", path) => path.clone_into(&mut root),
                ("connect_timeout", seconds) => connect_time = parse_timeout(seconds)?,
                ("channel_binding", "disable" | "prefer") => {}
                ("channel_binding", "require") => needs_binding = true,
                ("channel_binding", _) => {
                    return Err(UrlError::Value(
                        "channel_binding",
                        "disable, prefer or require",
                    ));
                }
                ("target_session_attrs", "any" | "primary" | "read-write") => {}
                ("target_session_attrs", _) => {
                    let choices = "any, primary or read-write; the store has to write";
                    return Err(UrlError::Value("target_session_attrs", choices));
                }
                (name, value) if PARAMETERS.contains(&name) => {
                    for_driver.query_pairs_mut().append_pair(name, value);
                }
                (name, _) => return Err(UrlError::Parameter(name.into())),
            }
        }
        let options = PgConnectOptions::from_url(&for_driver);
        let mut options = options.map_err(|error| UrlError::Malformed(error.into()))?;
        if options.get_application_name().is_none() {
            options = options.application_name("continuo");
        }
        // PgBouncer refuses the setting, and no column is a float.
        let options = options.extra_float_digits(None).disable_statement_logging();
        Ok(Self {
            options: with_verification(options, &root, needs_binding),
            connect_time,
            settings,
        })
    }
}

/// libpq takes zero or less as no limit, which would keep a replica from ever trying again.
fn parse_timeout(seconds: &str) -> Result<Duration, UrlError> {
    match seconds.trim().parse::<i32>() {
        Ok(..=0) => Ok(CONNECT_TIME),
        Ok(seconds) => Ok(Duration::from_secs(seconds.unsigned_abs().into())),
        Err(_) => Err(UrlError::Value("connect_timeout", "a number of seconds")),
    }
}

/// Has the server's certificate checked wherever the URL gives cause to, which the driver would not.
fn with_verification(
    options: PgConnectOptions,
    root: &str,
    needs_binding: bool,
) -> PgConnectOptions {
    let mode = match options.get_ssl_mode() {
        // The driver cannot bind a login to its channel. Checking the server's name serves the same end.
        _ if root == SYSTEM || needs_binding => PgSslMode::VerifyFull,
        PgSslMode::Prefer | PgSslMode::Require if !root.is_empty() => PgSslMode::VerifyCa,
        mode => mode,
    };
    match root {
        "" | SYSTEM => options.ssl_root_cert_from_pem(Vec::new()),
        path => options.ssl_root_cert(path),
    }
    .ssl_mode(mode)
}
