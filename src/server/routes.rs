//! What is served on the API's port, and which protocol a request is for.

use std::{convert::Infallible, sync::Arc, time::Duration};

use http::{Request, Response, Version, header::CONTENT_TYPE};
use tonic::{body::Body, service::Routes};
use tower::{ServiceExt, steer::Steer, util::BoxCloneService};

use super::health::Health;
use crate::{
    api::{self, console::Console, uploads::Uploads},
    engine::Engine,
    pb,
};

/// Answers gRPC, the Responses API and the console.
pub type Service = BoxCloneService<Request<Body>, Response<Body>, Infallible>;

pub fn service(
    engine: &Arc<Engine>,
    health: &Health,
    heartbeat: Duration,
    access: api::http::Access,
    console: Option<Console>,
) -> anyhow::Result<Service> {
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(pb::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
    };
    let grpc = Routes::new(api::grpc::service(Arc::clone(engine), heartbeat))
        .add_service(health.service())
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?);
    let console = console.map(|it| api::console::router(it, access.clone()));
    let http = api::http::router(Arc::clone(engine), heartbeat, access);
    let http = Routes::from(
        http.merge(health.router())
            .merge(console.unwrap_or_default()),
    );
    let pick = |request: &Request<Body>, _: &[Routes]| usize::from(is_grpc(request));
    let uploads = Uploads::default();
    let meter = move |request: Request<Body>| {
        let is_grpc = is_grpc(&request);
        (uploads.meter(request.map(axum::body::Body::new), is_grpc)).map(Body::new)
    };
    let routes = Steer::new([http.prepare(), grpc.prepare()], pick);
    Ok(routes.map_request(meter).boxed_clone())
}

/// No web page can send such a request: the type needs the server's consent, and browsers speak
/// HTTP/2 only to a name that the certificate has.
fn is_grpc(request: &Request<Body>) -> bool {
    let media_type = request.headers().get(CONTENT_TYPE);
    request.version() == Version::HTTP_2
        && media_type.is_some_and(|it| it.as_bytes().starts_with(b"application/grpc"))
}
