//! The command that adds up runs and tokens.

use anyhow::Result;

use super::{
    args::{Period, pair},
    context::Remote,
    json, text,
    verdict::Exit,
};
use crate::pb;

pub const EXAMPLES: &str = "Examples:
  continuo usage --since 7d --by day --by model
  continuo usage --label batch=reviews";

const COLUMNS: [&str; 12] = [
    "RUNS",
    "QUEUED",
    "RUNNING",
    "COMPLETED",
    "INPUT-REQUIRED",
    "INCOMPLETE",
    "FAILED",
    "CANCELLED",
    "TOKENS-IN",
    "CACHED",
    "TOKENS-OUT",
    "REASONING",
];

#[derive(clap::Args)]
pub struct Usage {
    /// Group by hour, day, tenant, agent, model, upstream or label:KEY; repeatable
    #[arg(long, value_name = "WHAT")]
    by: Vec<String>,
    /// Only this agent's runs
    #[arg(short, long, value_name = "NAME")]
    agent: Option<String>,
    /// Only runs with this label; repeatable
    #[arg(short, long, value_name = "KEY=VALUE", value_parser = pair)]
    label: Vec<(String, String)>,
    #[command(flatten)]
    period: Period,
}

pub async fn usage(args: Usage, remote: &Remote) -> Result<Exit> {
    let request = pb::GetUsageRequest {
        start_time: args.period.since,
        end_time: args.period.until,
        agent: args.agent.unwrap_or_default(),
        labels: args.label.into_iter().collect(),
        group_by: args.by.clone(),
    };
    let (report, console) = (remote.client.usage(request).await?, &remote.console);
    if remote.wants_json() {
        console.print_line(json::message("GetUsageResponse", &report)?)?;
        return Ok(Exit::Success);
    }

    let total = report.total.unwrap_or_default();
    let groups = report.groups.into_iter().map(|group| {
        let value = |name| group.key.get(name).cloned().unwrap_or_default();
        row(args.by.iter().map(value), group.totals.unwrap_or_default())
    });
    let last_row = row(args.by.iter().map(|_| "(all)".to_owned()), total);
    let names = args.by.iter().map(|it| it.to_uppercase());
    let header = Vec::from_iter(names.chain(COLUMNS.map(String::from)));
    console.print(&text::table(&header, groups.chain([last_row])))?;
    if total.runs_without_usage > 0 {
        let count = total.runs_without_usage;
        console.note(&format!(
            "The upstream reported no usage for {count} of these runs, which may have been billed."
        ));
    }
    Ok(Exit::Success)
}

fn row(key: impl Iterator<Item = String>, totals: pb::UsageTotals) -> Vec<String> {
    let usage = totals.usage.unwrap_or_default();
    let numbers = [
        totals.runs,
        totals.queued,
        totals.running,
        totals.completed,
        totals.input_required,
        totals.incomplete,
        totals.failed,
        totals.cancelled,
        usage.input_tokens,
        usage.cached_input_tokens,
        usage.output_tokens,
        usage.reasoning_tokens,
    ];
    key.chain(numbers.map(|it| it.to_string())).collect()
}
