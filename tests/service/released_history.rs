//! The history that release 0.1.0 stored, and the checks that it is whole and goes on.
//!
//! `formats.rs` says how it was made. Each run's request id says what the run is there for.

use std::{collections::BTreeMap, fs, time::Duration};

use continuo::{
    pb::{self, RunState, input::Kind},
    simulator::{At, Reply, Script, Simulator},
};
use prost::Message;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{
    answers::unanswered,
    fixtures,
    harness::{
        Rpc, Service, Setup, Storage,
        conversation::{history, inputs, last_request, outline, session_page, tool_output, turn},
        eventually,
        http::streamed_text,
    },
    rig::{Ended, HALFWAY, Rig, token_after},
    timeline::describe,
    usage::{by, total},
};

/// The runs that were generating at the kill. They held all slots, so that one more was queued.
const LIVE: [&str; 4] = [
    "live-in-text",
    "live-in-reasoning",
    "live-in-arguments",
    "live-in-session",
];
/// How many deltas each of them had had.
const STORED_DELTAS: usize = 6;
const NEW_ANSWER: &str = "A new answer.";

/// What the release's API said just before the kill.
#[derive(Message)]
pub struct Answers {
    /// Oldest first.
    #[prost(message, repeated, tag = 1)]
    pub runs: Vec<StoredRun>,
    #[prost(message, repeated, tag = 2)]
    pub sessions: Vec<pb::GetSessionResponse>,
    /// The SHA-256 of each blob, by its id.
    #[prost(btree_map = "string, bytes", tag = 3)]
    pub blobs: BTreeMap<String, Vec<u8>>,
}

#[derive(Message)]
pub struct StoredRun {
    #[prost(message, required, tag = 1)]
    pub request: pb::StartRunRequest,
    #[prost(string, tag = 2)]
    pub first_token: String,
    #[prost(message, repeated, tag = 3)]
    pub updates: Vec<pb::Update>,
    #[prost(message, required, tag = 4)]
    pub poll: pb::PollRunResponse,
}

impl StoredRun {
    fn run(&self) -> &pb::Run {
        self.poll.run.as_ref().unwrap()
    }
}

impl Answers {
    fn run(&self, request_id: &str) -> &StoredRun {
        let mut runs = self.runs.iter();
        runs.find(|it| it.request.request_id == request_id).unwrap()
    }

    fn session(&self, id: &str) -> &pb::GetSessionResponse {
        let mut sessions = self.sessions.iter();
        sessions.find(|it| id_of(it) == id).unwrap()
    }
}

fn id_of(page: &pb::GetSessionResponse) -> &str {
    &page.session.as_ref().unwrap().id
}

/// The answers, and an upstream that has the live generations where the kill left them.
pub struct History {
    answers: Answers,
    sim: Simulator,
}

impl History {
    pub fn folder() -> Storage {
        fixtures::folder("release-0.1.0/folder-2")
    }

    pub async fn imported() -> Storage {
        fixtures::import("release-0.1.0/export-1").await
    }

    pub async fn tables() -> Storage {
        fixtures::tables("release-0.1.0/postgres-1.sql").await
    }

    pub async fn replayable() -> Self {
        Self::new(Duration::from_secs(3_600)).await
    }

    pub async fn too_old_to_replay() -> Self {
        Self::new(Duration::ZERO).await
    }

    async fn new(replay_window: Duration) -> Self {
        let folder = fixtures::path("release-0.1.0");
        let mut script = Script::new();
        for name in LIVE {
            let events = fs::read_to_string(folder.join(format!("{name}.jsonl"))).unwrap();
            let reply = Reply::recording(&events).replay_window(replay_window);
            script = script.reply(reply.gate(HALFWAY, At::Deltas(STORED_DELTAS)));
        }
        let script = script.reply(Reply::text(NEW_ANSWER));
        let sim = Simulator::start(script).await.unwrap();

        // A recording keeps its response id, so these creates put the generations back.
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        for name in LIVE {
            let body = json!({"input": name, "background": true, "stream": true});
            let create = client.post(format!("{}/responses", sim.base_url()));
            let created = create.body(body.to_string()).send().await.unwrap();
            created.error_for_status().unwrap();
        }
        let answers = fs::read(folder.join("answers.binpb")).unwrap();
        let answers = Answers::decode(answers.as_slice()).unwrap();
        Self { answers, sim }
    }

    pub fn setup(&self, storage: Storage) -> Setup {
        let setup = Setup::on(&self.sim).set("max-concurrent", LIVE.len());
        setup.storage(storage)
    }

