//! Requests to the Responses API, one to a line: a method, a path, any `name:value` headers, and a body.
//!
//! `$1` stands for the id that the first answer had, and so on.

#![no_main]

use axum::http::{Method, Request, header::CONTENT_TYPE, request};
use continuo::config::Api;
use continuo_fuzz::{Model, Service, assert_whole, on_paused_clock};
use serde_json::Value;

const ANSWER: &[u8] = include_bytes!("../../seeds/chunks/text");
const MAX_REQUESTS: usize = 9;

libfuzzer_sys::fuzz_target!(|script: &str| on_paused_clock(play(script)));

async fn play(script: &str) {
    let service = Service::start(Model::new(Api::ChatCompletions, ANSWER)).await;
    let mut ids: Vec<String> = Vec::new();
    for line in script.lines().take(MAX_REQUESTS) {
        let fill =
            |line: String, (number, id): (u8, &String)| line.replace(&format!("${number}"), id);
        let line = (1..).zip(&ids).fold(line.to_owned(), fill);
        let (head, body) = line.split_at(line.find('{').unwrap_or(line.len()));
        let Some(head) = parse_head(head) else { return };
        let is_create = head.method_ref() == Some(&Method::POST);

        let answer = service.call(head, body).await;
        let content_type = answer.headers().get(CONTENT_TYPE);
        let object = match content_type.map(|it| it.to_str().unwrap()) {
            _ if answer.body().is_empty() => Value::Null,
            Some("application/json") => serde_json::from_str(answer.body()).unwrap(),
            Some(it) if it.starts_with("text/event-stream") => match is_create {
                true => assert_whole(answer.body()),
                false => Value::Null,
            },
            _ => panic!("no SDK can read {answer:?}"),
        };
        if answer.status().is_client_error() && !answer.body().is_empty() {
            assert!(object["error"]["message"].is_string(), "{answer:?}");
        }
        let id = object["id"].as_str().or(object["first_id"].as_str());
        ids.push(id.unwrap_or_default().to_owned());
    }
}

fn parse_head(head: &str) -> Option<request::Builder> {
    let mut words = head.split_whitespace();
    let mut request = Request::builder().method(words.next()?).uri(words.next()?);
    for header in words {
        let (name, value) = header.split_once(':')?;
        request = request.header(name, value);
    }
    request.headers_ref().is_some().then_some(request)
}
