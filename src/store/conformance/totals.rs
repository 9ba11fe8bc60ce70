//! Counts that outlive their runs.

use futures::future::join_all;

use super::{Site, Subject, fixtures::*};
use crate::{
    run::{Counts, Record, Total},
    store::{Commit, Place},
    time::{HOUR, Timestamp},
};

fn total(hour: u32, model: &str, count: i64) -> Total {
    let mut total = Total::from(&Record::example());
    (total.bucket.hour, total.bucket.model) = (Timestamp(0) + HOUR * hour, model.into());
    total.counts = Counts([count; _]);
    total
}

pub async fn only_a_commit_that_is_stored_adds_to_a_total(store: Subject<impl Site>) {
    let runs = join_all((0..5).map(|_| insert(&*store, Record::example()))).await;
    let adding = |(mut run, count): (Record, _)| Commit {
        total: Some(total(1, "nul \0", count).into()),
        ..complete(&mut run, 1)
    };
    let mut commits = Vec::from_iter(runs.iter().cloned().zip([1, 20, -3, 400, 5000]).map(adding));
    commits[3].epoch += 1;
    let outcomes = store.commit_each(&commits[..4]).await;
    assert_eq!(
        Vec::from_iter(outcomes.iter().map(Result::is_ok)),
        [true, true, true, false]
    );
    drop(store.commit(&commits[0]).await);
    store.delete(runs[0].id).await.unwrap();

    let store = store.reopen().await;
    let last = store.claim().await.unwrap().pop().unwrap().record;
    store.commit(&adding((last, 5000))).await.unwrap();
    let all = store.totals(Place::before(Timestamp(0)), 10).await.unwrap();
    assert_eq!(all, [total(1, "nul \0", 5018)]);
}

pub async fn totals_are_put_once_and_read_by_the_hour(store: Subject<impl Site>) {
    let long = "x".repeat(10_000);
    let mut totals =
        Vec::from_iter((0..9).map(|it| total(it / 3, ["a", "b", &long][it as usize % 3], 1)));
    store.put_totals(&totals).await.unwrap();
    store.put_totals(&[total(1, "a", 7)]).await.unwrap();

    totals.sort_by_key(|it| Place::from(&it.bucket));
    let mut after = Place::before(Timestamp(0) + HOUR);
    for page in totals[3..].chunks(2) {
        assert_eq!(store.totals(after, 2).await.unwrap(), page);
        after = (&page[1].bucket).into();
    }
    assert_eq!(store.totals(after, 2).await.unwrap(), []);
}
