//! The conformance suite on PostgreSQL, and what only this store has to get right.

use std::{collections::BTreeSet, env, iter, sync::Arc, time::Duration};

use rand::{
    RngExt, SeedableRng,
    rngs::StdRng,
    seq::{IndexedMutRandom, IndexedRandom},
};
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};
use url::Url;

use super::{IfAbsent, PostgresStore};
use crate::{
    run::{Admission, Admitted, Limits, Record},
    store::{
        Replicas, Store,
        conformance::{
            self, Site, Subject,
            fixtures::{complete, insert, new_run},
        },
    },
    time::Timestamp,
};

const LEASE: Duration = Duration::from_secs(60);

struct Schema(Url);

impl Schema {
    async fn execute(&self, sql: &str) {
        let mut connection = PgConnection::connect(self.0.as_str()).await.unwrap();
        let sql = sqlx::raw_sql(AssertSqlSafe(sql));
        connection.execute(sql).await.unwrap();
    }

    async fn connect(&self) -> PostgresStore {
        let store = PostgresStore::connect(self.0.as_str(), LEASE, IfAbsent::Create);
        store.await.unwrap()
    }
}

impl Site for Schema {
    async fn new() -> Self {
        let server = env::var("CONTINUO_TEST_POSTGRES").expect("run under scripts/with-postgres");
        let name = format!("test_{}", uuid::Uuid::new_v4().simple());
        let mut url = Url::parse(&server).unwrap();
        url.query_pairs_mut()
            .append_pair("options[search_path]", &name);
        let schema = Self(url);
        schema.execute(&format!("CREATE SCHEMA {name}")).await;
        schema
    }

    async fn open(&self) -> Arc<dyn Store> {
        let store = self.connect().await;
        let earlier = sqlx::query("DELETE FROM replicas WHERE id <> $1").bind(store.lease.holder);
        store.pool.run(earlier).await.unwrap();
        Arc::new(store)
    }
}

conformance::suite!(Schema, #[ignore = "needs PostgreSQL"]);

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn replicas_that_start_together_migrate_once() {
    for gap in (0..10).map(Duration::from_millis) {
        let schema = Schema::new().await;
        // With a gap, some of them arrive while the first is creating the tables.
        let starts = (0..8).map(async |place| {
            tokio::time::sleep(gap * place).await;
            schema.connect().await
        });
        for store in &futures::future::join_all(starts).await {
            assert!(store.replicas().unwrap().has_others().await.unwrap());
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_newer_format_is_refused() {
    let schema = Schema::new().await;
    schema.connect().await;
    let next = "INSERT INTO continuo_migrations VALUES (3, '', now(), true, '', 0)";
    schema.execute(next).await;
    let refused = PostgresStore::connect(schema.0.as_str(), LEASE, IfAbsent::Create).await;
    let error = refused.err().unwrap().to_string();
    assert!(error.contains("format 3, from a newer release"), "{error}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn commits_are_synced_whatever_the_default() {
    let mut schema = Schema::new().await;
    (schema.0.query_pairs_mut()).append_pair("options[synchronous_commit]", "off");
    let is_on = sqlx::query("SELECT current_setting('synchronous_commit') = 'on'");
    assert!(schema.connect().await.pool.ask(is_on).await.unwrap());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_unreadable_record_does_not_hold_up_a_claim() {
    let store = Subject::<Schema>::new().await;
    insert(&*store, Record::example()).await;
    let damage = "SET continuo.format = 2; UPDATE runs SET record = '{}'";
    store.site.execute(damage).await;
    let readable = insert(&*store, Record::example()).await;

    let store = store.reopen().await;
    let claimed = store.claim().await.unwrap().into_iter();
    let claimed: Vec<_> = claimed.map(|it| it.record.id).collect();
    assert_eq!(claimed, [readable.id]);
    let replicas = store.replicas().unwrap();
    assert_eq!(replicas.owned().await.unwrap(), [readable.id]);
    assert!(!replicas.news().await.unwrap().has_orphans);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_unreadable_effect_holds_up_no_other() {
    let store = Subject::<Schema>::new().await;
    let effects = [10, 20].map(conformance::effects::due_at);
    store.put_effects(&effects).await.unwrap();
    let damage = "SET continuo.format = 2; UPDATE effects SET body = '{}' WHERE due = 10";
    store.site.execute(damage).await;

    let taken = store.take_effects(Timestamp(20), Timestamp(30), 2).await;
    let taken = Vec::from_iter(taken.unwrap().iter().map(|it| it.id()));
    assert_eq!(taken, [effects[1].id()]);
}

/// A seeded history of starts, moves and ends, in which the database has to agree with [`Admission`] at every step.
#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn its_functions_keep_the_rule_of_admission() {
    let (store, mut rule) = (Schema::new().await.connect().await, Admission::default());
    let limits = Limits {
        upstreams: [("default".into(), 4), ("other".into(), 1)].into(),
        queues: [("default".into(), 12)].into(),
        tenants: [("ann".into(), 2), ("bob".into(), 9), ("cy".into(), 9)].into(),
        agents: [("batch".into(), 2)].into(),
    };
    let (mut random, mut live, mut granted) =
        (StdRng::seed_from_u64(3), Vec::new(), BTreeSet::new());
    let mut outcomes = Vec::new();
    for _ in 0..600 {
        if live.is_empty() || random.random_bool(0.48) {
            let run = Record {
                tenant: (*["ann", "bob", "cy"].choose(&mut random).unwrap()).into(),
                agent: (*["", "batch", "chat"].choose(&mut random).unwrap()).into(),
                ..Record::example()
            };
            let expected = rule.decide(&run, &limits);
            let admitted = store
                .admit_each(vec![new_run(&run)], &limits, "")
                .await
                .remove(0);
            assert_eq!(admitted.unwrap(), expected);
            outcomes.push(expected);
            if expected != Admitted::Refused {
                rule.enter(&run, expected == Admitted::WithSlot);
                granted.extend((expected == Admitted::WithSlot).then_some(run.id));
                live.push(run);
            }
        } else if random.random_bool(0.3) {
            let run = live.choose_mut(&mut random).unwrap();
            run.upstream = (*["default", "other"].choose(&mut random).unwrap()).into();
            rule.leave(run.id);
            rule.enter(run, false);
            granted.remove(&run.id);
            granted.extend(iter::from_fn(|| rule.grant_next(&limits)));
            let has_slot = store.requeue(run, &limits).await.unwrap();
            assert_eq!(has_slot, granted.contains(&run.id));
        } else {
            let mut run = live.swap_remove(random.random_range(0..live.len()));
            store.commit(&complete(&mut run, 1)).await.unwrap();
            store.fill_slots(&limits).await.unwrap();
            rule.leave(run.id);
            granted.remove(&run.id);
            granted.extend(iter::from_fn(|| rule.grant_next(&limits)));
        }
        assert_eq!(
            BTreeSet::from_iter(store.news().await.unwrap().granted),
            granted
        );
    }
    for outcome in [Admitted::WithSlot, Admitted::Queued, Admitted::Refused] {
        assert!(outcomes.contains(&outcome));
    }
}