    /// Checks a service from [`Self::setup`], lets its runs finish, and returns it still running.
    pub async fn assert_whole(self, service: Service) -> Service {
        let Self { answers, sim } = self;
        let mut rig = Rig { sim, service };
        assert_runs_as_before(&rig.rpc(), &answers).await;
        assert_lists_as_before(&rig.rpc(), &answers).await;
        assert_sessions_and_blobs_as_before(&rig.rpc(), &answers).await;
        assert_eq!(rig.creates(), LIVE.len());

        // What the first start has migrated, the second has to find.
        rig.service.crash_and_restart().await;
        assert_runs_as_before(&rig.rpc(), &answers).await;
        assert_live_runs_finish(&rig, &answers).await;
        assert_each_run_is_counted_once(&rig.rpc(), &answers).await;
        assert_sessions_go_on(&rig, &answers).await;
        assert_open_calls_can_be_answered(&rig, &answers).await;
        assert_all_is_there_over_http(&rig, &answers).await;
        rig.service
    }
}

/// The totals have to agree with the runs themselves, from which a question about labels is answered.
async fn assert_each_run_is_counted_once(rpc: &Rpc, answers: &Answers) {
    let expected = total(rpc, by(["label:any"])).await;
    assert_eq!(expected.runs as usize, answers.runs.len());
    eventually("the totals", async || total(rpc, by([])).await == expected).await;
    for stored in &answers.runs {
        let description = describe(rpc, &stored.run().id).await;
        assert_eq!(description.timeline[0].start_time, stored.run().create_time);
        assert!(!description.input.is_empty());
    }
}

/// A wait reason is prose for people, which a release may reword.
fn without_wait_reason(run: &pb::Run) -> pb::Run {
    let wait_reason = String::new();
    pb::Run {
        wait_reason,
        ..run.clone()
    }
}

async fn assert_stream_begins(rpc: &Rpc, target: &str, expected: &[pb::Update]) {
    let mut stream = rpc.stream(target).await;
    for update in expected {
        assert_eq!(stream.try_next().await.unwrap().as_ref(), Some(update));
    }
}

async fn assert_runs_as_before(rpc: &Rpc, answers: &Answers) {
    for stored in &answers.runs {
        let (id, updates) = (&stored.run().id, &stored.updates);
        assert_stream_begins(rpc, id, updates).await;
        assert_stream_begins(rpc, &stored.first_token, updates).await;
        for read in 1..updates.len() {
            let (head, rest) = updates.split_at(read);
            assert_stream_begins(rpc, token_after(head), rest).await;
        }

        let poll = rpc.poll(id).await;
        let run = without_wait_reason(&poll.run.unwrap());
        assert_eq!(run, without_wait_reason(stored.run()));
        assert_eq!(poll.output, stored.poll.output);
        assert_eq!(poll.resume_token, stored.poll.resume_token);
        assert_eq!(rpc.start(stored.request.clone()).await, *id);
    }
}

async fn assert_lists_as_before(rpc: &Rpc, answers: &Answers) {
    let check = async |filter: pb::ListRunsRequest, matches: fn(&pb::Run) -> bool| {
        let listed = rpc.clone().list_runs(filter).await.unwrap().into_inner();
        let listed: Vec<_> = listed.runs.iter().map(without_wait_reason).collect();
        let stored = answers.runs.iter().rev().map(StoredRun::run);
        let expected = stored.filter(|run| matches(run)).map(without_wait_reason);
        assert_ne!(listed, []);
        assert_eq!(listed, expected.collect::<Vec<_>>());
    };
    let filter = |set: fn(&mut pb::ListRunsRequest)| {
        let mut filter = pb::ListRunsRequest::default();
        set(&mut filter);
        filter
    };
    check(filter(|_| {}), |_| true).await;
    let by_label = filter(|it| it.labels = [("team".into(), "blue".into())].into());
    check(by_label, |run| run.labels.values().any(|it| it == "blue")).await;
    let by_session = filter(|it| it.session_id = "trip".into());
    check(by_session, |run| run.session_id == "trip").await;
    let by_state = filter(|it| it.set_state(RunState::Running));
    check(by_state, |run| run.state() == RunState::Running).await;
}

async fn assert_sessions_and_blobs_as_before(rpc: &Rpc, answers: &Answers) {
    for page in &answers.sessions {
        let mut found = session_page(rpc, id_of(page), 0, "").await.unwrap();
        // The release had none of these.
        let session = found.session.as_mut().unwrap();
        (session.use_time, session.waiting_run_id) = Default::default();
        (found.origins, found.questions) = Default::default();
        assert_eq!(found, *page);
    }
    for (id, digest) in &answers.blobs {
        let blob = rpc.blob(id, 0).await.unwrap();
        assert_eq!(Sha256::digest(blob).to_vec(), *digest, "{id}");
    }
}

