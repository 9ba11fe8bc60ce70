//! Runs that a repeated request can take over.

use futures::future::join_all;

use super::{Site, Subject, fixtures::*};
use crate::{
    run::Record,
    store::{Attachment, NewRun, Store, Takeover},
};

async fn undelivered(store: &dyn Store) -> (Record, Attachment) {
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
    (record, Attachment { run, number: 0 })
}

async fn take(store: &dyn Store) -> Takeover {
    store.take_over("ann", "body").await.unwrap()
}

fn next(attachment: Attachment) -> Takeover {
    Takeover::Attached(Attachment {
        number: attachment.number + 1,
        ..attachment
    })
}

pub async fn each_detached_run_goes_to_one_repeat(store: Subject<impl Site>) {
    assert_eq!(take(&*store).await, Takeover::Nothing);
    let [(_, one), (_, other), _] = join_all([(); 3].map(|()| undelivered(&*store)))
        .await
        .try_into()
        .unwrap();
    assert_eq!(take(&*store).await, Takeover::AwaitedHere);
    store.detach(one).await.unwrap();
    store.detach(other).await.unwrap();
    for (tenant, fingerprint) in [("bob", "body"), ("ann", "other")] {
        assert_eq!(
            store.take_over(tenant, fingerprint).await.unwrap(),
            Takeover::Nothing
        );
    }

    let mut taken = join_all((0..8).map(|_| take(&*store))).await;
    taken.retain(|it| matches!(it, Takeover::Attached(_)));
    assert!(taken == [next(one), next(other)] || taken == [next(other), next(one)]);
}

pub async fn only_the_last_attachment_counts(store: Subject<impl Site>) {
    let (_, first) = undelivered(&*store).await;
    store.detach(first).await.unwrap();
    assert_eq!(take(&*store).await, next(first));

    store.detach(first).await.unwrap();
    assert!(!store.end_delivery(first).await.unwrap());
    assert_eq!(take(&*store).await, Takeover::AwaitedHere);
    assert!(
        store
            .end_delivery(Attachment { number: 1, ..first })
            .await
            .unwrap()
    );
    assert_eq!(take(&*store).await, Takeover::Nothing);
}

pub async fn a_caller_goes_with_its_process_and_a_delivery_with_its_run(store: Subject<impl Site>) {
    let (mut record, first) = undelivered(&*store).await;
    store.commit(&complete(&mut record, 1)).await.unwrap();
    let store = store.reopen().await;
    assert_eq!(take(&*store).await, next(first));

    store.delete(record.id).await.unwrap();
    assert_eq!(take(&*store).await, Takeover::Nothing);
}
