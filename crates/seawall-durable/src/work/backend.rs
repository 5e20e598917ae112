//! What differs between PostgreSQL and SQLite in a transaction on the user's own pool.

use std::time::{Duration, Instant};

use sqlx::pool::PoolConnection;
use sqlx::{AssertSqlSafe, Database, Pool, Postgres, Row as _, SqlSafeStr, SqlStr, Sqlite, Transaction};

use super::leash::Leash;
use crate::database::turns::{Turns, locked};
use crate::database::{Row, Statement, postgres, sqlite};

/// The limits of one transaction.
#[derive(Clone, Copy)]
pub struct Terms {
    pub remaining: Duration,
    pub lock_wait: Duration,
    pub is_serializable: bool,
    pub only_reads: bool,
}

pub type Begun<DB> = (Transaction<'static, DB>, Leash);

/// A database that a [`crate::UnitOfWork`] can run on: `sqlx::Postgres` or `sqlx::Sqlite`.
pub trait Backend: Dialect {}

impl Backend for Postgres {}
impl Backend for Sqlite {}

pub trait Dialect: Database<Arguments: Clone + Send + Sync + 'static> {
    const NOW: &str;
    const EXPLAIN: &str;
    /// A text, as a value for a column of JSON.
    const JSON: &str;
    /// Waits for whoever else has the lock with this number, if transactions can overlap at all. It gives no row.
    const LOCK: &str;
    /// Comes first in the last round trip, and fails if the transaction has silently ended or failed.
    const IS_ALIVE: &str;
    /// Comes last in it, and gives what [`Dialect::HAS_COMMITTED`] takes.
    const IDENTIFY: &str;
    const HAS_COMMITTED: &str;

    /// The line for writers, if there can only be one at a time.
    fn turns(_: &Pool<Self>) -> Option<Turns> {
        None
    }

    fn begin(connection: PoolConnection<Self>, terms: Terms) -> impl Future<Output = sqlx::Result<Begun<Self>>> + Send;

    fn run(
        connection: &mut Self::Connection,
        statements: Vec<Statement>,
    ) -> impl Future<Output = sqlx::Result<Vec<Row>>> + Send;

    fn fetch(
        connection: &mut Self::Connection,
        query: Query<Self>,
    ) -> impl Future<Output = sqlx::Result<Vec<Self::Row>>> + Send;

    fn execute(connection: &mut Self::Connection, query: Query<Self>)
    -> impl Future<Output = sqlx::Result<u64>> + Send;

    /// One line of a plan.
    fn plan_line(row: &Self::Row) -> String;

    fn may_have_committed(error: &sqlx::Error) -> bool;
}

/// A user's query, taken apart so that it can be timed and explained.
pub struct Query<DB: Dialect> {
    pub sql: SqlStr,
    pub arguments: DB::Arguments,
    pub is_persistent: bool,
}

macro_rules! same_for_both {
    () => {
        async fn fetch(connection: &mut Self::Connection, query: Query<Self>) -> sqlx::Result<Vec<Self::Row>> {
            sqlx::query_with(query.sql, query.arguments).persistent(query.is_persistent).fetch_all(connection).await
        }

        async fn execute(connection: &mut Self::Connection, query: Query<Self>) -> sqlx::Result<u64> {
            Ok(sqlx::query_with(query.sql, query.arguments)
                .persistent(query.is_persistent)
                .execute(connection)
                .await?
                .rows_affected())
        }

        fn plan_line(row: &Self::Row) -> String {
            row.try_get(row.len().saturating_sub(1)).unwrap_or_default()
        }
    };
}

/// Zero would mean no limit.
fn millis(duration: Duration) -> u128 {
    duration.as_millis().clamp(1, 1_000_000_000)
}

/// Changes when the server restarts, and when it recovers from a crash of one of its processes, which resets its statistics.
macro_rules! server_life {
    () => {
        "concat(extract(epoch FROM pg_postmaster_start_time()), '/', extract(epoch FROM pg_stat_get_bgwriter_stat_reset_time()))"
    };
}

