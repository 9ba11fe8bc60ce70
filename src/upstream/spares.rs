//! Connections that are opened ahead of the creates that will use them.
//!
//! A create never goes on a connection that has been used, because a server may close that at any
//! moment, and the create would then look sent and unanswered. But a new connection with TLS takes two
//! round trips. So each create leaves a new one behind for the next, which is used only while it is young.

use std::{collections::BTreeMap, iter, sync::Arc, time::Duration};

use futures::FutureExt;
use hyper::rt::Read;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use reqwest::{Client, ClientBuilder};
use tokio::{
    io::AsyncReadExt,
    sync::Semaphore,
    time::{Instant, sleep},
};
use tower::{
    BoxError, Service, ServiceExt, layer::layer_fn, service_fn, util::BoxCloneSyncService,
};
use url::Url;

/// Under the 5 seconds for which the least patient of the common servers wait for a first request.
const MAX_AGE: Duration = Duration::from_secs(3);
/// For this long after a create, there is always a spare.
const WARM_TIME: Duration = Duration::from_secs(120);
const MAX_SPARES: usize = 32;

/// A client for `url`, from `builder`, whose every request gets a new connection.
pub fn client(url: Url, builder: impl Fn() -> ClientBuilder) -> reqwest::Result<Client> {
    let unpooled = || builder().http1_only().pool_max_idle_per_host(0);
    if url.scheme() != "https" {
        return unpooled().build();
    }
    let ready = Ready::default();
    let opened = Arc::clone(&ready);
    let opener = unpooled().connector_layer(layer_fn(move |it| keep_connections(it, &opened)));
    let spares = Arc::new(Spares {
        opener: opener.build()?,
        url,
        ready,
        openings: Semaphore::new(MAX_SPARES),
        last_use: Mutex::new(Instant::now()),
    });
    (unpooled().connector_layer(layer_fn(move |it| prefer_spares(it, &spares)))).build()
}

/// Connections, by when they were opened. reqwest does not let their type be named.
type Ready<C> = Arc<Mutex<BTreeMap<Instant, C>>>;

struct Spares<C> {
    /// Its requests are never sent: each only adds its connection to `ready`.
    opener: Client,
    url: Url,
    ready: Ready<C>,
    openings: Semaphore,
    last_use: Mutex<Instant>,
}

impl<C: Read + Unpin + Send + 'static> Spares<C> {
    /// The oldest that is still young and open. Another is opened in any case, so their number follows the demand.
    fn take(self: &Arc<Self>) -> Option<C> {
        let now = Instant::now();
        *self.last_use.lock() = now;
        tokio::spawn(Arc::clone(self).provide(now));
        self.close_old();
        let mut ready = self.ready.lock();
        iter::from_fn(|| ready.pop_first()).find_map(|(_, it)| if_open(it))
    }

    /// Opens one, and renews it for as long as no other create comes and one still may.
    async fn provide(self: Arc<Self>, create: Instant) {
        while self.open().await {
            sleep(MAX_AGE).await;
            self.close_old();
            if *self.last_use.lock() != create || create.elapsed() > WARM_TIME {
                return;
            }
        }
    }

    /// Returns whether it has tried.
    async fn open(&self) -> bool {
        let Ok(_opening) = self.openings.try_acquire() else {
            return false;
        };
        if self.ready.lock().len() < MAX_SPARES {
            drop(self.opener.head(self.url.clone()).send().await);
        }
        true
    }

    fn close_old(&self) {
        (self.ready.lock()).retain(|opened, _| opened.elapsed() < MAX_AGE);
    }
}

/// A server that has not been asked anything has nothing to say, unless it is closing.
fn if_open<C: Read + Unpin>(connection: C) -> Option<C> {
    let mut connection = TokioIo::new(connection);
    let said = connection.read(&mut [0]).now_or_never();
    said.is_none().then(|| connection.into_inner())
}

fn keep_connections<S, R>(
    connector: S,
    ready: &Ready<S::Response>,
) -> BoxCloneSyncService<R, S::Response, BoxError>
where
    S: Service<R, Error = BoxError, Future: Send, Response: Send> + Clone + Send + Sync + 'static,
    R: Send + 'static,
{
    let ready = Arc::clone(ready);
    BoxCloneSyncService::new(service_fn(move |destination| {
        let (connecting, ready) = (connector.clone().oneshot(destination), Arc::clone(&ready));
        async move {
            let connection = connecting.await?;
            ready.lock().insert(Instant::now(), connection);
            Err("the connection is kept as a spare".into())
        }
    }))
}

fn prefer_spares<S, R>(
    connector: S,
    spares: &Arc<Spares<S::Response>>,
) -> BoxCloneSyncService<R, S::Response, BoxError>
where
    S: Service<R, Error = BoxError, Future: Send, Response: Read + Unpin + Send>
        + Clone
        + Send
        + Sync
        + 'static,
    R: Send + 'static,
{
    let spares = Arc::clone(spares);
    BoxCloneSyncService::new(service_fn(move |destination| {
        let (spare, connector) = (spares.take(), connector.clone());
        async move {
            match spare {
                Some(connection) => Ok(connection),
                None => connector.oneshot(destination).await,
            }
        }
    }))
}
