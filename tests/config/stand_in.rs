//! An HTTP server on loopback whose every request is answered by the test itself.

use std::{collections::HashMap, io, net::SocketAddr, sync::Arc, time::Duration};

use axum::{
    Router,
    extract::Request,
    http::{StatusCode, request::Parts},
    response::{IntoResponse, Response},
    routing::get,
    serve::Listener,
};
use bytes::Bytes;
use rcgen::{CertifiedKey, KeyPair};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{mpsc, oneshot},
};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{ServerConfig, crypto::aws_lc_rs, pki_types::PrivateKeyDer},
    server::TlsStream,
};

pub struct StandIn {
    pub url: String,
    exchanges: mpsc::UnboundedReceiver<Exchange>,
}

impl StandIn {
    pub async fn http() -> Self {
        Self::serve("http", bind().await)
    }

    pub async fn https(identity: &CertifiedKey<KeyPair>) -> Self {
        let key = PrivateKeyDer::Pkcs8(identity.signing_key.serialize_der().into());
        let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
        let config = config.with_safe_default_protocol_versions().unwrap();
        let config = config.with_no_client_auth();
        let config = config.with_single_cert(vec![identity.cert.der().clone()], key);
        Self::serve("https", Tls(bind().await, Arc::new(config.unwrap()).into()))
    }

    fn serve(scheme: &str, listener: impl Listener<Addr = SocketAddr>) -> Self {
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let (sender, exchanges) = mpsc::unbounded_channel();
        let router = Router::new()
            .route("/props", get(StatusCode::NOT_FOUND))
            .fallback(async move |request: Request| {
                let (head, body) = request.into_parts();
                let body = axum::body::to_bytes(body, 1 << 20).await.unwrap();
                let (reply, response) = oneshot::channel();
                let _ = sender.send(Exchange { head, body, reply });
                response.await.map_err(|_| StatusCode::IM_A_TEAPOT)
            });
        tokio::spawn(axum::serve(listener, router).into_future());
        Self { url, exchanges }
    }

    pub async fn next(&mut self) -> Exchange {
        let next = tokio::time::timeout(Duration::from_secs(60), self.exchanges.recv());
        next.await.unwrap().unwrap()
    }

    pub fn is_idle(&self) -> bool {
        self.exchanges.is_empty()
    }
}

/// A request that is waiting for its answer.
pub struct Exchange {
    head: Parts,
    body: Bytes,
    reply: oneshot::Sender<Response>,
}

impl Exchange {
    pub fn target(&self) -> String {
        self.head.uri.to_string()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        Some(self.head.headers.get(name)?.to_str().unwrap())
    }

    /// The fields of the query and of a form.
    pub fn fields(&self) -> HashMap<String, String> {
        let query = self.head.uri.query().unwrap_or_default().as_bytes();
        let parse = url::form_urlencoded::parse;
        let fields = parse(query).into_owned();
        fields.chain(parse(&self.body).into_owned()).collect()
    }

    pub fn answer(self, status: u16, body: impl IntoResponse) {
        let status = StatusCode::from_u16(status).unwrap();
        self.reply.send((status, body).into_response()).unwrap();
    }

    /// What OpenAI and Azure tell a good credential that asks for an unknown response.
    pub fn admit(self) {
        let id = self.head.uri.path().rsplit('/').next().unwrap();
        let body = format!(r#"{{"error":{{"message":"Response with id '{id}' not found."}}}}"#);
        self.answer(404, body);
    }

    /// What a server that keeps no responses says, after which `check` sends a second request.
    pub fn lack_the_route(self) {
        let body = format!("Cannot GET {}", self.target());
        self.answer(404, body);
    }
}

async fn bind() -> TcpListener {
    TcpListener::bind("127.0.0.1:0").await.unwrap()
}

struct Tls(TcpListener, TlsAcceptor);

impl Listener for Tls {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (socket, peer) = Listener::accept(&mut self.0).await;
            if let Ok(stream) = self.1.accept(socket).await {
                return (stream, peer);
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }
}
