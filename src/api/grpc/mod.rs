//! The `RunService`: authentication, validation and conversion around the engine.

mod auth;
mod description_view;
mod input;
mod metered;
mod request;
mod session_view;
mod start;
mod status;
mod updates;
mod usage_view;
mod view;
mod wait;

use std::{sync::Arc, time::Duration};

use async_stream::try_stream;
use futures::stream::BoxStream;
use prost::Message;
use tonic::{
    Request, Response, Status, codec::CompressionEncoding, service::interceptor::InterceptedService,
};

use self::{auth::Authenticator, metered::Metered, request::Target, wait::Wait};
use crate::{
    api::{checks, uploads::Upload},
    engine::{Caller, Engine, Error, Polled, Purpose},
    limits,
    pb::{
        self,
        run_service_server::{RunService, RunServiceServer},
    },
    run::{Keep, Record, Token},
};

/// The service's full name, as health checks give it.
pub const SERVICE_NAME: &str = pb::run_service_server::SERVICE_NAME;

/// Implements the contract.
pub struct Service {
    engine: Arc<Engine>,
    heartbeat: Duration,
}

type Reply<T> = Result<Response<T>, Status>;

/// The service, which sends a heartbeat on any stream that has been quiet for `heartbeat`.
pub fn service(
    engine: Arc<Engine>,
    heartbeat: Duration,
) -> Metered<InterceptedService<RunServiceServer<Service>, Authenticator>> {
    let authenticator = Authenticator(Arc::clone(&engine));
    let server = RunServiceServer::new(Service { engine, heartbeat })
        .accept_compressed(CompressionEncoding::Gzip)
        .max_decoding_message_size(limits::REQUEST_SIZE);
    Metered(InterceptedService::new(server, authenticator))
}

impl Service {
    async fn find(
        &self,
        caller: &Caller,
        target: Option<impl Into<Target>>,
        purpose: Purpose,
    ) -> Result<(Record, Token), Error> {
        let token = request::token(target.map(Into::into))?;
        Ok((self.engine.find(caller, token, purpose).await?, token))
    }

    async fn run_named(
        &self,
        caller: &Caller,
        id: &str,
        purpose: Purpose,
    ) -> Result<Record, Error> {
        let target = Target::RunId(id.to_owned());
        Ok(self.find(caller, Some(target), purpose).await?.0)
    }
}

#[tonic::async_trait]
impl RunService for Service {
    type StreamRunStream = BoxStream<'static, Result<pb::StreamRunResponse, Status>>;
    type ReadBlobStream = BoxStream<'static, Result<pb::ReadBlobResponse, Status>>;

    async fn start_run(&self, call: Request<pb::StartRunRequest>) -> Reply<pb::StartRunResponse> {
        let wait = Wait::new(call.get_ref().wait, call.metadata())?;
        let upload = call.extensions().get::<Upload>().cloned();
        let (caller, request) = auth::open(call)?;
        let start = start::validate(caller.own_tenant()?.to_owned(), request)?;
        let record = self.engine.start(start).await?;
        drop(upload);
        let waiting = self.engine.wait(record, wait.time_left());
        let record = caller.attend(waiting).await?;

        if wait.was_asked_for() && record.is_settled() {
            match self.engine.poll(record.clone(), limits::MESSAGE_SIZE).await {
                Ok(Polled { record, output, .. }) => {
                    let whole = pb::StartRunResponse {
                        run: Some(record.into()),
                        output: Some(output.into()),
                        ..Default::default()
                    };
                    if fits(&whole) {
                        return Ok(whole.into());
                    }
                }
                Err(Error::OutputTooLarge) => {}
                Err(error) => return Err(error.into()),
            }
        }
        let resume_token = Token::beginning(record.id).to_string();
        Ok(pb::StartRunResponse {
            run: Some(record.into()),
            resume_token,
            output: None,
        }
        .into())
    }

