//! Journals: gapless, sealed once, and written all or nothing.

use futures::future::join_all;

use super::{Site, Subject, fixtures::*};
use crate::{
    run::{Generation, Outcome, Record, RunId, State, journal::EncodedEntry},
    store::Blob,
};

pub async fn every_position_gives_the_rest(store: Subject<impl Site>) {
    let record = insert(&*store, Record::example()).await;
    let long = "long ".repeat(6_000);
    let entries = [
        deltas(1, &["a", "b", "c"]),
        deltas(4, &[&long]),
        deltas(5, &["\0", "🦀"]),
        deltas(7, &["z"]),
    ];
    for part in entries.chunks(2) {
        store.commit(&append(&record, part)).await.unwrap();
    }

    let store = store.reopen().await;
    for after in (0..=8).chain([1 << 63, u64::MAX]) {
        let rest = entries.iter().filter(|entry| entry.last > after);
        let read = store.entries(record.id, after, usize::MAX).await.unwrap();
        assert_eq!(read, rest.cloned().collect::<Vec<_>>(), "after {after}");
    }
    assert_eq!(store.entries(RunId::generate(), 0, 1).await.unwrap(), []);
}

pub async fn a_page_is_light_only_at_the_end(store: Subject<impl Site>) {
    let record = insert(&*store, Record::example()).await;
    let entries: Vec<_> = (1..=3_000).map(|first| deltas(first, &["word"])).collect();
    store.commit(&append(&record, &entries[..])).await.unwrap();

    let one = entries[200].weight();
    for (weight, count) in [(1, 1), (one, 1), (one + 1, 2), (2_500 * one, 2_500)] {
        let page = store.entries(record.id, 200, weight).await.unwrap();
        assert_eq!(page.len(), count, "a weight of {weight}");
        assert_eq!(page, entries[200..][..count]);
    }
    let last = store.entries(record.id, 2_998, 10 * one).await.unwrap();
    assert_eq!(last, entries[2_998..]);
}

pub async fn gaps_and_overlaps_are_fenced(store: Subject<impl Site>) {
    let record = insert(&*store, Record::example()).await;
    let write = async |entries: &[EncodedEntry]| store.commit(&append(&record, entries)).await;
    assert_refused!(write(&[deltas(2, &["late"])]).await, Fenced);
    let first = [deltas(1, &["a", "b"])];
    write(&first).await.unwrap();

    for start in [1, 2, 4] {
        assert_refused!(write(&[deltas(start, &["x", "y"])]).await, Fenced);
    }
    assert_refused!(write(&[deltas(3, &["c"]), deltas(5, &["e"])]).await, Fenced);
    let stranger = append(&Record::example(), [deltas(1, &["a"])]);
    assert_refused!(store.commit(&stranger).await, Fenced);
    assert_eq!(journal(&*store, record.id).await, first);
    write(&[deltas(3, &["c"])]).await.unwrap();
}

pub async fn a_fenced_commit_leaves_nothing(store: Subject<impl Site>) {
    let record = insert(&*store, Record::example()).await;
    for (epoch, sequence) in [(record.epoch + 1, 1), (record.epoch, 2)] {
        let mut commit = complete(&mut record.clone(), sequence);
        commit.epoch = epoch;
        commit.payloads = vec![
            (blob_id(record.id, 1), noise(10)),
            (blob_id(record.id, 2), noise(1 << 20)),
        ];
        commit.session = Some(with_turn(new_session("chat"), record.id, &[noise(10)]).into());
        assert_refused!(store.commit(&commit).await, Fenced);

        assert_eq!(store.run(record.id).await.unwrap().as_ref(), Some(&record));
        assert_eq!(journal(&*store, record.id).await, []);
        assert!(store.session("", "chat").await.unwrap().is_none());
        assert_eq!(store.turns(None, 1).await.unwrap(), []);
        for (blob, _) in commit.blobs() {
            assert_eq!(store.read(blob, 0, 1).await.unwrap(), None);
        }
    }
}

