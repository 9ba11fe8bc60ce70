//! `continuo demo`.

use std::{
    env,
    io::{self, IsTerminal, Write},
    path::PathBuf,
    process::{ExitCode, Stdio},
    time::Duration,
};

use anyhow::{Context, ensure};
use futures::TryStreamExt;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use super::remote::harmless;
use crate::{
    client::{self, Client},
    config::Source,
    run::Reason,
    simulator::{At, Reply, Simulator},
};

/// How many pieces of text the demo reads before each mishap.
const PIECES: usize = 30;
/// The simulator waits here, so that even on a slow machine the kill comes in mid-answer.
const KILL: &str = "kill";

/// Show an answer surviving a dropped client and a killed service
///
/// It starts the real service on a temporary store. The upstream is the one that the environment
/// names, as for `serve`; with none, it is the simulator.
#[derive(clap::Args)]
pub struct Demo {
    /// What to ask
    #[arg(default_value = "In about 200 words, explain what a basso continuo does.")]
    prompt: String,

    /// The model; on Azure, a deployment
    #[arg(long, env = "CONTINUO_MODEL")]
    model: Option<String>,
}

impl Demo {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let mut stop = super::signal::stop().context("cannot listen for signals")?;
        // Returning, unlike dying of the signal, stops the service and removes its store.
        tokio::select! {
            shown = self.show() => shown.map(|()| ExitCode::SUCCESS),
            () = stop() => Ok(ExitCode::from(130)),
        }
    }

    async fn show(self) -> anyhow::Result<()> {
        let simulator = if Source::of_environment().names_an_upstream() {
            narrate("Using the upstream that the environment names.")?;
            None
        } else {
            narrate(
                "No upstream is configured, so the words below come from the simulator, not from a model.",
            )?;
            let reply = Reply::answer().pace(Duration::from_millis(25));
            Some(Simulator::start(reply.gate(KILL, At::Deltas(2 * PIECES))).await?)
        };
        let store = tempfile::tempdir().context("cannot make a temporary store")?;
        let launch = Launch {
            store: store.path().to_owned(),
            base_url: simulator.as_ref().map(|it| it.base_url().to_string()),
        };
        let (mut service, mut client) = launch.serve().await?;

        let mut request: crate::pb::StartRunRequest = self.prompt.into();
        request.model = self.model.unwrap_or_default();
        let started = client.start(request).await?;
        let mut reading = Reading {
            token: Some(started.resume_token),
            text: String::new(),
        };
        narrate("1. Start a run and stream it.")?;
        reading.read(&client, PIECES).await?;

        if let Some(token) = &reading.token {
            narrate(&format!(
                "2. The client drops. A new one resumes from the token {token}"
            ))?;
            reading.read(&client, PIECES).await?;
        }
        if reading.token.is_some() {
            narrate("3. The service is killed (kill -9). A new process takes the run over.")?;
            service.kill().await?;
            simulator.iter().for_each(|simulator| simulator.open(KILL));
            (service, client) = launch.serve().await?;
            match reading.read(&client, usize::MAX).await {
                Err(error) if has_reason(&error, Reason::MaxOutputTokens) => {
                    narrate("The model has run out of room, and its answer ends here.")?
                }
                Err(error) if has_reason(&error, Reason::UpstreamLost) => narrate(
                    "This upstream has neither background mode nor continuation, so the generation ended with its connection. \
                     The run failed as UPSTREAM_LOST, and kept its text.",
                )?,
                finished => finished?,
            }
        }

        let stored = client.poll(started.run.id).await?;
        ensure!(
            stored.text() == reading.text,
            "the pieces differ from the stored answer"
        );
        if stored.run.continuations > 0 {
            narrate(
                "The generation died with the service, so another went on from the stored text.",
            )?;
        }
        let creates = simulator
            .map(|simulator| format!(" Generations paid for: {}.", simulator.counts().creates));
        narrate(&format!(
            "The pieces join to exactly the stored answer.{}",
            creates.unwrap_or_default()
        ))?;
        Ok(service.kill().await?)
    }
}

fn has_reason(error: &anyhow::Error, reason: Reason) -> bool {
    error.downcast_ref().and_then(client::Error::reason) == Some(reason.into())
}

/// How to start the service.
struct Launch {
    store: PathBuf,
    /// The simulator's, if it is used.
    base_url: Option<String>,
}

impl Launch {
    async fn serve(&self) -> anyhow::Result<(Child, Client)> {
        let mut command = Command::new(env::current_exe()?);
        if env::var_os("CONTINUO_LOST_AFTER").is_none() {
            // Nobody watches a demo for the usual minute.
            command.env("CONTINUO_LOST_AFTER", "10s");
        }
        command
            .args(["serve", "--listen", "127.0.0.1:0", "--log", "error"])
            .arg("--store")
            .arg(&self.store)
            .args(self.base_url.iter().flat_map(|url| ["--base-url", url]));
        let mut service = command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;

        let mut line = String::new();
        BufReader::new(
            service
                .stdout
                .as_mut()
                .context("the service has no stdout")?,
        )
        .read_line(&mut line)
        .await?;
        let address = line
            .trim()
            .strip_prefix("listening on ")
            .context("the service did not start")?;
        let mut client = Client::builder(address);
        if let Ok(key) = env::var("CONTINUO_API_KEY") {
            client = client.api_key(key);
        }
        Ok((service, client.build()?))
    }
}

/// All that a client keeps between connections.
struct Reading {
    /// `None` once the run has settled.
    token: Option<String>,
    text: String,
}

impl Reading {
    async fn read(&mut self, client: &Client, mut pieces: usize) -> anyhow::Result<()> {
        let Some(token) = self.token.take() else {
            return Ok(());
        };
        let mut updates = client.resume(token);
        let mut next = updates.try_next().await;
        while let Ok(Some(update)) = &next {
            write!(io::stdout(), "{}", harmless(update.text()))?;
            io::stdout().flush()?;
            self.text.push_str(update.text());
            pieces -= usize::from(!update.text().is_empty());
            if pieces == 0 {
                self.token = Some(update.resume_token.clone());
                break;
            }
            next = updates.try_next().await;
        }
        writeln!(io::stdout(), "\n")?;
        Ok(next.map(drop)?)
    }
}

fn narrate(line: &str) -> io::Result<()> {
    let (bold, plain) = if io::stdout().is_terminal() {
        ("\x1b[1m", "\x1b[0m")
    } else {
        ("", "")
    };
    writeln!(io::stdout(), "{bold}{line}{plain}")
}
