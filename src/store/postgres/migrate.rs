//! Bringing a database's schema up to date, once no replica of an earlier release is using it.

use std::{error::Error, time::Duration};

use sqlx::{
    Connection, Executor, PgConnection, PgTransaction, SqlStr,
    migrate::{Migration, MigrationType, Migrator},
    query_as, query_scalar,
};

use crate::store::IfAbsent;

/// Each is one version of the format. A released one never changes, since its checksum is stored.
const MIGRATIONS: [&str; 2] = [
    include_str!("migrations/1.sql"),
    include_str!("migrations/2.sql"),
];

/// The format that this release reads and writes.
pub const FORMAT: i64 = MIGRATIONS.len() as i64;
/// Selects the format that a database has.
pub const STORED_FORMAT: &str = "SELECT coalesce(max(version), 0) FROM continuo_migrations";

/// The database's format rules out using it.
#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    #[error("it has format {0}, from a newer release; this one reads format {FORMAT}")]
    Newer(i64),
    #[error("a replica of an earlier release is using the store; stop them all first")]
    EarlierReplicas,
}

/// Checks the database, and creates or migrates its tables. Replicas hold leases of about `lease`.
pub async fn migrate(
    connection: &mut PgConnection,
    if_absent: IfAbsent,
    lease: Duration,
) -> Result<(), Box<dyn Error + Send + Sync>> {
    let facts = query_as(
        "SELECT current_setting('server_encoding'), current_schema() IS NOT NULL,
            to_regclass('continuo_migrations') IS NOT NULL",
    );
    let (encoding, has_schema, has_store): (String, bool, bool) =
        facts.fetch_one(&mut *connection).await?;
    if !has_schema {
        return Err("the schema in its search_path does not exist; create it first".into());
    }
    if !has_store && if_absent == IfAbsent::Fail {
        return Err("there is no store in that database".into());
    }
    if encoding != "UTF8" {
        return Err(format!("the database's encoding is {encoding}, and has to be UTF8").into());
    }
    let format = match has_store {
        true => {
            query_scalar(STORED_FORMAT)
                .fetch_one(&mut *connection)
                .await?
        }
        false => 0,
    };
    match format {
        0 | FORMAT => {
            let mut transaction = take_turn(connection).await?;
            run_migrations(&mut transaction).await?;
            Ok(transaction.commit().await?)
        }
        ..FORMAT => upgrade(connection, lease).await,
        newer => Err(FormatError::Newer(newer).into()),
    }
}

/// Begins the one transaction in which a replica migrates, while any others wait. So neither they
/// nor a kill find the tables half way between two formats.
async fn take_turn(connection: &mut PgConnection) -> sqlx::Result<PgTransaction<'_>> {
    let lock = "SELECT pg_advisory_xact_lock(oid::bigint) FROM pg_namespace WHERE nspname = current_schema()";
    let mut transaction = connection.begin().await?;
    transaction.execute(lock).await?;
    Ok(transaction)
}

async fn upgrade(
    connection: &mut PgConnection,
    lease: Duration,
) -> Result<(), Box<dyn Error + Send + Sync>> {
    if count_lapsed_leases(connection).await? > 0 {
        // After an outage of the database every lease looks dead, and their holders get time to come back.
        tokio::time::sleep(lease / 2).await;
    }
    let mut transaction = take_turn(connection).await?;
    // No lease can be taken or renewed between the check and the migration.
    transaction
        .execute("LOCK replicas IN EXCLUSIVE MODE")
        .await?;
    count_lapsed_leases(&mut transaction).await?;
    run_migrations(&mut transaction).await?;
    transaction.commit().await?;
    tracing::info!("the store has been migrated to format {FORMAT}");
    Ok(())
}

/// Fails while a replica of an earlier format holds a lease. Another may have migrated meanwhile.
async fn count_lapsed_leases(
    connection: &mut PgConnection,
) -> Result<i64, Box<dyn Error + Send + Sync>> {
    let count = query_as(
        "SELECT count(*), count(*) FILTER (WHERE lease_end > now()) FROM replicas
         WHERE NOT EXISTS (SELECT FROM continuo_migrations WHERE version >= $1)",
    );
    match count.bind(FORMAT).fetch_one(connection).await? {
        (lapsed, 0_i64) => Ok(lapsed),
        _ => Err(FormatError::EarlierReplicas.into()),
    }
}

/// Applies those that are missing, and checks the others against their checksums.
async fn run_migrations(connection: &mut PgConnection) -> Result<(), Box<dyn Error + Send + Sync>> {
    let migrations = (1..).zip(MIGRATIONS).map(|(version, sql)| {
        let (name, sql) = (format!("format {version}"), SqlStr::from_static(sql));
        Migration::new(version, name.into(), MigrationType::Simple, sql, false)
    });
    let mut migrator = Migrator::with_migrations(migrations.collect());
    migrator.dangerous_set_table_name("continuo_migrations");
    Ok(migrator.run_direct(None, connection, false).await?)
}