/// The final response encrypts reasoning anew, so it differs there from the item that was streamed.
fn without_ciphertext(mut items: Vec<Value>) -> Vec<Value> {
    for item in &mut items {
        item["encrypted_content"].take();
    }
    items
}

async fn assert_live_runs_finish(rig: &Rig, answers: &Answers) {
    rig.sim.open(HALFWAY);
    for name in LIVE {
        let stored = answers.run(name);
        let mut rest = rig.rpc().stream(token_after(&stored.updates)).await;
        let rest = rest.rest().await;
        let ended = rig.ended(&stored.run().id).await;
        assert_eq!([&stored.updates[..], &rest].concat(), ended.updates);

        let generation = rig.sim.response(&stored.run().upstream_response_id);
        let generation = generation.unwrap();
        assert_eq!(ended.run.failure, None);
        assert_eq!(ended.output.text, generation.text());
        let items = without_ciphertext(rig.items(&ended.output).await);
        assert_eq!(items, without_ciphertext(generation.output()));
        let summary = generation.output()[0]["summary"][0]["text"].clone();
        assert_eq!(ended.reasoning(), summary.as_str().unwrap_or_default());
    }
    let queued = rig.whole(&answers.run("queued").run().id).await;
    assert_eq!(queued.output.text, NEW_ANSWER);
    assert_eq!(outline(&last_request(&rig.sim)["input"]), ["user: Wait."]);
    assert_eq!(rig.creates(), LIVE.len() + 1);
}

async fn assert_sessions_go_on(rig: &Rig, answers: &Answers) {
    let before = history(&rig.service, "chat").await;
    rig.run_whole(turn("chat", "Go on.")).await;
    let sent = last_request(&rig.sim)["input"].clone();
    let live = answers.run("live-in-session").run();
    let live = rig.ended(&live.id).await.output;
    let expected = [
        "user: My name is Ada.",
        "assistant: Hello, Ada.",
        "user: Tell me a story.",
        "reasoning",
        &format!("assistant: {}", live.text),
        "user: Go on.",
    ];
    assert_eq!(outline(&sent), expected);
    assert_eq!(items(&sent)[..expected.len() - 1], *items(&before));
    assert_eq!(items(&sent)[3..5], rig.items(&live).await);
}

async fn assert_open_calls_can_be_answered(rig: &Rig, answers: &Answers) {
    let open = &answers.session("trip").session.as_ref().unwrap();
    let approval = Kind::Approval(pb::Approval {
        approval_request_id: open.pending_call_ids[1].clone(),
        approve: true,
        ..Default::default()
    });
    let output = tool_output(&open.pending_call_ids[0], "Sleet");
    let before = history(&rig.service, "trip").await;
    let asking = &answers.run("open-calls").run().id;
    let waits = async || unanswered(&rig.service).await.contains(asking);
    eventually("the run to be listed as unanswered", waits).await;
    rig.run_whole(inputs("trip", [output, approval])).await;
    assert!(!waits().await);

    let sent = last_request(&rig.sim);
    let (earlier, added) = items(&sent["input"]).split_at(items(&before).len());
    assert!(earlier == items(&before));
    let added = outline(&added.into());
    assert_eq!(added, ["function_call_output", "mcp_approval_response"]);
    let asked = &answers.run("open-calls").request;
    let options: Value = serde_json::from_str(&asked.options_json).unwrap();
    assert_eq!(sent["instructions"], asked.instructions);
    assert_eq!(sent["tools"], options["tools"]);
}

async fn assert_all_is_there_over_http(rig: &Rig, answers: &Answers) {
    let http = rig.service.http();
    for stored in &answers.runs {
        let Ended { run, output, .. } = rig.ended(&stored.run().id).await;
        let events = http.whole(&run.id).await;
        assert_eq!(
            streamed_text(&events),
            output.text,
            "{}",
            stored.request.request_id
        );
        assert_eq!(
            http.stream(&run.id, Some(1)).await.rest().await,
            events[2..]
        );
    }
    let listed = http.get("/conversations/chat/items?order=asc").await.ok();
    assert_eq!(
        outline(&listed["data"]),
        outline(&history(&rig.service, "chat").await)
    );

    let continuing =
        |name| json!({"previous_response_id": answers.run(name).run().id, "input": "On."});
    http.create(continuing("queued")).await;
    assert_eq!(
        outline(&last_request(&rig.sim)["input"]),
        ["user: Wait.", "assistant: A new answer.", "user: On."]
    );
    http.try_create(continuing("open-calls"))
        .await
        .refused(400, "invalid_field");
}

fn items(array: &Value) -> &[Value] {
    array.as_array().unwrap()
}
