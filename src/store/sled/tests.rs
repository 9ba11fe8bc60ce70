//! The conformance suite on sled, and the rules that only a folder has.

mod crashes;

use std::{
    fs,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::PathBuf,
    sync::Arc,
};

use futures::future::join_all;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use tempfile::TempDir;

use super::{SledStore, keys, space::Purpose};
use crate::{
    run::Record,
    store::{
        Blob, Effects, Store,
        conformance::{self, Site, Subject, fixtures::*},
    },
    time::Timestamp,
};

struct Place(TempDir);

impl Place {
    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn count(&self, folder: &str) -> usize {
        fs::read_dir(self.path(folder)).unwrap().count()
    }

    fn sled(&self) -> SledStore {
        SledStore::open(self.0.path(), None).unwrap()
    }

    fn refusal(&self) -> String {
        let opened = SledStore::open(self.0.path(), None);
        opened.err().unwrap().to_string()
    }
}

impl Site for Place {
    async fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    async fn open(&self) -> Arc<dyn Store> {
        Arc::new(self.sled())
    }
}

conformance::suite!(Place);

/// A completed run with a blob of each size, and 300 kB of journal.
async fn bulky_run(store: &dyn Store, sizes: &[usize]) -> Record {
    let mut record = insert(store, Record::example()).await;
    let text = "x".repeat(30_000);
    let entries: Vec<_> = (1..=10).map(|first| deltas(first, &[&text])).collect();
    let mut commit = append(&record, entries);
    for (sequence, size) in (1..).zip(sizes) {
        let blob = (blob_id(record.id, sequence), noise(*size));
        commit.payloads.push(blob);
    }
    store.commit(&commit).await.unwrap();
    store.commit(&complete(&mut record, 11)).await.unwrap();
    record
}

#[tokio::test]
async fn sled_makes_no_unsynced_blob_files() {
    let store = Subject::<Place>::new().await;
    let sizes = [4_000, 100_000, 256 << 10, 1 << 20];
    let runs = join_all((0..24).map(|_| bulky_run(&*store, &sizes))).await;
    // Deletes make sled merge pages, and reopening makes it rewrite them.
    for record in runs.iter().step_by(2) {
        store.delete(record.id).await.unwrap();
    }
    assert_eq!(store.site.count("blobs"), 0);
    let store = store.reopen().await;
    join_all((0..8).map(|_| bulky_run(&*store, &sizes))).await;
    assert_eq!(store.site.count("blobs"), 0);
}

#[tokio::test]
async fn space_is_reused_after_expiry() {
    let store = Subject::<Place>::new().await;
    let mut sizes = Vec::new();
    for _ in 0..24 {
        join_all((0..8).map(|_| bulky_run(&*store, &[200_000, 300_000]))).await;
        sizes.push(fs::metadata(store.site.path("db")).unwrap().blocks());
        for run in store.expired(EXPIRY, 100).await.unwrap() {
            store.delete(run).await.unwrap();
        }
        assert_eq!(store.site.count("large"), 0);
    }
    // Without reuse, the last would be four times the sixth.
    assert!(
        sizes[23] < sizes[5] * 2,
        "the file keeps growing: {sizes:?}"
    );
}

#[tokio::test]
async fn a_deleted_run_leaves_no_key_even_if_a_crash_interrupts() {
    let place = Place::new().await;
    let store = place.sled();
    let run = bulky_run(&store, &[10_000, 300_000]).await.id;
    let first_step = store.write(Purpose::Upkeep, move |t| {
        t.delete(run, crate::store::Removal::Deletion)
    });
    first_step.await.unwrap();
    drop(store);
    // Closing waits for the purge that opening begins.
    drop(place.sled());

    let store = place.sled();
    let left: Vec<_> = store.shared.db.iter().keys().flatten().collect();
    assert_eq!(
        left,
        [
            keys::CENSUS,
            keys::CHECKPOINT,
            keys::FORMAT,
            keys::LOG_START,
            keys::REUSABLE
        ]
    );
    assert_eq!(place.count("large"), 0);
}

#[tokio::test]
async fn files_that_no_key_names_are_removed_on_opening() {
    let store = Subject::<Place>::new().await;
    let run = bulky_run(&*store, &[300_000]).await.id;
    let uncommitted = hex::encode(keys::blob(Blob::Output(blob_id(run, 9))));
    for name in [".tmpStaged", &uncommitted] {
        fs::write(store.site.path("large").join(name), "left by a crash").unwrap();
    }
    let store = store.reopen().await;
    assert_eq!(store.site.count("large"), 1);
    let kept = store.read_whole(Blob::Output(blob_id(run, 1))).await;
    assert!(kept.unwrap() == noise(300_000));
}

