//! Finding runs by what they are.

use futures::future::join_all;
use rand::{RngExt, SeedableRng, rngs::SmallRng};

use super::{Site, Subject, fixtures::*};
use crate::{
    run::{Filter, Outcome, Record, RunId, RunState, State},
    time::Timestamp,
};

pub async fn runs_are_listed_newest_first_in_pages(store: Subject<impl Site>) {
    let mut records: Vec<_> = (0..7).map(|_| Record::example()).collect();
    records.reverse();
    join_all(records.iter().map(|it| insert(&*store, it.clone()))).await;

    let (all, mut before) = (Filter::default(), None);
    for page in records.chunks(3) {
        assert_eq!(store.list(&all, before, 3).await.unwrap(), page);
        before = page.last().map(|record| record.id);
    }
    assert_eq!(store.list(&all, before, 3).await.unwrap(), []);
    assert_eq!(store.list(&all, Some(RunId([0; 16])), 3).await.unwrap(), []);
}

pub async fn a_filter_needs_all_its_parts_to_match(store: Subject<impl Site>) {
    let mut random = SmallRng::seed_from_u64(1);
    let mut draw = || {
        let mut name = || ["", "a", "b"][random.random_range(0..3)].to_owned();
        // The third name is no label at all, since an empty value is one like any other.
        let labels = ["x", "y"].map(|key| (key.to_owned(), name()));
        Record {
            tenant: name(),
            agent: name(),
            session_id: name(),
            state: match name().as_str() {
                "a" => State::Running,
                _ => State::Queued,
            },
            labels: labels.into_iter().filter(|it| it.1 != "b").collect(),
            ..Record::example()
        }
    };
    let records = join_all((0..150).map(|_| insert(&*store, draw()))).await;

    let mut hits = 0;
    for round in 0..100 {
        let mut filter = Filter::from(&draw());
        filter.state = filter.state.filter(|_| round % 2 == 0);
        let fits = |wanted: &str, found: &str| wanted.is_empty() || wanted == found;
        let matches = |run: &&Record| {
            run.tenant == filter.tenant
                && filter.state.is_none_or(|state| state == run.run_state())
                && fits(&filter.agent, &run.agent)
                && fits(&filter.session_id, &run.session_id)
                && (filter.labels.iter()).all(|(key, value)| run.labels.get(key) == Some(value))
        };
        let expected: Vec<_> = records.iter().rev().filter(matches).cloned().collect();
        let listed = store.list(&filter, None, 1_000).await.unwrap();
        assert_eq!(listed, expected, "{filter:?}");
        hits += listed.len();
    }
    assert!(
        hits > 100,
        "the filters matched too little to show anything"
    );
}

pub async fn a_period_has_its_start_and_not_its_end(store: Subject<impl Site>) {
    let at = |time| Record::new(RunId::first_at(Timestamp(time)), Timestamp(time));
    join_all((1..6).map(|time| insert(&*store, at(time)))).await;
    let (since, until) = (Some(Timestamp(2)), Some(Timestamp(5)));
    let filter = Filter {
        since,
        until,
        ..Filter::default()
    };
    assert_eq!(
        store.list(&filter, None, 9).await.unwrap(),
        [4, 3, 2].map(at)
    );
    assert_eq!(
        store.list(&filter, Some(at(4).id), 9).await.unwrap(),
        [3, 2].map(at)
    );
}

pub async fn a_listing_follows_the_record(store: Subject<impl Site>) {
    let mut record = insert(&*store, Record::example()).await;
    let queued = Filter::from(&record);
    assert_eq!(queued.state, Some(RunState::Queued));

    record.session_id = "given-at-the-end".into();
    let commit = settle(&mut record, 1, Outcome::InputRequired(vec![0]), EXPIRY);
    store.commit(&commit).await.unwrap();
    assert_eq!(store.list(&queued, None, 10).await.unwrap(), []);
    let settled = Filter::from(&record);
    assert_eq!(store.list(&settled, None, 10).await.unwrap(), [record]);
}
