//! Finding the runs that a caller may see, of one tenant or of all.

use std::{cmp::Reverse, iter};

use async_stream::try_stream;
use futures::Stream;

use super::{Engine, callers::Caller, error::Result};
use crate::{
    limits,
    run::{Filter, Record, RunId},
};

/// One page of a list of runs.
pub struct RunPage {
    /// Newest first.
    pub runs: Vec<Record>,
    /// The run before which the next page begins, if there is one.
    pub next: Option<RunId>,
}

impl Engine {
    /// Up to `size` of the caller's runs that match, whatever tenant `filter` has, from those older than `before`.
    pub async fn list(
        &self,
        caller: &Caller,
        mut filter: Filter,
        before: Option<RunId>,
        size: usize,
    ) -> Result<RunPage> {
        let mut runs = Vec::new();
        for tenant in self.tenants_seen_by(caller) {
            tenant.clone_into(&mut filter.tenant);
            runs.extend(self.store().list(&filter, before, size + 1).await?);
            runs.sort_by_key(|run| Reverse(run.id));
            runs.truncate(size + 1);
            // The next tenant's older runs could not get on the page.
            filter.since = runs.get(size).map(|run| run.id.time()).or(filter.since);
        }
        let has_more = runs.len() > size;
        runs.truncate(size);
        let next = runs.last().filter(|_| has_more).map(|run| run.id);
        let now = self.now();
        runs.retain(|run| !run.is_expired(now));
        Ok(RunPage { runs, next })
    }

    /// All the caller's runs that match, a page at a time.
    pub(super) fn pages<'a>(
        &'a self,
        caller: &'a Caller,
        filter: Filter,
    ) -> impl Stream<Item = Result<Vec<Record>>> + 'a {
        try_stream! {
            let mut before = None;
            loop {
                let page = self.list(caller, filter.clone(), before, limits::PAGE_SIZE).await?;
                yield page.runs;
                before = page.next;
                if before.is_none() {
                    break;
                }
            }
        }
    }

    /// For an operator that is every configured tenant, and the runs from before there were any.
    fn tenants_seen_by<'a>(&'a self, caller: &'a Caller) -> Vec<&'a str> {
        let configured = self.config.tenants.keys().map(String::as_str);
        match caller.scope() {
            Some(tenant) => vec![tenant],
            None => configured.chain(iter::once("")).collect(),
        }
    }
}
