//! The runs that wait for an answer: listing them, saving answers, retrying and dismissing.

use continuo::{
    pb::{self, RunState, input::Kind},
    simulator::{HttpError, Reply, Script, Simulator},
};
use futures::TryStreamExt;
use serde_json::json;
use tonic::Code;

use crate::{
    harness::{
        Service,
        conversation::{With, echo, inputs, last_request, refused, tool_output, turn},
    },
    tools::{open_calls, two_calls},
};

pub async fn unanswered(service: &Service) -> Vec<String> {
    let filter = pb::ListRunsRequest {
        unanswered: true,
        page_size: 2,
        ..Default::default()
    };
    let client = service.client();
    client
        .list(filter)
        .map_ok(|it| it.id)
        .try_collect()
        .await
        .unwrap()
}

fn both() -> [Kind; 2] {
    [tool_output("oslo", "Sleet"), tool_output("rome", "Sun")]
}

#[tokio::test]
async fn only_the_runs_that_still_wait_are_unanswered() {
    let sim = Simulator::start(echo().when("ask", two_calls()))
        .await
        .unwrap();
    let mut service = Service::on(&sim).await;
    let rpc = service.rpc();
    let mut asking = Vec::new();
    for session in ["", "answered", "passed", "dismissed", "", "open", ""] {
        asking.push(rpc.run(turn(session, "ask")).await.0);
    }

    rpc.run(inputs("answered", both())).await;
    rpc.run(turn("passed", "Never mind.")).await;
    service.client().dismiss(&asking[3].id).await.unwrap();
    let outputs = ["oslo", "rome"]
        .map(|id| json!({"type": "function_call_output", "call_id": id, "output": "Sun"}));
    let previous = asking[4].id.replace("run_", "resp_");
    (service.http())
        .create(json!({"previous_response_id": previous, "input": outputs}))
        .await;
    service.crash_and_restart().await;

    assert_eq!(
        unanswered(&service).await,
        [6, 5, 0].map(|it| &*asking[it].id)
    );
    assert_eq!(open_calls(&service, "dismissed").await, [""; 0]);
    let late = inputs("dismissed", both()).answer_to(&asking[3].id);
    refused(
        service.rpc().try_start(late).await,
        Code::FailedPrecondition,
        "RUN_NOT_WAITING",
    );
    assert_eq!(sim.counts().creates, 10);
}

#[tokio::test]
async fn an_answer_keeps_the_labels_and_adds_up_the_usage() {
    let script = Script::new()
        .reply(two_calls().usage(10, 1))
        .reply(Reply::words(2).usage(20, 2));
    let sim = Simulator::start(script).await.unwrap();
    let service = Service::on(&sim).await;
    let rpc = service.rpc();
    let (asking, _) = rpc.run(turn("s", "ask").label("user", "ann")).await;

    let (answer, _) = rpc.run(inputs("s", both())).await;

    assert_eq!(
        (&answer.labels, &answer.answer_to_run_id),
        (&asking.labels, &asking.id)
    );
    let total = answer.total_usage.unwrap();
    assert_eq!((total.input_tokens, total.output_tokens), (30, 3));
    let status = service.client().get_answer(&asking.id).await.unwrap();
    assert_eq!((status.waiting, status.answer), (false, Some(answer)));
    let (next, _) = rpc.run(turn("s", "Thanks")).await;
    assert_eq!((next.labels.len(), next.total_usage), (0, None));
}

#[tokio::test]
async fn the_first_saved_answer_to_a_call_is_the_one_that_is_sent() {
    let sim = Simulator::start(echo().when("ask", two_calls()))
        .await
        .unwrap();
    let mut service = Service::on(&sim).await;
    let (asking, _) = service.rpc().run(turn("s", "ask")).await;
    let save = async |service: &Service, call, output| {
        let answers = [tool_output(call, output).into()];
        service.client().save_answers(&asking.id, &answers).await
    };

    save(&service, "rome", "Sun").await.unwrap();
    service.crash_and_restart().await;
    save(&service, "rome", "Hail").await.unwrap();
    let unknown = save(&service, "paris", "Rain").await.unwrap_err();
    assert_eq!(unknown.code(), Some(Code::InvalidArgument));
    let status = service.client().get_answer(&asking.id).await.unwrap();
    assert_eq!(
        (status.waiting, status.pending_call_ids),
        (true, vec!["oslo".into()])
    );

    save(&service, "oslo", "Sleet").await.unwrap();
    assert_eq!(unanswered(&service).await, [&*asking.id]);
    service
        .rpc()
        .run(inputs("s", [tool_output("rome", "Fog")]).answer_to(&asking.id))
        .await;
    let sent = &last_request(&sim)["input"];
    assert_eq!([&sent[3]["output"], &sent[4]["output"]], ["Sleet", "Sun"]);
    let late = save(&service, "oslo", "Snow").await.unwrap_err();
    assert_eq!(late.reason(), Some("RUN_NOT_WAITING"));
}

#[tokio::test]
async fn a_failed_answer_is_tried_again_without_its_input() {
    let script = Script::new()
        .reply(two_calls())
        .reply(Reply::refuse(HttpError::quota()));
    let sim = Simulator::start(script.reply(Reply::text("Go to Rome.")))
        .await
        .unwrap();
    let service = Service::on(&sim).await;
    let rpc = service.rpc();
    let (asking, _) = rpc.run(turn("s", "ask")).await;
    let (failed, _) = rpc.run(inputs("s", both())).await;
    assert_eq!(failed.state(), RunState::Failed);

    let status = service.client().get_answer(&asking.id).await.unwrap();
    assert_eq!(
        (status.waiting, status.attempts, status.answer),
        (true, 1, Some(failed))
    );
    let (_, output) = rpc.run(inputs("s", []).answer_to(&asking.id)).await;

    assert_eq!(output.text, "Go to Rome.");
    assert_eq!(last_request(&sim)["input"][3]["output"], "Sleet");
    assert_eq!(unanswered(&service).await, [""; 0]);
}

#[tokio::test]
async fn a_dismissed_run_takes_the_session_that_was_made_for_it_when_it_is_deleted() {
    let sim = Simulator::start(two_calls()).await.unwrap();
    let service = Service::on(&sim).await;
    let (client, (asking, _)) = (service.client(), service.rpc().run("ask").await);
    client
        .save_answers(&asking.id, &[tool_output("oslo", "Sun").into()])
        .await
        .unwrap();
    client.dismiss(&asking.id).await.unwrap();

    client.delete(&asking.id).await.unwrap();

    let gone = client.session(&asking.session_id).await.unwrap_err();
    assert_eq!(gone.reason(), Some("SESSION_NOT_FOUND"));
}

#[tokio::test]
async fn a_saved_answer_that_is_erased_can_be_given_anew() {
    let sim = Simulator::start(echo().when("ask", two_calls()))
        .await
        .unwrap();
    let service = Service::on(&sim).await;
    let (asking, _) = service.rpc().run(turn("s", "ask")).await;
    let wrong = [tool_output("oslo", "Hail").into()];
    service
        .client()
        .save_answers(&asking.id, &wrong)
        .await
        .unwrap();
    let newest = service.http().get("/conversations/s/items").await.ok()["first_id"].take();
    let path = format!("/conversations/s/items/{}", newest.as_str().unwrap());
    service.http().delete(&path).await.ok();

    service.rpc().run(inputs("s", both())).await;

    assert_eq!(last_request(&sim)["input"][3]["output"], "Sleet");
}
