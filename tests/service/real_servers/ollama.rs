//! Ollama.

use super::{
    checks::{self, AfterCrash, TIDE, begin_story, run, with_tool},
    llama_server::in_front_of,
    program::{Program, model_file},
};
use crate::{harness::Service, local_model::APIS, rig::Ended};

const TURN_END: &str = "<|im_end|>\n{{ end }}<|im_start|>assistant\n\"";
const OPEN_TURN_END: &str =
    "{{ if ne .Role \"assistant\" }}<|im_end|>\n<|im_start|>assistant\n{{ end }}{{ end }}\"";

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
    // The same, with the last turn left open.
    let open = modelfile.replace(TURN_END, OPEN_TURN_END);
    assert_ne!(open, modelfile);
    server.write("Modelfile", &open);
    let created = ollama(&server).args(["create", "open"]).output().await;
    assert!(created.unwrap().status.success());

    for api in APIS {
        let mut service = in_front_of(&server, api)
            .set("model", "small")
            .start()
            .await;
        checks::all(&mut service, AfterCrash::Lost).await;
        let asked = run(&service, with_tool(TIDE, 100)).await;
        assert_eq!(asked.output.text.trim(), "Let me look.");

        service.setup = service
            .setup
            .clone()
            .set("upstream-continuation", "prefill");
        a_restart_is_noticed(&mut service).await;
        service.setup = service.setup.clone().set("model", "open");
        service.crash_and_restart().await;
        checks::a_crash_loses_no_word_that_was_shown(&mut service, AfterCrash::Recovered).await;
    }

    let service = in_front_of(&server, APIS[0])
        .set("model", "small")
        .start()
        .await;
    let (run, _) = begin_story(&service).await;
    server.kill();
    Ended::read(&service.rpc(), &run)
        .await
        .failed("UPSTREAM_LOST");
}

/// With a template that closes each turn, Ollama answers anew and gives no error.
async fn a_restart_is_noticed(service: &mut Service) {
    service.crash_and_restart().await;
    let (run, _) = begin_story(service).await;
    service.crash_and_restart().await;
    let ended = Ended::read(&service.rpc(), &run).await;
    let failure = ended.run.failure.as_ref().map(|it| &it.message);
    assert!(
        failure.is_some_and(|it| it.contains("began it again")),
        "{:?}",
        ended.output.text
    );
}
