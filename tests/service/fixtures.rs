//! Makes a test's own store from a fixture in `formats/`.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::{
    harness::{Setup, Storage},
    tables::Tables,
};

pub fn path(fixture: &str) -> PathBuf {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    root.join("tests/service/formats").join(fixture)
}

pub fn folder(fixture: &str) -> Storage {
    let storage = Storage::sled();
    copy(&path(fixture), storage.location.as_ref());
    // Git keeps no empty folder, and a store is recognised by this one.
    fs::create_dir_all(Path::new(&storage.location).join("large")).unwrap();
    storage
}

/// Imports an export into the kind of store that this test run is about.
pub async fn import(fixture: &str) -> Storage {
    let storage = Storage::new().await;
    let setup = Setup::new().storage(storage.clone());
    let mut command = setup.command(&["import"]);
    let output = command.arg(path(fixture)).output().await.unwrap();
    assert!(output.status.success(), "{output:?}");
    storage
}

/// Loads a dump into a new schema.
pub async fn tables(fixture: &str) -> Storage {
    let storage = Storage::postgres().await;
    let mut tables = Tables::of(&storage).await;
    let dump = fs::read_to_string(path(fixture)).unwrap();
    tables.execute(&dump).await;
    // The dumped replica is dead, whatever this machine's clock says.
    let end_leases = "UPDATE replicas SET lease_end = now()";
    tables.execute(end_leases).await;
    storage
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
