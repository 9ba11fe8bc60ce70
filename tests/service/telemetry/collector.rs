//! Stands in for an OpenTelemetry collector, on loopback.

use std::{collections::BTreeMap, sync::Arc};

use opentelemetry_proto::tonic::{
    collector::trace::v1::{
        ExportTraceServiceRequest, ExportTraceServiceResponse,
        trace_service_server::{TraceService, TraceServiceServer},
    },
    common::v1::{KeyValue, any_value::Value},
    trace::v1::status::StatusCode,
};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;
use tonic::{
    Request, Response, Status,
    transport::{Identity, Server, ServerTlsConfig, server::TcpIncoming},
};

use crate::harness::Setup;

/// The key that exports have to carry.
const HEADER: (&str, &str) = ("x-collector-key", "open");

pub struct Collector {
    url: String,
    spans: Inbox,
    _server: AbortOnDropHandle<Result<(), tonic::transport::Error>>,
}

#[derive(Clone, Debug)]
pub struct Span {
    pub name: String,
    pub trace_id: String,
    pub id: String,
    pub parent_id: String,
    /// With those of its resource.
    pub attributes: BTreeMap<String, String>,
    /// Each one's name and attributes.
    pub events: Vec<(String, BTreeMap<String, String>)>,
    pub error: Option<String>,
}

#[derive(Clone, Default)]
struct Inbox(Arc<Mutex<Vec<Span>>>);

impl Collector {
    pub fn start(tls: Option<Identity>) -> Self {
        let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", incoming.local_addr().unwrap());
        let (mut server, spans) = (Server::builder(), Inbox::default());
        if let Some(identity) = tls {
            server = server
                .tls_config(ServerTlsConfig::new().identity(identity))
                .unwrap();
        }
        let router = server.add_service(TraceServiceServer::new(spans.clone()));
        let serving = tokio::spawn(router.serve_with_incoming(incoming));
        Self {
            url,
            spans,
            _server: AbortOnDropHandle::new(serving),
        }
    }

    /// No batch is due within a test, so only the flush at the end of a drain sends any.
    pub fn receiving(&self, setup: Setup) -> Setup {
        setup
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", &self.url)
            .env(
                "OTEL_EXPORTER_OTLP_HEADERS",
                format!("{}={}", HEADER.0, HEADER.1),
            )
            .env("OTEL_BSP_SCHEDULE_DELAY", 3_600_000)
    }

    pub fn spans(&self) -> Vec<Span> {
        self.spans.0.lock().clone()
    }

    pub fn runs(&self) -> Vec<Span> {
        let spans = self.spans().into_iter();
        spans
            .filter(|span| span.attributes.contains_key("continuo.run.id"))
            .collect()
    }

    pub fn named(&self, name: &str) -> Vec<Span> {
        let spans = self.spans().into_iter();
        spans.filter(|span| span.name == name).collect()
    }
}

#[tonic::async_trait]
impl TraceService for Inbox {
    async fn export(
        &self,
        call: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        if call
            .metadata()
            .get(HEADER.0)
            .is_none_or(|key| key != HEADER.1)
        {
            return Err(Status::unauthenticated("no key"));
        }
        for batch in call.into_inner().resource_spans {
            let resource = batch.resource.unwrap().attributes;
            for span in batch.scope_spans.into_iter().flat_map(|scope| scope.spans) {
                let events = span.events.into_iter();
                let error = span.status.filter(|it| it.code() == StatusCode::Error);
                self.0.lock().push(Span {
                    name: span.name,
                    trace_id: hex::encode(span.trace_id),
                    id: hex::encode(span.span_id),
                    parent_id: hex::encode(span.parent_span_id),
                    attributes: as_text([resource.clone(), span.attributes].concat()),
                    events: events.map(|it| (it.name, as_text(it.attributes))).collect(),
                    error: error.map(|status| status.message),
                });
            }
        }
        Ok(Response::new(ExportTraceServiceResponse::default()))
    }
}

fn as_text(attributes: Vec<KeyValue>) -> BTreeMap<String, String> {
    let text = |attribute: KeyValue| match attribute.value.unwrap().value.unwrap() {
        Value::StringValue(text) => (attribute.key, text),
        Value::IntValue(number) => (attribute.key, number.to_string()),
        other => panic!("{other:?}"),
    };
    attributes.into_iter().map(text).collect()
}
