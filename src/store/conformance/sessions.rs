//! Sessions and their histories.

use bytes::Bytes;
use futures::future::join_all;

use super::{Site, Subject, fixtures::*};
use crate::{
    run::{
        Record, RunId,
        session::{NewTurn, Session, Span, Turn},
    },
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
    record.session_id = ID.into();
    let change = with_turn(session, record.id, items);
    let (session, mut commit) = (change.session.clone(), complete(&mut record, 1));
    commit.session = Some(change.into());
    store.commit(&commit).await.unwrap();
    session
}

async fn has_items(store: &dyn Store, session: &Session) -> bool {
    has_turn(store, &Turn::new(session.head.unwrap(), "", None)).await
}

async fn history(store: &dyn Store) -> Vec<Bytes> {
    let session = stored(store).await.unwrap();
    let chain = store.chain_of(&session).await.unwrap().unwrap();
    let all = items(store, &chain, 0..u64::MAX, usize::MAX).await;
    all.into_iter().map(|item| item.data).collect()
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
    let all = [10, 9_000, 0, 3 << 20, 20, 300_000].map(noise);
    let mut session = None;
    for turn in all.chunks(2) {
        let record = begin(&*store, session, "").await.unwrap();
        let id = record.id;
        session = Some(end(&*store, record, turn).await);
        store.delete(id).await.unwrap();
    }

    let store = store.reopen().await;
    assert!(stored(&*store).await == session);
    let chain = store.chain_of(&session.unwrap()).await.unwrap().unwrap();
    for (start, end, len) in [(0, 6, usize::MAX), (0, 6, 15), (3, 5, 0), (5, 6, 5_000)] {
        let slices = items(&*store, &chain, start as u64..end as u64, len).await;
        assert_eq!(slices.len(), end - start);
        for (slice, item) in slices.iter().zip(&all[start..]) {
            assert_eq!(slice.size, item.len() as u64);
            assert!(slice.data == item[..len.min(item.len())]);
        }
    }
    let turn = chain.turn_with(3).unwrap().id;
    let with_gap = [3..5, 2..3].map(|indexes| Span { turn, indexes });
    assert_eq!(store.items(&with_gap, 10).await.unwrap().len(), 1);
    assert!(store.read_whole(Blob::History(turn, 3)).await.unwrap() == all[3]);
}

pub async fn a_change_needs_the_session_as_it_was_read(store: Subject<impl Site>) {
    let first = with_turn(
        new_session(ID),
        RunId::generate(),
        &[noise(300_000), noise(2)],
    );
    store.change_session(None, &first).await.unwrap();
    let rival = with_turn(new_session(ID), RunId::generate(), &[noise(3)]);
    assert_refused!(store.change_session(None, &rival).await, Conflict);
    assert!(!has_items(&*store, &rival.session).await);

    let seen = first.session;
    let mut removal = SessionChange {
        removed: Some(Blob::History(seen.head.unwrap(), 0)),
        ..seen.clone().into()
    };
    removal.session.mark_changed(EXPIRY);
    store.change_session(Some(&seen), &removal).await.unwrap();
    assert_refused!(store.change_session(Some(&seen), &removal).await, Conflict);
    assert_refused!(begin(&*store, Some(seen), "").await, Conflict);

    let seen = removal.session;
    let record = begin(&*store, Some(seen.clone()), "").await.unwrap();
    let addition = with_turn(seen.clone(), RunId::generate(), &[noise(4)]);
    assert_refused!(store.change_session(Some(&seen), &addition).await, Conflict);
    end(&*store, record, &[noise(5)]).await;
    assert!(history(&*store.reopen().await).await == [0, 2, 5].map(noise));
}

pub async fn a_released_history_is_a_first_turn(store: Subject<impl Site>) {
    let mut released = new_session(ID);
    released.summary.item_count = 2;
    let turn = released.released_turn().unwrap();
    let items = vec![noise(1), noise(2)];
    store.put_turn(&NewTurn { turn, items }).await.unwrap();
    store
        .change_session(None, &released.clone().into())
        .await
        .unwrap();
    prune(&*store).await;

    let record = begin(&*store, Some(released.clone()), "").await.unwrap();
    end(&*store, record, &[noise(3)]).await;
    assert!(history(&*store).await == [1, 2, 3].map(noise));
    store.delete_session("", ID).await.unwrap();
    assert!(!has_turn(&*store, &released.released_turn().unwrap()).await);
    assert_eq!(store.turns(None, 1).await.unwrap(), []);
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

pub async fn the_turn_of_a_made_session_outlasts_expiry_while_it_is_continued(
    store: Subject<impl Site>,
) {
    let record = insert(&*store, Record::example()).await;
    let session = end(&*store, record.clone(), &[noise(10)]).await;
    let mut child = Record {
        parent: session.head,
        ..Record::example()
    };
    insert(&*store, child.clone()).await;
    expire(&*store, record.id).await;
    assert!(stored(&*store).await.is_none());
    assert!(has_items(&*store, &session).await);

    store.commit(&complete(&mut child, 1)).await.unwrap();
    expire(&*store, child.id).await;
    assert!(!has_items(&*store, &session).await);
}
