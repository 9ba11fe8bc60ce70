//! Records: storing, finding, claiming, expiring and deleting them.

use futures::future::join_all;

use super::{Site, Subject, fixtures::*};
use crate::{
    run::{Failure, Filter, Generation, Outcome, Reason, Record, RunId},
    store::Blob,
    time::Timestamp,
};

fn requested(tenant: &str, request_id: &str) -> Record {
    Record {
        tenant: tenant.into(),
        request_id: request_id.into(),
        ..Record::example()
    }
}

pub async fn a_run_is_found_by_its_id_and_its_request_id(store: Subject<impl Site>) {
    let record = insert(&*store, requested("a", "first")).await;
    insert(&*store, requested("a", "")).await;
    insert(&*store, requested("a", "")).await;

    let store = store.reopen().await;
    assert_eq!(store.run(record.id).await.unwrap(), Some(record.clone()));
    assert_eq!(store.run(RunId::generate()).await.unwrap(), None);
    let found = store.run_by_request("a", "first").await.unwrap();
    assert_eq!(found, Some(record));
    for (tenant, id) in [("b", "first"), ("a", "firs"), ("af", "irst"), ("a", "")] {
        assert_eq!(store.run_by_request(tenant, id).await.unwrap(), None);
    }
}

pub async fn a_request_id_has_one_winner_in_each_tenant(store: Subject<impl Site>) {
    for tenant in ["", "a"] {
        let rivals: Vec<_> = (0..8).map(|_| requested(tenant, "same")).collect();
        let results = join_all(rivals.iter().map(|it| store.insert(new_run(it)))).await;
        let winner = store.run_by_request(tenant, "same").await.unwrap().unwrap();
        for (rival, result) in rivals.iter().zip(results) {
            if rival.id == winner.id {
                result.unwrap();
                continue;
            }
            assert_refused!(result, Conflict);
            assert_eq!(store.run(rival.id).await.unwrap(), None);
            let request = store.read(Blob::Request(rival.id), 0, 1).await;
            assert_eq!(request.unwrap(), None);
        }
    }
}

pub async fn names_are_kept_exactly(store: Subject<impl Site>) {
    let long = "é".repeat(256);
    let names = ["a", "A", "a ", "%", "_", "'; --", "\\u0000", "🦀", &long];
    let mut records = Vec::new();
    for name in names {
        let mut record = requested("t", name);
        record.session_id = name.into();
        // Names hold no control characters, but label values and messages can.
        let text = format!("{name}\0");
        record.labels.insert(name.into(), text.clone());
        let mut record = insert(&*store, record).await;
        let failure = Outcome::Failed(Failure::new(Reason::UpstreamError, text));
        let commit = settle(&mut record, 1, failure, EXPIRY);
        store.commit(&commit).await.unwrap();
        records.push(record);
    }
    for record in records {
        let found = store.run_by_request("t", &record.request_id).await;
        assert_eq!(found.unwrap().as_ref(), Some(&record));
        let listed = store.list(&Filter::from(&record), None, 10).await;
        assert_eq!(listed.unwrap(), [record]);
    }
}

pub async fn a_claim_takes_the_unfinished_runs_oldest_first(store: Subject<impl Site>) {
    let [queued, mut finished, mut cancelling] = [(); 3].map(|()| Record::example());
    for record in [&cancelling, &queued, &finished] {
        store.insert(new_run(record)).await.unwrap();
    }
    store.commit(&complete(&mut finished, 1)).await.unwrap();
    cancelling.generation = Generation::Live {
        id: "resp".into(),
        background: true,
    };
    let cancel = settle(&mut cancelling, 1, Outcome::Cancelled, EXPIRY);
    store.commit(&cancel).await.unwrap();

    let (mut store, mut before) = (store, vec![queued, cancelling]);
    for _ in 0..2 {
        store = store.reopen().await;
        let claimed = store.claim().await.unwrap().into_iter();
        let (claimed, ends): (Vec<_>, Vec<_>) = claimed.map(|it| (it.record, it.end)).unzip();
        assert_eq!(ends, [0, 1]);
        for (now, before) in claimed.iter().zip(before) {
            let epoch = now.epoch;
            assert!(epoch > before.epoch);
            assert_eq!(*now, Record { epoch, ..before });
            assert_eq!(store.run(now.id).await.unwrap().as_ref(), Some(now));
        }
        before = claimed;
    }
}

