//! Adding up runs and tokens.
//!
//! The store's totals have every run that has ever settled, but no labels. So a question about
//! labels is answered from the runs that are still stored, as is any about live runs.

use std::{
    collections::{BTreeMap, HashSet},
    fmt,
    ops::Range,
    pin::pin,
    str::FromStr,
};

use futures::TryStreamExt;

use super::{
    Engine,
    callers::Caller,
    error::{Error, Result},
};
use crate::{
    limits,
    run::{Bucket, Counts, Filter, RunState, Total},
    store::Place,
    time::{HOUR, Timestamp},
};

/// About what a group takes in a message, beside its names.
const GROUP_OVERHEAD: usize = 100;

/// Which runs to add up, and how to group them. Empty fields match everything.
#[derive(Default)]
#[allow(missing_docs)]
pub struct UsageQuery {
    /// Both are moved outwards to a whole hour.
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub agent: String,
    pub labels: BTreeMap<String, String>,
    pub group_by: Vec<Dimension>,
}

/// Something that runs can be grouped by.
#[derive(Clone, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Dimension {
    Hour,
    Day,
    Tenant,
    Agent,
    Model,
    Upstream,
    Label(String),
}

/// The answer to a [`UsageQuery`].
#[derive(Default)]
pub struct UsageReport {
    /// All runs that match.
    pub total: Counts,
    /// By their value in each dimension.
    pub groups: BTreeMap<Vec<String>, Counts>,
    size: usize,
}

impl Engine {
    /// The usage of the caller's runs that match.
    pub async fn usage(&self, caller: &Caller, query: &UsageQuery) -> Result<UsageReport> {
        let is_label = |it: &Dimension| matches!(it, Dimension::Label(_));
        let (mut report, states) =
            match query.labels.is_empty() && !query.group_by.iter().any(is_label) {
                // The totals first, so that a run which settles meanwhile is not counted twice.
                true => (
                    self.settled_usage(caller, query).await?,
                    RunState::LIVE.map(Some).into(),
                ),
                false => (UsageReport::default(), vec![None]),
            };
        let (hours, mut seen) = (query.hours(), HashSet::new());
        for state in states {
            let filter = Filter {
                state,
                agent: query.agent.clone(),
                labels: query.labels.clone(),
                since: Some(hours.start),
                until: Some(hours.end),
                ..Filter::default()
            };
            let mut pages = pin!(self.pages(caller, filter));
            while let Some(runs) = pages.try_next().await? {
                // A run can be found in one state, and then in the next.
                for run in runs.into_iter().filter(|run| seen.insert(run.id)) {
                    report.add(query, &Total::from(&run), &run.labels)?;
                }
            }
        }
        Ok(report)
    }

    /// The same from the totals alone, and so with no regard to labels, and quickly however many runs are live.
    pub async fn settled_usage(&self, caller: &Caller, query: &UsageQuery) -> Result<UsageReport> {
        let (mut report, hours) = (UsageReport::default(), query.hours());
        let mut after = Some(Place::before(hours.start));
        while let Some(place) = after {
            let mut totals = self.store().totals(place, limits::PAGE_SIZE).await?;
            totals.retain(|it| it.bucket.hour < hours.end);
            after = totals
                .get(limits::PAGE_SIZE - 1)
                .map(|it| (&it.bucket).into());
            for total in &totals {
                let Bucket { tenant, agent, .. } = &total.bucket;
                if caller.sees(tenant) && (query.agent.is_empty() || query.agent == *agent) {
                    report.add(query, total, &BTreeMap::new())?;
                }
            }
        }
        Ok(report)
    }
}

impl UsageQuery {
    fn hours(&self) -> Range<Timestamp> {
        let rounded_up = |time: Timestamp| match time.start_of_hour() {
            start if start == time => start,
            start => start + HOUR,
        };
        let since = self.since.map_or(Timestamp(0), Timestamp::start_of_hour);
        since..self.until.map_or(Timestamp::MAX, rounded_up)
    }
}

impl UsageReport {
    /// The group with this value, where there is one dimension.
    pub fn of(&self, value: &str) -> Counts {
        self.groups
            .get(&[value.to_owned()][..])
            .copied()
            .unwrap_or_default()
    }

    fn add(
        &mut self,
        query: &UsageQuery,
        total: &Total,
        labels: &BTreeMap<String, String>,
    ) -> Result<()> {
        self.total += total.counts;
        if query.group_by.is_empty() {
            return Ok(());
        }
        let values = Vec::from_iter(
            query
                .group_by
                .iter()
                .map(|it| it.value(&total.bucket, labels)),
        );
        if !self.groups.contains_key(&values) {
            let names = query
                .group_by
                .iter()
                .map(ToString::to_string)
                .chain(values.clone());
            self.size += GROUP_OVERHEAD + names.map(|it| it.len()).sum::<usize>();
            if self.size > limits::PAGE_BYTES {
                let problem =
                    "gives too many groups for one answer; ask for fewer, or for a shorter time";
                return Err(Error::invalid("group_by", problem));
            }
        }
        *self.groups.entry(values).or_default() += total.counts;
        Ok(())
    }
}

impl Dimension {
    const NAMED: [(&str, Self); 6] = [
        ("hour", Self::Hour),
        ("day", Self::Day),
        ("tenant", Self::Tenant),
        ("agent", Self::Agent),
        ("model", Self::Model),
        ("upstream", Self::Upstream),
    ];

    /// What the runs of an `hour` are grouped under, by hour or by day.
    pub fn value_at(&self, hour: Timestamp) -> String {
        match self {
            Self::Day => hour.date(),
            _ => hour.to_string(),
        }
    }

    /// What the runs of `bucket` that have these `labels` are grouped under.
    fn value(&self, bucket: &Bucket, labels: &BTreeMap<String, String>) -> String {
        match self {
            Self::Hour | Self::Day => self.value_at(bucket.hour),
            Self::Tenant => bucket.tenant.clone(),
            Self::Agent => bucket.agent.clone(),
            Self::Model => bucket.model.clone(),
            Self::Upstream => bucket.upstream.clone(),
            Self::Label(key) => labels.get(key).cloned().unwrap_or_default(),
        }
    }
}

impl fmt::Display for Dimension {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Self::Label(key) = self {
            return write!(f, "label:{key}");
        }
        let mut named = Self::NAMED.into_iter();
        f.write_str(
            named
                .find(|(_, it)| it == self)
                .map_or("", |(name, _)| name),
        )
    }
}

impl FromStr for Dimension {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let named = Self::NAMED.into_iter().find(|(name, _)| *name == text);
        let label = text.strip_prefix("label:").filter(|key| !key.is_empty());
        let dimension = named
            .map(|(_, it)| it)
            .or(label.map(|key| Self::Label(key.to_owned())));
        let problem = "takes hour, day, tenant, agent, model, upstream and label:KEY";
        dimension.ok_or_else(|| Error::invalid("group_by", problem))
    }
}
