//! How a run ended: the exit code, and what the user can do next.

use std::process::ExitCode;

use anyhow::Result;

use super::{context::Remote, text};
use crate::pb::{self, RunState, item::Action};

pub const EXIT_CODES: &str = "\
Exit codes:
  0    The run completed, or is still going (--detach, or poll without --wait)
  1    The input was bad, or the server refused the call
  2    The command line was wrong
  3    The run failed
  4    The run is incomplete: the model stopped short or refused
  5    The run was cancelled
  6    The run needs tool outputs or approvals
  7    The server is unavailable; a run is unaffected
  130  Interrupted by Ctrl-C; a run is unaffected";

#[derive(Clone, Copy)]
pub enum Exit {
    Success = 0,
    Error = 1,
    Failed = 3,
    Incomplete = 4,
    Cancelled = 5,
    InputRequired = 6,
    Unavailable = 7,
    Interrupted = 130,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

/// Explains any end but completion, and any edit of the history, on standard error.
pub async fn announce(run: &pb::Run, remote: &Remote) -> Result<Exit> {
    for edit in &run.history_edits {
        remote
            .console
            .note(&format!("Edited in the history that was sent: {edit}"));
    }
    let (exit, ending) = match run.state() {
        RunState::Completed => return Ok(Exit::Success),
        RunState::InputRequired => {
            explain_pending(run, remote).await?;
            return Ok(Exit::InputRequired);
        }
        RunState::Failed => (Exit::Failed, "failed"),
        RunState::Incomplete => (Exit::Incomplete, "is incomplete"),
        RunState::Cancelled => (Exit::Cancelled, "was cancelled"),
        RunState::Unspecified | RunState::Queued | RunState::Running => (
            Exit::Error,
            "ended in a way that this version does not know",
        ),
    };

    let cause = run.failure.as_ref();
    let cause = cause.map(|failure| format!(": {} ({})", failure.message, failure.reason));
    let line = format!("error: {} {ending}{}", run.id, cause.unwrap_or_default());
    remote.console.note(&line);
    if let Some(failure) = &run.failure {
        explain_failure(failure, remote);
    }
    Ok(exit)
}

fn explain_failure(failure: &pb::Failure, remote: &Remote) {
    for (label, detail) in [
        ("The upstream blames the field", &failure.upstream_param),
        ("The upstream's request id is", &failure.upstream_request_id),
    ] {
        if !detail.is_empty() {
            remote.console.note(&format!("{label} {detail}"));
        }
    }
    if failure.retryable {
        remote.console.note("A new run may succeed.");
    }
}

async fn explain_pending(run: &pb::Run, remote: &Remote) -> Result<()> {
    // A resumed stream may have begun after the calls.
    let snapshot = remote.client.poll(&run.id).await?;
    remote.console.note(&format!("{} needs input:", run.id));

    let mut command = vec!["run".into(), format!("--session={}", run.session_id)];
    for item in snapshot.pending() {
        let (title, details, answer) = match &item.action {
            Some(Action::ToolCall(call)) => (
                format!("{}: call {}", call.call_id, call.name),
                &call.arguments,
                format!("--tool-output={}=TEXT", call.call_id),
            ),
            Some(Action::ApprovalRequest(ask)) => (
                format!(
                    "{}: --approve or --deny {}.{}",
                    ask.id, ask.server_label, ask.name
                ),
                &ask.arguments,
                format!("--approve={}", ask.id),
            ),
            None => (item.r#type.clone(), &item.payload, "--item=JSON".to_owned()),
        };
        let details = match details {
            Some(payload) => text::excerpt(&remote.client.read(payload).await?),
            None => String::new(),
        };
        remote.console.note(&format!("  {title} {details}"));
        command.push(answer);
    }
    remote.suggest("To answer:", &command);
    Ok(())
}
