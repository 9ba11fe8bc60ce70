//! What follows a create that cost nothing, whether it was refused at once or in its stream.

use tokio::time::Instant;

use super::{Driver, Interrupt};
use crate::{
    engine::shared::PacedUpstream,
    run::{CallError, CallErrorKind, Input, Retry},
};

impl Driver {
    /// Takes the error that answered a create.
    pub(super) async fn on_refusal(
        &mut self,
        error: CallError,
        upstream: &PacedUpstream,
    ) -> Result<(), Interrupt> {
        self.apply(Input::NotStarted);
        self.note_refusal(&error, upstream);
        if !self.machine.record().is_settled() && !self.plan_retry(&error).await? {
            self.apply(Input::Fail(*error.failure));
        }
        Ok(())
    }

    /// Tells the run what its generation says, unless that is a refusal and there is another create to try.
    pub(super) async fn report(
        &mut self,
        input: Input,
        upstream: &PacedUpstream,
    ) -> Result<(), Interrupt> {
        let refusal = |failure| CallError::refusal_in_stream(failure, self.creates.retry_after);
        if let Some(error) = input.failure().and_then(refusal) {
            self.note_refusal(&error, upstream);
            let is_free = self.machine.can_start_over() && input.reports_no_work();
            if is_free && Box::pin(self.plan_retry(&error)).await? {
                let id = input.snapshot().map(|it| it.id.clone());
                self.apply(Input::Refused(id.unwrap_or_default()));
                return Ok(());
            }
        }
        self.apply(input);
        Ok(())
    }

    fn note_refusal(&self, error: &CallError, upstream: &PacedUpstream) {
        self.telemetry.create_refused();
        if error.kind == CallErrorKind::RateLimited {
            let pacer = upstream.pacers.of(&self.creates.model);
            pacer.slow_down(self.creates.sent, error.retry_after);
        }
    }

    /// Prepares the create that follows a refused one. Returns whether there is to be one.
    async fn plan_retry(&mut self, error: &CallError) -> Result<bool, Interrupt> {
        Ok(
            match self.creates.retry.refused(error, Instant::now().into_std()) {
                Retry::Adapted => true,
                Retry::Later => {
                    self.apply(Input::Waiting(format!("{error}; trying again")));
                    true
                }
                Retry::Repaired if self.machine.record().has_history() => {
                    let ((_, conversation), _reservation) = self.load_request().await?;
                    self.creates.retry.repairs.refused(error, conversation)
                }
                Retry::Repaired | Retry::GiveUp => false,
            },
        )
    }
}