pub async fn settling_seals_the_journal(store: Subject<impl Site>) {
    let mut record = insert(&*store, Record::example()).await;
    record.generation = Generation::Requested { background: true };
    let cancel = settle(&mut record, 1, Outcome::Cancelled, EXPIRY);
    store.commit(&cancel).await.unwrap();
    let more = [deltas(2, &["more"])];
    assert_refused!(store.commit(&append(&record, more.clone())).await, Fenced);

    let store = store.reopen().await;
    let mut record = store.claim().await.unwrap().remove(0).record;
    assert_refused!(store.commit(&append(&record, more)).await, Fenced);

    // The record can change until nothing is left running upstream.
    record.generation = Generation::None;
    store.commit(&rewrite(&record)).await.unwrap();
    let revived = Record {
        state: State::Running,
        ..record.clone()
    };
    assert_refused!(store.commit(&rewrite(&revived)).await, Fenced);
    assert_eq!(journal(&*store, record.id).await, *cancel.entries);
    assert_eq!(store.run(record.id).await.unwrap(), Some(record));
}

pub async fn one_of_two_racing_endings_wins(store: Subject<impl Site>) {
    for _ in 0..10 {
        let record = insert(&*store, Record::example()).await;
        let endings = [Outcome::Completed, Outcome::Cancelled]
            .map(|outcome| settle(&mut record.clone(), 1, outcome, EXPIRY));
        let mut results = join_all(endings.iter().map(|it| store.commit(it))).await;

        let winner = results.iter().position(Result::is_ok).unwrap();
        assert_refused!(results.remove(1 - winner), Fenced);
        let ending = &endings[winner];
        assert_eq!(
            store.run(record.id).await.unwrap().map(Box::new),
            ending.record
        );
        assert_eq!(journal(&*store, record.id).await, *ending.entries);
    }
}

pub async fn concurrent_runs_are_read_whole_and_apart(store: Subject<impl Site>) {
    const COMMITS: u64 = 10;
    let one_run = async |name: String| {
        let mut record = insert(&*store, Record::example()).await;
        let id = record.id;
        let pair = |commit: u64| [1, 2].map(|n| deltas(2 * commit + n, &[&name]));
        let write = async {
            for number in 0..COMMITS {
                let mut commit = append(&record, pair(number));
                commit.payloads = vec![(blob_id(id, 2 * number + 2), name.clone().into())];
                store.commit(&commit).await.unwrap();
            }
            let last = complete(&mut record, 2 * COMMITS + 1);
            store.commit(&last).await.unwrap();
        };
        let read = async {
            while !store.run(id).await.unwrap().unwrap().is_settled() {
                let entries = store.entries(id, 0, usize::MAX).await.unwrap();
                let seen = entries.iter().filter(|entry| !entry.settles).count() as u64;
                assert!(seen.is_multiple_of(2), "half of a commit is visible");
                if seen > 0 {
                    let blob = store.read_whole(Blob::Output(blob_id(id, seen))).await;
                    assert_eq!(blob.unwrap(), name.as_bytes());
                }
            }
            let mut entries = journal(&*store, id).await;
            assert!(entries.pop().unwrap().settles);
            assert_eq!(entries, (0..COMMITS).flat_map(pair).collect::<Vec<_>>());
        };
        tokio::join!(write, read);
    };
    join_all((0..16).map(|run| one_run(format!("run {run}")))).await;
}

pub async fn commits_that_go_together_fare_apart(store: Subject<impl Site>) {
    let runs = join_all((0..3).map(|_| insert(&*store, Record::example()))).await;
    let entries = [deltas(1, &["a"]), deltas(2, &["gap"]), deltas(1, &["c"])];
    let commits: Vec<_> = (runs.iter().zip(&entries))
        .map(|(record, entry)| append(record, [entry.clone()]))
        .collect();

    let outcomes: [_; 3] = store.commit_each(&commits).await.try_into().unwrap();
    let [first, second, third] = outcomes;
    first.and(third).unwrap();
    assert_refused!(second, Fenced);
    let store = store.reopen().await;
    assert_eq!(journal(&*store, runs[1].id).await, []);
    assert_eq!(journal(&*store, runs[2].id).await, entries[2..]);
}
