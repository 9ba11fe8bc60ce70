//! The real engine and HTTP API, on a store in memory.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use async_trait::async_trait;
use axum::{
    Router,
    body::{Body, to_bytes},
    http::{Response, header::CONTENT_TYPE, request},
};
use clap::{Args, Command};
use continuo::{
    api::http::{Access, router},
    config::{Config, Endpoint, Upstream},
    engine::{Engine, Host, Tuning},
    store::{
        StoreError,
        memory::{Database, Link},
    },
    time::Timestamp,
};
use tokio::{runtime, time::timeout};
use tower::ServiceExt;

use crate::Model;

const NOW: Timestamp = Timestamp(1_800_000_000_000);
const HEARTBEAT: Duration = Duration::from_secs(15);
/// Every answer is there at once, so a call that takes this long on the paused clock hangs.
const PATIENCE: Duration = Duration::from_secs(600);

static TUNING: LazyLock<Tuning> = LazyLock::new(default_flags);
static ACCESS: LazyLock<Access> = LazyLock::new(default_flags);

/// Runs `work` on a runtime of its own, which has no sockets and never waits.
pub fn on_paused_clock(work: impl Future<Output = ()>) {
    let mut runtime = runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build();
    runtime.unwrap().block_on(work);
}

pub struct Service(Router);

impl Service {
    pub async fn start(model: Model) -> Self {
        let endpoint = Endpoint::for_url("http://localhost/v1").unwrap();
        let config = Config::for_upstream(Upstream::new(endpoint));
        let upstreams = [(config.default_upstream.clone(), Arc::new(model) as _)];
        let store = Arc::new(Database::default().connect(Reliable, None));
        let host = Host::simulated(NOW, 1);
        let engine = Engine::new(store, upstreams.into(), config, TUNING.clone(), host);
        engine.recover().await.unwrap();
        let maintained = Arc::clone(&engine);
        tokio::spawn(async move { panic!("{}", maintained.maintain().await) });
        Self(router(engine, HEARTBEAT, ACCESS.clone()))
    }

    /// The whole answer to a request, which is never the service's own failure.
    pub async fn call(&self, head: request::Builder, body: &str) -> Response<String> {
        let head = head.header(CONTENT_TYPE, "application/json");
        let request = head.body(Body::from(body.to_owned())).unwrap();
        let answer = async {
            let Ok(answer) = self.0.clone().oneshot(request).await;
            let (head, body) = answer.into_parts();
            let body = to_bytes(body, usize::MAX).await.unwrap();
            Response::from_parts(head, String::from_utf8(body.into()).unwrap())
        };
        let answer = timeout(PATIENCE, answer).await.expect("the call hangs");
        assert!(!answer.status().is_server_error(), "{answer:?}");
        answer
    }
}

fn default_flags<T: Args>() -> T {
    let matches = T::augment_args(Command::new("serve")).get_matches_from(["serve"]);
    T::from_arg_matches(&matches).unwrap()
}

struct Reliable;

#[async_trait]
impl Link for Reliable {
    async fn request(&self, _: &'static str) -> Result<(), StoreError> {
        Ok(())
    }

    async fn answer(&self) -> Result<(), StoreError> {
        Ok(())
    }
}
