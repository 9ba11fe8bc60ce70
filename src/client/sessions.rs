//! Creating, listing, reading and deleting sessions.

use futures::{StreamExt, TryStreamExt, future::ready, stream::BoxStream};
use uuid::Uuid;

use super::{Client, Error, Result, connection::Stub, pages::paged};
use crate::pb;

/// One part of a session's [`transcript`](Client::transcript).
#[derive(Debug, Clone, PartialEq)]
pub enum Entry {
    /// An item of the history, and the run that added it.
    Item(pb::Payload, pb::ItemOrigin),
    /// The input of a run that has not settled.
    Question(pb::Question),
}

fn required(session: Option<pb::Session>) -> Result<pb::Session> {
    session.ok_or(Error::Protocol("a reply without a session"))
}

impl Client {
    /// Stores a session with labels and a history, and starts nothing.
    ///
    /// A request without a `session_id` gets a random one, so that no retry makes a second session.
    pub async fn create_session(
        &self,
        mut request: pb::CreateSessionRequest,
    ) -> Result<pb::Session> {
        if request.session_id.is_empty() {
            request.session_id = Uuid::new_v4().to_string();
        }
        let request = &request;
        let call = |mut stub: Stub| async move { stub.create_session(request.clone()).await };
        required(self.call(call).await?.session)
    }

    /// The sessions that match `filter`, most recently used first. Pages are fetched as the stream
    /// is read.
    pub fn sessions(&self, filter: pb::ListSessionsRequest) -> BoxStream<'_, Result<pb::Session>> {
        paged(filter.page_token.clone(), move |page_token| {
            let request = pb::ListSessionsRequest {
                page_token,
                ..filter.clone()
            };
            async move {
                let request = &request;
                let call =
                    |mut stub: Stub| async move { stub.list_sessions(request.clone()).await };
                let page = self.call(call).await?;
                Ok((page.sessions, page.next_page_token))
            }
        })
    }

    /// A session without its history.
    pub async fn session(&self, id: &str) -> Result<pb::Session> {
        required(self.session_page(id, 1, "").await?.session)
    }

    /// A session's items, oldest first. Pages are fetched as the stream is read.
    pub fn history<'a>(&'a self, id: &'a str) -> BoxStream<'a, Result<pb::Payload>> {
        let items = self.transcript(id).try_filter_map(|entry| {
            ready(Ok(match entry {
                Entry::Item(item, _) => Some(item),
                Entry::Question(_) => None,
            }))
        });
        items.boxed()
    }

    /// What a chat page shows: the history, and then the questions that have yet to join it.
    pub fn transcript<'a>(&'a self, id: &'a str) -> BoxStream<'a, Result<Entry>> {
        paged(String::new(), move |page_token| async move {
            let page = self.session_page(id, 0, &page_token).await?;
            let mut origins = page.origins.into_iter();
            let with_origin = |item| Entry::Item(item, origins.next().unwrap_or_default());
            let items = page.items.into_iter().map(with_origin);
            let questions = page.questions.into_iter().map(Entry::Question);
            Ok((items.chain(questions).collect(), page.next_page_token))
        })
    }

    /// Removes a session and its history, but not its runs.
    pub async fn delete_session(&self, id: &str) -> Result<()> {
        self.remove(|mut stub| async move {
            let session_id = id.to_owned();
            stub.delete_session(pb::DeleteSessionRequest { session_id })
                .await
        })
        .await
    }

    async fn session_page(
        &self,
        id: &str,
        page_size: u32,
        page_token: &str,
    ) -> Result<pb::GetSessionResponse> {
        self.call(|mut stub| async move {
            let request = pb::GetSessionRequest {
                session_id: id.to_owned(),
                page_size,
                page_token: page_token.to_owned(),
            };
            stub.get_session(request).await
        })
        .await
    }
}
