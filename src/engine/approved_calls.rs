//! Making an approved call once, however many runs bring its approval.

use std::time::Duration;

use tokio::time::sleep;

use super::{
    error::{Error, Result},
    shared::Shared,
};
use crate::{
    responses::Item,
    run::{
        Record, RunId, ToolCall, ToolResult,
        session::{ItemId, Place},
    },
    store::{Action, Effect, StoreError},
};

/// Between two looks at a run that is making the call.
const PAUSE: Duration = Duration::from_millis(250);
/// Covers the difference between two replicas' clocks.
const CLAIM_MARGIN: Duration = Duration::from_secs(60 * 60);

impl Shared {
    /// The result of an approved call, unless it is for `run` to make it.
    pub async fn claim_call(
        &self,
        run: &Record,
        call: &ToolCall,
        request_id: &str,
    ) -> Option<ToolResult> {
        loop {
            match self.try_to_claim(run, call, request_id).await {
                Ok(result) => return result,
                Err(Error::StoreUnavailable(_)) => sleep(PAUSE).await,
                Err(_) => {
                    let cause = "the request for this call's approval is not known, or has expired";
                    return Some(ToolResult::Error(cause.into()));
                }
            }
        }
    }

    async fn try_to_claim(
        &self,
        run: &Record,
        call: &ToolCall,
        request_id: &str,
    ) -> Result<Option<ToolResult>> {
        // A caller can write any item, so only the run that asked shows what the model wanted.
        let id: ItemId = request_id.parse().map_err(|_| Error::RunNotFound)?;
        let asker = self.record(id.run).await?;
        let expiry = asker.settlement().filter(|_| asker.tenant == run.tenant);
        let expiry = expiry.ok_or(Error::RunNotFound)?.expiry;
        let is_request = |index, item: &Item| {
            id.place == Place::Output(index)
                && item.id == request_id
                && item.kind == "mcp_approval_request"
                && ToolCall::shown_by(item).is_some_and(|it| it.is_same_as(call))
        };
        self.find_item(&asker, is_request)
            .await?
            .ok_or(Error::RunNotFound)?;

        let action = Action::Forget {
            approval_request_id: request_id.to_owned(),
            made_by: run.id,
        };
        let claim = Effect::new(action, expiry + CLAIM_MARGIN);
        match self.store.add_effect(&claim).await?.action {
            Action::Forget { made_by, .. } if made_by == run.id => Ok(None),
            Action::Forget { made_by, .. } => self.result_in(made_by, request_id).await.map(Some),
            _ => Err(StoreError::Damaged("effect").into()),
        }
    }

    /// Waits for the result that another run has of the call.
    async fn result_in(&self, run: RunId, request_id: &str) -> Result<ToolResult> {
        let is_call = |_, item: &Item| item.approval_request_id == request_id;
        let gone = || ToolResult::unknown("another run has had this call, and its result is gone");
        loop {
            let found = match self.record(run).await {
                Ok(record) => self
                    .find_item(&record, is_call)
                    .await
                    .map(|it| (it, record.is_settled())),
                Err(error) => Err(error),
            };
            match found {
                Ok((Some(item), _)) => return Ok(ToolResult::shown_by(&item)),
                Ok((None, false)) => sleep(PAUSE).await,
                Err(error @ Error::StoreUnavailable(_)) => return Err(error),
                Ok((None, true)) | Err(_) => return Ok(gone()),
            }
        }
    }

    async fn find_item(
        &self,
        run: &Record,
        is_it: impl Fn(u32, &Item) -> bool,
    ) -> Result<Option<Item>> {
        let _reservation = self.reads.reserve(run.output_size).await;
        let transcript = self.transcript(run).await?;
        let mut items = transcript.stream().finished_items();
        Ok(items
            .find(|(index, item)| is_it(*index, item))
            .map(|it| it.1.clone()))
    }
}
