//! The port that Prometheus scrapes.

use std::{net::SocketAddr, time::Duration};

use anyhow::Context;
use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::get,
};
use metrics_exporter_prometheus::PrometheusHandle;
use tokio::{net::TcpListener, task::spawn_blocking};

use super::{catalog::*, models, reader, run};
use crate::config::Config;

const TEXT_FORMAT: &str = "text/plain; version=0.0.4; charset=utf-8";
/// Histograms keep each sample until they are scraped or tidied, and a lagging reader shows only to sampling.
const UPKEEP_PERIOD: Duration = Duration::from_secs(1);

/// Serves until the process ends, so that a drain can be watched too.
pub async fn serve(address: SocketAddr, config: &Config) -> anyhow::Result<()> {
    let listener = TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address} for metrics"))?;
    let metrics = install().context("cannot set up metrics")?;
    models::install(config);
    announce(config);

    tracing::info!(address = %listener.local_addr()?, "serving metrics");
    tokio::spawn(keep_up(metrics.clone()));
    let routes = Router::new().route("/metrics", get(scrape));
    tokio::spawn(axum::serve(listener, routes.with_state(metrics)).into_future());
    Ok(())
}

fn announce(config: &Config) {
    BUILD_INFO.with([env!("CARGO_PKG_VERSION")]).set(1);
    STORE_ERRORS.with([]).increment(0);
    let _ = COMMIT_DURATION.with([]);
    for cause in [BROKEN_STREAM, TAKEOVER] {
        REATTACHMENTS.with([cause]).increment(0);
    }
    run::announce(config);
}

async fn scrape(State(metrics): State<PrometheusHandle>) -> Result<impl IntoResponse, StatusCode> {
    let rendering = spawn_blocking(move || {
        run::measure();
        reader::measure();
        metrics.render()
    });
    match rendering.await {
        Ok(text) => Ok(([(CONTENT_TYPE, TEXT_FORMAT)], text)),
        Err(_) => Err(StatusCode::INTERNAL_SERVER_ERROR),
    }
}

async fn keep_up(metrics: PrometheusHandle) {
    loop {
        tokio::time::sleep(UPKEEP_PERIOD).await;
        let metrics = metrics.clone();
        let _ = spawn_blocking(move || {
            reader::measure();
            metrics.run_upkeep();
        })
        .await;
    }
}
