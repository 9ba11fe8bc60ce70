//! Printing a list of runs or sessions, as a table or as lines of JSON.

use std::collections::BTreeMap;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use prost_types::Timestamp;

use super::{context::Remote, json, text, verdict::Exit};
use crate::client;

/// A message that a table has one row for.
pub trait Listed<const N: usize>: prost::Message {
    /// Its name in the contract.
    const NAME: &str;
    const HEADER: [&str; N];

    fn row(self) -> [String; N];
}

#[derive(clap::Args)]
pub struct Limit {
    /// List at most this many; 0 lists them all
    #[arg(short = 'n', long, value_name = "N", default_value_t = 50)]
    limit: usize,
}

impl Limit {
    fn count(&self) -> usize {
        match self.limit {
            0 => usize::MAX,
            limit => limit,
        }
    }

    /// One more than the limit reveals whether the list was cut.
    pub fn page_size(&self) -> u32 {
        self.count().min(999) as u32 + 1
    }

    pub async fn print<T: Listed<N>, const N: usize>(
        &self,
        mut all: BoxStream<'_, client::Result<T>>,
        remote: &Remote,
    ) -> Result<Exit> {
        let console = &remote.console;
        let mut rows = Vec::new();
        let mut shown = all.by_ref().take(self.count());
        while let Some(listed) = shown.try_next().await? {
            if remote.wants_json() {
                console.print_line(json::message(T::NAME, &listed)?)?;
            } else {
                rows.push(listed.row());
            }
        }
        if !remote.wants_json() {
            console.print(&text::table(&T::HEADER, rows))?;
            if all.try_next().await?.is_some() {
                console.note("There are more; --limit 0 lists them all.");
            }
        }
        Ok(Exit::Success)
    }
}

pub fn time_cell(time: Option<Timestamp>) -> String {
    let whole_seconds = time.map(|time| Timestamp { nanos: 0, ..time }.to_string());
    whole_seconds.unwrap_or_default()
}

pub fn labels_cell(labels: &BTreeMap<String, String>) -> String {
    let pairs = labels.iter().map(|(key, value)| format!("{key}={value}"));
    pairs.collect::<Vec<_>>().join(",")
}
