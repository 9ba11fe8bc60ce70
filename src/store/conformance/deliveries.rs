//! Runs that a repeated request can take over.

use futures::future::join_all;

use super::{Site, Subject, fixtures::*};
use crate::{
    run::Record,
    store::{NewRun, Recipient, Store, Undelivered},
};

async fn undelivered(store: &dyn Store) -> (Record, Recipient) {
    let record = Record {
        tenant: "ann".into(),
        fingerprint: "body".into(),
        ..Record::example()
    };
    let run = NewRun {
        is_undelivered: true,
        ..new_run(&record)
    };
    store.insert(run).await.unwrap();
    let run = record.id;
    (record, Recipient { run, number: 0 })
}

async fn take(store: &dyn Store) -> Undelivered {
    store.take_over("ann", "body").await.unwrap()
}

fn next(recipient: Recipient) -> Undelivered {
    Undelivered::Attached(Recipient {
        number: recipient.number + 1,
        ..recipient
    })
}

pub async fn each_detached_run_goes_to_one_repeat(store: Subject<impl Site>) {
    assert_eq!(take(&*store).await, Undelivered::Nothing);
    let [(_, one), (_, other), _] = join_all([(); 3].map(|()| undelivered(&*store)))
        .await
        .try_into()
        .unwrap();
    assert_eq!(take(&*store).await, Undelivered::AwaitedHere);
    store.detach(one).await.unwrap();
    store.detach(other).await.unwrap();
    for (tenant, fingerprint) in [("bob", "body"), ("ann", "other")] {
        assert_eq!(
            store.take_over(tenant, fingerprint).await.unwrap(),
            Undelivered::Nothing
        );
    }

    let mut taken = join_all((0..8).map(|_| take(&*store))).await;
    taken.retain(|it| matches!(it, Undelivered::Attached(_)));
    assert!(taken == [next(one), next(other)] || taken == [next(other), next(one)]);
}

pub async fn only_the_last_recipient_counts(store: Subject<impl Site>) {
    let (_, first) = undelivered(&*store).await;
    store.detach(first).await.unwrap();
    assert_eq!(take(&*store).await, next(first));

    store.detach(first).await.unwrap();
    assert!(!store.end_delivery(first).await.unwrap());
    assert_eq!(take(&*store).await, Undelivered::AwaitedHere);
    assert!(
        store
            .end_delivery(Recipient { number: 1, ..first })
            .await
            .unwrap()
    );
    assert_eq!(take(&*store).await, Undelivered::Nothing);
}

pub async fn a_caller_goes_with_its_process_and_a_delivery_with_its_run(store: Subject<impl Site>) {
    let (mut record, first) = undelivered(&*store).await;
    store.commit(&complete(&mut record, 1)).await.unwrap();
    let store = store.reopen().await;
    assert_eq!(take(&*store).await, next(first));

    store.delete(record.id).await.unwrap();
    assert_eq!(take(&*store).await, Undelivered::Nothing);
}
