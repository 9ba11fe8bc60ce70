//! Starting a generation.

use std::sync::Arc;

use futures::TryFutureExt;
use tokio::time::Instant;

use super::{Driver, Interrupt, follower::Follower, prompt};
use crate::{
    budget::{Reservation, without_blocking},
    engine::{live::Command, shared::PacedUpstream},
    run::{
        Attachment, CallError, Failure, Input, Note, Reason, Settings,
        session::{Conversation, Repair},
    },
    upstream::{Accepted, Body, Create},
};

impl Driver {
    /// Sends one create. Returns the way to follow its generation, if that has started.
    pub(super) async fn create(&mut self) -> Result<Option<Box<Follower>>, Interrupt> {
        let upstream = self.wait_to_send().await?;
        let tools = self.offer_tools().await?;
        upstream.rest.note_try();

        let (stored, reservation) = self.load_request().await?;
        let record = self.machine.record();
        let retry = self.creates.routing.retry(record.route);
        let build = || prompt::build(&self.machine, stored, tools, retry, reservation);
        let (prompt, repairs) = without_blocking(self.machine.prompt_size(), build)?;
        let answer = match self.wait_or_leave(upstream.api.prepare(prompt)).await? {
            Ok(create) if !self.is_to_be_sent(&create) => return Ok(None),
            Ok(create) => self.send(create, repairs).await?,
            Err(error) => Err(error),
        };
        let error = match answer {
            Ok(accepted) => {
                self.pacer(&upstream).speed_up();
                return Ok(Some(self.accept(accepted, upstream).await?.into()));
            }
            Err(error) => error,
        };

        tracing::info!(%error, "the create failed");
        if error.leaves_doubt() {
            upstream.rest.note_failure();
            self.apply(Input::Lost(*error.failure));
            return Ok(None);
        }
        self.on_refusal(error, &upstream).await?;
        Ok(None)
    }

    /// Acts on what the upstream has said while the create was being prepared.
    fn is_to_be_sent(&mut self, create: &Create) -> bool {
        let (record, used) = (self.machine.record(), create.terms.prefix_tokens);
        if let Some(slots) = create.slots {
            self.shared.slots.adopt_limit(&record.upstream, slots);
        }
        if used > 0 && (record.asked.max_output_tokens).is_some_and(|limit| used >= limit) {
            self.apply(Input::OutOfTokens(used));
            return false;
        }
        self.has_valid_slot()
    }

    /// Read anew each time, so that a run which waits holds no copy of a large input. If that input
    /// approves calls, the run has those to make first.
    pub(super) async fn load_request(
        &mut self,
    ) -> Result<((Settings, Conversation), Reservation), Interrupt> {
        let (shared, record) = (Arc::clone(&self.shared), self.machine.record().clone());
        let reserving = shared.creates.reserve(self.machine.prompt_size());
        let reservation = self.wait_or_leave(reserving).await?;
        let loading = shared
            .outages
            .outlast(|| prompt::load(&*shared.store, &record));
        let Some((settings, mut conversation)) = self.wait_or_leave(loading).await?? else {
            let message =
                "an earlier turn of the run's history was deleted before it could be sent";
            self.apply(Input::Fail(Failure::new(Reason::HistoryDeleted, message)));
            return Err(Interrupt::Superseded);
        };
        conversation.input.extend(self.machine.earlier_rounds());
        let answered = conversation.answered_calls(record.answers.is_some());
        Box::pin(self.take_up_approvals(answered)).await?;
        conversation.show_tools_as_functions();
        Ok(((settings, conversation), reservation))
    }

    /// Sends one create, once the intent to do so is durable.
    async fn send(
        &mut self,
        mut create: Create,
        repairs: Vec<Repair>,
    ) -> Result<Result<Accepted, CallError>, Interrupt> {
        let terms = create.terms;
        self.apply(Input::Sending { terms, repairs });
        self.commit_all().await?;
        self.withdraw_if_moot()?;

        self.creates.sent = Instant::now();
        if !terms.background && self.machine.can_continue() {
            return self.wait_or_leave(create.send).await;
        }
        let answer = self.wait_for(&mut create.send).await;
        if terms.background && matches!(answer, Err(Interrupt::Superseded)) {
            self.abandon(create.send.map_ok(|it| it.body));
        }
        answer
    }

    /// The intent can be long in committing, and this is the last moment at which stopping costs nothing.
    pub(super) fn withdraw_if_moot(&mut self) -> Result<(), Interrupt> {
        while let Ok(command) = self.registration.commands.try_recv() {
            if command != Command::Drain {
                self.apply(Input::NotStarted);
            }
            self.obey(command)?;
        }
        if self.time_left().is_zero() {
            self.apply(Input::NotStarted);
            self.apply(Input::TimeOut);
        }
        match self.machine.record().is_settled() {
            true => Err(Interrupt::Superseded),
            false => Ok(()),
        }
    }

    async fn accept(
        &mut self,
        accepted: Accepted,
        upstream: Arc<PacedUpstream>,
    ) -> Result<Follower, Interrupt> {
        let request_id = accepted.request_id;
        self.apply(Input::Noted(Note::Accepted { request_id }));
        self.creates.retry_after = accepted.retry_after;
        Ok(match accepted.body {
            Body::Stream(events) => self
                .follower(upstream, Attachment::Streaming)
                .with_stream(events),
            Body::Whole(snapshot) => {
                self.report(Input::Polled(snapshot), &upstream).await?;
                self.follower(upstream, Attachment::PollOnly)
            }
        })
    }
}
