//! One round of the tool loop: calling the functions that a run asks for, and saving their answers.

use futures::future::join_all;
use tokio::sync::Mutex;

use super::{
    Approval, Client, Result, Tools,
    tools::{Approver, Handler},
};
use crate::pb::{self, input::Kind, item::Action};

const REFUSAL: &str = "the user did not allow this call";

/// The open calls of a run, each with what will answer it.
pub(super) struct Round<'a> {
    client: &'a Client,
    tasks: Vec<Task<'a>>,
    /// Held while the approver is asked, since a person answers one question at a time.
    asking: Mutex<()>,
}

enum Task<'a> {
    Call(&'a pb::ToolCall, &'a Handler, Option<&'a Approver>),
    Approve(&'a pb::ApprovalRequest, &'a Approver),
}

impl<'a> Task<'a> {
    /// Fails with the reason why `tools` cannot answer `item`.
    fn new(item: &'a pb::Item, tools: &'a Tools) -> Result<Self, String> {
        let approver = || tools.approver.as_ref().ok_or("no approver is set");
        match &item.action {
            Some(Action::ToolCall(call)) => {
                let handler = (tools.handlers.get(&call.name))
                    .ok_or_else(|| format!("no function is named {:?}", call.name))?;
                let approver = tools.needs_consent(&call.name).then(approver);
                Ok(Self::Call(call, handler, approver.transpose()?))
            }
            Some(Action::ApprovalRequest(request)) => Ok(Self::Approve(request, approver()?)),
            None => Err(format!("the loop cannot answer a {:?}", item.r#type)),
        }
    }
}

impl<'a> Round<'a> {
    /// Plans the answers to those of `pending` whose ids are `open`, or says why there are none.
    pub fn plan(
        client: &'a Client,
        tools: &'a Tools,
        pending: impl Iterator<Item = &'a pb::Item>,
        open: &[String],
    ) -> Result<Self, String> {
        let is_open = |item: &&pb::Item| match &item.action {
            Some(Action::ToolCall(call)) => open.contains(&call.call_id),
            Some(Action::ApprovalRequest(request)) => open.contains(&request.id),
            None => true,
        };
        let tasks = pending.filter(is_open).map(|item| Task::new(item, tools));
        Ok(Self {
            client,
            tasks: tasks.collect::<Result<_, _>>()?,
            asking: Mutex::default(),
        })
    }

    /// Makes the calls concurrently, and saves each answer as it arrives. No function is cut short
    /// because another's answer could not be saved.
    pub async fn answer(&self, run_id: &str) -> Result<()> {
        let saves = self.tasks.iter().map(|task| async move {
            let answer = self.perform(task).await?;
            self.client.save_answers(run_id, &[answer.into()]).await
        });
        join_all(saves).await.into_iter().collect()
    }

    async fn perform(&self, task: &Task<'_>) -> Result<Kind> {
        match *task {
            Task::Approve(request, approver) => {
                let question = Approval {
                    server_label: request.server_label.clone(),
                    name: request.name.clone(),
                    arguments: self.read(request.arguments.as_ref()).await?,
                };
                Ok(Kind::Approval(pb::Approval {
                    approval_request_id: request.id.clone(),
                    approve: self.ask(approver, question).await,
                    reason: String::new(),
                }))
            }
            Task::Call(call, handler, approver) => {
                let arguments = self.read(call.arguments.as_ref()).await?;
                let question = || Approval {
                    server_label: String::new(),
                    name: call.name.clone(),
                    arguments: arguments.clone(),
                };
                let output = match approver {
                    Some(approver) if !self.ask(approver, question()).await => Err(REFUSAL.into()),
                    _ => handler(&call.call_id, &arguments).await,
                };
                Ok(Kind::ToolOutput(pb::ToolOutput {
                    call_id: call.call_id.clone(),
                    output: output.unwrap_or_else(|error| format!("Error: {error}")),
                }))
            }
        }
    }

    async fn ask(&self, approver: &Approver, question: Approval) -> bool {
        let _turn = self.asking.lock().await;
        approver(question).await
    }

    async fn read(&self, arguments: Option<&pb::Payload>) -> Result<String> {
        match arguments {
            Some(payload) => self.client.read(payload).await,
            None => Ok(String::new()),
        }
    }
}
