//! `continuo run`: from arguments to a request.

use std::{
    fs,
    io::{self, IsTerminal, Write},
    os::unix::fs::FileTypeExt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use uuid::Uuid;

use super::{
    args::pair,
    context::{Bookmark, Remote},
    files::Files,
    follow, json,
    verdict::Exit,
};
use crate::{
    client::Error,
    pb::{self, input::Kind},
};

pub const EXAMPLES: &str = "\
Examples:
  continuo run 'Explain Raft in a page'
  git diff | continuo run --instructions 'Review this change' --session review
  continuo run 'What does the chart show?' --attach chart.png
  token=$(continuo run --detach --file long.txt) && continuo poll --wait $token";

const ANSWERS: &str = "Answering a run that needs input";

#[derive(clap::Args)]
pub struct Run {
    /// What to ask. Without it or --file, standard input is read
    prompt: Option<String>,
    /// Read the prompt from this file; - is standard input
    #[arg(short, long, conflicts_with = "prompt")]
    file: Option<PathBuf>,
    /// Send an image or a PDF with the prompt; repeatable
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
    /// Print only the resume token, and leave the run going
    #[arg(short, long)]
    detach: bool,

    /// The model or Azure deployment, instead of the agent's or the server's
    #[arg(short, long, env = "CONTINUO_MODEL")]
    model: Option<String>,
    /// A named agent from the server's configuration
    #[arg(short, long, env = "CONTINUO_AGENT", value_name = "NAME")]
    agent: Option<String>,
    /// Instructions for the model, instead of the agent's
    #[arg(
        long,
        env = "CONTINUO_INSTRUCTIONS",
        value_name = "TEXT",
        hide_env_values = true
    )]
    instructions: Option<String>,
    /// More Responses request fields, such as '{"reasoning": {"effort": "high"}}'
    #[arg(
        long,
        env = "CONTINUO_OPTIONS",
        value_name = "JSON",
        hide_env_values = true
    )]
    options: Option<String>,
    /// A JSON array of tools to add to the agent's own
    #[arg(long, value_name = "JSON")]
    extra_tools: Option<String>,
    /// Continue this conversation, which is created on first use
    #[arg(short, long, env = "CONTINUO_SESSION", value_name = "ID")]
    session: Option<String>,
    /// What to do if the session has a run that has not settled, instead of failing
    #[arg(long, value_name = "ACTION", requires = "session")]
    if_busy: Option<IfBusy>,
    /// Continue the history as it stood after this run; `start` is the empty one
    #[arg(long, value_name = "RUN_ID")]
    after: Option<String>,
    /// Tag the run, for `continuo list --label`; repeatable
    #[arg(short, long, value_name = "KEY=VALUE", value_parser = pair)]
    label: Vec<(String, String)>,
    /// Makes the command safe to repeat: the same id and request give the same run
    #[arg(long, value_name = "ID")]
    request_id: Option<String>,
    /// Fail the run if it has not settled after this long, such as 90s or 2h
    #[arg(long, env = "CONTINUO_TIMEOUT", value_name = "DURATION", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
    /// How many generations the run may start, and pay for, if one is lost before any output
    #[arg(long, env = "CONTINUO_MAX_ATTEMPTS", value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    max_attempts: u32,

    /// The run that asked. Alone, it sends the answers that the server already holds
    #[arg(long, value_name = "RUN_ID", requires = "session", conflicts_with = "after", help_heading = ANSWERS)]
    answer_to: Option<String>,
    /// The output of a function call; repeatable
    #[arg(long, value_name = "CALL_ID=TEXT", value_parser = pair, requires = "session", help_heading = ANSWERS)]
    tool_output: Vec<(String, String)>,
    /// Grant an approval request; repeatable
    #[arg(long, value_name = "ID", requires = "session", help_heading = ANSWERS)]
    approve: Vec<String>,
    /// Refuse an approval request; repeatable
    #[arg(long, value_name = "ID", requires = "session", help_heading = ANSWERS)]
    deny: Vec<String>,
    /// Any Responses input item, such as the answer to another kind of call; repeatable
    #[arg(long, value_name = "JSON", help_heading = ANSWERS)]
    item: Vec<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum IfBusy {
    /// Go after the runs before it
    Enqueue,
    /// Cancel the runs before it, and keep their questions
    Interrupt,
}

