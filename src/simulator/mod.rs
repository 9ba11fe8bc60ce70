//! A scriptable Responses API server, for tests, demos and benchmarks.
//!
//! A [`Script`] says which [`Reply`] each create gets. A reply says what is generated, how it
//! ends, where it waits for the test, and which [`Fault`]s its connections suffer.
//!
//! ```
//! use continuo::simulator::{At, Fault, Reply, Simulator};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let reply = Reply::text("one two three")
//!     .fault(Fault::Cut(At::Deltas(1)))
//!     .gate("last word", At::Deltas(2));
//! let sim = Simulator::start(reply).await?;
//!
//! let request = r#"{"input": "Count.", "background": true, "stream": true}"#;
//! let url = format!("{}/responses", sim.base_url());
//! let client = reqwest::Client::builder().no_proxy().build()?;
//! let stream = client.post(url).body(request).send().await?;
//! assert!(stream.text().await.is_err());
//!
//! sim.open("last word");
//! sim.wait_until(|sim| sim.counts().live == 0).await?;
//! assert_eq!(sim.responses()[0].text(), "one two three");
//! # Ok(())
//! # }
//! ```

mod control;
mod counts;
mod dialect;
mod fault;
mod gates;
mod generation;
mod http_error;
mod inspect;
mod item;
mod plan;
mod progress;
mod prose;
mod reply;
mod request;
mod routes;
mod script;
mod signal;
mod socket;
mod state;
mod status;
mod stream;
mod timeline;
mod writer;

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use tokio::net::{TcpListener, TcpSocket};

pub use self::{
    counts::Counts,
    dialect::Dialect,
    fault::{At, Fault, Keepalive, OnCancel, ReadLag},
    http_error::HttpError,
    inspect::{Call, Response},
    item::Item,
    reply::{Ending, ErrorEvent, ErrorShape, Failure, Reply},
    request::prompt_of,
    script::{Script, ScriptError},
    status::Status,
};
use self::{
    socket::{ClosableListener, CloseHandle},
    state::AppState,
};

/// How long [`Simulator::wait_until`] waits: ample for a busy machine, yet a stuck test ends.
const WAIT_TIMEOUT: Duration = Duration::from_secs(60);

/// A running server. Dropping it closes its port and all its connections.
pub struct Simulator {
    address: SocketAddr,
    app: Arc<AppState>,
}

/// The condition given to [`Simulator::wait_until`] did not come true.
#[derive(Debug, thiserror::Error)]
#[error("the simulator did not reach the awaited state in {WAIT_TIMEOUT:?}: {0:?}")]
pub struct GaveUp(pub Counts);

impl Simulator {
    /// Starts on a free loopback port. A lone [`Reply`] will do as the script.
    pub async fn start(script: impl Into<Script>) -> io::Result<Self> {
        Self::bind(([127, 0, 0, 1], 0).into(), script).await
    }

    /// Starts on `address`, with room for thousands of clients that connect at once.
    pub async fn bind(address: SocketAddr, script: impl Into<Script>) -> io::Result<Self> {
        let socket = match address {
            SocketAddr::V4(_) => TcpSocket::new_v4()?,
            SocketAddr::V6(_) => TcpSocket::new_v6()?,
        };
        // On Windows this option would let two servers share the port.
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        Self::serve(socket.listen(4096)?, script).await
    }

    /// Starts on a listener of the caller's.
    pub async fn serve(listener: TcpListener, script: impl Into<Script>) -> io::Result<Self> {
        let mut script = script.into();
        script
            .prepare("".as_ref())
            .map_err(|error| io::Error::new(io::ErrorKind::InvalidInput, error))?;
        let address = listener.local_addr()?;
        let app = Arc::new(AppState::new(script));
        let router = routes::router(&app).into_make_service_with_connect_info::<CloseHandle>();
        let server = axum::serve(
            ClosableListener::new(listener, app.disconnect.clone()),
            router,
        );
        let stop = app.stop.clone();
        tokio::spawn(stop.run_until_cancelled_owned(server.into_future()));
        Ok(Self { address, app })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// What to give a client as its base URL: `http://ADDRESS/v1`.
    pub fn base_url(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    /// Opens a gate for good, whether or not anything has reached it.
    pub fn open(&self, gate: &str) {
        self.app.gates.open(gate);
    }

    /// How many responses and connections wait at a gate.
    pub fn held(&self, gate: &str) -> usize {
        self.app.gates.held(gate)
    }

    /// Breaks the connection of every open stream. Background responses go on.
    pub fn cut_streams(&self) {
        self.app.cut_streams();
    }

    /// Answers every new call with `error` until [`Self::end_outage`]. Open streams go on.
    pub fn begin_outage(&self, error: HttpError) {
        self.app.lock().outage = Some(error);
    }

    /// Answers calls again.
    pub fn end_outage(&self) {
        self.app.lock().outage = None;
    }

    /// Answers 404 for this response from now on. Returns whether there is such a response.
    pub fn forget(&self, id: &str) -> bool {
        self.app.forget(id)
    }

    /// Changes the key that calls must carry. `None` lets everyone in.
    pub fn set_api_key(&self, key: Option<&str>) {
        self.app.lock().api_key = key.map(str::to_owned);
    }

    /// The totals so far.
    pub fn counts(&self) -> Counts {
        *self.app.counts.lock()
    }

    /// Every API call received, oldest first.
    pub fn calls(&self) -> Vec<Call> {
        self.app.lock().calls.clone()
    }

    /// Every response created, oldest first, forgotten and deleted ones included.
    pub fn responses(&self) -> Vec<Response> {
        self.app.responses()
    }

    /// The response with this id.
    pub fn response(&self, id: &str) -> Option<Response> {
        self.app.generation(id).map(Response::of)
    }

    /// Returns once `condition` holds, or gives up after a minute.
    pub async fn wait_until(&self, mut condition: impl FnMut(&Self) -> bool) -> Result<(), GaveUp> {
        // Looking again and again lets the condition depend on things outside the simulator too.
        let watch = async {
            while !condition(self) {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        tokio::time::timeout(WAIT_TIMEOUT, watch)
            .await
            .map_err(|_| GaveUp(self.counts()))
    }
}

impl Drop for Simulator {
    fn drop(&mut self) {
        self.app.disconnect.fire();
        self.app.stop.cancel();
    }
}
