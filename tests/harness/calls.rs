//! The generated client, with the few steps that most tests take.

use std::{
    collections::VecDeque,
    net::SocketAddr,
    ops::{Deref, DerefMut},
    time::Duration,
};

use continuo::pb::{
    self, cancel_run_request, poll_run_request, run_service_client::RunServiceClient,
    stream_run_request, update::Kind,
};
use tokio::time::{sleep, timeout};
use tonic::{
    Request, Status, Streaming,
    body::Body,
    service::{Interceptor, interceptor::InterceptedService},
    transport::Endpoint,
};
use tonic_types::StatusExt;
use tower::{ServiceExt, util::BoxCloneSyncService};

/// Ends a test that hangs. No test relies on anything being this slow, or faster.
pub async fn in_time<T>(what: &str, work: impl Future<Output = T>) -> T {
    let outcome = timeout(Duration::from_secs(120), work).await;
    outcome.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !holds().await {
            sleep(Duration::from_millis(20)).await;
        }
    };
    in_time(what, wait).await;
}

/// A status's `ErrorInfo` reason.
pub fn reason(status: &Status) -> String {
    let info = status.get_details_error_info();
    info.unwrap_or_else(|| panic!("{status:?} has none")).reason
}

pub fn text_of(updates: &[pb::Update]) -> String {
    updates.iter().map(pb::Update::text).collect()
}

#[derive(Clone)]
pub struct Bearer(Option<String>);

impl Interceptor for Bearer {
    fn call(&mut self, mut call: Request<()>) -> Result<Request<()>, Status> {
        if let Some(key) = &self.0 {
            let value = format!("Bearer {key}").parse().unwrap();
            call.metadata_mut().insert("authorization", value);
        }
        Ok(call)
    }
}

/// Carries calls to a service: over a socket, or within a simulation.
pub type Transport = BoxCloneSyncService<http::Request<Body>, http::Response<Body>, Status>;

type Stock = RunServiceClient<InterceptedService<Transport, Bearer>>;

/// A target is a resume token or a run id. For a call that should fail, use the generated methods.
#[derive(Clone)]
pub struct Rpc(Stock);

macro_rules! target {
    ($request:ident, $text:expr) => {
        Some(match $text.to_owned() {
            id if id.starts_with("run_") || id.starts_with("resp_") => $request::Target::RunId(id),
            token => $request::Target::ResumeToken(token),
        })
    };
}

impl Rpc {
    pub fn new(address: SocketAddr, key: Option<&str>) -> Self {
        let endpoint = Endpoint::new(format!("http://{address}")).unwrap();
        let channel = (endpoint.connect_lazy()).map_err(|error| Status::from_error(error.into()));
        Self::over(Transport::new(channel), key)
    }

    pub fn over(transport: Transport, key: Option<&str>) -> Self {
        let bearer = Bearer(key.map(str::to_owned));
        Self(RunServiceClient::with_interceptor(transport, bearer))
    }

    pub async fn try_start(
        &self,
        request: impl Into<pb::StartRunRequest>,
    ) -> Result<pb::StartRunResponse, Status> {
        let reply = in_time("a start", self.0.clone().start_run(request.into())).await;
        Ok(reply?.into_inner())
    }

    /// Returns the run's id.
    pub async fn start(&self, request: impl Into<pb::StartRunRequest>) -> String {
        self.try_start(request).await.unwrap().run.unwrap().id
    }

    pub async fn try_poll(&self, target: &str) -> Result<pb::PollRunResponse, Status> {
        let request = pb::PollRunRequest {
            target: target!(poll_run_request, target),
            wait: None,
        };
        Ok(self.0.clone().poll_run(request).await?.into_inner())
    }

    pub async fn poll(&self, target: &str) -> pb::PollRunResponse {
        self.try_poll(target).await.unwrap()
    }

    /// Waits for a run to settle.
    pub async fn outcome(&self, target: &str) -> (pb::Run, pb::Output) {
        self.stream(target).await.rest().await;
        let polled = self.poll(target).await;
        (polled.run.unwrap(), polled.output.unwrap())
    }

    pub async fn run(&self, request: impl Into<pb::StartRunRequest>) -> (pb::Run, pb::Output) {
        self.outcome(&self.start(request).await).await
    }

    pub async fn try_stream(&self, target: &str) -> Result<Updates, Status> {
        let request = pb::StreamRunRequest {
            target: target!(stream_run_request, target),
        };
        Ok(Updates {
            messages: self.0.clone().stream_run(request).await?.into_inner(),
            unread: VecDeque::new(),
            heartbeats: 0,
        })
    }

    pub async fn stream(&self, target: &str) -> Updates {
        self.try_stream(target).await.unwrap()
    }

    pub async fn blob(&self, id: &str, offset: u64) -> Result<Vec<u8>, Status> {
        let blob_id = id.to_owned();
        let request = pb::ReadBlobRequest { blob_id, offset };
        let mut pieces = self.0.clone().read_blob(request).await?.into_inner();
        let mut bytes = Vec::new();
        while let Some(piece) = pieces.message().await? {
            bytes.extend_from_slice(&piece.data);
        }
        Ok(bytes)
    }

    pub async fn try_cancel(&self, target: &str) -> Result<pb::Run, Status> {
        let request = pb::CancelRunRequest {
            target: target!(cancel_run_request, target),
            discard_turn: false,
        };
        let reply = in_time("a cancel", self.0.clone().cancel_run(request)).await;
        Ok(reply?.into_inner().run.unwrap())
    }

    pub async fn cancel(&self, target: &str) -> pb::Run {
        self.try_cancel(target).await.unwrap()
    }
}

impl Deref for Rpc {
    type Target = Stock;

    fn deref(&self) -> &Stock {
        &self.0
    }
}

impl DerefMut for Rpc {
    fn deref_mut(&mut self) -> &mut Stock {
        &mut self.0
    }
}

/// One StreamRun call, update by update.
pub struct Updates {
    messages: Streaming<pb::StreamRunResponse>,
    unread: VecDeque<pb::Update>,
    pub heartbeats: usize,
}

impl Updates {
    pub async fn try_next(&mut self) -> Result<Option<pb::Update>, Status> {
        let next = async {
            while self.unread.is_empty()
                && let Some(message) = self.messages.message().await?
            {
                self.heartbeats += usize::from(message.updates.is_empty());
                self.unread.extend(message.updates);
            }
            Ok(self.unread.pop_front())
        };
        in_time("an update", next).await
    }

    /// The updates up to and including the next `count` text deltas.
    pub async fn deltas(&mut self, mut count: usize) -> Vec<pb::Update> {
        let mut updates = Vec::new();
        while count > 0 {
            let update = self.try_next().await.unwrap().expect("a delta");
            count -= usize::from(matches!(update.kind, Some(Kind::TextDelta(_))));
            updates.push(update);
        }
        updates
    }

    /// The updates to the end of the run.
    pub async fn rest(&mut self) -> Vec<pb::Update> {
        let mut updates = Vec::new();
        while let Some(update) = self.try_next().await.unwrap() {
            updates.push(update);
        }
        let last = updates.last().and_then(|update| update.kind.as_ref());
        assert!(matches!(last, Some(Kind::Settled(_))), "ends in {last:?}");
        updates
    }
}
