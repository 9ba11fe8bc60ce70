//! The tool loop: from each run that asks to the run that answers it.
//!
//! The loop keeps no state that matters. It asks the service what has been answered, so that a
//! caller who has crashed carries on at the open call.

use async_stream::try_stream;
use futures::{Stream, StreamExt, stream::BoxStream};

use super::{Client, Error, Result, Snapshot, Target, Tools, round::Round, snapshot::has_failed};
use crate::pb::{self, RunState, update::Kind};

impl Client {
    /// Runs a request and answers the model's calls until a run completes. The calls of one round
    /// are made concurrently, and only if `tools` can answer them all.
    ///
    /// Repeated with the same `request_id`, it calls no function whose answer the service holds.
    pub async fn run_with_tools(
        &self,
        request: impl Into<pb::StartRunRequest>,
        tools: &Tools,
    ) -> Result<Snapshot> {
        let (tool_loop, first) = ToolLoop::start(self, tools, request.into()).await?;
        tool_loop.wait(first).await
    }

    /// Carries on a tool loop from a token or a run id of any of its rounds.
    pub async fn wait_with_tools(
        &self,
        target: impl Into<Target>,
        tools: &Tools,
    ) -> Result<Snapshot> {
        ToolLoop::new(self, tools).wait(target.into()).await
    }

    /// Starts a tool loop and streams the updates of all its rounds, each up to its `settled`.
    pub async fn stream_with_tools<'a>(
        &'a self,
        request: impl Into<pb::StartRunRequest>,
        tools: &'a Tools,
    ) -> Result<BoxStream<'a, Result<pb::Update>>> {
        let (tool_loop, first) = ToolLoop::start(self, tools, request.into()).await?;
        Ok(tool_loop.updates(first).boxed())
    }

    /// Streams a tool loop's updates after a token, through its later rounds too.
    pub fn resume_with_tools<'a>(
        &'a self,
        target: impl Into<Target>,
        tools: &'a Tools,
    ) -> BoxStream<'a, Result<pb::Update>> {
        ToolLoop::new(self, tools).updates(target.into()).boxed()
    }
}

struct ToolLoop<'a> {
    client: &'a Client,
    tools: &'a Tools,
    max_attempts: u32,
    timeout: Option<prost_types::Duration>,
    /// The rounds that this loop has answered, not those that it has only followed.
    rounds: u32,
}

impl<'a> ToolLoop<'a> {
    fn new(client: &'a Client, tools: &'a Tools) -> Self {
        Self {
            client,
            tools,
            max_attempts: tools.max_attempts.max(1),
            timeout: None,
            rounds: 0,
        }
    }

    async fn start(
        client: &'a Client,
        tools: &'a Tools,
        mut request: pb::StartRunRequest,
    ) -> Result<(Self, Target)> {
        request.extra_tools_json = tools.declare(&request.extra_tools_json).map_err(|error| {
            Error::Invalid(format!("cannot add the tools to extra_tools_json: {error}"))
        })?;
        let mut tool_loop = Self::new(client, tools);
        tool_loop.timeout = request.timeout;
        if request.max_attempts > 0 {
            tool_loop.max_attempts = request.max_attempts;
        }
        Ok((tool_loop, client.start(request).await?.resume_token.into()))
    }

    async fn wait(mut self, mut target: Target) -> Result<Snapshot> {
        loop {
            let snapshot = match self.client.wait(target).await {
                Err(Error::RunFailed(snapshot)) => *snapshot,
                settled => settled?,
            };
            match self.run_after(&snapshot.run).await? {
                Some(next) => target = next,
                None => return Ok(snapshot),
            }
        }
    }

    fn updates(mut self, first: Target) -> impl Stream<Item = Result<pb::Update>> + 'a {
        try_stream! {
            let mut next = Some(first);
            while let Some(target) = next.take() {
                for await update in self.client.updates(target) {
                    let update = update?;
                    let settled = match &update.kind {
                        Some(Kind::Settled(run)) => Some(run.clone()),
                        _ => None,
                    };
                    yield update;
                    if let Some(run) = settled {
                        next = self.run_after(&run).await?;
                    }
                }
            }
        }
    }

    /// The run to follow after one that has settled, or `None` if that one completes the loop.
    async fn run_after(&mut self, settled: &pb::Run) -> Result<Option<Target>> {
        let asking_id = match settled.state() {
            RunState::InputRequired => &settled.id,
            _ if may_pass(settled) && !settled.answer_to_run_id.is_empty() => {
                &settled.answer_to_run_id
            }
            _ if has_failed(settled) => return Err(self.failure_of(settled).await),
            _ => return Ok(None),
        };
        let session_id = &settled.session_id;
        let answer = match self.answer(session_id, asking_id).await {
            Err(error) if is_lost_race(&error) => self.answer(session_id, asking_id).await,
            answer => answer,
        };
        answer.map(Some)
    }

    /// The run that answers this one, which is started unless there is one.
    async fn answer(&mut self, session_id: &str, asking_id: &str) -> Result<Target> {
        let status = self.client.get_answer(asking_id).await?;
        let request_id = match status.answer {
            Some(run) if !matches!(run.state(), RunState::Failed | RunState::Cancelled) => {
                return Ok(run.id.into());
            }
            Some(run)
                if status.waiting && may_pass(&run) && status.attempts < self.max_attempts =>
            {
                format!("answer-{asking_id}-{}", status.attempts)
            }
            Some(run) => return Err(self.failure_of(&run).await),
            None => {
                self.call_functions(asking_id, &status).await?;
                format!("answer-{asking_id}")
            }
        };
        // The server carries over the settings and the labels, and has the answers.
        let request = pb::StartRunRequest {
            session_id: session_id.to_owned(),
            answer_to_run_id: asking_id.to_owned(),
            request_id,
            max_attempts: self.max_attempts.saturating_sub(status.attempts),
            timeout: self.timeout,
            ..Default::default()
        };
        Ok(self.client.start(request).await?.resume_token.into())
    }

    async fn call_functions(
        &mut self,
        asking_id: &str,
        status: &pb::GetAnswerResponse,
    ) -> Result<()> {
        let asking = self.client.poll(asking_id).await?;
        let open = &status.pending_call_ids;
        let round = if !status.waiting {
            Err("its calls have been closed".to_owned())
        } else if self.rounds == self.tools.max_rounds {
            Err(format!("the cap of {} rounds is reached", self.rounds))
        } else {
            Round::plan(self.client, self.tools, asking.pending(), open)
        };
        let round = round.map_err(|why| Error::Unanswered {
            why,
            snapshot: Box::new(asking.clone()),
        })?;
        self.rounds += 1;
        round.answer(asking_id).await
    }

    async fn failure_of(&self, run: &pb::Run) -> Error {
        match self.client.poll(&run.id).await {
            Ok(snapshot) => Error::RunFailed(Box::new(snapshot)),
            Err(error) => error,
        }
    }
}

fn may_pass(run: &pb::Run) -> bool {
    run.state() == RunState::Failed && run.failure.as_ref().is_some_and(|it| it.retryable)
}

/// Whether another loop has answered the same run first.
fn is_lost_race(error: &Error) -> bool {
    matches!(
        error.reason(),
        Some("REQUEST_ID_REUSED" | "RUN_NOT_WAITING")
    )
}
