//! What every command has: its settings, a client, the console, and a note of how to carry on.

use std::{cell::RefCell, path::PathBuf, time::Duration};

use clap::builder::FalseyValueParser;

use super::{console::Console, text};
use crate::client::{self, Client, Target};

#[derive(clap::Args)]
#[command(next_help_heading = "Connection and output")]
pub struct Settings {
    /// The server: host:port, or https://host:port for TLS
    #[arg(long, env = "CONTINUO_SERVER", value_name = "ADDRESS", default_value = client::DEFAULT_ADDRESS)]
    server: String,
    /// The bearer key. Prefer the variable: other users can see a process's arguments
    #[arg(
        long,
        env = "CONTINUO_API_KEY",
        value_name = "KEY",
        hide_env_values = true
    )]
    api_key: Option<String>,
    /// With an operator's key, see only this tenant's runs and sessions
    #[arg(long, env = "CONTINUO_TENANT", value_name = "NAME")]
    tenant: Option<String>,
    /// Use TLS, and trust the authorities in this PEM file instead of the system's
    #[arg(long, env = "CONTINUO_CA_CERT", value_name = "FILE")]
    ca_cert: Option<PathBuf>,
    /// The PEM certificate to present for mutual TLS
    #[arg(
        long,
        env = "CONTINUO_CLIENT_CERT",
        value_name = "FILE",
        requires = "client_key"
    )]
    client_cert: Option<PathBuf>,
    /// The PEM private key of --client-cert
    #[arg(
        long,
        env = "CONTINUO_CLIENT_KEY",
        value_name = "FILE",
        requires = "client_cert"
    )]
    client_key: Option<PathBuf>,
    /// How long to keep reconnecting without progress
    #[arg(long, env = "CONTINUO_RETRY_FOR", value_name = "DURATION", default_value = "5m", value_parser = humantime::parse_duration)]
    retry_for: Duration,
    /// How long the server may be silent before the connection is replaced
    #[arg(long, env = "CONTINUO_IDLE_LIMIT", value_name = "DURATION", default_value = "45s", value_parser = humantime::parse_duration)]
    idle_limit: Duration,
    /// Print one JSON object per line, with resume tokens
    #[arg(long, env = "CONTINUO_JSON", value_parser = FalseyValueParser::new())]
    json: bool,
}

impl Settings {
    fn client(&self) -> client::Result<Client> {
        let mut builder = Client::builder(&self.server)
            .retry_for(self.retry_for)
            .idle_limit(self.idle_limit);
        if let Some(key) = &self.api_key {
            builder = builder.api_key(key);
        }
        if let Some(name) = &self.tenant {
            builder = builder.tenant(name);
        }
        if let Some(path) = &self.ca_cert {
            builder = builder.ca_file(path);
        }
        if let (Some(cert), Some(key)) = (&self.client_cert, &self.client_key) {
            builder = builder.identity_files(cert, key);
        }
        builder.build()
    }

    /// The flags that take another command to the same server. The key is never among them.
    fn flags(&self) -> Vec<String> {
        let mut flags = Vec::new();
        if self.server != client::DEFAULT_ADDRESS {
            flags.extend(["--server".to_owned(), self.server.trim().to_owned()]);
        }
        if let Some(name) = &self.tenant {
            flags.extend(["--tenant".to_owned(), name.clone()]);
        }
        for (flag, path) in [
            ("--ca-cert", &self.ca_cert),
            ("--client-cert", &self.client_cert),
            ("--client-key", &self.client_key),
        ] {
            if let Some(path) = path {
                flags.extend([flag.to_owned(), path.display().to_string()]);
            }
        }
        flags.extend(self.json.then(|| "--json".to_owned()));
        flags
    }
}

/// How far a command has come, for when it has to stop.
pub enum Bookmark {
    /// A start with this request id is on its way.
    Starting(String),
    /// Everything up to this position is printed.
    Streaming(Target),
    /// Nothing is printed until this run settles.
    Waiting(Target),
}

pub struct Remote {
    pub client: Client,
    pub console: Console,
    settings: Settings,
    bookmark: RefCell<Option<Bookmark>>,
}

impl Remote {
    pub fn new(settings: Settings, console: Console) -> client::Result<Self> {
        let status = console.clone();
        let client = settings.client()?;
        Ok(Self {
            client: client.observed(move |link| status.set_link(link)),
            console,
            settings,
            bookmark: RefCell::default(),
        })
    }

    pub fn wants_json(&self) -> bool {
        self.settings.json
    }

    pub fn bookmark(&self, bookmark: Bookmark) {
        self.bookmark.replace(Some(bookmark));
    }

    pub fn has_bookmark(&self) -> bool {
        self.bookmark.borrow().is_some()
    }

    pub fn clear_bookmark(&self) {
        self.bookmark.take();
    }

    pub fn print_bookmark(&self) {
        const GOES_ON: &str = "The run is unaffected. To carry on:";
        match self.bookmark.take() {
            Some(Bookmark::Starting(id)) => self.console.note(&format!(
                "The run may have started. To find out without starting a second one, repeat the \
                 command with --request-id {}",
                text::shell_word(&id)
            )),
            Some(Bookmark::Streaming(at)) => self.suggest(GOES_ON, &["stream", at.as_str()]),
            Some(Bookmark::Waiting(run)) => {
                self.suggest(GOES_ON, &["poll", run.as_str(), "--wait"])
            }
            None => {}
        }
    }

    /// Prints a `continuo` command for the same server, ready to paste.
    pub fn suggest(&self, purpose: &str, arguments: &[impl AsRef<str>]) {
        let flags = self.settings.flags();
        let words = arguments.iter().map(AsRef::as_ref);
        let words = words.chain(flags.iter().map(String::as_str));
        let words: Vec<_> = words.map(text::shell_word).collect();
        self.console.note(purpose);
        self.console
            .note(&format!("  continuo {}", words.join(" ")));
    }
}
