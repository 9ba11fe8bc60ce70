//! A service on a simulator, and the checks that hold for every run.

use std::time::Duration;

use continuo::{
    pb::{self, RunState, payload::Content, update::Kind},
    simulator::{At, Reply, Script, Simulator},
};
use futures::future::join_all;
use serde_json::Value;

use crate::harness::{Rpc, Service, Setup, Storage, eventually, text_of};

/// The gate at which [`halting`] waits.
pub const HALFWAY: &str = "halfway";

/// Twenty words, with a wait after the tenth.
pub fn halting() -> Reply {
    Reply::words(20).gate(HALFWAY, At::Deltas(10))
}

/// A plain request with some more fields.
pub fn request(fill: impl FnOnce(&mut pb::StartRunRequest)) -> pb::StartRunRequest {
    let mut request = "Hello".into();
    fill(&mut request);
    request
}

pub fn millis(count: u64) -> Option<prost_types::Duration> {
    Duration::from_millis(count).try_into().ok()
}

pub fn token_after(updates: &[pb::Update]) -> &str {
    &updates.last().unwrap().resume_token
}

/// Checks the cases side by side, since most of their time is spent waiting.
pub async fn each<T>(cases: impl IntoIterator<Item = T>, check: impl AsyncFn(T)) {
    join_all(cases.into_iter().map(|case| check(case))).await;
}

pub struct Rig {
    pub sim: Simulator,
    pub service: Service,
}

impl Rig {
    pub async fn new(script: impl Into<Script>) -> Self {
        Self::with(script, &[]).await
    }

    pub async fn with(script: impl Into<Script>, flags: &[(&str, &str)]) -> Self {
        Self::on(Storage::new().await, script, flags).await
    }

    /// On sled, whichever store the other tests use.
    pub async fn on_sled(script: impl Into<Script>, flags: &[(&str, &str)]) -> Self {
        Self::on(Storage::sled(), script, flags).await
    }

    pub async fn on(storage: Storage, script: impl Into<Script>, flags: &[(&str, &str)]) -> Self {
        let sim = Simulator::start(script).await.unwrap();
        let set = |setup: Setup, &(flag, value)| setup.set(flag, value);
        let setup = flags.iter().fold(Setup::on(&sim), set);
        let service = setup.storage(storage).start().await;
        Self { sim, service }
    }

    /// A new connection.
    pub fn rpc(&self) -> Rpc {
        self.service.rpc()
    }

    pub async fn start(&self, request: impl Into<pb::StartRunRequest>) -> String {
        self.rpc().start(request).await
    }

    /// Starts a run of [`halting`], and reads it as far as its gate.
    pub async fn start_halfway(
        &self,
        request: impl Into<pb::StartRunRequest>,
    ) -> (String, Vec<pb::Update>) {
        let run = self.start(request).await;
        let head = self.rpc().stream(&run).await.deltas(10).await;
        (run, head)
    }

    pub async fn run(&self, request: impl Into<pb::StartRunRequest>) -> Ended {
        self.ended(&self.start(request).await).await
    }

    pub async fn ended(&self, run: &str) -> Ended {
        Ended::read(&self.rpc(), run).await
    }

    /// Waits for a run that has to complete with the text of its generation.
    pub async fn whole(&self, run: &str) -> Ended {
        let ended = self.ended(run).await;
        assert_eq!(ended.run.state(), RunState::Completed, "{:?}", ended.run);
        let generation = self.sim.response(&ended.run.upstream_response_id).unwrap();
        assert_eq!(ended.output.text, generation.text());
        assert_eq!(ended.output.items.len(), generation.output().len());
        ended
    }

    pub async fn run_whole(&self, request: impl Into<pb::StartRunRequest>) -> Ended {
        self.whole(&self.start(request).await).await
    }

    /// Checks that the token after `head` yields exactly the rest of a whole run.
    pub async fn resumes_whole(&self, run: &str, head: &[pb::Update]) -> Ended {
        let rest = self.rpc().stream(token_after(head)).await.rest().await;
        let ended = self.whole(run).await;
        assert_eq!([head, &rest].concat(), ended.updates);
        ended
    }