pub async fn run(args: Run, remote: &Remote) -> Result<Exit> {
    let detach = args.detach;
    // On a thread of its own, so that Ctrl-C works while standard input is silent.
    let request = tokio::task::spawn_blocking(|| args.into_request()).await??;

    remote.bookmark(Bookmark::Starting(request.request_id.clone()));
    remote.console.set_state("starting");
    let started = remote.client.start(request).await;
    if !matches!(started, Err(Error::StartUnconfirmed { .. })) {
        remote.clear_bookmark();
    }
    let started = started?;

    if remote.wants_json() {
        remote.console.print_line(json::started(&started)?)?;
    } else if detach {
        remote.console.print_line(&started.resume_token)?;
    }
    if detach {
        return Ok(Exit::Success);
    }
    follow::show_state(&started.run, remote);
    follow::stream(started.resume_token.into(), remote).await
}

impl Run {
    fn into_request(self) -> Result<pb::StartRunRequest> {
        let mut input = self.answers();
        let needs_prompt = input.is_empty() && self.answer_to.is_none();
        input.extend(self.message(needs_prompt)?);
        ensure!(
            !(needs_prompt && input.is_empty()),
            "there is no prompt: give it as an argument, with --file, or on standard input"
        );

        let timeout = self.timeout.map(TryInto::try_into).transpose();
        let if_busy = match self.if_busy {
            None => pb::IfBusy::Unspecified,
            Some(IfBusy::Enqueue) => pb::IfBusy::Enqueue,
            Some(IfBusy::Interrupt) => pb::IfBusy::Interrupt,
        };
        // Chosen here and not by the client, so that it can be shown after Ctrl-C.
        let request_id = self.request_id.filter(|id| !id.is_empty());
        Ok(pb::StartRunRequest {
            input: input.into_iter().map(Into::into).collect(),
            model: self.model.unwrap_or_default(),
            instructions: self.instructions.unwrap_or_default(),
            request_id: request_id.unwrap_or_else(|| Uuid::new_v4().to_string()),
            wait: None,
            options_json: self.options.unwrap_or_default(),
            agent: self.agent.unwrap_or_default(),
            session_id: self.session.unwrap_or_default(),
            max_attempts: self.max_attempts,
            timeout: timeout.context("--timeout is too long")?,
            labels: self.label.into_iter().collect(),
            extra_tools_json: self.extra_tools.unwrap_or_default(),
            if_busy: if_busy.into(),
            after_run_id: self.after.unwrap_or_default(),
            answer_to_run_id: self.answer_to.unwrap_or_default(),
        })
    }

    fn answers(&self) -> Vec<Kind> {
        let outputs = self.tool_output.iter().cloned();
        let outputs = outputs.map(|(call_id, output)| pb::ToolOutput { call_id, output });
        let granted = self.approve.iter().map(|id| (id, true));
        let refused = self.deny.iter().map(|id| (id, false));
        let approvals = granted.chain(refused).map(|(id, approve)| pb::Approval {
            approval_request_id: id.clone(),
            approve,
            reason: String::new(),
        });
        outputs
            .map(Kind::ToolOutput)
            .chain(approvals.map(Kind::Approval))
            .chain(self.item.iter().cloned().map(Kind::ItemJson))
            .collect()
    }

    /// The user's message. Standard input is read unasked only if the message `is_needed`.
    fn message(&self, is_needed: bool) -> Result<Option<Kind>> {
        let mut files = Files::new();
        let parts = self.attach.iter().map(|path| files.attachment(path));
        let mut parts = parts.collect::<Result<Vec<_>>>()?;

        let stdin = Path::new("-");
        let prompt = match (self.prompt.as_deref(), &self.file) {
            (Some("-"), _) => files.prompt(stdin)?,
            (Some(prompt), _) => {
                warn_of_unread_input();
                prompt.to_owned()
            }
            (None, Some(path)) => {
                let prompt = files.prompt(path)?;
                ensure!(!prompt.trim().is_empty(), "{} is empty", path.display());
                prompt
            }
            (None, None) if is_needed && !io::stdin().is_terminal() => files.prompt(stdin)?,
            (None, None) => String::new(),
        };
        let prompt = Some(prompt).filter(|prompt| !prompt.trim().is_empty());

        if parts.is_empty() {
            return Ok(prompt.map(Kind::Text));
        }
        parts.extend(prompt.map(|text| json!({"type": "input_text", "text": text})));
        let message = json!({"type": "message", "role": "user", "content": parts});
        Ok(Some(Kind::ItemJson(message.to_string())))
    }
}

/// Reading it as well would hang on a pipe that was only inherited, or eat a shell loop's lines.
fn warn_of_unread_input() {
    let about = fs::metadata("/dev/stdin");
    if about.is_ok_and(|about| about.file_type().is_fifo() || about.is_file()) {
        let advice = "to send it, pipe the text and give the request as --instructions";
        let _ = writeln!(
            io::stderr(),
            "note: standard input is not read beside a prompt; {advice}"
        );
    }
}
