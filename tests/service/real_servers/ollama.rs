//! Ollama.

use super::{
    checks::{self, AfterCrash, TIDE, begin_story, run, with_tool},
    program::{Program, model_file},
};
use crate::{harness::Setup, rig::Ended};

#[tokio::test]
#[ignore = "needs ollama and CONTINUO_TEST_MODEL"]
async fn ollama() {
    let mut server = Program::new();
    let ollama = |server: &Program| {
        let mut command = server.command("ollama");
        command
            .env("OLLAMA_HOST", server.address.to_string())
            .env("OLLAMA_NO_CLOUD", "1");
        command
    };
    server
        .start(ollama(&server).arg("serve"), "/api/version")
        .await;
    let modelfile = format!(
        "FROM {}\n{}",
        model_file(),
        include_str!("ollama.modelfile")
    );
    server.write("Modelfile", &modelfile);
    let created = ollama(&server)
        .args(["create", "small"])
        .output()
        .await
        .unwrap();
    assert!(created.status.success(), "{created:?}");
    // A run that waited for `lost-after` would hang the test.
    let setup = Setup::new()
        .set("base-url", server.base_url())
        .set("lost-after", "1d");
    let mut service = setup.set("model", "small").start().await;

    checks::all(&mut service, AfterCrash::Lost).await;
    let asked = run(&service, with_tool(TIDE, 100)).await;
    assert_eq!(asked.output.text.trim(), "Let me look.");

    let (run, _) = begin_story(&service).await;
    server.kill();
    Ended::read(&service.rpc(), &run)
        .await
        .failed("UPSTREAM_LOST");
}
