//! Making an approved call once, however many runs bring its approval.
//!
//! A caller can write any item, and the run that asked may not have been kept. So the store has a digest
//! of each call that the model has asked for, and then the run that has made it.

use std::time::Duration;

use tokio::time::sleep;

use super::{
    error::{Error, Result},
    shared::Shared,
};
use crate::{
    run::{Machine, Record, RunId, ToolCall, ToolResult},
    store::{Action, Effect, StoreError},
    time::HOUR,
};

/// Between two looks at a run that is making the call.
const PAUSE: Duration = Duration::from_millis(250);
/// Covers the difference between two replicas' clocks.
const CLAIM_MARGIN: Duration = HOUR;

impl Shared {
    /// What has to be stored as a run settles, so that the calls which it asks about can be approved.
    pub fn approval_requests_of(&self, run: &Machine) -> Vec<Effect> {
        let until = self.host.now() + self.tuning.retention;
        let digests = run
            .requested_calls()
            .filter_map(|it| it.digest(&run.record().tenant));
        digests
            .map(|call| Effect::new(Action::ForgetApprovalRequest { call }, until))
            .collect()
    }

    /// The run that has claimed the call with this digest.
    pub async fn maker_of(&self, call: &str) -> Result<Option<RunId>, StoreError> {
        let claim = self.store.effect(Action::claim_id(call)).await?;
        Ok(claim.and_then(maker))
    }

    /// The result of an approved call, unless it is for `run` to answer. Unless it `can_send` the call,
    /// it claims nothing, and leaves the approval for another run to use.
    pub async fn claim_call(
        &self,
        run: &Record,
        call: &ToolCall,
        can_send: bool,
    ) -> Option<ToolResult> {
        let digest = call.digest(&run.tenant)?;
        loop {
            match self.try_to_claim(run.id, call, &digest, can_send).await {
                Ok(result) => return result,
                Err(Error::StoreUnavailable(_)) => sleep(PAUSE).await,
                Err(_) => {
                    return Some(ToolResult::unknown(
                        "the record of this call cannot be read",
                    ));
                }
            }
        }
    }

    async fn try_to_claim(
        &self,
        run: RunId,
        call: &ToolCall,
        digest: &str,
        can_send: bool,
    ) -> Result<Option<ToolResult>> {
        let mut made_by = self.maker_of(digest).await?;
        if made_by.is_none() && can_send {
            let request = Action::approval_request_id(digest);
            let Some(request) = self.store.effect(request).await? else {
                let cause = "the request for this call's approval is not known, or has expired";
                return Ok(Some(ToolResult::Error(cause.into())));
            };
            let claim = Action::ForgetClaim {
                call: digest.to_owned(),
                made_by: run,
            };
            let claim = Effect::new(claim, request.since + CLAIM_MARGIN);
            made_by = maker(self.store.add_effect(&claim).await?);
        }
        match made_by.filter(|it| *it != run) {
            Some(other) => self.result_in(other, call).await.map(Some),
            None => Ok(None),
        }
    }

    /// Waits for the result that another run has of the call.
    async fn result_in(&self, run: RunId, call: &ToolCall) -> Result<ToolResult> {
        let look = async || {
            let record = self.record(run).await?;
            // Not `reserve_read`: a driver holds no request, and so can wait for a turn at huge work.
            let _reservation = self.reads.reserve(record.output_size).await;
            let transcript = self.transcript(&record).await?;
            let mut items = transcript.stream().finished_items().map(|(_, item)| item);
            let found =
                items.find(|it| Some(&it.approval_request_id) == call.approval_request_id.as_ref());
            Ok((found.map(ToolResult::shown_by), record.is_settled()))
        };
        loop {
            match look().await {
                Ok((Some(result), _)) => return Ok(result),
                Ok((None, false)) => sleep(PAUSE).await,
                Err(error @ Error::StoreUnavailable(_)) => return Err(error),
                Ok((None, true)) | Err(_) => {
                    return Ok(ToolResult::unknown(
                        "another run has had this call, and its result is gone",
                    ));
                }
            }
        }
    }
}

fn maker(claim: Effect) -> Option<RunId> {
    match claim.action {
        Action::ForgetClaim { made_by, .. } => Some(made_by),
        _ => None,
    }
}
