//! What a key gives access to, and how tenants share an upstream.

use std::fs;

use continuo::{
    pb::{self, RunState},
    simulator::{At, Item, Reply, Script, Simulator, prompt_of},
};
use prost::Message;
use prost_types::FileDescriptorSet;
use serde_json::json;
use tonic::{Code, Status};

use crate::{
    harness::{
        Rpc, Service, Setup,
        conversation::{
            With, agent_names, blob_id, delete_run, delete_session, echo, inputs, last_request,
            open_blob, outline, refused, session, session_page, tool_output, turn,
        },
        eventually, reason,
    },
    rig::{HALFWAY, halting, millis},
    usage::{by, cancel_all},
};

/// The tenants `ann` and `bob`, whose keys are their names. `more` is added to the file.
pub fn two_tenants(sim: &Simulator, more: &str) -> Setup {
    let config = format!(
        "tenants.ann.keys = [{{ file = 'ann.keys' }}]
        tenants.bob.keys = [{{ env = 'BOB_KEY' }}]
        {more}"
    );
    let setup = Setup::on(sim).config(&config);
    setup.file("ann.keys", "ann\n").env("BOB_KEY", "bob")
}

pub fn callers(service: &Service) -> [Rpc; 2] {
    ["ann", "bob"].map(|key| service.rpc_with_key(key))
}

fn rpc_names() -> Vec<String> {
    let files = FileDescriptorSet::decode(pb::DESCRIPTORS).unwrap().file;
    let services = files.into_iter().flat_map(|file| file.service);
    let methods = services.flat_map(|service| service.method);
    methods.map(|method| method.name.unwrap()).collect()
}

/// One tenant's things, by every name that they have.
struct Belongings {
    run: String,
    token: String,
    session: String,
    named: pb::Session,
    call: String,
    blobs: [String; 2],
}

impl Belongings {
    async fn of(owner: &Rpc) -> Self {
        owner.run(turn("named", "Hi").agent("shared")).await;
        let (run, output) = owner.run("Draw".agent("private")).await;
        let live = owner
            .start("Wait".agent("shared").label("owner", "ann"))
            .await;
        owner.stream(&live).await.deltas(1).await;
        let first = owner.stream(&run.id).await.try_next().await.unwrap();
        let page = session_page(owner, &run.session_id, 0, "").await.unwrap();
        let payloads = [output.items[0].payload.as_ref().unwrap(), &page.items[1]];
        Self {
            token: first.unwrap().resume_token,
            blobs: payloads.map(blob_id),
            named: session(owner, "named").await.unwrap(),
            call: page.session.unwrap().pending_call_ids.remove(0),
            run: run.id,
            session: run.session_id,
        }
    }

