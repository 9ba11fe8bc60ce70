//! The baseline over HTTP: it passes each upstream's bytes to its caller, and neither reads nor stores them.

use axum::{
    Router,
    body::{Body, Bytes},
    http::header::CONTENT_TYPE,
    routing::post,
    serve::ListenerExt,
};
use tokio::net::TcpSocket;

/// This variable makes the benchmark's program such a relay.
pub const UPSTREAM: &str = "SSE_RELAY_UPSTREAM";

pub async fn serve(upstream: &str) {
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let url = format!("{upstream}/responses");
    let relay = async move |body: Bytes| {
        let answer = client.post(url).body(body).send().await.unwrap();
        (
            [(CONTENT_TYPE, "text/event-stream")],
            Body::from_stream(answer.bytes_stream()),
        )
    };
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let listener = socket.listen(1024).unwrap();
    println!("{}", listener.local_addr().unwrap());
    let listener = listener.tap_io(|it| it.set_nodelay(true).unwrap());
    let router = Router::new().route("/v1/responses", post(relay));
    axum::serve(listener, router).await.unwrap();
}
