//! The baselines: Continuo's own HTTP client, parser and gRPC stack, and its batching, with no store.
//! With [`REDIS`] set, each batch is delivered once Redis has it.

use std::{collections::HashMap, env, mem, sync::Arc};

use continuo::{
    config::{self, Endpoint},
    engine::COMMIT_PERIOD,
    pb::{
        self,
        run_service_server::{RunService, RunServiceServer},
        update::Kind,
    },
    responses::{Change, EventKind, OutputEvent, Received},
    run::Settings,
    server::CoalescingSocket,
    upstream::{Body, Prompt, Upstream, client_of},
};
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use parking_lot::Mutex;
use prost::Message;
use serde_json::json;
use tokio::{net::TcpSocket, sync::mpsc, time::MissedTickBehavior};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{
    Request, Response, Status,
    transport::{Server, server::TcpIncoming},
};

use crate::redis::Pipeline;

/// These variables make the benchmark's program a relay.
pub const UPSTREAM: &str = "RELAY_UPSTREAM";
pub const REDIS: &str = "RELAY_REDIS";

type Batch = Mutex<Vec<(Arc<Run>, pb::Update)>>;

struct Run {
    id: String,
    reader: mpsc::UnboundedSender<pb::Update>,
}

struct Relay {
    upstream: Arc<dyn Upstream>,
    batch: Arc<Batch>,
    unread: Mutex<HashMap<String, mpsc::UnboundedReceiver<pb::Update>>>,
}

pub async fn serve(upstream: &str) {
    let endpoint = Endpoint::for_url(upstream).unwrap();
    let relay = Relay {
        upstream: client_of(&config::Upstream::new(endpoint), u64::MAX).unwrap(),
        batch: Arc::default(),
        unread: Mutex::default(),
    };
    tokio::spawn(deliver(Arc::clone(&relay.batch)));

    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let incoming = TcpIncoming::from(socket.listen(1024).unwrap()).with_nodelay(Some(true));
    println!("{}", incoming.local_addr().unwrap());
    let mut server = Server::builder().max_concurrent_streams(32_768);
    let router = server.add_service(RunServiceServer::new(relay));
    let incoming = incoming.map_ok(CoalescingSocket::from);
    router.serve_with_incoming(incoming).await.unwrap();
}

async fn deliver(batch: Arc<Batch>) {
    let mut redis = match env::var_os(REDIS) {
        Some(socket) => Some(Pipeline::connect(socket.as_ref()).await),
        None => None,
    };
    let mut ticks = tokio::time::interval(COMMIT_PERIOD);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut due = Vec::new();
    loop {
        ticks.tick().await;
        mem::swap(&mut due, &mut batch.lock());
        if let Some(redis) = &mut redis {
            for (run, update) in &due {
                redis.add(&run.id, &update.encode_to_vec());
            }
            redis.send().await;
            for (_, update) in &mut due {
                redis.acknowledged(&mut update.resume_token).await;
            }
        }
        for (run, update) in due.drain(..) {
            drop(run.reader.send(update));
        }
    }
}

async fn forward(upstream: Arc<dyn Upstream>, prompt: Prompt, run: Arc<Run>, batch: Arc<Batch>) {
    let create = upstream.prepare(prompt).await.unwrap();
    let Ok(Body::Stream(mut events)) = create.send.await.map(|it| it.body) else {
        return;
    };
    let mut sequence = 0;
    while let Some(Ok(Received::Next(event))) = events.next().await {
        let is_final = event.is_final();
        let kind = match event.kind {
            EventKind::Output(OutputEvent {
                change: Change::Delta(_, text),
                at,
                ..
            }) => Kind::TextDelta(pb::Delta {
                text,
                output_index: at.output_index.unwrap_or_default(),
            }),
            _ if is_final => Kind::Settled(Box::default()),
            _ => continue,
        };
        sequence += 1;
        let update = pb::Update {
            sequence,
            kind: Some(kind),
            ..Default::default()
        };
        batch.lock().push((Arc::clone(&run), update));
    }
}

type Reply<T> = Result<Response<T>, Status>;

fn unused<T>() -> Reply<T> {
    Err(Status::unimplemented("a relay only starts and streams"))
}

