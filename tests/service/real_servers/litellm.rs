//! The LiteLLM proxy, over a provider of the Responses API and one of Chat Completions.

use std::time::Duration;

use continuo::simulator::{Ending, Fault, HttpError, Item, Reply, Script, Simulator, prompt_of};
use serde_json::{Value, json};

use super::{
    chat_provider,
    checks::{self, AfterCrash, CAPITAL, STORY, TIDE, run},
    program::Program,
};
use crate::harness::{LITELLM_OFFLINE, Service, Setup, conversation::With};

const KEY: &str = "sk-for-the-proxy";

#[tokio::test]
#[ignore = "needs litellm"]
async fn litellm() {
    let provider = Simulator::start(Script::new().reply_with(answer))
        .await
        .unwrap();
    let route = |name: &str, model: &str, url: &str, timeout: u32| {
        let params =
            json!({"model": model, "api_base": url, "api_key": "unused", "timeout": timeout});
        json!({"model_name": name, "litellm_params": params})
    };
    let config = json!({
        "model_list": [
            route("responses", "openai/gpt-4o", &provider.base_url(), 60),
            route("impatient", "openai/gpt-4o", &provider.base_url(), 1),
            route("chat", "deepseek/deepseek-chat", &chat_provider::start().await, 60),
        ],
        "general_settings": {"master_key": KEY},
        "router_settings": {"num_retries": 0},
    });
    let mut proxy = Program::new();
    proxy.write("config.yaml", &config.to_string());
    let mut command = proxy.command("litellm");
    command
        .args(["--config", "config.yaml", "--host", "127.0.0.1"])
        .args(["--port", &proxy.address.port().to_string()])
        .envs(LITELLM_OFFLINE);
    proxy.start(&mut command, "/health/liveliness").await;
    let on = |model| {
        let setup = Setup::new()
            .set("base-url", proxy.base_url())
            .set("model", model);
        setup
            .set("upstream-api-key", KEY)
            .set("lost-after", "1s")
            .start()
    };

    checks::all(&mut on("chat").await, AfterCrash::Lost).await;
    let mut service = on("responses").await;
    checks::all(&mut service, AfterCrash::Recovered).await;
    assert_eq!(
        (provider.counts().cancels, provider.counts().deletes),
        (1, 2)
    );
    each_trouble_reaches_the_provider_once(&service, &provider).await;
}

async fn each_trouble_reaches_the_provider_once(service: &Service, provider: &Simulator) {
    for (prompt, model, reason) in [
        ("slow", "impatient", "UPSTREAM_OUTCOME_UNKNOWN"),
        ("hang up", "responses", "UPSTREAM_OUTCOME_UNKNOWN"),
        ("quota", "responses", "UPSTREAM_QUOTA"),
        ("filter", "responses", "CONTENT_FILTERED"),
        ("context", "responses", "CONTEXT_FULL"),
        ("large", "responses", "UPSTREAM_RATE_LIMITED"),
    ] {
        let calls = provider.counts().calls;
        let ended = run(service, prompt.with(|it| it.model = model.into())).await;
        assert!(!ended.failed(reason).retryable);
        assert_eq!(provider.counts().calls, calls + 1, "{prompt}");
    }
}

fn answer(request: &Value) -> Reply {
    let items = request["input"].as_array().unwrap().len() as u64;
    match prompt_of(request).as_str() {
        CAPITAL => Reply::text("It is Paris, of course.").usage(20 * items, 5),
        TIDE => {
            Reply::text("Let me look.").and(Item::function_call("tide", r#"{"port":"Bergen"}"#))
        }
        STORY if request["max_output_tokens"] == 16 => {
            Reply::words(16).ending(Ending::incomplete("max_output_tokens"))
        }
        STORY => Reply::words(150).pace(Duration::from_millis(30)),
        "slow" => Reply::words(5).fault(Fault::HoldHeaders("never".into())),
        "hang up" => Reply::words(5).fault(Fault::Drop),
        "quota" => Reply::refuse(HttpError::quota()),
        "filter" => Reply::refuse(HttpError::content_filter()),
        "context" => Reply::refuse(HttpError::invalid("Too long.").code("context_length_exceeded")),
        "large" => Reply::refuse(HttpError::rate_limit().message("Limit 30000, Requested 91000.")),
        output => Reply::text(format!("The tool says: {output}")),
    }
}
