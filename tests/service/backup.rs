//! `continuo export` and `continuo import`.

use std::{fs, os::unix::fs::PermissionsExt, path::Path, process::Stdio};

use continuo::{
    pb::{self, payload::Content, update::Kind},
    simulator::{At, Item, Reply, Script, Simulator},
};
use tokio::io::AsyncWriteExt;

use crate::{
    harness::{Rpc, Service, Setup, Storage, reason, text_of},
    timeline::describe,
    usage::{by, total},
};

pub async fn copy(verb: &str, store: &Storage, file: &Path) -> Result<String, String> {
    let setup = Setup::new().storage(store.clone());
    let output = setup.command(&[verb, file.to_str().unwrap()]).output();
    let output = output.await.unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    match output.status.success() {
        true => Ok(said),
        false => Err(said),
    }
}

async fn upstream() -> Simulator {
    let arguments = format!(r#"{{"text": "{}"}}"#, "x".repeat(1 << 20));
    let call = Reply::of([Item::function_call("save", arguments)]).delta_bytes(1 << 18);
    let script = Script::new()
        .when(
            "Hold",
            Reply::text("one two three").gate("half", At::Deltas(1)),
        )
        .when("Call", call)
        .when("Long", Reply::words(20_000))
        .reply(Reply::words(5));
    Simulator::start(script).await.unwrap()
}

/// All that the API tells of a run.
async fn view(
    rpc: &Rpc,
    id: &str,
) -> (
    Vec<pb::Update>,
    Vec<Vec<u8>>,
    Option<pb::GetSessionResponse>,
) {
    let updates = rpc.stream(id).await.rest().await;
    let mut blobs = Vec::new();
    for update in &updates {
        let Some(Kind::Item(item)) = &update.kind else {
            continue;
        };
        let arguments = match &item.action {
            Some(pb::item::Action::ToolCall(call)) => call.arguments.as_ref(),
            _ => None,
        };
        for payload in item.payload.iter().chain(arguments) {
            if let Some(Content::Blob(blob)) = &payload.content {
                blobs.push(rpc.blob(&blob.id, 0).await.unwrap());
            }
        }
    }
    let request = pb::GetSessionRequest {
        session_id: rpc.poll(id).await.run.unwrap().session_id,
        ..Default::default()
    };
    let session = rpc.clone().get_session(request).await;
    (
        updates,
        blobs,
        session.ok().map(tonic::Response::into_inner),
    )
}

async fn everything_moves(from: Storage, to: Storage) {
    let sim = upstream().await;
    let setup = Setup::on(&sim).set("max-concurrent", 1);
    let mut old = setup.clone().storage(from.clone()).start().await;
    let keyed = pb::StartRunRequest {
        request_id: "once".into(),
        session_id: "chat".into(),
        labels: [("team".into(), "nul \0".into())].into(),
        .."Hello.".into()
    };
    let mut settled = Vec::new();
    for request in [keyed.clone(), "Call it.".into(), "Long, please.".into()] {
        let id = old.rpc().start(request).await;
        settled.push((view(&old.rpc(), &id).await, id));
    }
    assert_eq!(
        settled[1].0.1.len(),
        2,
        "the call and its arguments are blobs"
    );
    let (live, queued) = (
        old.rpc().start("Hold on.").await,
        old.rpc().start("Next.").await,
    );
    let seen = old.rpc().stream(&live).await.deltas(1).await;

    let story = describe(&old.rpc(), &settled[0].1).await;

    let file = setup.path("backup");
    let busy = copy("export", &from, &file).await.unwrap_err();
    assert!(busy.contains("is using"), "{busy}");
    old.stop().await;
    let exported = copy("export", &from, &file).await.unwrap();
    assert_eq!(exported, "exported 5 runs and 2 sessions\n");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let imported = copy("import", &to, &file).await.unwrap();
    assert_eq!(imported, "imported 5 runs and 2 sessions\n");

    let new = setup.storage(to).start().await;
    for (before, id) in &settled {
        assert!(view(&new.rpc(), id).await == *before, "{id} differs");
    }
    assert_eq!(describe(&new.rpc(), &settled[0].1).await, story);
    let total = total(&new.rpc(), by([])).await;
    assert_eq!(
        (total.runs, total.completed, total.input_required),
        (5, 2, 1)
    );
    assert_eq!(new.rpc().start(keyed.clone()).await, settled[0].1);
    let by_label = pb::ListRunsRequest {
        labels: keyed.labels,
        ..Default::default()
    };
    let listed = new.rpc().list_runs(by_label).await.unwrap();
    assert_eq!(listed.into_inner().runs.len(), 1);
    assert_eq!(sim.counts().creates, 4);

    sim.open("half");
    let token = &seen.last().unwrap().resume_token;
    let rest = new.rpc().stream(token).await.rest().await;
    assert_eq!(text_of(&seen) + &text_of(&rest), "one two three");
    assert_eq!(
        new.rpc().outcome(&queued).await.0.state(),
        pb::RunState::Completed
    );
    assert_eq!(sim.counts().creates, 5);
}

#[tokio::test]
async fn a_backup_restores_everything() {
    everything_moves(Storage::new().await, Storage::new().await).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_store_moves_between_the_engines() {
    everything_moves(Storage::sled(), Storage::postgres().await).await;
    everything_moves(Storage::postgres().await, Storage::sled()).await;
}

#[tokio::test]
async fn a_token_from_after_the_backup_is_refused() {
    let sim = upstream().await;
    let mut service = Service::on(&sim).await;
    let id = service.rpc().start("Hold on.").await;
    service.rpc().stream(&id).await.deltas(1).await;
    service.stop().await;
    let file = service.setup.path("backup");
    copy("export", &service.storage(), &file).await.unwrap();
    service.launch().await;
    sim.open("half");
    let later = service
        .rpc()
        .stream(&id)
        .await
        .deltas(2)
        .await
        .pop()
        .unwrap();

    let restored = Storage::new().await;
    copy("import", &restored, &file).await.unwrap();
    let restored = Setup::on(&sim).storage(restored).start().await;

    assert_eq!(restored.rpc().outcome(&id).await.1.text, "one two three");
    let refusal = restored.rpc().try_poll(&later.resume_token).await;
    assert_eq!(reason(&refusal.unwrap_err()), "HISTORY_LOST");
}

#[tokio::test]
async fn mistakes_are_refused_and_harm_nothing() {
    let sim = upstream().await;
    let mut service = Service::on(&sim).await;
    service.rpc().run("Hello.").await;
    service.stop().await;
    let (source, target) = (service.storage(), Storage::new().await);
    let (good, bad) = (service.setup.path("good"), service.setup.path("bad"));
    copy("export", &source, &good).await.unwrap();
    let bytes = fs::read(&good).unwrap();
    let refused = async |verb, store, file, cause| {
        let error = copy(verb, store, file).await.unwrap_err();
        assert!(error.contains(cause), "{error}");
    };

    let mistyped = Storage::at(&service.setup.path("mistyped"));
    refused("export", &mistyped, &bad, "there is no store").await;
    refused("export", &target, &bad, "there is no store").await;
    refused("export", &source, &good, "exists already").await;
    refused("import", &source, &good, "not empty").await;
    refused("import", &target, &bad, "No such file").await;
    let changed = |at: usize| [&bytes[..at], &[bytes[at] ^ 1], &bytes[at + 1..]].concat();
    for (contents, cause) in [
        (Vec::new(), "not written by"),
        (changed(0), "not written by"),
        (changed(19), "format 3, from a newer release"),
        (changed(20), "cut off or damaged"),
        (changed(bytes.len() / 2), "damaged"),
        (bytes[..bytes.len() - 10].to_vec(), "cut off"),
    ] {
        fs::write(&bad, contents).unwrap();
        refused("import", &target, &bad, cause).await;
    }

    let imported = copy("import", &target, &good).await.unwrap();
    assert_eq!(imported, "imported 1 run and 0 sessions\n");
}

#[tokio::test]
async fn a_pipe_carries_a_store_and_one_that_breaks_leaves_none_to_serve() {
    let sim = upstream().await;
    let mut service = Service::on(&sim).await;
    let (run, output) = service.rpc().run("Hello.").await;
    service.stop().await;
    let exported = service.setup.command(&["export", "-"]).output();
    let bytes = exported.await.unwrap().stdout;
    let import = async |bytes: &[u8]| {
        let setup = Setup::on(&sim).storage(Storage::new().await);
        let mut command = setup.command(&["import", "-"]);
        let mut child = command
            .stdin(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        child.stdin.take().unwrap().write_all(bytes).await.unwrap();
        (child.wait().await.unwrap().success(), setup)
    };

    let (is_whole, restored) = import(&bytes).await;
    assert!(is_whole);
    let restored = restored.start().await;
    assert_eq!(restored.rpc().outcome(&run.id).await, (run, output));

    let (is_whole, partial) = import(&bytes[..bytes.len() - 10]).await;
    assert!(!is_whole);
    let refusal = partial.refusal().await;
    assert!(refusal.contains("has not finished"), "{refusal}");
}