impl Dialect for Postgres {
    const NOW: &str = postgres::NOW;
    const EXPLAIN: &str = "EXPLAIN ";
    const JSON: &str = "?::jsonb";
    const LOCK: &str = "SELECT 1 WHERE pg_advisory_xact_lock(?)::text = 'never'";
    // After a failed statement COMMIT would roll back without a word. Any other statement says so.
    const IS_ALIVE: &str = "";
    // It also sees to it that the commit is on disk when it is acknowledged, whatever the database's defaults are.
    const IDENTIFY: &str = concat!(
        "SELECT pg_current_xact_id_if_assigned() || ' ' || ",
        server_life!(),
        ", CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END"
    );
    // After a crash or a failover the id of a transaction that was lost is given to another, which may well commit.
    const HAS_COMMITTED: &str = concat!(
        "SELECT CASE WHEN status <> 'committed' OR life = ",
        server_life!(),
        " THEN status END FROM (SELECT pg_xact_status(split_part(identity, ' ', 1)::xid8) AS status, \
         split_part(identity, ' ', 2) AS life FROM (SELECT CAST(? AS text) AS identity) AS asked) AS found"
    );

    async fn begin(connection: PoolConnection<Self>, terms: Terms) -> sqlx::Result<Begun<Self>> {
        // The last limit frees the locks of a process that has frozen.
        let begin = format!(
            "BEGIN{}{}; SET LOCAL statement_timeout = {}; SET LOCAL lock_timeout = {}; SET LOCAL idle_in_transaction_session_timeout = {}",
            if terms.is_serializable { " ISOLATION LEVEL SERIALIZABLE" } else { "" },
            if terms.only_reads { " READ ONLY" } else { "" },
            millis(terms.remaining),
            millis(terms.lock_wait),
            millis(terms.remaining) + 2000,
        );
        Ok((Transaction::begin(connection, Some(AssertSqlSafe(begin).into_sql_str())).await?, Leash::default()))
    }

    async fn run(connection: &mut Self::Connection, statements: Vec<Statement>) -> sqlx::Result<Vec<Row>> {
        postgres::run(connection, &statements).await
    }

    fn may_have_committed(error: &sqlx::Error) -> bool {
        postgres::may_have_committed(error)
    }

    same_for_both!();
}

impl Dialect for Sqlite {
    const NOW: &str = sqlite::NOW;
    const EXPLAIN: &str = "EXPLAIN QUERY PLAN ";
    const JSON: &str = "?";
    const LOCK: &str = "SELECT ? WHERE FALSE";
    const IS_ALIVE: &str = "RELEASE seawall";
    const IDENTIFY: &str = "";
    const HAS_COMMITTED: &str = "";

    fn turns(pool: &Pool<Self>) -> Option<Turns> {
        Some(Turns::of(pool.connect_options().get_filename()))
    }

    async fn begin(mut connection: PoolConnection<Self>, terms: Terms) -> sqlx::Result<Begun<Self>> {
        let leash = Leash::put_on(&mut connection, Instant::now() + terms.remaining).await?;
        // A deferred transaction that meets another writer fails at once, without waiting. The pool's busy timeout is
        // left as its owner set it: if the lock comes after our own limit, sqlx rolls back.
        let begin = if terms.only_reads { "BEGIN; SAVEPOINT seawall" } else { "BEGIN IMMEDIATE; SAVEPOINT seawall" };
        let begin = begin.into_sql_str();
        let begun = tokio::time::timeout(terms.lock_wait, Transaction::begin(connection, Some(begin))).await;
        let transaction = begun.map_err(|_| locked())??;
        leash.note_begin();
        Ok((transaction, leash))
    }

    async fn run(connection: &mut Self::Connection, statements: Vec<Statement>) -> sqlx::Result<Vec<Row>> {
        let mut rows = Vec::new();
        for statement in statements.into_iter().filter(|statement| !statement.is_empty()) {
            rows.extend(sqlite::run(connection, statement).await?);
        }
        Ok(rows)
    }

    fn may_have_committed(error: &sqlx::Error) -> bool {
        sqlite::may_have_committed(error)
    }

    same_for_both!();
}
