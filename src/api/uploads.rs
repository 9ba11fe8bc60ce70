//! The budget for the bodies of requests, on every API.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use async_stream::try_stream;
use axum::{
    BoxError,
    body::Body,
    http::{Request, header::CONTENT_LENGTH},
};
use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt};
use tokio::{sync::Semaphore, time::timeout};

use super::body_size::Gauge;
use crate::{
    budget::{Budget, LARGE, Reservation},
    engine::Error,
    limits,
};

/// Each large request that waits has up to a mebibyte in its connection's buffers.
pub const MAX_WAITING: usize = 256;
/// How long a large body may go without a byte.
const SILENCE: Duration = Duration::from_secs(30);

/// Has large requests take turns. Clones are the same budget.
#[derive(Clone)]
pub struct Uploads {
    budget: Budget,
    places: Arc<Semaphore>,
}

/// A request's extension, which holds its share of the budget. A handler keeps it until the request is stored.
#[derive(Clone, Default)]
pub struct Upload(Arc<OnceLock<Reservation>>);

impl Default for Uploads {
    fn default() -> Self {
        Self {
            budget: Budget::of_mebibytes(limits::REQUESTS_BUDGET),
            places: Arc::new(Semaphore::new(MAX_WAITING)),
        }
    }
}

impl Uploads {
    /// The request with a body that reserves as it is first read, which is after its key has been checked.
    pub fn meter(&self, mut request: Request<Body>, is_grpc: bool) -> Request<Body> {
        let upload = Upload::default();
        request.extensions_mut().insert(upload.clone());
        let stated = request.headers().get(CONTENT_LENGTH).filter(|_| !is_grpc);
        let stated = stated.and_then(|it| it.to_str().ok()?.parse().ok());
        request.map(|body| Body::from_stream(self.clone().chunks(body, stated, is_grpc, upload)))
    }

    fn chunks(
        self,
        body: Body,
        stated: Option<usize>,
        is_grpc: bool,
        upload: Upload,
    ) -> impl Stream<Item = Result<Bytes, BoxError>> {
        let refuse = move |error: Error| match is_grpc {
            true => BoxError::from(tonic::Status::from(error)),
            false => error.into(),
        };
        try_stream! {
            let mut chunks = body.into_data_stream().map_err(axum::Error::into_inner);
            let mut gauge = Gauge::new(stated, is_grpc);
            loop {
                let next = match upload.0.get() {
                    Some(_) => timeout(SILENCE, chunks.next()).await.map_err(|_| refuse(Error::UploadStalled))?,
                    None => chunks.next().await,
                };
                let Some(chunk) = next.transpose()? else { break };
                // One that is past the limit is refused unread.
                if upload.0.get().is_none()
                    && let size @ LARGE..=limits::REQUEST_SIZE = gauge.size_after(&chunk)
                {
                    let _place = self.places.try_acquire().map_err(|_| refuse(Error::TooManyUploads))?;
                    drop(upload.0.set(self.budget.reserve(size).await));
                }
                yield chunk;
            }
        }
    }
}