    async fn poll_run(&self, call: Request<pb::PollRunRequest>) -> Reply<pb::PollRunResponse> {
        let wait = Wait::new(call.get_ref().wait, call.metadata())?;
        let (caller, request) = auth::open(call)?;
        let (record, _) = self.find(&caller, request.target, Purpose::Read).await?;
        let waiting = self.engine.wait(record, wait.time_left());
        let record = caller.attend(waiting).await?;

        let Polled {
            record,
            output,
            token,
        } = self.engine.poll(record, limits::MESSAGE_SIZE).await?;
        let pause = poll_pause(self.engine.now().since(record.created));
        let response = pb::PollRunResponse {
            run: Some(record.into()),
            output: Some(output.into()),
            resume_token: token.map(|token| token.to_string()).unwrap_or_default(),
            retry_after: token.and_then(|_| pause.try_into().ok()),
        };
        if fits(&response) {
            Ok(response.into())
        } else {
            Err(Error::OutputTooLarge.into())
        }
    }

    async fn stream_run(
        &self,
        call: Request<pb::StreamRunRequest>,
    ) -> Reply<Self::StreamRunStream> {
        let (caller, request) = auth::open(call)?;
        let (_, token) = self.find(&caller, request.target, Purpose::Read).await?;
        let messages = updates::messages(self.engine.read(token), caller, self.heartbeat);
        Ok(Response::new(Box::pin(messages)))
    }

    async fn cancel_run(
        &self,
        call: Request<pb::CancelRunRequest>,
    ) -> Reply<pb::CancelRunResponse> {
        let (caller, request) = auth::open(call)?;
        let (record, _) = self.find(&caller, request.target, Purpose::Cancel).await?;
        let keep = match request.discard_turn {
            true => Keep::Nothing,
            false => Keep::Answer,
        };
        let record = caller.attend(self.engine.cancel(record, keep)).await?;
        Ok(pb::CancelRunResponse {
            run: Some(record.into()),
        }
        .into())
    }

    async fn cancel_runs(
        &self,
        call: Request<pb::CancelRunsRequest>,
    ) -> Reply<pb::CancelRunsResponse> {
        let (caller, pb::CancelRunsRequest { labels }) = auth::open(call)?;
        checks::labels("labels", &labels)?;
        if labels.is_empty() {
            return Err(Error::invalid("labels", "is empty, and would match every run").into());
        }
        let cancelled_count = caller
            .attend(self.engine.cancel_all(&caller, labels))
            .await?;
        Ok(pb::CancelRunsResponse { cancelled_count }.into())
    }

    async fn describe_run(
        &self,
        call: Request<pb::DescribeRunRequest>,
    ) -> Reply<pb::DescribeRunResponse> {
        let (caller, request) = auth::open(call)?;
        let run = self
            .run_named(&caller, &request.run_id, Purpose::Read)
            .await?;
        let description = self.engine.describe(&caller, &run).await?;
        let timeline = self.engine.timeline(&run).await?;
        Ok(description_view::response(run, description, timeline).into())
    }

    async fn get_usage(&self, call: Request<pb::GetUsageRequest>) -> Reply<pb::GetUsageResponse> {
        let (caller, request) = auth::open(call)?;
        let query = request::usage_query(request)?;
        let report = caller.attend(self.engine.usage(&caller, &query)).await?;
        Ok(usage_view::response(&query.group_by, report).into())
    }

    async fn read_blob(&self, call: Request<pb::ReadBlobRequest>) -> Reply<Self::ReadBlobStream> {
        let (caller, request) = auth::open(call)?;
        let mut reader = self
            .engine
            .blob(&caller, &request.blob_id, request.offset)
            .await?;
        Ok(Response::new(Box::pin(try_stream! {
            while let Some(data) = caller.attend(reader.next()).await? {
                yield pb::ReadBlobResponse { data };
            }
        })))
    }

    async fn list_runs(&self, call: Request<pb::ListRunsRequest>) -> Reply<pb::ListRunsResponse> {
        let (caller, request) = auth::open(call)?;
        let before = request::page_token(&request.page_token)?;
        let size = request::page_size(request.page_size);
        let filter = request::filter(request)?;
        Ok(Response::new(
            self.engine
                .list(&caller, filter, before, size)
                .await?
                .into(),
        ))
    }