#[tokio::test]
async fn a_newer_format_is_refused_and_left_alone() {
    let place = Place::new().await;
    let store = place.sled();
    let db = &store.shared.db;
    db.insert(keys::FORMAT, &4_u64.to_be_bytes()).unwrap();
    db.flush().unwrap();
    drop(store);
    fs::write(place.path("large/of-the-newer-format"), "data").unwrap();

    assert!(place.refusal().contains("format 4, from a newer release"));
    assert_eq!(place.count("large"), 1);
}

#[tokio::test]
async fn an_unreadable_record_does_not_hold_up_a_claim() {
    let place = Place::new().await;
    let store = place.sled();
    let damaged = insert(&store, Record::example()).await;
    let readable = insert(&store, Record::example()).await;
    let damage = store.write(Purpose::Upkeep, move |t| {
        t.edit.add(keys::record(damaged.id), b"{}");
        Ok(())
    });
    damage.await.unwrap();
    drop(store);

    let claimed = place.sled().claim().await.unwrap().into_iter();
    let claimed: Vec<_> = claimed.map(|it| it.record.id).collect();
    assert_eq!(claimed, [readable.id]);
}

#[tokio::test]
async fn an_unreadable_effect_holds_up_no_other() {
    let place = Place::new().await;
    let store = place.sled();
    let effects = [10, 20].map(conformance::effects::due_at);
    store.put_effects(&effects).await.unwrap();
    let key = keys::effect(effects[0].id());
    let damage = store.write(Purpose::Upkeep, move |t| {
        t.edit.add(key, b"{}");
        Ok(())
    });
    damage.await.unwrap();

    let take = async || store.take_effects(Timestamp(20), Timestamp(30), 1).await;
    assert_eq!(take().await.unwrap(), []);
    assert_eq!(take().await.unwrap()[0].id(), effects[1].id());
}

#[tokio::test]
async fn a_folder_in_use_is_refused() {
    let store = Subject::<Place>::new().await;
    assert!(store.site.refusal().contains("another process"));
    insert(&*store, Record::example()).await;
}

#[tokio::test]
async fn a_folder_of_other_files_is_refused() {
    let place = Place::new().await;
    fs::write(place.path("thesis.txt"), "mine").unwrap();
    assert!(place.refusal().contains("holds other files"));
    assert_eq!(place.count(""), 1);
}

#[tokio::test]
async fn only_its_owner_can_read_the_store() {
    let store = Subject::<Place>::new().await;
    for name in ["", "db", "large"] {
        let mode = fs::metadata(store.site.path(name)).unwrap().permissions();
        assert_eq!(mode.mode() & 0o077, 0, "{name:?}");
    }
}

#[tokio::test]
async fn journals_are_whole_however_their_entries_are_logged_and_packed() {
    let mut random = StdRng::seed_from_u64(7);
    let mut store = Subject::<Place>::new().await;
    let runs = join_all((0..12).map(|_| insert(&*store, Record::example()))).await;
    let mut expected = vec![Vec::new(); runs.len()];
    for _ in 0..120 {
        let mut commits = Vec::new();
        for (record, journal) in runs.iter().zip(&mut expected) {
            let before = journal.len();
            for _ in 0..*[0, 1, 1, 1, 1, 3].choose(&mut random).unwrap() {
                let size = *[1, 1, 1, 300, 3_700, 9_000].choose(&mut random).unwrap();
                journal.push(deltas(journal.len() as u64 + 1, &[&"x".repeat(size)]));
            }
            commits.push(append(record, &journal[before..]));
        }
        let committed = join_all(commits.iter().map(|commit| store.commit(commit))).await;
        committed.into_iter().for_each(Result::unwrap);
        if random.random_ratio(1, 15) {
            store = store.reopen().await;
            for (record, expected) in runs.iter().zip(&expected) {
                assert!(journal(&*store, record.id).await == *expected);
            }
        }
    }
}

#[tokio::test]
async fn a_silent_run_does_not_keep_the_log_growing() {
    let place = Place::new().await;
    let store = place.sled();
    let silent = insert(&store, Record::example()).await;
    let its_entry = deltas(1, &["hello"]);
    let its_commit = append(&silent, [its_entry.clone()]);
    store.commit(&its_commit).await.unwrap();

    // All of it passes through the log: 72 MB.
    let text = "x".repeat(3_000);
    let talk = async |_| {
        let record = insert(&store, Record::example()).await;
        for first in 1..=80 {
            let commit = append(&record, [deltas(first, &[&text])]);
            store.commit(&commit).await.unwrap();
        }
    };
    join_all((0..200).map(talk)).await;

    let segments = fs::read_dir(place.path("log")).unwrap().flatten();
    let size: u64 = segments
        .map(|it| it.metadata().map_or(0, |it| it.len()))
        .sum();
    assert!(size < 20 << 20, "{size} bytes");
    drop(store);
    assert_eq!(journal(&place.sled(), silent.id).await, [its_entry]);
}
