//! The channel that a client's clones share, and its replacement when it falls silent.

use std::{
    error::Error as _,
    io,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use tonic::{
    Code, Request, Status,
    metadata::AsciiMetadataValue,
    service::{Interceptor, interceptor::InterceptedService},
    transport::{Channel, Endpoint},
};

use crate::pb::run_service_client::RunServiceClient;

pub(super) type Stub = RunServiceClient<InterceptedService<Channel, Credentials>>;

/// How long a client waits. [`Builder`](super::Builder) explains each limit.
#[derive(Debug, Clone, Copy)]
pub(super) struct Patience {
    pub connect_for: Duration,
    pub retry_for: Duration,
    pub idle_limit: Duration,
}

pub(super) struct Connection {
    pub patience: Patience,
    endpoint: Endpoint,
    credentials: Credentials,
    /// Empty until needed, because making a channel takes a runtime.
    stub: Mutex<Option<Arc<Stub>>>,
    has_answered: AtomicBool,
}

impl Connection {
    pub fn new(endpoint: Endpoint, credentials: Credentials, patience: Patience) -> Self {
        Self {
            patience,
            endpoint,
            credentials,
            stub: Mutex::default(),
            has_answered: AtomicBool::new(false),
        }
    }

    pub fn address(&self) -> String {
        let uri = self.endpoint.uri().to_string();
        uri.trim_end_matches('/').to_owned()
    }

    /// Whether a server has ever replied, which tells an outage from a wrong address.
    pub fn has_answered(&self) -> bool {
        self.has_answered.load(Ordering::Relaxed)
    }

    pub fn attempt(&self) -> Attempt<'_> {
        let stub = Arc::clone(self.slot().get_or_insert_with(|| {
            let channel = self.endpoint.connect_lazy();
            Arc::new(Stub::new(InterceptedService::new(
                channel,
                self.credentials.clone(),
            )))
        }));
        Attempt {
            connection: self,
            stub,
        }
    }

    fn slot(&self) -> MutexGuard<'_, Option<Arc<Stub>>> {
        self.stub.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One try at an RPC, tied to the channel that carries it.
pub(super) struct Attempt<'a> {
    connection: &'a Connection,
    stub: Arc<Stub>,
}

impl Attempt<'_> {
    pub fn stub(&self) -> Stub {
        Stub::clone(&self.stub)
    }

    /// Waits for the server's next word, for the idle limit and `extra`.
    pub async fn hear<T>(
        &self,
        extra: Duration,
        reply: impl Future<Output = Result<T, Status>>,
    ) -> Result<T, Status> {
        let limit = self.connection.patience.idle_limit.saturating_add(extra);
        let Ok(reply) = tokio::time::timeout(limit, reply).await else {
            self.discard_channel();
            let silence = format!("no answer for {limit:.0?}");
            let timeout = io::Error::new(io::ErrorKind::TimedOut, silence);
            return Err(Status::from_error(timeout.into()));
        };
        // Only a status that was made on this side has a source, but an answer that is not gRPC has none.
        let is_local =
            |status: &Status| status.source().is_some() || status.code() == Code::Internal;
        if !reply.as_ref().is_err_and(is_local) {
            self.connection.has_answered.store(true, Ordering::Relaxed);
        }
        reply
    }

    /// A channel reconnects only once its socket fails, which a vanished peer may never cause.
    fn discard_channel(&self) {
        // Of all the streams that notice, only the first replaces it.
        self.connection
            .slot()
            .take_if(|current| Arc::ptr_eq(current, &self.stub));
    }
}

/// The headers that say whose call it is.
#[derive(Clone)]
pub(super) struct Credentials {
    pub authorization: Option<AsciiMetadataValue>,
    pub tenant: Option<AsciiMetadataValue>,
}

impl Interceptor for Credentials {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        for (name, value) in [
            ("authorization", &self.authorization),
            ("continuo-tenant", &self.tenant),
        ] {
            if let Some(value) = value {
                request.metadata_mut().insert(name, value.clone());
            }
        }
        Ok(request)
    }
}