    /// Tries each way in which the RPC can reach them. A list that lacks them counts as NOT_FOUND.
    async fn reach(&self, rpc: &Rpc, name: &str) -> Vec<Result<(), Status>> {
        let (run, token) = (&self.run, &self.token);
        let listed = |found: bool| found.then_some(()).ok_or(Status::not_found("unlisted"));
        let list = async |session_id: &str| {
            let request = pb::ListRunsRequest {
                session_id: session_id.into(),
                ..Default::default()
            };
            let runs = rpc.clone().list_runs(request).await?.into_inner().runs;
            listed(runs.iter().any(|listed| listed.id == *run))
        };
        match name {
            "StartRun" => {
                let started = rpc
                    .try_start(turn(&self.session, "Hi").agent("shared"))
                    .await;
                if let Ok(started) = &started {
                    rpc.outcome(&started.resume_token).await;
                }
                vec![started.map(drop)]
            }
            "PollRun" => vec![
                rpc.try_poll(run).await.map(drop),
                rpc.try_poll(token).await.map(drop),
            ],
            "StreamRun" => vec![
                rpc.try_stream(run).await.map(drop),
                rpc.try_stream(token).await.map(drop),
            ],
            "CancelRun" => vec![
                rpc.try_cancel(run).await.map(drop),
                rpc.try_cancel(token).await.map(drop),
            ],
            "CancelRuns" => {
                let cancelled = cancel_all(rpc, "owner", "ann").await;
                vec![cancelled.and_then(|count| listed(count == 1))]
            }
            "DescribeRun" => {
                let request = pb::DescribeRunRequest {
                    run_id: run.clone(),
                };
                vec![rpc.clone().describe_run(request).await.map(drop)]
            }
            "GetUsage" => {
                let mut reached = Vec::new();
                for dimension in ["model", "label:owner"] {
                    let usage = rpc.clone().get_usage(by(["agent", dimension])).await;
                    let has_hers = |it: pb::GetUsageResponse| {
                        listed(it.groups.iter().any(|it| it.key["agent"] == "private"))
                    };
                    reached.push(usage.and_then(|it| has_hers(it.into_inner())));
                }
                reached
            }
            "ReadBlob" => vec![
                open_blob(rpc, &self.blobs[0]).await,
                open_blob(rpc, &self.blobs[1]).await,
            ],
            "ListRuns" => vec![list("").await, list(&self.session).await],
            "DeleteRun" => vec![delete_run(rpc, run).await],
            "ListAgents" => {
                let names = agent_names(rpc).await;
                vec![names.and_then(|names| listed(names.contains(&"private".into())))]
            }
            "GetAnswer" => {
                let request = pb::GetAnswerRequest {
                    run_id: run.clone(),
                };
                vec![rpc.clone().get_answer(request).await.map(drop)]
            }
            "SaveAnswers" => {
                let request = pb::SaveAnswersRequest {
                    run_id: run.clone(),
                    answers: vec![tool_output(&self.call, "Done").into()],
                };
                vec![rpc.clone().save_answers(request).await.map(drop)]
            }
            "DismissCalls" => {
                let request = pb::DismissCallsRequest {
                    run_id: run.clone(),
                };
                vec![rpc.clone().dismiss_calls(request).await.map(drop)]
            }
            // A name that she has taken is free for anybody else.
            "CreateSession" => {
                let request = pb::CreateSessionRequest {
                    session_id: "named".into(),
                    ..Default::default()
                };
                vec![match rpc.clone().create_session(request).await {
                    Err(status) if status.code() == Code::AlreadyExists => Ok(()),
                    created => created.and(listed(false)),
                }]
            }
            "ListSessions" => {
                let page = rpc
                    .clone()
                    .list_sessions(pb::ListSessionsRequest::default())
                    .await;
                let has_hers = |page: pb::ListSessionsResponse| {
                    listed(
                        page.sessions
                            .iter()
                            .any(|it| it.create_time == self.named.create_time),
                    )
                };
                vec![page.and_then(|page| has_hers(page.into_inner()))]
            }
            "GetSession" => vec![session(rpc, &self.session).await.map(drop)],
            "DeleteSession" => vec![delete_session(rpc, &self.session).await],
            _ => panic!("{name} is new: show here that it keeps tenants apart"),
        }
    }
}

#[tokio::test]
async fn every_rpc_refuses_another_tenant_and_serves_the_owner() {
    let image = Item::Image {
        bytes: 1 << 20,
        partials: 0,
    };
    let asks = Reply::of([image, Item::function_call("f", "{}")]);
    let sim = Simulator::start(echo().when("Draw", asks).when("Wait", halting()))
        .await
        .unwrap();
    let agents = "agents = { private = {}, shared = {} }\ntenants.bob.agents = ['shared']";
    let service = two_tenants(&sim, agents).start().await;
    let [ann, bob] = callers(&service);
    let hers = Belongings::of(&ann).await;
    let mut names = rpc_names();
    names.sort_by_key(|name| (name.starts_with("Delete"), name != "SaveAnswers"));
    assert!(names.len() >= 10);

    let calls_before = sim.counts().calls;
    for name in &names {
        for (stranger, code) in [
            (&bob, Code::NotFound),
            (&service.rpc(), Code::Unauthenticated),
            (&service.rpc_with_key("an"), Code::Unauthenticated),
        ] {
            for outcome in hers.reach(stranger, name).await {
                assert_eq!(outcome.map_err(|it| it.code()), Err(code), "{name}");
            }
        }
    }
    assert_eq!(sim.counts().calls, calls_before);
    for name in &names {
        for outcome in hers.reach(&ann, name).await {
            outcome.unwrap_or_else(|status| panic!("{name}: {status}"));
        }
    }
}

