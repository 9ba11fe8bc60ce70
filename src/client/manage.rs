//! Cancelling, listing, describing and deleting runs; usage and agents.

use std::time::Duration;

use futures::stream::BoxStream;

use super::{Client, Result, Target, connection::Stub, pages::paged, retry::Retry, runs::required};
use crate::pb;

impl Client {
    /// Stops a run, here and upstream. A run that has already settled is returned unchanged.
    ///
    /// If the run has shown text, its session keeps its input and that text.
    pub async fn cancel(&self, target: impl Into<Target>) -> Result<pb::Run> {
        self.cancel_run(&target.into(), false).await
    }

    /// Stops a run as [`cancel`](Self::cancel) does, and leaves its session as it was.
    pub async fn discard(&self, target: impl Into<Target>) -> Result<pb::Run> {
        self.cancel_run(&target.into(), true).await
    }

    async fn cancel_run(&self, target: &Target, discard_turn: bool) -> Result<pb::Run> {
        use pb::cancel_run_request::Target::{ResumeToken, RunId};
        let mut retry = Retry::new(self);
        let response = retry.about(target).call(Duration::ZERO, |mut stub| {
            let request = pb::CancelRunRequest {
                target: target.encode(ResumeToken, RunId),
                discard_turn,
            };
            async move { stub.cancel_run(request).await }
        });
        required(response.await?.run)
    }

    /// Stops every live run that has all `labels`, and returns how many that were. If the call has
    /// to be repeated, the count leaves out those that its earlier tries have stopped.
    pub async fn cancel_all<K, V>(&self, labels: impl IntoIterator<Item = (K, V)>) -> Result<u64>
    where
        K: Into<String>,
        V: Into<String>,
    {
        let labels = labels
            .into_iter()
            .map(|(key, value)| (key.into(), value.into()));
        let request = &pb::CancelRunsRequest {
            labels: labels.collect(),
        };
        let call = |mut stub: Stub| async move { stub.cancel_runs(request.clone()).await };
        Ok(self.call(call).await?.cancelled_count)
    }

    /// What a run was asked, and its timeline. [`read`](Self::read) gives the JSON of its payloads.
    pub async fn describe(&self, run_id: &str) -> Result<pb::DescribeRunResponse> {
        self.call(|mut stub| async move {
            let run_id = run_id.to_owned();
            stub.describe_run(pb::DescribeRunRequest { run_id }).await
        })
        .await
    }

    /// Runs by their state, and their tokens.
    pub async fn usage(&self, request: pb::GetUsageRequest) -> Result<pb::GetUsageResponse> {
        let request = &request;
        self.call(|mut stub| async move { stub.get_usage(request.clone()).await })
            .await
    }

    /// The runs that match `filter`, newest first. Pages are fetched as the stream is read.
    pub fn list(&self, filter: pb::ListRunsRequest) -> BoxStream<'_, Result<pb::Run>> {
        paged(filter.page_token.clone(), move |page_token| {
            let request = pb::ListRunsRequest {
                page_token,
                ..filter.clone()
            };
            async move {
                let request = &request;
                let call = |mut stub: Stub| async move { stub.list_runs(request.clone()).await };
                let page = self.call(call).await?;
                Ok((page.runs, page.next_page_token))
            }
        })
    }

    /// Removes a settled run, its blobs and the upstream's stored copy.
    pub async fn delete(&self, target: impl Into<Target>) -> Result<()> {
        use pb::delete_run_request::Target::{ResumeToken, RunId};
        let target = &target.into();
        self.remove(|mut stub| async move {
            let target = target.encode(ResumeToken, RunId);
            stub.delete_run(pb::DeleteRunRequest { target }).await
        })
        .await
    }

    /// The agents that this client may use.
    pub async fn agents(&self) -> Result<Vec<pb::Agent>> {
        let call = |mut stub: Stub| async move { stub.list_agents(pb::ListAgentsRequest {}).await };
        Ok(self.call(call).await?.agents)
    }
}
