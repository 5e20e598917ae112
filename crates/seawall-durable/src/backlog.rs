//! How much is unsettled. Every count has a cap, so that it stays quick however much there is.

use seawall::write::{Category, Ledger, LedgerError, Status, Timestamp};

use crate::Store;
use crate::database::{Row, Statement};

/// Steps from one kind to the next in the index.
const EARLIEST_JOB: &str = "(WITH RECURSIVE found (name) AS ( \
        SELECT min(kind) FROM seawall_job WHERE due_at IS NOT NULL \
        UNION ALL SELECT (SELECT min(kind) FROM seawall_job WHERE due_at IS NOT NULL AND kind > name) FROM found WHERE name IS NOT NULL) \
    SELECT min((SELECT min(due_at) FROM seawall_job WHERE due_at IS NOT NULL AND kind = name)) FROM found)";
const WRITES_WITH: &str = "(SELECT count(*) FROM (SELECT 1 FROM external_call_attempt WHERE status = ? ORDER BY created_at LIMIT ?) AS counted)";
const OPEN_CASES: &str = "FROM seawall_fallout WHERE state = 'open' AND category = ? ORDER BY opened_at LIMIT ?";
const MOST_PILES: usize = 100;

/// What is unsettled in the whole store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backlog {
    /// Writes of unknown outcome.
    pub unknown: i64,
    /// Writes that wait to be delivered.
    pub queued: i64,
    /// When the oldest of them was accepted.
    pub oldest_queued: Option<Timestamp>,
    /// Cases that wait for an operator, by their categories' numbers.
    pub open_cases: [i64; Category::ALL.len()],
    /// Events in the outbox.
    pub events: i64,
    /// When the oldest of them was written.
    pub oldest_event: Option<Timestamp>,
    /// Jobs that are waiting or running.
    pub jobs: i64,
    /// Since when the job that has waited longest has been due.
    pub overdue_job: Option<Timestamp>,
}

/// What a backlog is sorted into.
#[derive(Clone, Copy, Debug)]
pub enum Piles {
    /// By kind of aggregate and state.
    Events,
    /// By kind, and by whether they are due, later, paused or dead.
    Jobs,
    /// Open cases, by tenant and severity.
    Cases,
}

/// Things of one name that are in one state.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pile {
    /// Their kind or tenant.
    pub name: String,
    /// Their state or severity.
    pub state: String,
    /// How many there are.
    pub count: i64,
    /// Since when the first has been waiting.
    pub since: Option<Timestamp>,
}

impl Store {
    /// Counts what is unsettled, each up to `most`.
    pub async fn backlog(&self, most: usize) -> Result<Backlog, LedgerError> {
        let mut statement = Statement::new("SELECT ", []);
        for status in [Status::Unknown, Status::Queued] {
            statement.push(WRITES_WITH, [status.as_str().into(), most.into()]).push(", ", []);
        }
        statement.push(
            "(SELECT min(created_at) FROM external_call_attempt WHERE status = ?), ",
            [Status::Queued.as_str().into()],
        );
        for category in Category::ALL {
            statement
                .push("(SELECT count(*) FROM (SELECT 1 ", [])
                .push(OPEN_CASES, [category.as_str().into(), most.into()])
                .push(") AS counted), ", []);
        }
        statement
            .push("(SELECT count(*) FROM (SELECT 1 FROM seawall_outbox LIMIT ?) AS counted), ", [most.into()])
            .push("(SELECT created_at FROM seawall_outbox ORDER BY seq LIMIT 1), ", [])
            .push(
                "(SELECT count(*) FROM (SELECT 1 FROM seawall_job WHERE due_at IS NOT NULL LIMIT ?) AS counted), ",
                [most.into()],
            )
            .push(EARLIEST_JOB, []);
        let mut row = self.database.read(statement).await?.pop().ok_or(LedgerError::unchanged("it gave no counts"))?;
        Ok(Backlog {
            unknown: row.integer()?,
            queued: row.integer()?,
            oldest_queued: row.maybe_integer().map(Timestamp),
            open_cases: Category::ALL.map(|_| row.maybe_integer().unwrap_or(0)),
            events: row.integer()?,
            oldest_event: row.maybe_integer().map(Timestamp),
            jobs: row.integer()?,
            overdue_job: row.maybe_integer().map(Timestamp).filter(|&due| due < self.now()),
        })
    }

    /// The largest hundred piles among the first `most` things.
    pub async fn piles(&self, piles: Piles, most: usize) -> Result<Vec<Pile>, LedgerError> {
        let mut statement = Statement::new("SELECT name, state, count(*), min(since) FROM (", []);
        match piles {
            Piles::Events => {
                statement.push("SELECT CAST(aggregatetype AS TEXT) AS name, state, created_at AS since FROM seawall_outbox ORDER BY seq LIMIT ?", [most.into()]);
            }
            Piles::Jobs => {
                let sql = "SELECT kind AS name, CASE WHEN due_at IS NULL THEN 'dead' WHEN waits_for IS NOT NULL THEN 'paused' \
                    WHEN due_at <= ? THEN 'due' ELSE 'running or later' END AS state, CASE WHEN due_at <= ? THEN due_at END AS since FROM seawall_job LIMIT ?";
                statement.push(sql, [self.now().into(), self.now().into(), most.into()]);
            }
            Piles::Cases => {
                for category in Category::ALL {
                    statement
                        .push(if category == Category::ALL[0] { "" } else { " UNION ALL " }, [])
                        .push("SELECT * FROM (SELECT coalesce(tenant, '') AS name, severity AS state, opened_at AS since ", [])
                        .push(OPEN_CASES, [category.as_str().into(), most.into()])
                        .push(") AS part", []);
                }
            }
        }
        statement
            .push(") AS things GROUP BY name, state ORDER BY count(*) DESC, name, state LIMIT ?", [MOST_PILES.into()]);
        let pile = |mut row: Row| {
            Ok(Pile {
                name: row.lossy_text().unwrap_or_default(),
                state: row.text()?,
                count: row.integer()?,
                since: row.maybe_integer().map(Timestamp),
            })
        };
        self.database.read(statement).await?.into_iter().map(pile).collect()
    }

    pub(crate) async fn count(&self, status: Status, most: usize) -> Result<i64, LedgerError> {
        let mut statement = Statement::new("SELECT ", []);
        statement.push(WRITES_WITH, [status.as_str().into(), most.into()]);
        self.database.read(statement).await?.pop().map_or(Ok(0), |mut row| row.integer())
    }
}