#[tokio::test]
async fn another_s_live_run_looks_like_none_and_its_names_are_free() {
    let held = Reply::text("at last").gate("held", At::Deltas(1));
    let sim = Simulator::start(echo().when("hers", held)).await.unwrap();
    let service = two_tenants(&sim, "").start().await;
    let [ann, bob] = callers(&service);
    let hers = ann.start(turn("s", "hers").request_id("r")).await;
    ann.stream(&hers).await.deltas(1).await;

    let of_none = bob.try_cancel(&format!("run_{:032}", 0)).await.unwrap_err();
    for outcome in [
        bob.try_cancel(&hers).await.map(drop),
        delete_run(&bob, &hers).await,
    ] {
        let status = refused(outcome, Code::NotFound, &reason(&of_none));
        assert_eq!(status.message(), of_none.message());
    }
    let (_, output) = bob.run(turn("s", "his").request_id("r")).await;
    assert_eq!(output.text, "re: his");
    assert_eq!(outline(&last_request(&sim)["input"]), ["user: his"]);
    delete_session(&bob, "s").await.unwrap();

    sim.open("held");
    assert_eq!(ann.outcome(&hers).await.1.text, "at last");
    assert_eq!(session(&ann, "s").await.unwrap().item_count, 2);
}

#[tokio::test]
async fn a_tenant_is_held_to_its_agents() {
    let script = echo().when("call", Reply::of([Item::function_call("f", "{}")]));
    let sim = Simulator::start(script).await.unwrap();
    let only =
        |agent| format!("agents = {{ a = {{}}, b = {{}} }}\ntenants.bob.agents = ['{agent}']");
    let mut service = two_tenants(&sim, &only("a")).start().await;
    let [ann, bob] = callers(&service);
    assert_eq!(agent_names(&ann).await.unwrap(), ["a", "b"]);
    assert_eq!(agent_names(&bob).await.unwrap(), ["a"]);

    for agent in ["b", "", "unknown"] {
        let start = bob.try_start("Hi".agent(agent)).await;
        refused(start, Code::PermissionDenied, "AGENT_NOT_ALLOWED");
    }
    // An answer inherits its agent, but only while the tenant may use that one.
    let answer = async |id| {
        bob.run(turn(id, "call").agent("a")).await;
        let calls = session(&bob, id).await.unwrap().pending_call_ids;
        inputs(id, [tool_output(&calls[0], "Sun")])
    };
    let (early, late) = (answer("early").await, answer("late").await);
    assert_eq!(bob.run(early).await.0.agent, "a");

    service.setup = two_tenants(&sim, &only("b")).storage(service.storage());
    service.crash_and_restart().await;
    let start = service.rpc_with_key("bob").try_start(late).await;
    refused(start, Code::PermissionDenied, "AGENT_NOT_ALLOWED");
}

#[tokio::test]
async fn a_key_is_rotated_without_a_restart_and_keeps_its_runs() {
    let sim = Simulator::start(echo()).await.unwrap();
    let service = two_tenants(&sim, "").start().await;
    let (old, new) = (service.rpc_with_key("ann"), service.rpc_with_key("new"));
    let id = old.start("Hi").await;

    fs::write(service.setup.path("ann.keys"), "new\n").unwrap();
    eventually("the new key", async || new.try_poll(&id).await.is_ok()).await;
    refused(
        old.try_poll(&id).await,
        Code::Unauthenticated,
        "INVALID_KEY",
    );
}

async fn holds_every_run() -> Simulator {
    let held = |request: &_| Reply::text("a b").gate(prompt_of(request), At::Deltas(1));
    let script = Script::new().reply_with(held);
    Simulator::start(script).await.unwrap()
}

fn prompts_in_order(sim: &Simulator) -> Vec<String> {
    let responses = sim.responses().into_iter();
    responses.map(|it| prompt_of(&it.request())).collect()
}

