//! An MCP server as a child process, which must not outlive the service.

use std::{
    env,
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use secrecy::ExposeSecret;
use tokio::{
    io::AsyncReadExt,
    process::{Child, ChildStderr, ChildStdin, ChildStdout, Command},
};

use crate::config::Variable;

/// Ends its process group once its input closes, which even a `kill -9` of the service brings about.
const WATCHDOG: &str = "trap '' TERM; read _; kill -TERM 0; sleep 2; kill -KILL 0";
const KEPT_ERROR_BYTES: usize = 1024;

/// Dropping it ends the program, and whatever that has started.
pub struct Process {
    _watchdog: Child,
    _program: Child,
    /// The end of its standard error.
    errors: Arc<Mutex<Vec<u8>>>,
}

impl Process {
    /// Starts a program in a process group of its own, where a Ctrl-C cannot cut a call short.
    pub fn start(
        program: &str,
        arguments: &[String],
        variables: &[(String, Variable)],
    ) -> Result<(Self, ChildStdout, ChildStdin)> {
        let watchdog = Command::new("/bin/sh")
            .args(["-c", WATCHDOG])
            .env_clear()
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .context("cannot start /bin/sh, which has to watch over it")?;
        let group = watchdog.id().context("/bin/sh has ended")?;
        let variables = variables.iter().map(|(name, value)| match value {
            Variable::Text(text) => (name, text.clone()),
            Variable::Secret(secret) => (name, secret.get().expose_secret().to_owned()),
        });
        let mut child = Command::new(located(program))
            .args(arguments)
            .env_clear()
            .envs(variables)
            .process_group(group.cast_signed())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .with_context(|| format!("cannot start {}", program.escape_debug()))?;
        let pipes = (child.stdout.take().zip(child.stdin.take())).zip(child.stderr.take());
        let ((output, input), stderr) = pipes.context("it has no pipes")?;
        let errors = Arc::default();
        tokio::spawn(keep_end(stderr, Arc::clone(&errors)));
        let process = Self {
            _watchdog: watchdog,
            _program: child,
            errors,
        };
        Ok((process, output, input))
    }

    /// The last line of its standard error. Once it has been called, that may hold a user's text.
    pub fn last_words(&self) -> String {
        let errors = self.errors.lock();
        let errors = String::from_utf8_lossy(&errors);
        let line = errors.trim_end().lines().next_back().unwrap_or_default();
        line.to_owned()
    }
}

/// The program's own environment may have no `PATH`, so it is looked up in the service's.
fn located(program: &str) -> PathBuf {
    let path = env::var_os("PATH").filter(|_| !program.contains('/'));
    let mut places = path
        .iter()
        .flat_map(env::split_paths)
        .map(|it| it.join(program));
    (places.find(|it| it.is_file())).unwrap_or_else(|| Path::new(program).to_owned())
}

async fn keep_end(mut stderr: ChildStderr, kept: Arc<Mutex<Vec<u8>>>) {
    let mut piece = [0; KEPT_ERROR_BYTES];
    while let Ok(length @ 1..) = stderr.read(&mut piece).await {
        let mut kept = kept.lock();
        kept.extend_from_slice(&piece[..length]);
        let excess = kept.len().saturating_sub(KEPT_ERROR_BYTES);
        kept.drain(..excess);
    }
}
