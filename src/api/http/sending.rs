//! The bodies that tell the engine whether their caller has got them.

use std::{convert::Infallible, pin::pin};

use async_stream::stream;
use axum::{
    body::Body,
    http::header::{CONTENT_LENGTH, CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use futures::StreamExt;

use super::{events::Events, state::Api};
use crate::{
    api::heartbeat::with_heartbeats,
    engine::{Caller, Creator, Error},
    run::Record,
};

/// A large body goes in pieces, so that its last is taken only when the others have been sent.
const PIECE: usize = 64 << 10;
const HEARTBEAT: &str = ": keepalive\n\n";

/// A run's `events`, and comments while it is quiet.
pub fn events(
    api: Api,
    caller: Caller,
    run: Record,
    mut events: Events,
    mut creator: Option<Creator>,
) -> Response {
    let text = stream! {
        let mut updates = pin!(with_heartbeats(api.engine.replay(&run), caller, api.heartbeat, api.heartbeat));
        creator.iter_mut().for_each(Creator::mark_informed);
        while !events.has_ended() {
            let text = events.take();
            if !text.is_empty() {
                yield text;
            }
            let Some(next) = updates.next().await.unwrap_or(Err(Error::RunNotFound)).transpose() else {
                yield HEARTBEAT.to_owned();
                continue;
            };
            let pushed = next.and_then(|updates| {
                Ok(updates.iter().try_for_each(|(position, update)| events.push(position.sequence, update))?)
            });
            if let Err(error) = pushed {
                if let Some(creator) = creator.take() {
                    creator.dismiss();
                }
                events.interrupt(error.into());
                break;
            }
        }
        if let Some(creator) = creator {
            creator.mark_delivered();
        }
        yield events.take();
    };
    // nginx would otherwise hold the events back.
    let headers = [
        (CONTENT_TYPE.as_str(), "text/event-stream; charset=utf-8"),
        ("x-accel-buffering", "no"),
    ];
    (headers, Body::from_stream(text.map(Ok::<_, Infallible>))).into_response()
}

/// `answer`, which its creator is taken to have once all of it has been sent.
pub async fn deliver(answer: Response, creator: Creator) -> Response {
    let (mut head, body) = answer.into_parts();
    let mut rest: Bytes = axum::body::to_bytes(body, usize::MAX)
        .await
        .unwrap_or_default();
    head.headers.insert(CONTENT_LENGTH, rest.len().into());
    let pieces = stream! {
        while rest.len() > PIECE {
            yield rest.split_to(PIECE);
        }
        creator.mark_delivered();
        yield rest;
    };
    Response::from_parts(head, Body::from_stream(pieces.map(Ok::<_, Infallible>)))
}
