//! What health checks are told.

use axum::{Router, http::StatusCode, routing::get};
use tonic::Request;
use tonic_health::{
    ServingStatus,
    pb::{
        HealthCheckRequest,
        health_server::{Health as _, HealthServer},
    },
    server::{HealthReporter, HealthService},
};

use crate::{api::grpc, store::Store};

/// Serving for as long as the process answers, even while it starts or drains.
const LIVENESS: &str = "liveness";
/// Serving while the process takes new runs. The upstream has no say: runs wait out its outages.
const READINESS: [&str; 2] = ["", grpc::SERVICE_NAME];

pub struct Health(HealthReporter);

impl Health {
    /// Alive, and not ready.
    pub async fn new() -> Self {
        let health = Self(HealthReporter::new());
        health
            .0
            .set_service_status(LIVENESS, ServingStatus::Serving)
            .await;
        health.set_ready(false).await;
        health
    }

    pub async fn set_ready(&self, is_ready: bool) {
        let status = if is_ready {
            ServingStatus::Serving
        } else {
            ServingStatus::NotServing
        };
        for name in READINESS {
            self.0.set_service_status(name, status).await;
        }
    }

    /// Is ready whenever the store can be reached. It never returns.
    pub async fn follow(&self, store: &dyn Store) -> ! {
        let mut contact = store.replicas().map(|replicas| replicas.contact());
        loop {
            if let Some(contact) = &mut contact
                && contact.changed().await.is_ok()
            {
                let is_reachable = *contact.borrow();
                self.set_ready(is_reachable).await;
            } else {
                std::future::pending::<()>().await;
            }
        }
    }

    /// Readiness at `/healthz`, for balancers that cannot ask in gRPC.
    pub fn router(&self) -> Router {
        let reporter = self.0.clone();
        let answer = async move || {
            let health = HealthService::from_health_reporter(reporter.clone());
            match health
                .check(Request::new(HealthCheckRequest::default()))
                .await
            {
                Ok(it) if it.get_ref().status() == ServingStatus::Serving.into() => StatusCode::OK,
                _ => StatusCode::SERVICE_UNAVAILABLE,
            }
        };
        Router::new().route("/healthz", get(answer))
    }

    pub fn service(&self) -> HealthServer<HealthService> {
        HealthServer::new(HealthService::from_health_reporter(self.0.clone()))
    }
}
