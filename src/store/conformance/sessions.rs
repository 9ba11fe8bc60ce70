//! Sessions and their histories.

use bytes::Bytes;
use futures::future::join_all;

use super::{Site, Subject, fixtures::*};
use crate::{
    run::{Record, session::Session},
    store::{Blob, NewRun, Result, SessionChange, SessionClaim, Store},
};

const ID: &str = "Ann's chat";

async fn stored(store: &dyn Store) -> Option<Session> {
    store.session("", ID).await.unwrap()
}

/// Starts a run in the session, which the caller has read as `expected`.
async fn begin(store: &dyn Store, expected: Option<Session>, request_id: &str) -> Result<Record> {
    let record = Record {
        session_id: ID.into(),
        request_id: request_id.into(),
        ..Record::example()
    };
    let claimed = Session {
        live_run: Some(record.id),
        made_for: None,
        ..(expected.clone()).unwrap_or_else(|| new_session(ID))
    };
    let run = NewRun {
        session: Some(SessionClaim { expected, claimed }),
        ..new_run(&record)
    };
    store.insert(run).await.map(|()| record)
}

/// Completes a run, and adds `items` to its session.
async fn end(store: &dyn Store, mut record: Record, items: &[Bytes]) -> Session {
    let mut session = stored(store).await.unwrap_or_else(|| Session {
        made_for: Some(record.id),
        ..new_session(ID)
    });
    session.live_run = None;
    session.item_count += items.len() as u64;
    record.session_id = ID.into();
    let mut commit = complete(&mut record, 1);
    commit.session = Some(Box::new(SessionChange {
        session: session.clone(),
        items: items.to_vec(),
    }));
    store.commit(&commit).await.unwrap();
    session
}

async fn has_items(store: &dyn Store, session: &Session) -> bool {
    let first = store.read(Blob::History(session.history, 0), 0, 1).await;
    first.unwrap().is_some()
}

pub async fn a_session_has_one_live_run(store: Subject<impl Site>) {
    // First to create the session, and then to continue it.
    for _ in 0..2 {
        let seen = stored(&*store).await;
        let results = join_all((0..8).map(|_| begin(&*store, seen.clone(), ""))).await;
        let (won, lost): (Vec<_>, Vec<_>) = results.into_iter().partition(Result::is_ok);
        for result in lost {
            assert_refused!(result, Conflict);
        }
        let [winner] = <[_; 1]>::try_from(won).unwrap().map(Result::unwrap);
        assert_eq!(stored(&*store).await.unwrap().live_run, Some(winner.id));

        end(&*store, winner, &[noise(5)]).await;
        assert_refused!(begin(&*store, seen, "").await, Conflict);
    }
    assert!(store.session("other", ID).await.unwrap().is_none());
}

pub async fn a_refused_run_claims_nothing(store: Subject<impl Site>) {
    let imagined = new_session(ID);
    assert_refused!(begin(&*store, Some(imagined), "one").await, Conflict);
    assert_eq!(store.run_by_request("", "one").await.unwrap(), None);

    let holder = Record {
        request_id: "two".into(),
        ..Record::example()
    };
    insert(&*store, holder).await;
    assert_refused!(begin(&*store, None, "two").await, Conflict);
    assert!(stored(&*store).await.is_none());
}

pub async fn a_history_grows_turn_by_turn(store: Subject<impl Site>) {
    let items = [10, 9_000, 0, 3 << 20, 20, 300_000].map(noise);
    let mut session = None;
    for turn in items.chunks(2) {
        let record = begin(&*store, session, "").await.unwrap();
        let id = record.id;
        session = Some(end(&*store, record, turn).await);
        store.delete(id).await.unwrap();
    }

    let store = store.reopen().await;
    assert!(stored(&*store).await == session);
    let history = session.unwrap().history;
    for (start, end, len) in [(0, 6, usize::MAX), (0, 6, 15), (3, 5, 0), (5, 6, 5_000)] {
        let mut slices = Vec::new();
        while start + slices.len() < end {
            let rest = (start + slices.len()) as u64..end as u64;
            let page = store.history(history, rest, len).await.unwrap();
            assert!(!page.is_empty());
            slices.extend(page);
        }
        assert_eq!(slices.len(), end - start);
        for (slice, item) in slices.iter().zip(&items[start..]) {
            assert_eq!(slice.size, item.len() as u64);
            assert!(slice.data == item[..len.min(item.len())]);
        }
    }
    assert_eq!(store.history(history, 6..9, 10).await.unwrap(), []);
    let large = store.read_whole(Blob::History(history, 3)).await.unwrap();
    assert!(large == items[3]);
}

pub async fn a_session_is_deleted_only_when_idle(store: Subject<impl Site>) {
    store.delete_session("", ID).await.unwrap();
    let record = begin(&*store, None, "").await.unwrap();
    assert_refused!(store.delete_session("", ID).await, Conflict);
    let session = end(&*store, record.clone(), &[noise(300_000)]).await;

    store.delete_session("other", ID).await.unwrap();
    assert!(has_items(&*store, &session).await);
    store.delete_session("", ID).await.unwrap();
    assert!(stored(&*store).await.is_none());
    assert!(!has_items(&*store, &session).await);
    assert!(store.run(record.id).await.unwrap().is_some());
    begin(&*store, None, "").await.unwrap();
}

pub async fn a_made_session_goes_with_its_run_unless_continued(store: Subject<impl Site>) {
    for continued in [false, true] {
        let record = insert(&*store, Record::example()).await;
        let session = end(&*store, record.clone(), &[noise(10)]).await;
        if continued {
            begin(&*store, Some(session.clone()), "").await.unwrap();
        }
        store.delete(record.id).await.unwrap();
        assert_eq!(stored(&*store).await.is_some(), continued);
        assert_eq!(has_items(&*store, &session).await, continued);
    }
}
