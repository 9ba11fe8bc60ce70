//! Reports each gRPC call to telemetry, whether or not it gets as far as a handler.

use std::{
    sync::LazyLock,
    task::{self, Poll},
};

use futures::future::BoxFuture;
use prost::Message;
use prost_types::FileDescriptorSet;
use tonic::{
    Code, Status,
    codegen::http::{Request, Response},
    server::NamedService,
};
use tonic_types::StatusExt;
use tower::Service;

use crate::{
    pb,
    telemetry::{Answer, CallTelemetry},
};

/// A caller can ask for any path, and only these may become labels.
static METHODS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let descriptors = FileDescriptorSet::decode(pb::DESCRIPTORS).unwrap_or_default();
    let services = descriptors.file.into_iter().flat_map(|file| file.service);
    let methods = services.flat_map(|service| service.method);
    methods.filter_map(|method| method.name).collect()
});

/// A gRPC service whose calls are reported when their answers begin.
#[derive(Clone)]
pub struct Metered<S>(pub S);

impl<S: NamedService> NamedService for Metered<S> {
    const NAME: &'static str = S::NAME;
}

impl<S, In, Out> Service<Request<In>> for Metered<S>
where
    S: Service<Request<In>, Response = Response<Out>> + NamedService,
    S::Future: Send + 'static,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<S::Response, S::Error>>;

    fn poll_ready(&mut self, task: &mut task::Context<'_>) -> Poll<Result<(), S::Error>> {
        self.0.poll_ready(task)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let asked_for = request.uri().path().rsplit('/').next();
        let method = METHODS.iter().find(|it| Some(it.as_str()) == asked_for);
        let call = CallTelemetry::of_grpc(S::NAME, method.map(String::as_str), request.headers());
        let answering = call.in_trace(self.0.call(request));
        Box::pin(async move {
            let response = answering.await?;
            // Only an error has its status in the headers.
            call.end(answer(Status::from_header_map(response.headers())));
            Ok(response)
        })
    }
}

fn answer(error: Option<Status>) -> Answer {
    let code = error.as_ref().map_or(Code::Ok, Status::code);
    let info = error.and_then(|error| error.get_details_error_info());
    Answer {
        code: name_of(code).to_owned(),
        reason: info.map(|info| info.reason).unwrap_or_default(),
        is_fault: matches!(
            code,
            Code::Unknown | Code::Internal | Code::Unavailable | Code::DataLoss
        ),
    }
}

fn name_of(code: Code) -> &'static str {
    match code {
        Code::Ok => "OK",
        Code::Cancelled => "CANCELLED",
        Code::Unknown => "UNKNOWN",
        Code::InvalidArgument => "INVALID_ARGUMENT",
        Code::DeadlineExceeded => "DEADLINE_EXCEEDED",
        Code::NotFound => "NOT_FOUND",
        Code::AlreadyExists => "ALREADY_EXISTS",
        Code::PermissionDenied => "PERMISSION_DENIED",
        Code::ResourceExhausted => "RESOURCE_EXHAUSTED",
        Code::FailedPrecondition => "FAILED_PRECONDITION",
        Code::Aborted => "ABORTED",
        Code::OutOfRange => "OUT_OF_RANGE",
        Code::Unimplemented => "UNIMPLEMENTED",
        Code::Internal => "INTERNAL",
        Code::Unavailable => "UNAVAILABLE",
        Code::DataLoss => "DATA_LOSS",
        Code::Unauthenticated => "UNAUTHENTICATED",
    }
}
