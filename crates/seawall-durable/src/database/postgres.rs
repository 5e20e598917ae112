//! PostgreSQL. Each transaction is one message of the simple query protocol, with its values as quoted literals.
//!
//! So it takes one round trip, and needs none of the protocol's prepared statements, which PgBouncer before 1.21 mixes up
//! between clients. And a node that freezes can never do so while it holds a lock.
//!
//! The server logs the text of a message that fails, so private values go ahead of it as a bound parameter.

use std::borrow::Cow;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use seawall::write::{LedgerError, Timestamp};
use sqlx::postgres::{PgConnectOptions, PgConnection, PgRow};
use sqlx::{AssertSqlSafe, ConnectOptions, Row as _, TypeInfo, ValueRef};
use tokio::time::timeout;

use super::literals::Script;
use super::pool::Pool;
use super::prepared::{self, Session};
use super::statement::Recurs;
use super::{Row, Statement, USUAL_PATIENCE, Value, cause_of, damaged, too_slow};

/// One of them is left to changes that are not the ledger's.
pub(super) const WRITERS: usize = 3;
const READERS: usize = 5;
const DEADLOCK_RERUNS: u32 = 3;
/// The server gives up first if it can, since its refusal is certain and our silence is not.
const CLIENT_SLACK: Duration = Duration::from_secs(1);
/// A change whose times were reckoned on a clock this far off must not be acted on.
const WORST_CLOCK_ERROR_MS: i64 = 250;
/// Whatever the database's defaults are, a change is compared with the latest row and is on disk when acknowledged.
const WRITE_SETTINGS: &str = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL synchronous_commit = on;";
/// Each ordered read is written to walk an index and stop. On stale statistics the planner would sort a whole table.
const ORDERED_READ_SETTINGS: &str =
    "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL jit = off;";
/// Takes no lock. Its settings end with the transaction, so no pooler can hand them to another.
const STAGE: &str = "SELECT count(set_config('seawall.value_' || place, value, true)) \
    FROM unnest($1::text[]) WITH ORDINALITY AS given (value, place)";
pub(crate) const NOW: &str = "((extract(epoch FROM clock_timestamp()) * 1000)::bigint)";

pub(crate) struct Postgres {
    writers: Pool<PgConnection, Session>,
    readers: Pool<PgConnection, Session>,
    started: Instant,
    /// The server's time at `started`. This node's own wall clock is never used.
    server_time_at_start: AtomicI64,
    is_pooled: AtomicBool,
}

enum Failed {
    Deadlock(LedgerError),
    Otherwise(LedgerError),
}

impl Failed {
    fn error(self) -> LedgerError {
        let (Self::Deadlock(error) | Self::Otherwise(error)) = self;
        error
    }
}

impl Postgres {
    pub async fn open(options: &PgConnectOptions) -> Result<Self, LedgerError> {
        // PgBouncer refuses `extra_float_digits`, which sqlx sends by default.
        let mut options = options.clone().extra_float_digits(None).disable_statement_logging();
        if options.get_application_name().is_none() {
            options = options.application_name("seawall");
        }
        let postgres = Self {
            writers: Pool::new(options.clone(), WRITERS),
            readers: Pool::new(options, READERS),
            started: Instant::now(),
            server_time_at_start: AtomicI64::new(0),
            is_pooled: AtomicBool::new(true),
        };
        // Every transaction sets the clock.
        let mut rows =
            postgres.read(&Statement::new("SELECT current_setting('server_encoding')", []), USUAL_PATIENCE).await?;
        match rows.pop().and_then(|mut row| row.maybe_text()).unwrap_or_default().as_str() {
            "UTF8" | "SQL_ASCII" => postgres.look_for_a_pooler().await.map(|()| postgres),
            // One caller's text that it cannot hold would fail the commit that it shares with others.
            other => Err(LedgerError::unchanged(format!("its encoding is {other}; Seawall needs a database in UTF8"))),
        }
    }