#[tokio::test]
async fn a_tenant_at_its_limit_waits_alone_also_after_a_crash() {
    let sim = holds_every_run().await;
    let limit = "tenants.ann.max_concurrent = 1";
    let mut service = two_tenants(&sim, limit).start().await;
    let [ann, _] = callers(&service);
    let (first, second) = (ann.start("ann 1").await, ann.start("ann 2").await);
    ann.stream(&first).await.deltas(1).await;

    service.crash_and_restart().await;
    sim.wait_until(|it| it.counts().resumes > 0).await.unwrap();
    let [ann, bob] = callers(&service);
    sim.open("bob");
    bob.run("bob").await;
    let waiting = ann.poll(&second).await.run.unwrap();
    assert_eq!(waiting.state(), RunState::Queued);
    assert!(waiting.wait_reason.contains("limit of concurrent runs"));
    assert_eq!(prompts_in_order(&sim), ["ann 1", "bob"]);

    sim.open("ann 1");
    sim.open("ann 2");
    assert_eq!(ann.outcome(&second).await.1.text, "a b");
}

#[tokio::test]
async fn tenants_take_turns_and_none_can_fill_the_queue_for_all() {
    let sim = holds_every_run().await;
    let setup = two_tenants(&sim, "").set("max-concurrent", 1);
    let service = setup.set("max-queued", 4).start().await;
    let [ann, bob] = callers(&service);

    for (rpc, name, admitted) in [(&ann, "ann", 5), (&bob, "bob", 2)] {
        for number in 0..admitted {
            rpc.start(format!("{name} {number}")).await;
        }
        let one_more = rpc.try_start("Too many").await;
        refused(one_more, Code::ResourceExhausted, "QUEUE_FULL");
    }
    let turns = [
        "ann 0", "ann 1", "bob 0", "ann 2", "bob 1", "ann 3", "ann 4",
    ];
    turns.iter().for_each(|prompt| sim.open(prompt));
    sim.wait_until(|it| it.counts().creates == 7).await.unwrap();
    assert_eq!(prompts_in_order(&sim), turns);
}

#[tokio::test]
async fn revoking_a_key_ends_its_streams_and_waits_and_no_others() {
    let sim = Simulator::start(halting()).await.unwrap();
    let setup = two_tenants(&sim, "").file("ann.keys", "ann\nkept\n");
    let service = setup.start().await;
    let [revoked, kept] = ["ann", "kept"].map(|key| service.rpc_with_key(key));
    let run = revoked.start("Hello").await;
    let (mut doomed, mut spared) = (revoked.stream(&run).await, kept.stream(&run).await);
    doomed.deltas(10).await;
    let http = service.http().with("api-key", "ann");
    let mut events = http.stream(&run, None).await;
    events.deltas(10).await;

    let waiting = revoked.try_start("Hello".with(|it| it.wait = millis(50_000)));
    let revoke = async {
        sim.wait_until(|sim| sim.counts().creates == 3)
            .await
            .unwrap();
        fs::write(service.setup.path("ann.keys"), "kept\n").unwrap();
    };
    let creating = http.try_create(json!({"input": "Hello"}));
    let following = http.try_create(json!({"input": "And?", "previous_response_id": run}));
    let (waited, created, followed, ()) = tokio::join!(waiting, creating, following, revoke);
    followed.refused(401, "invalid_api_key");
    refused(waited, Code::Unauthenticated, "INVALID_KEY");
    created.refused(401, "invalid_api_key");
    refused(
        doomed.try_next().await,
        Code::Unauthenticated,
        "INVALID_KEY",
    );
    assert_eq!(events.try_next().await.unwrap().unwrap()["type"], "error");
    assert_eq!(events.try_next().await.unwrap(), None);

    sim.open(HALFWAY);
    spared.rest().await;
}

#[tokio::test]
async fn an_agent_at_its_limit_holds_up_no_other_of_the_tenant() {
    let sim = Simulator::start(echo().when("batch", halting()))
        .await
        .unwrap();
    let config =
        "tenants.ann.max_concurrent = 3\nagents.batch.max_concurrent = 2\nagents.chat = {}";
    let service = two_tenants(&sim, config).start().await;
    let [ann, bob] = callers(&service);
    let mut batch = Vec::new();
    for rpc in [&ann, &ann, &ann, &ann, &bob] {
        batch.push((rpc, rpc.start("batch".agent("batch")).await));
    }

    assert_eq!(ann.run("Hi".agent("chat")).await.1.text, "re: Hi");
    sim.wait_until(|sim| sim.held(HALFWAY) == 2).await.unwrap();
    assert_eq!(sim.counts().creates, 3);
    sim.open(HALFWAY);
    for (rpc, run) in batch {
        assert_eq!(rpc.outcome(&run).await.0.state(), RunState::Completed);
    }
}
