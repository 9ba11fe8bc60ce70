//! llama.cpp's server.

use continuo::simulator::{Reply, Simulator};
use serde_json::{Value, json};

use super::{
    checks::{self, AfterCrash, CAPITAL, STORY, TIDE, ask, completed, run, with_tool},
    program::{Program, model_file},
};
use crate::{
    harness::{
        Service, Setup,
        conversation::{With, inputs, item, tool_output, turn},
    },
    local_model::APIS,
};

pub const TEMPLATE: &str = include_str!("llama-server.jinja");
const CONTEXT_SIZE: u64 = 512;

/// Starts it with a chat template, or starts it again.
pub async fn start(server: &mut Program, template: &str, slots: u64, more: &[&str]) {
    server.write("template.jinja", template);
    let (port, context) = (server.address.port(), CONTEXT_SIZE * slots);
    let flags = format!(
        "--host 127.0.0.1 --port {port} --ctx-size {context} --parallel {slots} --threads 1"
    );
    let mut command = server.command("llama-server");
    command
        .args([
            "--model",
            &model_file(),
            "--chat-template-file",
            "template.jinja",
        ])
        .args(flags.split(' '))
        .args(more);
    server.start(&mut command, "/health").await;
}

pub fn in_front_of(server: &Program, api: &str) -> Setup {
    let setup = Setup::new().set("base-url", server.base_url());
    // A run that waited for `lost-after` would hang the test.
    setup.set("upstream-api", api).set("lost-after", "1d")
}

#[tokio::test]
#[ignore = "needs llama-server and CONTINUO_TEST_MODEL"]
async fn llama_server() {
    let mut server = Program::new();
    start(&mut server, TEMPLATE, 1, &[]).await;
    for api in APIS {
        let mut service = in_front_of(&server, api).start().await;
        checks::all(&mut service, AfterCrash::Recovered).await;
        a_full_context_says_what_to_do(&service).await;
        a_session_outlives_what_the_server_cannot_read(&service).await;
        an_image_fails_with_the_servers_words(&service).await;
    }
}

async fn a_full_context_says_what_to_do(service: &Service) {
    let padded = |words| format!("{}{STORY}", "word ".repeat(words));
    let refused = run(service, padded(600).into()).await;
    assert!(
        refused
            .failed("CONTEXT_FULL")
            .message
            .contains("new session")
    );

    let cut = run(service, padded(430).options(json!({"ignore_eos": true}))).await;
    assert!(
        cut.incomplete("MAX_OUTPUT_TOKENS")
            .message
            .contains("context")
    );
    let usage = cut.run.usage.unwrap();
    assert_eq!(usage.input_tokens + usage.output_tokens, CONTEXT_SIZE);
}

async fn a_session_outlives_what_the_server_cannot_read(service: &Service) {
    run(service, with_tool(turn("cut", TIDE), 20))
        .await
        .incomplete("MAX_OUTPUT_TOKENS");
    completed(service, ask(turn("cut", CAPITAL), 100)).await;

    // These can only be in a history that another server took.
    let simulator = Simulator::start(Reply::text("Fine.")).await.unwrap();
    let odd_items = [
        item(
            json!({"type": "message", "role": "user", "content": [image(), {"type": "input_text", "text": TIDE}]}),
        ),
        item(
            json!({"type": "mcp_call", "id": "mcp_1", "name": "map", "arguments": "{}", "output": "Norway"}),
        ),
        item(
            json!({"type": "function_call", "call_id": "c", "name": "tide", "arguments": "{\"po"}),
        ),
        tool_output("c", "At six."),
    ];
    let mut moved = Setup::on(&simulator).start().await;
    completed(&moved, inputs("odd", odd_items)).await;
    moved.setup = service.setup.clone().storage(moved.storage());
    moved.crash_and_restart().await;
    let answer = completed(&moved, ask(turn("odd", CAPITAL), 100)).await;
    assert!(answer.output.text.contains("Paris"), "{:?}", answer.output);
    assert_eq!(answer.run.history_edits.len(), 3, "{:?}", answer.run);
}

async fn an_image_fails_with_the_servers_words(service: &Service) {
    let message = item(json!({"type": "message", "role": "user", "content": [image()]}));
    let ended = run(service, inputs("", [message])).await;
    assert!(
        ended
            .failed("UPSTREAM_ERROR")
            .message
            .contains("image input is not supported")
    );
}

fn image() -> Value {
    json!({"type": "input_image", "image_url": "data:image/png;base64,AA=="})
}