    /// Without one, each connection has a process of its own, and keeps it. A missing statement would show a pooler too, but
    /// at the price of an error.
    async fn look_for_a_pooler(&self) -> Result<(), LedgerError> {
        let (ask, mut processes) = ([Statement::new("SELECT pg_backend_pid()::bigint", [])], Vec::new());
        for pool in [&self.readers, &self.writers, &self.readers, &self.readers] {
            let (mut rows, _) = self.transact(pool, "", &ask, USUAL_PATIENCE).await.map_err(Failed::error)?;
            processes.push(rows.pop().and_then(|mut row| row.maybe_integer()));
        }
        let is_direct = matches!(processes[..], [first, other, second, third] if first != other && first == second && first == third);
        self.is_pooled.store(!is_direct, Relaxed);
        Ok(())
    }

    pub fn now(&self) -> Timestamp {
        Timestamp(self.server_time_at_start.load(Relaxed)) + self.started.elapsed()
    }

    pub async fn read(&self, statement: &Statement, patience: Duration) -> Result<Vec<Row>, LedgerError> {
        let settings = if statement.sql.contains(" ORDER BY ") { ORDERED_READ_SETTINGS } else { "" };
        Ok(self
            .transact(&self.readers, settings, std::slice::from_ref(statement), patience)
            .await
            .map_err(Failed::error)?
            .0)
    }

    pub async fn write(&self, statements: &[Statement], patience: Duration) -> Result<Vec<Row>, LedgerError> {
        let mut reruns = 0;
        loop {
            match self.transact(&self.writers, WRITE_SETTINGS, statements, patience).await {
                Ok((rows, clock_error)) if clock_error.abs() <= WORST_CLOCK_ERROR_MS => return Ok(rows),
                Ok(_) => return Err(LedgerError { cause: "its clock has jumped".to_owned(), maybe_stored: true }),
                Err(Failed::Deadlock(_)) if reruns < DEADLOCK_RERUNS => reruns += 1,
                Err(failed) => return Err(failed.error()),
            }
        }
    }

    /// Also returns by how many milliseconds our idea of the server's time was wrong.
    async fn transact(
        &self,
        pool: &Pool<PgConnection, Session>,
        settings: &str,
        statements: &[Statement],
        patience: Duration,
    ) -> Result<(Vec<Row>, i64), Failed> {
        let (Script { sql: body, private }, limit) =
            (join(statements).map_err(Failed::Otherwise)?, patience.as_millis());
        let mut lease = pool.acquire().await.map_err(Failed::Otherwise)?;
        let settings = format!("{settings} SET LOCAL statement_timeout = {limit}; SET LOCAL bytea_output = hex;");
        let is_staged = !private.is_empty();
        if is_staged {
            begin_with(&mut lease.connection, &settings, &private, patience).await.map_err(Failed::Otherwise)?;
        }
        let (start, end) = if is_staged { ("", "; COMMIT") } else { (&*settings, "") };
        let (sent, rows) = loop {
            let is_pooled = self.is_pooled.load(Relaxed);
            let (preamble, sent) = (lease.notes.preamble(statements, is_pooled), self.started.elapsed());
            let sql = format!("{start} {preamble} {body} SELECT {NOW}{end}");
            let answer =
                timeout(patience + CLIENT_SLACK, sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(&mut lease.connection))
                    .await;
            match answer.map_err(|_| Failed::Otherwise(too_slow()))? {
                Err(error) if code_of(&error).as_deref() == Some(prepared::MISSING) && !is_pooled => {
                    self.is_pooled.store(true, Relaxed);
                    // The error has ended the transaction that held the values.
                    if is_staged {
                        return Err(failure(error));
                    }
                }
                answer => break (sent, answer.map_err(failure)?),
            }
        };
        let received = self.started.elapsed();
        lease.put_back();
        let mut rows = rows.iter().map(decode).collect::<sqlx::Result<Vec<_>>>().map_err(failure)?;
        let server_time =
            rows.pop().and_then(|mut row| row.maybe_integer()).ok_or(Failed::Otherwise(damaged("no time")))?;
        // The server read its clock between `sent` and `received`. Ours moves only as far as it takes to agree.
        let (earliest, latest) = (server_time - received.as_millis() as i64, server_time - sent.as_millis() as i64);
        let before = self.server_time_at_start.update(Relaxed, Relaxed, |start| start.clamp(earliest, latest));
        Ok((rows, before.clamp(earliest, latest) - before))
    }