    async fn delete_run(
        &self,
        call: Request<pb::DeleteRunRequest>,
    ) -> Reply<pb::DeleteRunResponse> {
        let (caller, request) = auth::open(call)?;
        let (record, _) = self.find(&caller, request.target, Purpose::Change).await?;
        self.engine.delete(record).await?;
        Ok(pb::DeleteRunResponse {}.into())
    }

    async fn list_agents(
        &self,
        call: Request<pb::ListAgentsRequest>,
    ) -> Reply<pb::ListAgentsResponse> {
        let (caller, _) = auth::open(call)?;
        let agents = self
            .engine
            .agents(caller.scope().unwrap_or_default())
            .into_iter();
        let agents = agents
            .map(|(name, model)| pb::Agent { name, model })
            .collect();
        Ok(pb::ListAgentsResponse { agents }.into())
    }

    async fn get_answer(
        &self,
        call: Request<pb::GetAnswerRequest>,
    ) -> Reply<pb::GetAnswerResponse> {
        let (caller, request) = auth::open(call)?;
        let run = self
            .run_named(&caller, &request.run_id, Purpose::Look)
            .await?;
        Ok(Response::new(self.engine.answer_state(&run).await?.into()))
    }

    async fn save_answers(
        &self,
        call: Request<pb::SaveAnswersRequest>,
    ) -> Reply<pb::SaveAnswersResponse> {
        let _upload = call.extensions().get::<Upload>().cloned();
        let (caller, request) = auth::open(call)?;
        let run = self
            .run_named(&caller, &request.run_id, Purpose::Change)
            .await?;
        (self.engine.save_answers(&run, &input::answers(request)?)).await?;
        Ok(pb::SaveAnswersResponse {}.into())
    }

    async fn dismiss_calls(
        &self,
        call: Request<pb::DismissCallsRequest>,
    ) -> Reply<pb::DismissCallsResponse> {
        let (caller, request) = auth::open(call)?;
        let run = self
            .run_named(&caller, &request.run_id, Purpose::Change)
            .await?;
        self.engine.dismiss_calls(&run).await?;
        Ok(pb::DismissCallsResponse {}.into())
    }

    async fn create_session(
        &self,
        call: Request<pb::CreateSessionRequest>,
    ) -> Reply<pb::CreateSessionResponse> {
        let _upload = call.extensions().get::<Upload>().cloned();
        let (caller, request) = auth::open(call)?;
        let new = input::new_session(caller.own_tenant()?.to_owned(), request)?;
        let session = Some(self.engine.create_session(new).await?.into());
        Ok(pb::CreateSessionResponse { session }.into())
    }

    async fn list_sessions(
        &self,
        call: Request<pb::ListSessionsRequest>,
    ) -> Reply<pb::ListSessionsResponse> {
        let (caller, request) = auth::open(call)?;
        checks::labels("labels", &request.labels)?;
        let after = request::page_token(&request.page_token)?;
        let size = request::page_size(request.page_size);
        let listing =
            (self.engine).list_sessions(caller.session_tenant()?, &request.labels, after, size);
        Ok(Response::new(listing.await?.into()))
    }

    async fn get_session(
        &self,
        call: Request<pb::GetSessionRequest>,
    ) -> Reply<pb::GetSessionResponse> {
        let (caller, request) = auth::open(call)?;
        let id = request::session_id(&request.session_id)?;
        let (from, size) = (
            request::page_token(&request.page_token)?,
            request::page_size(request.page_size),
        );
        Ok(Response::new(
            self.engine
                .session(caller.tenant_to_read(id)?, id, from, size)
                .await?
                .into(),
        ))
    }

    async fn delete_session(
        &self,
        call: Request<pb::DeleteSessionRequest>,
    ) -> Reply<pb::DeleteSessionResponse> {
        let (caller, request) = auth::open(call)?;
        self.engine
            .delete_session(
                caller.own_tenant()?,
                request::session_id(&request.session_id)?,
            )
            .await?;
        Ok(pb::DeleteSessionResponse {}.into())
    }
}

fn fits(message: &impl Message) -> bool {
    message.encoded_len() <= limits::MESSAGE_SIZE
}

/// A tenth of the run's age, so that polling delays an answer by about that much at most.
fn poll_pause(age: Duration) -> Duration {
    (age / 10).clamp(Duration::from_millis(250), Duration::from_secs(30))
}
