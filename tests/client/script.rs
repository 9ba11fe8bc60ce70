//! A server that answers each call with the next reply of a script, and records what it was asked.

use std::{
    collections::VecDeque,
    net::{Shutdown, SocketAddr},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use continuo::{
    client::{Builder, Client},
    pb::{
        self,
        run_service_server::{RunService, RunServiceServer},
    },
};
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use prost::Message;
use tokio::net::{TcpSocket, TcpStream};
use tokio_stream::wrappers::TcpListenerStream;
use tonic::{Request, Response, Status, transport::ServerTlsConfig};

/// One step of a reply. A reply that runs out of steps ends cleanly.
pub enum Step {
    Send(Vec<u8>),
    Fail(Status),
    Pause(Duration),
    /// Says nothing more, and keeps the call open.
    Hang,
    /// Closes every socket, as a killed process does.
    Crash,
}

pub fn send(message: impl Message) -> Step {
    Step::Send(message.encode_to_vec())
}

#[derive(Clone)]
pub struct Call {
    pub method: &'static str,
    pub peer: Option<SocketAddr>,
    pub authorization: Option<String>,
    pub at: Instant,
    request: Vec<u8>,
}

#[derive(Default)]
struct Script {
    replies: Mutex<VecDeque<Vec<Step>>>,
    calls: Mutex<Vec<Call>>,
    sockets: Mutex<Vec<std::net::TcpStream>>,
}

/// A port that refuses connections until it serves.
pub struct Port(TcpSocket);

impl Port {
    pub fn reserve() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        Self(socket)
    }

    pub fn address(&self) -> String {
        self.0.local_addr().unwrap().to_string()
    }

    pub fn serve(self, replies: Vec<Vec<Step>>, tls: Option<ServerTlsConfig>) -> Server {
        let address = self.address();
        let script = Arc::new(Script {
            replies: Mutex::new(replies.into()),
            ..Script::default()
        });
        let registry = Arc::clone(&script);
        let incoming = TcpListenerStream::new(self.0.listen(64).unwrap()).map_ok(move |socket| {
            let socket = socket.into_std().unwrap();
            let handle = socket.try_clone().unwrap();
            registry.sockets.lock().unwrap().push(handle);
            TcpStream::from_std(socket).unwrap()
        });

        let mut server = tonic::transport::Server::builder();
        if let Some(tls) = tls {
            server = server.tls_config(tls).unwrap();
        }
        let service = RunServiceServer::new(Scripted(Arc::clone(&script)));
        tokio::spawn(server.add_service(service).serve_with_incoming(incoming));
        Server { address, script }
    }
}

pub struct Server {
    pub address: String,
    script: Arc<Script>,
}

impl Server {
    pub fn start(replies: Vec<Vec<Step>>) -> Self {
        Port::reserve().serve(replies, None)
    }

    pub fn builder(&self) -> Builder {
        Client::builder(&self.address).connect_for(Duration::from_secs(60))
    }

    pub fn client(&self) -> Client {
        self.builder().build().unwrap()
    }

    pub fn calls(&self) -> Vec<Call> {
        self.script.calls.lock().unwrap().clone()
    }

    pub fn requests<T: Message + Default>(&self, method: &str) -> Vec<T> {
        let calls = self.calls().into_iter();
        let calls = calls.filter(|call| call.method == method);
        calls
            .map(|call| T::decode(&*call.request).unwrap())
            .collect()
    }

    pub fn starts(&self) -> Vec<pb::StartRunRequest> {
        self.requests("start_run")
    }

    /// The token or the run id of each StreamRun call.
    pub fn stream_targets(&self) -> Vec<String> {
        use pb::stream_run_request::Target::{ResumeToken, RunId};
        let requests = self.requests::<pb::StreamRunRequest>("stream_run");
        let name = |request: pb::StreamRunRequest| match request.target.unwrap() {
            ResumeToken(token) => token,
            RunId(id) => format!("id {id}"),
        };
        requests.into_iter().map(name).collect()
    }
}

