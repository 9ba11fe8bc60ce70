//! The turns of runs that have no session.

use super::{Site, Subject, fixtures::*};
use crate::{
    run::{
        Record, RunId,
        session::{Turn, TurnId},
    },
    store::Store,
};

/// A completed run that continues `parent`.
async fn run_after(store: &dyn Store, parent: Option<&Turn>) -> RunId {
    let record = Record {
        parent: parent.map(|turn| turn.id),
        ..Record::example()
    };
    let mut record = insert(store, record).await;
    store.commit(&complete(&mut record, 1)).await.unwrap();
    record.id
}

/// The turn of such a run, with one item of `size` bytes.
async fn turn_after(store: &dyn Store, parent: Option<&Turn>, size: usize) -> Turn {
    let id = TurnId::of(run_after(store, parent).await);
    let new = filled(Turn::new(id, "", parent.cloned()), &[noise(size)]);
    store.add_turn(&new).await.unwrap();
    new.turn
}

async fn sizes(store: &dyn Store, last: &Turn) -> Option<Vec<u64>> {
    let chain = store.chain(last.id).await.unwrap()?;
    let all = items(store, &chain, 0..u64::MAX, 0).await;
    Some(all.iter().map(|item| item.size).collect())
}

pub async fn branches_share_their_ancestors(store: Subject<impl Site>) {
    let root = turn_after(&*store, None, 300_000).await;
    let left = turn_after(&*store, Some(&root), 2).await;
    let right = turn_after(&*store, Some(&root), 3).await;
    let leaf = turn_after(&*store, Some(&left), 4).await;
    let again = filled(Turn::new(root.id, "", None), &[noise(9)]);
    store.add_turn(&again).await.unwrap();

    let store = store.reopen().await;
    assert_eq!(sizes(&*store, &leaf).await.unwrap(), [300_000, 2, 4]);
    assert_eq!(sizes(&*store, &right).await.unwrap(), [300_000, 3]);
    assert_eq!(store.lineage(leaf.id, 2).await.unwrap(), [leaf, left]);
}

pub async fn a_chain_may_be_longer_than_one_read(store: Subject<impl Site>) {
    let mut change = with_turn(new_session("long"), RunId::generate(), &[noise(1)]);
    for _ in 1..1_100 {
        let next = with_turn(change.session, RunId::generate(), &[noise(1)]);
        change.session = next.session;
        change.turns.extend(next.turns);
    }
    store.change_session(None, &change).await.unwrap();
    assert_eq!(
        sizes(&*store, &change.turns[1_099].turn).await.unwrap(),
        [1; 1_100]
    );
}

pub async fn a_delete_erases_a_turn_that_is_continued(store: Subject<impl Site>) {
    let root = turn_after(&*store, None, 1).await;
    let middle = turn_after(&*store, Some(&root), 300_000).await;
    let leaf = turn_after(&*store, Some(&middle), 3).await;
    expire(&*store, root.id.run()).await;

    store.delete(middle.id.run()).await.unwrap();
    assert!(!has_turn(&*store, &middle).await);
    assert_eq!(sizes(&*store, &leaf).await, None);
    let again = filled(Turn::new(middle.id, "", None), &[noise(9)]);
    assert_refused!(store.add_turn(&again).await, Conflict);
    prune(&*store).await;
    assert!(!has_turn(&*store, &root).await);
    assert!(has_turn(&*store, &leaf).await);
}

pub async fn expiry_waits_for_descendants(store: Subject<impl Site>) {
    let root = turn_after(&*store, None, 1).await;
    let left = turn_after(&*store, Some(&root), 2).await;
    let right = turn_after(&*store, Some(&root), 3).await;
    let last = run_after(&*store, Some(&left)).await;
    for turn in [&root, &left, &right] {
        expire(&*store, turn.id.run()).await;
    }
    assert_eq!(sizes(&*store, &left).await.unwrap(), [1, 2]);
    assert!(!has_turn(&*store, &right).await);

    store.delete(last).await.unwrap();
    let store = store.reopen().await;
    prune(&*store).await;
    assert!(!has_turn(&*store, &left).await && !has_turn(&*store, &root).await);
}
