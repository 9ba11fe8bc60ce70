//! What follows a create that cost nothing, whether it was refused at once or in its stream.

use tokio::time::Instant;

use super::{Driver, Interrupt};
use crate::{
    engine::shared::PacedUpstream,
    run::{CallError, CallErrorKind, Failure, Input, Note, Retry},
};

impl Driver {
    /// Takes the error that answered a create.
    pub(super) async fn on_refusal(
        &mut self,
        error: CallError,
        upstream: &PacedUpstream,
    ) -> Result<(), Interrupt> {
        self.apply(refusal_note(&error));
        self.apply(Input::NotStarted);
        self.note_refusal(&error, upstream);
        if !self.machine.record().is_settled()
            && let Some(failure) = self.plan_retry(error, self.machine.may_move()).await?
        {
            self.apply(Input::Fail(match self.machine.has_output() {
                true => failure.of_continuation(),
                false => failure,
            }));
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
            // This generation still counts as paid for.
            let record = self.machine.record();
            let may_move = !self.machine.is_tied_to_upstream()
                && record.paid_generations() <= record.max_attempts;
            let note = refusal_note(&error);
            if is_free && Box::pin(self.plan_retry(error, may_move)).await?.is_none() {
                let id = input.snapshot().map(|it| it.id.clone());
                self.apply(note);
                self.apply(Input::Refused(id.unwrap_or_default()));
                return Ok(());
            }
        }
        let had_output = self.machine.has_output();
        self.apply(input);
        // A stream that is accepted can still refuse, so only output shows that the upstream works.
        if !had_output && self.machine.has_output() {
            upstream.rest.note_success();
        }
        Ok(())
    }

    fn note_refusal(&self, error: &CallError, upstream: &PacedUpstream) {
        self.telemetry
            .create_refused(&self.machine.record().upstream);
        if error.is_upstreams_fault() {
            upstream.rest.note_failure();
        }
        if error.kind == CallErrorKind::RateLimited {
            (self.pacer(upstream)).slow_down(self.creates.sent, error.retry_after);
        }
    }

    /// Prepares the create that follows a refused one, or else returns how the run fails.
    async fn plan_retry(
        &mut self,
        error: CallError,
        may_move: bool,
    ) -> Result<Option<Failure>, Interrupt> {
        let route = self.machine.record().route;
        let has_plan = match self.retry().refused(&error, Instant::now().into_std()) {
            Retry::Adapted => true,
            Retry::Later => {
                self.creates.routing.set_back(route);
                self.apply(Input::Waiting(format!("{error}; trying again")));
                true
            }
            // The history is not at fault once an answer to it has begun.
            Retry::Repaired
                if self.machine.record().has_history() && !self.machine.has_output() =>
            {
                let ((_, conversation), _reservation) = self.load_request().await?;
                self.retry().repairs.refused(&error, conversation)
            }
            Retry::Repaired | Retry::GiveUp => false,
        };
        Ok(match has_plan {
            true => None,
            false => self.creates.routing.give_up(route, error, may_move),
        })
    }
}

fn refusal_note(error: &CallError) -> Input {
    Input::Noted(Note::Refused {
        cause: error.summary.clone(),
        request_id: error.failure.upstream_request_id.clone(),
    })
}
