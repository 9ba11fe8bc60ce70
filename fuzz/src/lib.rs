//! What the fuzz targets share: the service in memory, a model that says what it is given, and what must hold.

mod model;
mod service;
mod stream;

use axum::http::Request;
use continuo::config::Api;

pub use self::{
    model::Model,
    service::{Service, on_paused_clock},
    stream::assert_whole,
};

/// Whatever an upstream of `api` streams, the run settles, and its readers get one whole stream.
pub fn check_upstream_stream(api: Api, stream: &[u8]) {
    on_paused_clock(async {
        let service = Service::start(Model::new(api, stream)).await;
        let create = r#"{"model": "m", "input": "Hi.", "stream": true, "background": true}"#;
        let live = service.call(Request::post("/v1/responses"), create).await;
        let response = assert_whole(live.body());

        let address = format!("/v1/responses/{}", response["id"].as_str().unwrap());
        let replay = Request::get(format!("{address}?stream=true"));
        let replay = service.call(replay, "").await;
        assert_eq!(stream::events(replay.body()), stream::events(live.body()));
        let polled = service.call(Request::get(address), "").await;
        let polled: serde_json::Value = serde_json::from_str(polled.body()).unwrap();
        assert_eq!(polled["output"], response["output"]);
    });
}
