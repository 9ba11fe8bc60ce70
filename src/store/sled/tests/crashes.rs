//! What a crash can leave of the log, and of sled behind it.

use std::{fs, path::Path};

use super::*;
use crate::run::journal::EncodedEntry;

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        match entry.file_name() {
            name if name == "ballast" => {}
            name if entry.path().is_dir() => copy(&entry.path(), &to.join(name)),
            name => drop(fs::copy(entry.path(), to.join(name)).unwrap()),
        }
    }
}

impl Place {
    /// The folder as a kill would leave it: without what sled has only in memory.
    async fn killed(&self, store: &SledStore) -> Self {
        let _writer_is_idle = store.shared.buffer.read().await;
        self.copy().await
    }

    async fn copy(&self) -> Self {
        let twin = Self::new().await;
        copy(self.0.path(), twin.0.path());
        twin
    }

    fn segment(&self, number: u64) -> PathBuf {
        let mut files = fs::read_dir(self.path("log")).unwrap().flatten();
        let prefix = format!("{number}-");
        let file = files.find(|it| it.file_name().to_str().unwrap().starts_with(&prefix));
        file.unwrap().path()
    }

    fn segments(&self) -> Vec<u64> {
        let names = fs::read_dir(self.path("log")).unwrap().flatten();
        let numbers =
            names.filter_map(|it| it.file_name().to_str()?.split_once('-')?.0.parse().ok());
        let mut numbers: Vec<_> = numbers.collect();
        numbers.sort();
        numbers
    }
}

/// A killed store whose log has a live run and three words, with the log's size after each word.
async fn three_words() -> (Place, Record, Vec<(EncodedEntry, usize)>) {
    let place = Place::new().await;
    let store = place.sled();
    let record = insert(&store, Record::example()).await;
    let mut words = Vec::new();
    for (first, word) in (1..).zip(["one", "two", "three"]) {
        let entry = deltas(first, &[word]);
        let commit = append(&record, [entry.clone()]);
        store.commit(&commit).await.unwrap();
        words.push((entry, fs::read(place.segment(0)).unwrap().len()));
    }
    (place.killed(&store).await, record, words)
}

#[tokio::test]
async fn an_unfinished_frame_is_dropped_and_the_log_goes_on() {
    let (place, record, words) = three_words().await;
    let (log, kept) = (fs::read(place.segment(0)).unwrap(), words[1].1);
    for cut in (kept..log.len()).step_by(5) {
        let twin = place.copy().await;
        let mut torn = log[..cut].to_vec();
        // The file's new size may or may not have reached the disk.
        torn.resize(cut + cut % 2 * 100, 0);
        fs::write(twin.segment(0), torn).unwrap();

        let (store, instead) = (twin.sled(), deltas(3, &["3"]));
        let commit = append(&record, [instead.clone()]);
        store.commit(&commit).await.unwrap();
        let expected = [words[0].0.clone(), words[1].0.clone(), instead];
        let twin = twin.killed(&store).await;
        assert_eq!(journal(&twin.sled(), record.id).await, expected);
    }
}

#[tokio::test]
async fn damage_before_the_end_of_the_log_is_refused() {
    let (place, _, words) = three_words().await;
    for offset in [0, 8, 15, 17, 30, words[0].1, words[1].1 - 1] {
        let twin = place.copy().await;
        let mut log = fs::read(twin.segment(0)).unwrap();
        log[offset] ^= 1;
        fs::write(twin.segment(0), &log).unwrap();
        assert!(twin.refusal().contains("damaged log"), "{offset}");
        assert_eq!(fs::read(twin.segment(0)).unwrap(), log);
    }
}

#[tokio::test]
async fn a_hole_in_a_journal_is_refused() {
    let (place, _, words) = three_words().await;
    let mut log = fs::read(place.segment(0)).unwrap();
    log.drain(words[0].1..words[1].1);
    fs::write(place.segment(0), log).unwrap();
    assert!(place.refusal().contains("damaged log"));
}

#[tokio::test]
async fn a_folder_that_was_copied_without_its_log_is_refused() {
    let (place, ..) = three_words().await;
    fs::remove_dir_all(place.path("log")).unwrap();
    assert!(place.refusal().contains("damaged log or `db`"));
}

#[tokio::test]
async fn a_kill_loses_nothing_while_segments_come_and_go() {
    let mut random = StdRng::seed_from_u64(11);
    let place = Place::new().await;
    let store = place.sled();
    let (live, mut words) = (insert(&store, Record::example()).await, Vec::new());
    let (mut kept, mut deleted) = (Vec::new(), Vec::new());
    for round in 0..30 {
        let size = *[5, 1_500].choose(&mut random).unwrap();
        words.push(deltas(round + 1, &[&"x".repeat(size)]));
        let commit = append(&live, &words[round as usize..]);
        store.commit(&commit).await.unwrap();
        kept.push(bulky_run(&store, &[100_000]).await);
        if random.random() {
            let run = kept.swap_remove(random.random_range(0..kept.len())).id;
            store.delete(run).await.unwrap();
            deleted.push(run);
        }
        if round % 4 == 1 {
            let twin = place.killed(&store).await;
            let recovered = twin.sled();
            assert_eq!(journal(&recovered, live.id).await, words);
            for record in &kept {
                assert_eq!(
                    recovered.run(record.id).await.unwrap().as_ref(),
                    Some(record)
                );
                assert_eq!(journal(&recovered, record.id).await.len(), 11);
            }
            for run in &deleted {
                assert_eq!(recovered.run(*run).await.unwrap(), None);
            }
        }
    }
    assert!(place.segments()[0] >= 3, "{:?}", place.segments());
}

#[tokio::test]
async fn a_segment_whose_removal_was_lost_brings_nothing_back() {
    let place = Place::new().await;
    let store = place.sled();
    let run = bulky_run(&store, &[]).await.id;
    let path = place.segment(0);
    let first_segment = fs::read(&path).unwrap();
    store.delete(run).await.unwrap();
    while place.segments()[0] < 3 {
        bulky_run(&store, &[]).await;
    }
    let twin = place.killed(&store).await;
    let name = path.file_name().unwrap();
    fs::write(twin.path("log").join(name), first_segment).unwrap();
    assert_eq!(twin.sled().run(run).await.unwrap(), None);
}

#[tokio::test]
async fn the_spare_segment_keeps_no_text() {
    let place = Place::new().await;
    let store = place.sled();
    while place.segments()[0] == 0 {
        bulky_run(&store, &[]).await;
    }
    drop(store);
    let spare = fs::read(place.path("log/spare")).unwrap();
    assert!(!spare.is_empty() && spare.iter().all(|byte| *byte == 0));
}
