//! The chart's dashboard and alerts, and the manual, name only what the service has.

use std::collections::BTreeSet;

use continuo::{
    engine::Error,
    simulator::{Reply, Script, Simulator},
    store::StoreError,
};
use regex_lite::Regex;
use serde_json::Value;

use super::scrape::{Scrape, reaches, scrape, scraped};

const DASHBOARD: &str = include_str!("../../../helm/continuo/files/dashboard.json");
const ALERTS: &str = include_str!("../../../helm/continuo/files/alerts.yaml");
const MANUAL: &str = include_str!("../../../docs/operations/telemetry.md");

/// Prometheus adds these to all that it scrapes.
const TARGET_LABELS: [&str; 2] = ["namespace", "job"];
const METRIC: &str = r"\b((?:continuo|gen_ai_client)_\w+)";

async fn after_one_run() -> Scrape {
    let sim = Simulator::start(Script::new().reply(Reply::words(3)))
        .await
        .unwrap();
    // No run uses these, so nothing connects to them.
    let config = "mcp_servers.files.command = ['unused']
        webhooks.done = { url = 'http://localhost', secret = { env = 'HOOK' }, events = ['response.failed'] }";
    let setup = scraped(&sim).config(config);
    let service = setup
        .env("HOOK", format!("whsec_{}", "A".repeat(32)))
        .start()
        .await;
    service.rpc().run("Hello").await;
    reaches(&service, "continuo_runs_settled_total", 1.).await;
    scrape(&service).await
}

/// The groups of each match; empty for one that took no part.
fn captures<const N: usize>(pattern: &str, text: &str) -> Vec<[String; N]> {
    let pattern = Regex::new(pattern).unwrap();
    let found = pattern.captures_iter(text);
    found
        .map(|it| std::array::from_fn(|n| it.get(n + 1).map_or("", |it| it.as_str()).to_owned()))
        .collect()
}

/// What a PromQL query, with the legend or message that goes with it, names that does not exist.
fn unknown_names(metrics: &Scrape, query: &str) -> Vec<String> {
    let has = |metric: &str, label: &str| {
        TARGET_LABELS.contains(&label) || !metrics.values_of(label, metric).is_empty()
    };
    let selectors = captures::<2>(&format!(r"{METRIC}(?:\{{([^}}]*)\}})?"), query);
    assert!(!selectors.is_empty(), "no metric in {query}");
    let shared = r"\b(?:by|on) \(([^)]*)\)|\{\{ ?(?:\$labels\.)?(\w+) ?\}\}|, (\w+)\)$";
    let shared = captures::<3>(shared, query).concat().join(" ");

    let mut unknown = Vec::new();
    for [metric, matchers] in &selectors {
        if metrics.find(metric).is_none() {
            unknown.push(metric.clone());
            continue;
        }
        let labels = captures::<1>(r"(\w+)", &shared).concat();
        unknown.extend(labels.into_iter().filter(|label| !has(metric, label)));
        for [label, values] in captures(r#"(\w+)[=!]~?=?"([^"]*)""#, matchers) {
            if !has(metric, &label) {
                unknown.push(label);
                continue;
            }
            let literals = values.split('|').filter(|it| !it.starts_with('$'));
            let known = metrics.values_of(&label, metric);
            let is_known = |value: &&str| known.contains(value) || is_refusal(metric, value);
            unknown.extend(literals.filter(|it| !is_known(it)).map(str::to_owned));
        }
    }
    unknown
}

/// A call's reason has no series until some call is refused for it.
fn is_refusal(metric: &str, reason: &str) -> bool {
    let refusals = [
        Error::QueueFull,
        Error::StoreFull,
        Error::StoreUnavailable(StoreError::Fenced),
    ];
    metric == "continuo_calls_total" && refusals.iter().any(|it| <&str>::from(it) == reason)
}

fn dashboard_queries() -> Vec<String> {
    let dashboard: Value = serde_json::from_str(DASHBOARD).unwrap();
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let panels = list(&dashboard["panels"]).into_iter();
    let targets = panels.flat_map(|panel| list(&panel["targets"]));
    let variables = list(&dashboard["templating"]["list"]).into_iter();
    let variables = variables.filter(|variable| variable["type"] == "query");
    targets
        .map(|it| format!("{} {}", text(&it["expr"]), text(&it["legendFormat"])))
        .chain(variables.map(|it| text(&it["query"])))
        .collect()
}

#[tokio::test]
async fn each_metric_label_and_value_in_the_dashboard_and_alerts_exists() {
    let metrics = after_one_run().await;
    let alerts: Vec<_> = ALERTS
        .split("- alert:")
        .skip(1)
        .map(str::to_owned)
        .collect();
    for queries in [dashboard_queries(), alerts] {
        assert!(!queries.is_empty());
        for query in queries {
            assert_eq!(unknown_names(&metrics, &query), [""; 0], "in {query}");
        }
    }

    for (query, mistake) in [
        ("rate(continuo_runs_total[5m])", "continuo_runs_total"),
        (r#"continuo_queue_depth{tenant=~"$tenant"}"#, "tenant"),
        (r#"continuo_runs_live{state!="running"}"#, "running"),
        (r#"continuo_calls_total{reason=~"QUEUE_FULL|FULL"}"#, "FULL"),
        ("sum by (job, model) (continuo_runs_live)", "model"),
        ("continuo_readers {{ $labels.upstream }}", "upstream"),
        ("label_values(continuo_build_info, tenant)", "tenant"),
    ] {
        assert_eq!(unknown_names(&metrics, query), [mistake]);
    }
}

#[tokio::test]
async fn the_manual_lists_exactly_the_metrics_and_alerts() {
    let names = |pattern: &str, text: &str| BTreeSet::from_iter(captures::<1>(pattern, text));
    let served = after_one_run().await.text;
    assert_eq!(
        names(&format!(r"(?m)^\| `{METRIC}`"), MANUAL),
        names(r"# HELP (\w+)", &served)
    );
    assert_eq!(
        names(r"`(Continuo\w+)`", MANUAL),
        names(r"- alert: (\w+)", ALERTS)
    );
}