struct Scripted(Arc<Script>);
type Messages<T> = BoxStream<'static, Result<T, Status>>;

impl Scripted {
    fn play<T>(&self, method: &'static str, request: Request<impl Message>) -> Messages<T>
    where
        T: Message + Default + 'static,
    {
        let authorization = request.metadata().get("authorization");
        self.0.calls.lock().unwrap().push(Call {
            method,
            peer: request.remote_addr(),
            authorization: authorization.map(|value| value.to_str().unwrap().to_owned()),
            at: Instant::now(),
            request: request.get_ref().encode_to_vec(),
        });
        let reply = self.0.replies.lock().unwrap().pop_front();
        let unscripted = || vec![Step::Fail(Status::unimplemented("the script has ended"))];
        let script = Arc::clone(&self.0);

        Box::pin(async_stream::try_stream! {
            for step in reply.unwrap_or_else(unscripted) {
                match step {
                    Step::Send(bytes) => yield T::decode(&*bytes).unwrap(),
                    Step::Fail(status) => Err(status)?,
                    Step::Pause(pause) => tokio::time::sleep(pause).await,
                    Step::Hang => std::future::pending().await,
                    Step::Crash => {
                        for socket in script.sockets.lock().unwrap().drain(..) {
                            let _ = socket.shutdown(Shutdown::Both);
                        }
                    }
                }
            }
        })
    }
}

macro_rules! scripted_service {
    (
        unary { $($unary:ident($request:ident) -> $response:ident,)* }
        streaming { $($streaming:ident($opening:ident) -> $stream:ident<$message:ident>,)* }
    ) => {
        #[tonic::async_trait]
        impl RunService for Scripted {
            $(async fn $unary(&self, request: Request<pb::$request>) -> Result<Response<pb::$response>, Status> {
                let reply = self.play(stringify!($unary), request).next().await;
                reply.unwrap_or_else(|| Err(Status::data_loss("no reply"))).map(Response::new)
            })*

            $(type $stream = Messages<pb::$message>;
            async fn $streaming(&self, request: Request<pb::$opening>) -> Result<Response<Self::$stream>, Status> {
                Ok(Response::new(self.play(stringify!($streaming), request)))
            })*

            // A client's first contact, which no script should have to mention.
            async fn list_agents(&self, _: Request<pb::ListAgentsRequest>) -> Result<Response<pb::ListAgentsResponse>, Status> {
                let agents = vec![pb::Agent { name: "writer".into(), model: "small".into() }];
                Ok(Response::new(pb::ListAgentsResponse { agents }))
            }
        }
    };
}

scripted_service! {
    unary {
        start_run(StartRunRequest) -> StartRunResponse,
        poll_run(PollRunRequest) -> PollRunResponse,
        cancel_run(CancelRunRequest) -> CancelRunResponse,
        cancel_runs(CancelRunsRequest) -> CancelRunsResponse,
        describe_run(DescribeRunRequest) -> DescribeRunResponse,
        get_usage(GetUsageRequest) -> GetUsageResponse,
        list_runs(ListRunsRequest) -> ListRunsResponse,
        delete_run(DeleteRunRequest) -> DeleteRunResponse,
        get_answer(GetAnswerRequest) -> GetAnswerResponse,
        save_answers(SaveAnswersRequest) -> SaveAnswersResponse,
        dismiss_calls(DismissCallsRequest) -> DismissCallsResponse,
        create_session(CreateSessionRequest) -> CreateSessionResponse,
        list_sessions(ListSessionsRequest) -> ListSessionsResponse,
        get_session(GetSessionRequest) -> GetSessionResponse,
        delete_session(DeleteSessionRequest) -> DeleteSessionResponse,
    }
    streaming {
        stream_run(StreamRunRequest) -> StreamRunStream<StreamRunResponse>,
        read_blob(ReadBlobRequest) -> ReadBlobStream<ReadBlobResponse>,
    }
}
