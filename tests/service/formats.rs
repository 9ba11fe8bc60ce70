//! What an earlier release stored still opens, and gives the same answers.
//!
//! Each folder in `formats/` holds a store, its export if that format is new too, and what client
//! commands printed with `--json` when that store was new.
//! Such a folder never changes: a new format adds another.

use std::{
    fs,
    path::{Path, PathBuf},
};

use continuo::simulator::{Script, Simulator};
use serde::Deserialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::harness::{Setup, Storage};

const FOLDER_FORMATS: [&str; 2] = ["1", "2"];
const EXPORT_FORMATS: [&str; 1] = ["1"];

#[derive(Deserialize)]
struct Exchange {
    arguments: Vec<String>,
    /// The start of its output. A run that was live may go on.
    lines: Vec<Value>,
}

fn fixture(format: &str, name: &str) -> PathBuf {
    let tests = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests");
    tests.join("service/formats").join(format).join(name)
}

fn copy(from: &Path, to: &Path) {
    if from.is_file() {
        fs::copy(from, to).unwrap();
        return;
    }
    fs::create_dir(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        copy(&entry.path(), &to.join(entry.file_name()));
    }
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

async fn assert_answers_as_before(format: &str, storage: Storage) {
    let sim = Simulator::start(Script::new()).await.unwrap();
    let mut service = Setup::on(&sim).storage(storage).start().await;
    // What the first start has upgraded, the second has to find.
    service.crash_and_restart().await;
    let transcript = fs::read(fixture(format, "transcript.json")).unwrap();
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
async fn a_folder_of_any_format_opens() {
    for format in FOLDER_FORMATS {
        let storage = Storage::sled();
        copy(&fixture(format, "store"), storage.location.as_ref());
        assert_answers_as_before(format, storage).await;
    }
}

#[tokio::test]
async fn an_export_of_any_format_imports() {
    for format in EXPORT_FORMATS {
        let (storage, export) = (Storage::new().await, fixture(format, "export"));
        let setup = Setup::new().storage(storage.clone());
        let import = setup
            .command(&["import", export.to_str().unwrap()])
            .output();
        let import = import.await.unwrap();
        assert!(import.status.success(), "{import:?}");
        assert_answers_as_before(format, storage).await;
    }
}
