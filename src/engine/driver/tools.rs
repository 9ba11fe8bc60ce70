//! Offering the service's tools to a generation, and making the calls that it asks for.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::{StreamExt, future::join_all, stream};
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep};

use super::{Driver, Interrupt};
use crate::{
    engine::{shared::Shared, toolbox::Toolbox},
    mcp::{Listing, Tool},
    run::{Failure, Input, Reason, Record, ToolCall, ToolResult},
    telemetry,
};

/// How long a server that does not list its tools is tried again.
const PATIENCE: Duration = Duration::from_secs(30);
/// How many of a round's calls are under way at once.
const MAX_CONCURRENT_CALLS: usize = 32;

impl Driver {
    /// The functions that the next generation gets beside its caller's, if its agent has any.
    pub(super) async fn offer_tools(&mut self) -> Result<Option<Box<RawValue>>, Interrupt> {
        let (shared, began) = (Arc::clone(&self.shared), Instant::now());
        let run = self.machine.record();
        // Some servers ignore `tool_choice`.
        let Some(toolbox) = shared
            .toolboxes
            .get(&run.agent)
            .filter(|_| !run.asked.forbids_tools)
        else {
            return Ok(None);
        };
        let mut failures = 0;
        loop {
            match self.wait_or_leave(toolbox.offer()).await? {
                Ok(offered) => {
                    self.apply(Input::Offering(offered.offers, toolbox.max_rounds));
                    return Ok(Some(offered.declarations));
                }
                Err(cause) if began.elapsed() >= PATIENCE.min(shared.tuning.create_retry) => {
                    self.apply(Input::Fail(Failure::new(Reason::ToolsUnavailable, cause)));
                    return Err(Interrupt::Superseded);
                }
                Err(cause) => self.apply(Input::Waiting(format!("{cause}; trying again"))),
            }
            self.wait_or_leave(sleep(self.jitter.short_backoff(failures)))
                .await?;
            failures += 1;
        }
    }

    /// Turns to the `answered` calls that are approved, if there are any. It also takes up one that
    /// another run has made, whatever the answer is now, so that the model hears what has happened.
    pub(super) async fn take_up_approvals(
        &mut self,
        answered: Vec<(ToolCall, bool)>,
    ) -> Result<(), Interrupt> {
        let (shared, mut due) = (Arc::clone(&self.shared), Vec::new());
        for (call, is_approved) in answered {
            let tenant = &self.machine.record().tenant;
            let digest = call.digest(tenant).unwrap_or_default();
            let maker = shared.outages.outlast(|| shared.maker_of(&digest));
            if is_approved || self.wait_or_leave(maker).await??.is_some() {
                due.push(call);
            }
        }
        if due.is_empty() {
            return Ok(());
        }
        self.apply(Input::Approved(due));
        Err(Interrupt::Superseded)
    }

    /// Gets a result for each open call. A drain waits for those that have been sent.
    pub(super) async fn call_tools(&mut self) -> Result<(), Interrupt> {
        let (shared, run) = (Arc::clone(&self.shared), self.machine.record().clone());
        let calls = self.machine.open_tool_calls();
        // Before the intent, since a crash while a server starts need leave no doubt.
        let listings = list_servers(shared.toolboxes.get(&run.agent), &calls);
        let listings = self.wait_or_leave(listings).await?;
        let mut tools = calls
            .iter()
            .filter_map(|(_, it)| tool_of(it, &listings).ok());
        let have_side_effects = tools.any(|(_, tool)| !tool.is_read_only);
        self.apply(Input::Calling { have_side_effects });
        self.commit_all().await?;
        self.withdraw_if_moot()?;

        let mut work = Vec::new();
        for (index, call) in &calls {
            let result = result_of(call, &run, &listings, &shared);
            work.push(async move { Input::Called(*index, result.await) });
        }
        let mut results = stream::iter(work).buffer_unordered(MAX_CONCURRENT_CALLS);
        while let Some(result) = self.wait_for(results.next()).await? {
            self.apply(result);
        }
        self.retry().renew();
        Ok(())
    }
}

type Listings = BTreeMap<String, Result<Listing, String>>;

async fn list_servers(toolbox: Option<&Toolbox>, calls: &[(u32, ToolCall)]) -> Listings {
    let mut names = Vec::from_iter(calls.iter().map(|(_, it)| it.server.clone()));
    names.sort();
    names.dedup();
    let Some(toolbox) = toolbox else {
        return Listings::new();
    };
    let listings = join_all(names.iter().map(|name| toolbox.list(name))).await;
    names.into_iter().zip(listings).collect()
}

/// The tool that a call may be sent to, or why there is none.
fn tool_of<'a>(call: &ToolCall, listings: &'a Listings) -> Result<(&'a Listing, &'a Tool), String> {
    let listing = listings
        .get(&call.server)
        .ok_or("the agent has no such server")?;
    let listing = listing.as_ref()?;
    match listing.tools.iter().find(|it| it.name == call.tool) {
        None => Err("there is no such tool".into()),
        Some(tool) if tool.needs_approval && call.approval_request_id.is_none() => {
            Err("the tool now needs approval; call it again to ask for that".into())
        }
        Some(tool) => Ok((listing, tool)),
    }
}

/// Makes a call, unless it cannot be made or may have been already. `run` is as it was before this owner's intent.
async fn result_of(
    call: &ToolCall,
    run: &Record,
    listings: &Listings,
    shared: &Shared,
) -> ToolResult {
    let (tool, began) = (tool_of(call, listings), Instant::now());
    if let Some(result) = shared.claim_call(run, call, tool.is_ok()).await {
        return result;
    }
    let Some(arguments) = call.parsed_arguments() else {
        return ToolResult::Error("the arguments are not a JSON object".into());
    };
    let is_repeatable = tool.as_ref().is_ok_and(|(_, it)| it.is_repeatable);
    let result = match tool {
        _ if run.rounds.is_calling && !is_repeatable => {
            ToolResult::unknown("the service stopped while the tool was being called")
        }
        Err(cause) => ToolResult::Error(format!("the call was not made: {cause}")),
        Ok((listing, tool)) => listing.call(&tool.name, arguments).await,
    };
    // A caller can write any name, and a metric must not take that as a label.
    if (shared.toolboxes.get(&run.agent)).is_some_and(|it| it.has(&call.server)) {
        telemetry::tool_called(&call.server, &result, began.elapsed());
    }
    result
}