pub async fn a_claim_fences_the_earlier_owner(store: Subject<impl Site>) {
    let mut old = insert(&*store, Record::example()).await;
    let first = deltas(1, &["a", "b"]);
    store.commit(&append(&old, [first.clone()])).await.unwrap();

    let store = store.reopen().await;
    let claimed = store.claim().await.unwrap().remove(0);
    assert_eq!(claimed.end, 2);
    let new = claimed.record;
    let next = deltas(3, &["c"]);
    assert_refused!(store.commit(&append(&old, [next.clone()])).await, Fenced);
    assert_refused!(store.commit(&rewrite(&old)).await, Fenced);
    assert_refused!(store.commit(&complete(&mut old, 3)).await, Fenced);

    store.commit(&append(&new, [next.clone()])).await.unwrap();
    assert_eq!(journal(&*store, new.id).await, [first, next]);
    assert_eq!(store.run(new.id).await.unwrap(), Some(new));
}

pub async fn runs_expire_at_their_time(store: Subject<impl Site>) {
    insert(&*store, Record::example()).await;
    let mut ids = Vec::new();
    for expiry in [30_000, 10_000, 20_000] {
        let mut record = insert(&*store, Record::example()).await;
        let commit = settle(&mut record, 1, Outcome::Completed, Timestamp(expiry));
        store.commit(&commit).await.unwrap();
        ids.push(record.id);
    }
    let expired = async |now, limit| {
        let mut runs = store.expired(Timestamp(now), limit).await.unwrap();
        runs.sort();
        runs
    };
    assert_eq!(expired(9_999, 10).await, []);
    assert_eq!(expired(10_000, 10).await, [ids[1]]);
    assert_eq!(expired(99_000_000, 10).await, ids);
    assert_eq!(expired(99_000_000, 2).await.len(), 2);

    store.delete(ids[1]).await.unwrap();
    assert_eq!(expired(20_000, 10).await, [ids[2]]);
}

pub async fn a_delete_removes_one_settled_run_whole(store: Subject<impl Site>) {
    let mut records = Vec::new();
    for request_id in ["before", "doomed", "after"] {
        let mut record = insert(&*store, requested("", request_id)).await;
        let entries: Vec<_> = (1..=1_200).map(|first| deltas(first, &["x"])).collect();
        let mut commit = append(&record, entries);
        commit.payloads = vec![(blob_id(record.id, 1), noise(300_000))];
        store.commit(&commit).await.unwrap();
        assert_refused!(store.delete(record.id).await, Conflict);
        store.commit(&complete(&mut record, 1_201)).await.unwrap();
        records.push(record);
    }
    store.delete(records[1].id).await.unwrap();
    store.delete(records[1].id).await.unwrap();

    let store = store.reopen().await;
    let listed = store.list(&Filter::default(), None, 10).await.unwrap();
    for (record, kept) in records.iter().zip([true, false, true]) {
        let id = record.id;
        assert_eq!(store.run(id).await.unwrap().is_some(), kept);
        assert_eq!(listed.contains(record), kept);
        let entries = journal(&*store, id).await.len();
        assert_eq!(entries, if kept { 1_201 } else { 0 });
        for blob in [Blob::Request(id), Blob::Output(blob_id(id, 1))] {
            assert_eq!(store.read(blob, 0, 1).await.unwrap().is_some(), kept);
        }
        let again = new_run(&requested("", &record.request_id));
        assert_eq!(store.insert(again).await.is_err(), kept);
    }
}