#[tonic::async_trait]
impl RunService for Relay {
    type StreamRunStream = BoxStream<'static, Result<pb::StreamRunResponse, Status>>;
    type ReadBlobStream = BoxStream<'static, Result<pb::ReadBlobResponse, Status>>;

    async fn start_run(&self, call: Request<pb::StartRunRequest>) -> Reply<pb::StartRunResponse> {
        let Some(pb::input::Kind::Text(prompt)) = &call.get_ref().input[0].kind else {
            return unused();
        };
        let id = uuid::Uuid::now_v7().simple().to_string();
        let prompt = Prompt {
            settings: Settings {
                background: true,
                ..Settings::default()
            },
            items: vec![json!({ "role": "user", "content": [{ "text": prompt }] }).to_string()],
            trace_id: id.clone(),
            ..Prompt::default()
        };
        let (reader, updates) = mpsc::unbounded_channel();
        self.unread.lock().insert(id.clone(), updates);
        let resume_token = id.clone();
        let (run, batch) = (Arc::new(Run { id, reader }), Arc::clone(&self.batch));
        tokio::spawn(forward(Arc::clone(&self.upstream), prompt, run, batch));
        Ok(Response::new(pb::StartRunResponse {
            resume_token,
            ..Default::default()
        }))
    }

    async fn stream_run(
        &self,
        call: Request<pb::StreamRunRequest>,
    ) -> Reply<Self::StreamRunStream> {
        let Some(pb::stream_run_request::Target::ResumeToken(id)) = call.into_inner().target else {
            return unused();
        };
        let updates = UnboundedReceiverStream::new(self.unread.lock().remove(&id).unwrap());
        let messages =
            (updates.ready_chunks(4)).map(|updates| Ok(pb::StreamRunResponse { updates }));
        Ok(Response::new(messages.boxed()))
    }

    async fn poll_run(&self, _: Request<pb::PollRunRequest>) -> Reply<pb::PollRunResponse> {
        unused()
    }

    async fn cancel_run(&self, _: Request<pb::CancelRunRequest>) -> Reply<pb::CancelRunResponse> {
        unused()
    }

    async fn read_blob(&self, _: Request<pb::ReadBlobRequest>) -> Reply<Self::ReadBlobStream> {
        unused()
    }

    async fn cancel_runs(
        &self,
        _: Request<pb::CancelRunsRequest>,
    ) -> Reply<pb::CancelRunsResponse> {
        unused()
    }

    async fn describe_run(
        &self,
        _: Request<pb::DescribeRunRequest>,
    ) -> Reply<pb::DescribeRunResponse> {
        unused()
    }

    async fn get_usage(&self, _: Request<pb::GetUsageRequest>) -> Reply<pb::GetUsageResponse> {
        unused()
    }

    async fn list_runs(&self, _: Request<pb::ListRunsRequest>) -> Reply<pb::ListRunsResponse> {
        unused()
    }

    async fn delete_run(&self, _: Request<pb::DeleteRunRequest>) -> Reply<pb::DeleteRunResponse> {
        unused()
    }

    async fn list_agents(
        &self,
        _: Request<pb::ListAgentsRequest>,
    ) -> Reply<pb::ListAgentsResponse> {
        unused()
    }

    async fn get_answer(&self, _: Request<pb::GetAnswerRequest>) -> Reply<pb::GetAnswerResponse> {
        unused()
    }

    async fn save_answers(
        &self,
        _: Request<pb::SaveAnswersRequest>,
    ) -> Reply<pb::SaveAnswersResponse> {
        unused()
    }

    async fn dismiss_calls(
        &self,
        _: Request<pb::DismissCallsRequest>,
    ) -> Reply<pb::DismissCallsResponse> {
        unused()
    }

    async fn create_session(
        &self,
        _: Request<pb::CreateSessionRequest>,
    ) -> Reply<pb::CreateSessionResponse> {
        unused()
    }

    async fn list_sessions(
        &self,
        _: Request<pb::ListSessionsRequest>,
    ) -> Reply<pb::ListSessionsResponse> {
        unused()
    }

    async fn get_session(
        &self,
        _: Request<pb::GetSessionRequest>,
    ) -> Reply<pb::GetSessionResponse> {
        unused()
    }

    async fn delete_session(
        &self,
        _: Request<pb::DeleteSessionRequest>,
    ) -> Reply<pb::DeleteSessionResponse> {
        unused()
    }
}
