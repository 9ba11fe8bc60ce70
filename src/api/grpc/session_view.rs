//! Sessions as the contract's messages.

use prost::Message;

use super::view::{blob, name_of, time};
use crate::{
    engine::{Origin, Payload, SessionList, SessionPage},
    limits,
    pb::{self, payload::Content},
    run::session::{Session, SessionCursor},
};

impl From<Session> for pb::Session {
    fn from(session: Session) -> Self {
        Self {
            live_run_id: name_of(session.live_run),
            waiting_run_id: name_of(session.waiting_run()),
            item_count: session.summary.item_count - session.summary.removed_count,
            create_time: time(session.created),
            update_time: time(session.updated),
            use_time: time(session.last_use()),
            pending_call_ids: (session.summary.open_calls.into_iter().map(|call| call.id))
                .collect(),
            labels: session.labels,
            id: session.id,
        }
    }
}

impl From<Payload> for pb::Payload {
    fn from(item: Payload) -> Self {
        let content = Some(match item {
            Payload::Json(json) => Content::Json(json),
            Payload::Blob { id, size } => blob(id, size),
        });
        Self { content }
    }
}

impl From<Origin> for pb::ItemOrigin {
    fn from(origin: Origin) -> Self {
        Self {
            run_id: name_of(origin.run),
            after_run_id: origin.after.to_string(),
        }
    }
}

impl From<SessionPage> for pb::GetSessionResponse {
    fn from(page: SessionPage) -> Self {
        let items = page.items.into_iter();
        let (items, origins) = items
            .map(|(item, origin)| (item.into(), origin.into()))
            .unzip();
        let questions = page.questions.into_iter().map(|(run, items)| pb::Question {
            run_id: run.to_string(),
            items: items.into_iter().map(Into::into).collect(),
        });
        Self {
            session: Some(page.session.into()),
            items,
            origins,
            questions: questions.collect(),
            next_page_token: page.next.map(|item| item.to_string()).unwrap_or_default(),
        }
    }
}

impl From<SessionList> for pb::ListSessionsResponse {
    /// Ends the page early if its message would grow too large.
    fn from(list: SessionList) -> Self {
        let (mut page, mut size) = (Self::default(), 0);
        for session in list.sessions {
            let cursor = SessionCursor::from(&session).to_string();
            let session = pb::Session::from(session);
            size += session.encoded_len();
            if size > limits::PAGE_BYTES && !page.sessions.is_empty() {
                return page;
            }
            page.sessions.push(session);
            page.next_page_token = cursor;
        }
        if !list.has_more {
            page.next_page_token.clear();
        }
        page
    }
}