    pub async fn until(&self, holds: impl FnMut(&Simulator) -> bool) {
        self.sim.wait_until(holds).await.unwrap();
    }

    pub async fn until_run(&self, run: &str, holds: impl Fn(&pb::Run) -> bool) {
        let rpc = self.rpc();
        let polled = async || holds(&rpc.poll(run).await.run.unwrap());
        eventually("the run to move on", polled).await;
    }

    pub async fn until_waiting(&self, run: &str, cause: &str) {
        let says_why = |run: &pb::Run| {
            assert!(!run.state().is_settled(), "{run:?}");
            run.wait_reason.contains(cause)
        };
        self.until_run(run, says_why).await;
    }

    pub fn creates(&self) -> usize {
        self.sim.counts().creates
    }

    /// A payload's JSON, from its blob if need be.
    pub async fn json(&self, payload: &Option<pb::Payload>) -> Value {
        match payload.clone().unwrap().content.unwrap() {
            Content::Json(json) => serde_json::from_str(&json).unwrap(),
            Content::Blob(blob) => {
                let bytes = self.rpc().blob(&blob.id, 0).await.unwrap();
                assert_eq!(bytes.len() as u64, blob.size);
                serde_json::from_slice(&bytes).unwrap()
            }
        }
    }

    pub async fn items(&self, output: &pb::Output) -> Vec<Value> {
        let mut items = Vec::new();
        for item in &output.items {
            items.push(self.json(&item.payload).await);
        }
        items
    }
}

/// A settled run, on which its stream and a poll agree.
pub struct Ended {
    pub run: pb::Run,
    pub output: pb::Output,
    pub updates: Vec<pb::Update>,
}

impl Ended {
    pub async fn read(rpc: &Rpc, run: &str) -> Self {
        let updates = rpc.stream(run).await.rest().await;
        let polled = rpc.poll(run).await;
        let (run, output) = (polled.run.unwrap(), polled.output.unwrap());

        assert_eq!(polled.resume_token, "");
        assert_eq!(text_of(&updates), output.text);
        let settled = Some(Kind::Settled(run.clone().into()));
        for (sequence, update) in (1..).zip(&updates) {
            let is_last = sequence == updates.len() as u64;
            assert_eq!(update.sequence, sequence);
            assert_eq!(update.resume_token.is_empty(), is_last);
            assert_eq!(update.kind == settled, is_last);
        }
        assert_eq!(run.wait_reason, "");
        Self {
            run,
            output,
            updates,
        }
    }

    #[track_caller]
    pub fn failed(&self, reason: &str) -> &pb::Failure {
        self.failure(RunState::Failed, reason)
    }

    #[track_caller]
    pub fn incomplete(&self, reason: &str) -> &pb::Failure {
        self.failure(RunState::Incomplete, reason)
    }

    #[track_caller]
    fn failure(&self, state: RunState, reason: &str) -> &pb::Failure {
        assert_eq!(self.run.state(), state, "{reason}: {:?}", self.run);
        let failure = self.run.failure.as_ref().unwrap();
        assert_eq!(failure.reason, reason, "{failure:?}");
        assert_ne!(failure.message, "");
        failure
    }

    pub fn kinds(&self) -> impl Iterator<Item = &Kind> {
        self.updates.iter().flat_map(|update| &update.kind)
    }

    pub fn events(&self) -> impl Iterator<Item = &pb::UpstreamEvent> {
        self.kinds().filter_map(|kind| match kind {
            Kind::Event(event) => Some(&**event),
            _ => None,
        })
    }

    /// One for each word if all were streamed, and fewer if a poll brought some.
    pub fn text_deltas(&self) -> usize {
        let is_text = |kind: &&Kind| matches!(kind, Kind::TextDelta(_));
        self.kinds().filter(is_text).count()
    }

    pub fn reasoning(&self) -> String {
        let deltas = self.kinds().map(|kind| match kind {
            Kind::ReasoningDelta(delta) => delta.text.as_str(),
            _ => "",
        });
        deltas.collect()
    }
}
