//! What a release stored still opens, and gives the same answers.
//!
//! A fixture in `formats/` never changes: a new format adds another.
//!
//! `folder-2` and `export-1` each hold a small store, and what client commands printed with
//! `--json` when it was new.
//!
//! `release-0.1.0` holds one history in each of that release's formats. The binary of commit
//! 96fb35b made it against the simulator, with `--retention` and `--run-timeout` at 90 years:
//!
//! - `answers.binpb` has each run's request, and what the API then said about runs and sessions.
//! - `folder-2` is the folder after `kill -9`, with live entries in its log, less `ballast` and
//!   `lock`.
//! - `export-1` is `continuo export` of a copy of that folder.
//! - `postgres-1.sql` is that export, imported, served until the live runs were claimed, and
//!   killed again. It is from `pg_dump --inserts --no-owner` with `bytea_output=escape`, less the
//!   schema's name, the settings and the comments.
//! - Each `.jsonl` file is the whole stream of a generation that was live at the kill.

use std::fs;

use continuo::simulator::{Script, Simulator};
use serde::Deserialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::{
    fixtures,
    harness::{Setup, Storage},
    released_history::History,
};

#[derive(Deserialize)]
struct Exchange {
    arguments: Vec<String>,
    /// The start of its output. A run that was live may go on.
    lines: Vec<Value>,
}

/// Whether `now` says all that `then` did. A long string is recorded by its digest.
fn upholds(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(_), Value::Object(then)) => {
            then.iter().all(|(key, then)| upholds(&now[key], then))
        }
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| upholds(now, then))
        }
        (Value::String(now), Value::String(then)) if then.starts_with("sha256:") => {
            *then == format!("sha256:{}", hex::encode(Sha256::digest(now)))
        }
        _ => now == then,
    }
}

async fn assert_answers_as_before(fixture: &str, storage: Storage) {
    let sim = Simulator::start(Script::new()).await.unwrap();
    let mut service = Setup::on(&sim).storage(storage).start().await;
    // What the first start has upgraded, the second has to find.
    service.crash_and_restart().await;
    let transcript = fs::read(fixtures::path(fixture).join("transcript.json")).unwrap();
    for Exchange { arguments, lines } in serde_json::from_slice::<Vec<_>>(&transcript).unwrap() {
        let arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
        let output = service.cli(&arguments).await;
        let mut printed = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
        for then in lines {
            let now = printed.next().map_or(Value::Null, Result::unwrap);
            assert!(upholds(&now, &then), "{arguments:?}: {now} was {then}");
        }
    }
    assert_eq!(sim.counts().creates, 0);
}

#[tokio::test]
async fn a_folder_of_format_2_opens() {
    assert_answers_as_before("folder-2", fixtures::folder("folder-2/store")).await;
}

#[tokio::test]
async fn an_export_of_format_1_imports() {
    assert_answers_as_before("export-1", fixtures::import("export-1/export").await).await;
}

/// Checks two copies: one whose live runs can be replayed, and one whose runs have to be polled.
async fn assert_history_goes_on(copy: impl AsyncFn() -> Storage) {
    for history in [
        History::replayable().await,
        History::too_old_to_replay().await,
    ] {
        let service = history.setup(copy().await).start().await;
        history.assert_whole(service).await;
    }
}

#[tokio::test]
async fn the_released_history_goes_on_from_its_folder() {
    assert_history_goes_on(async || History::folder()).await;
}

#[tokio::test]
async fn the_released_history_goes_on_from_its_export() {
    assert_history_goes_on(History::imported).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_released_history_goes_on_from_its_tables() {
    assert_history_goes_on(History::tables).await;
}