    pub async fn close(&self) {
        self.readers.close().await;
        self.writers.close().await;
    }
}

fn join(statements: &[Statement]) -> Result<Script, LedgerError> {
    let mut script = Script::default();
    for statement in statements {
        if statement.recurs == Recurs::Always {
            prepared::write_execution(&mut script, statement).map_err(damaged)?;
        } else {
            let mut values = statement.values.iter();
            for piece in statement.sql.split('?') {
                script.sql.push_str(piece);
                values.next().map_or(Ok(()), |value| script.add(value)).map_err(damaged)?;
            }
        }
        script.sql.push(';');
    }
    // A NUL would end the message early. PostgreSQL has no text that holds one.
    let has_nul = script.private.iter().chain([&script.sql]).any(|text| text.contains('\0'));
    if has_nul { Err(LedgerError::unchanged("text cannot hold a NUL character")) } else { Ok(script) }
}

async fn begin_with(
    connection: &mut PgConnection,
    settings: &str,
    private: &[String],
    patience: Duration,
) -> Result<(), LedgerError> {
    let limit = USUAL_PATIENCE.as_millis();
    let begin = format!("BEGIN; {settings} SET LOCAL idle_in_transaction_session_timeout = {limit}");
    let staging = async {
        sqlx::raw_sql(AssertSqlSafe(begin)).execute(&mut *connection).await?;
        stage(connection, private).await
    };
    let staged = timeout(patience, staging).await.map_err(|_| LedgerError::unchanged(too_slow().cause))?;
    staged.map_err(|error| LedgerError::unchanged(cause_of(&error)))
}

/// The statement has no name, which inside a transaction is safe behind any pooler.
async fn stage(connection: &mut PgConnection, private: &[String]) -> sqlx::Result<()> {
    sqlx::query(STAGE).persistent(false).bind(private).execute(connection).await.map(drop)
}

/// Runs statements on a connection that is someone else's. If they have private values, it must be in a transaction.
pub(crate) async fn run(connection: &mut PgConnection, statements: &[Statement]) -> sqlx::Result<Vec<Row>> {
    let Script { sql, private } = join(statements).map_err(|error| sqlx::Error::InvalidArgument(error.cause))?;
    if !private.is_empty() {
        stage(connection, &private).await?;
    }
    sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(connection).await?.iter().map(decode).collect()
}

fn decode(row: &PgRow) -> sqlx::Result<Row> {
    let values = (0..row.len()).map(|index| {
        Ok(match row.try_get_raw(index)?.type_info().name() {
            "INT8" => Value::Integer(row.try_get(index)?),
            "BYTEA" => Value::Blob(row.try_get::<Option<Vec<u8>>, _>(index)?.map(Into::into)),
            _ => Value::Text(row.try_get_unchecked(index)?),
        })
    });
    Ok(Row(values.collect::<sqlx::Result<Vec<_>>>()?.into_iter()))
}

fn code_of(error: &sqlx::Error) -> Option<Cow<'_, str>> {
    error.as_database_error()?.code()
}

/// A refusal from the server is a rollback, unless it comes with the end of the connection or says itself that it is
/// not sure.
pub(crate) fn may_have_committed(error: &sqlx::Error) -> bool {
    code_of(error).is_none_or(|code| ["08", "57P", "58", "40003", "XX"].iter().any(|class| code.starts_with(class)))
}

fn failure(error: sqlx::Error) -> Failed {
    let failure = LedgerError { cause: cause_of(&error), maybe_stored: may_have_committed(&error) };
    match code_of(&error).as_deref() {
        Some("40001" | "40P01") => Failed::Deadlock(failure),
        _ => Failed::Otherwise(failure),
    }
}
