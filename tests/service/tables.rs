//! A test's own connection to a store in PostgreSQL.

use std::collections::{BTreeMap, HashSet};

use sqlx::{AssertSqlSafe, Connection, PgConnection, query_as, query_scalar, raw_sql};

use crate::harness::{Storage, eventually};

pub struct Tables(PgConnection);

impl Tables {
    pub async fn of(storage: &Storage) -> Self {
        Self(PgConnection::connect(&storage.location).await.unwrap())
    }

    pub async fn execute(&mut self, statements: &str) {
        let statements = raw_sql(AssertSqlSafe(statements));
        statements.execute(&mut self.0).await.unwrap();
    }

    pub async fn format(&mut self) -> i64 {
        let latest = query_scalar("SELECT max(version) FROM continuo_migrations");
        latest.fetch_one(&mut self.0).await.unwrap()
    }

    /// Every row as text, by table.
    pub async fn contents(&mut self) -> BTreeMap<String, Vec<String>> {
        let tables = "SELECT tablename::text FROM pg_tables WHERE schemaname = current_schema()";
        let tables: Vec<String> = query_scalar(tables).fetch_all(&mut self.0).await.unwrap();
        let mut contents = BTreeMap::new();
        for table in tables {
            let rows = AssertSqlSafe(format!("SELECT it::text FROM {table} it ORDER BY 1"));
            let rows = query_scalar(rows).fetch_all(&mut self.0).await.unwrap();
            contents.insert(table, rows);
        }
        contents
    }

    /// Waits until each replica has been seen to renew its lease this many times.
    pub async fn until_renewals(&mut self, count: usize) {
        let mut seen = BTreeMap::<Vec<u8>, HashSet<String>>::new();
        let have_renewed = async || {
            let leases = query_as("SELECT id, lease_end::text FROM replicas");
            for (replica, end) in leases.fetch_all(&mut self.0).await.unwrap() {
                seen.entry(replica).or_default().insert(end);
            }
            seen.values().map(HashSet::len).min() > Some(count)
        };
        eventually("lease renewals", have_renewed).await;
    }

    /// Waits until this many statements wait for a lock on the table.
    pub async fn until_blocked(&mut self, table: &str, statements: i64) {
        let count = "SELECT count(*) FROM pg_locks WHERE relation = $1::regclass AND NOT granted";
        let are_blocked = async || {
            let blocked = query_scalar::<_, i64>(count).bind(table);
            blocked.fetch_one(&mut self.0).await.unwrap() >= statements
        };
        eventually("blocked statements", are_blocked).await;
    }
}
