//! What operators ask of the store: pages of writes and of cases, newest first, and the size of the backlog.

use std::fmt;
use std::str::FromStr;

use seawall::Entity;
use seawall::write::{Attempt, Case, LedgerError, Status, Timestamp};
use uuid::Uuid;

use crate::database::{Statement, Value, damaged};
use crate::{Parked, Store, row};

/// Counts stop here, so that they stay quick.
const LARGEST_COUNT: usize = 1_000_000;
/// For a filter that no index serves, one page reads no more than this many writes of each status.
const MOST_EXAMINED: usize = 5000;
const NEWEST_FIRST: &str = " AND (created_at, attempt_id) < (?, ?) ORDER BY created_at DESC, attempt_id DESC LIMIT ?";

/// A place in a list. It stays valid while records come and go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cursor(pub(crate) Timestamp, Uuid);

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}_{}", self.0.0, self.1)
    }
}

impl FromStr for Cursor {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (time, id) = text.split_once('_').ok_or(())?;
        Ok(Self(Timestamp(time.parse().map_err(drop)?), id.parse().map_err(drop)?))
    }
}

/// Which page of a list is wanted.
#[derive(Clone, Copy, Debug)]
pub struct PageRequest {
    /// The `next` of the page before.
    pub after: Option<Cursor>,
    /// The most items.
    pub limit: usize,
}

/// One page of a list.
#[derive(Debug)]
pub struct Page<T> {
    /// Its items.
    pub items: Vec<T>,
    /// Where the next page begins, if there is one.
    pub next: Option<Cursor>,
}

impl PageRequest {
    /// The bound, and one row more than is wanted, which shows whether there is a next page.
    fn values(self) -> [Value; 3] {
        let Cursor(time, id) = self.after.unwrap_or(Cursor(Timestamp(i64::MAX), Uuid::max()));
        [time.into(), id.into(), (self.limit + 1).into()]
    }

    fn cut<T>(self, mut items: Vec<T>, place: impl Fn(&T) -> Cursor) -> Page<T> {
        let has_more = items.len() > self.limit;
        items.truncate(self.limit);
        Page { next: items.last().filter(|_| has_more).map(place), items }
    }
}

/// Which writes are wanted. What is `None` is not tested.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct AttemptFilter<'a> {
    pub status: Option<Status>,
    pub tenant: Option<&'a str>,
    pub dependency: Option<&'a str>,
    pub operation: Option<&'a str>,
    pub key: Option<&'a str>,
    pub correlation_id: Option<&'a str>,
    pub entity: Option<&'a Entity>,
}

/// Which cases are wanted. What is `None` is not tested.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct CaseFilter<'a> {
    pub is_open: Option<bool>,
    pub category: Option<&'a str>,
    pub severity: Option<&'a str>,
    pub tenant: Option<&'a str>,
    pub dependency: Option<&'a str>,
}

/// What a case is about.
#[derive(Clone, Debug)]
pub enum Subject {
    /// A write.
    Write(Box<Attempt>),
    /// An event, a message or a job.
    Parked(Parked),
}

/// What is unsettled in the whole store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backlog {
    /// Writes of unknown outcome.
    pub unknown: i64,
    /// Writes that wait to be delivered.
    pub queued: i64,
    /// Cases that wait for an operator.
    pub open_cases: i64,
    /// Events in the outbox.
    pub events: i64,
    /// When the oldest of them was written.
    pub oldest_event: Option<Timestamp>,
    /// Jobs that are waiting or running.
    pub jobs: i64,
}

/// One ordered, limited select for each of `parts`, merged. Each part can then walk its own stretch of an index.
fn merged<T>(
    parts: &[T],
    mut select: impl FnMut(&mut Statement, &T),
    order: &'static str,
    page: PageRequest,
) -> Statement {
    let mut statement = Statement::default();
    for (index, part) in parts.iter().enumerate() {
        statement.push(if index == 0 { "SELECT * FROM (" } else { " UNION ALL SELECT * FROM (" }, []);
        select(&mut statement, part);
        statement.push(") AS part", []);
    }
    statement.push(order, [(page.limit + 1).into()]);
    statement
}

impl Store {
    /// A page of writes, without their stored requests and responses. With only a tenant, a dependency or an operation
    /// to go by, a page may be short or empty and still have a next one.
    pub async fn attempts(&self, filter: &AttemptFilter<'_>, page: PageRequest) -> Result<Page<Attempt>, LedgerError> {
        let is_narrow = filter.entity.is_some() || filter.key.is_some() || filter.correlation_id.is_some();
        let statuses = match filter.status {
            None if !is_narrow => Status::ALL.map(Some).to_vec(),
            status => vec![status],
        };
        let is_sifted = !is_narrow && filter.tenant.or(filter.dependency).or(filter.operation).is_some();
        let horizon = if is_sifted { self.horizon(&statuses, page).await? } else { None };
        let select = |statement: &mut Statement, status: &Option<Status>| {
            // Joining '' to a column keeps the planner from its index, and so on the one that the page is meant to walk.
            statement
                .push(row::SELECT_BRIEF, [])
                .push(" WHERE TRUE", [])
                .push_some(
                    if is_narrow { " AND status || '' = ?" } else { " AND status = ?" },
                    status.map(Status::as_str),
                )
                .push_some(" AND tenant_id = ?", filter.tenant)
                .push_some(" AND external_system || '' = ?", filter.dependency)
                .push_some(" AND operation = ?", filter.operation)
                .push_some(" AND idempotency_key = ?", filter.key)
                .push_some(" AND correlation_id = ?", filter.correlation_id)
                .push_some(" AND business_entity_type = ?", filter.entity.map(|entity| entity.kind.as_str()))
                .push_some(" AND business_entity_id = ?", filter.entity.map(|entity| entity.id.as_str()));
            if let Some(Cursor(time, id)) = horizon {
                statement.push(" AND (created_at, attempt_id) >= (?, ?)", [time.into(), id.into()]);
            }
            statement.push(NEWEST_FIRST, page.values());
        };
        let statement = merged(&statuses, select, " ORDER BY created_at DESC, attempt_id DESC LIMIT ?", page);
        let attempts = self.database.read(statement).await?.into_iter().map(row::decode).collect::<Result<_, _>>()?;
        let page = page.cut(attempts, |attempt: &Attempt| Cursor(attempt.created_at, attempt.id));
        Ok(Page { next: page.next.or(horizon), ..page })
    }

    /// How far back one page looks, if that is not to the beginning.
    async fn horizon(&self, statuses: &[Option<Status>], page: PageRequest) -> Result<Option<Cursor>, LedgerError> {
        let one = PageRequest { limit: 0, ..page };
        let select = |statement: &mut Statement, status: &Option<Status>| {
            statement
                .push(
                    "SELECT created_at, attempt_id FROM external_call_attempt WHERE status = ?",
                    [status.map(Status::as_str).into()],
                )
                .push(NEWEST_FIRST, one.values())
                .push(" OFFSET ?", [MOST_EXAMINED.into()]);
        };
        let latest = self
            .database
            .read(merged(statuses, select, " ORDER BY created_at DESC, attempt_id DESC LIMIT ?", one))
            .await?
            .pop();
        latest.map(|mut row| Ok(Cursor(Timestamp(row.integer()?), row.id()?))).transpose()
    }

    /// A page of cases, each with what it is about.
    pub async fn cases(
        &self,
        filter: &CaseFilter<'_>,
        page: PageRequest,
    ) -> Result<Page<(Case, Subject)>, LedgerError> {
        let states = [(true, "open"), (false, "resolved")];
        let states: Vec<_> =
            states.iter().filter(|(is_open, _)| filter.is_open.is_none_or(|wanted| wanted == *is_open)).collect();
        let select = |statement: &mut Statement, (_, state): &&(bool, &str)| {
            statement
                .push(SELECT_CASES, [])
                .push(row::SELECT_BRIEF, [])
                .push(JOIN_ATTEMPT, [])
                .push(" WHERE state = ?", [(*state).into()])
                .push_some(" AND category = ?", filter.category)
                .push_some(" AND severity = ?", filter.severity)
                .push_some(" AND tenant = ?", filter.tenant)
                .push_some(" AND dependency = ?", filter.dependency)
                .push(
                    " AND (opened_at, case_id) < (?, ?) ORDER BY opened_at DESC, case_id DESC LIMIT ?",
                    page.values(),
                );
        };
        let cases =
            self.read_cases(merged(&states, select, " ORDER BY opened_at DESC, case_id DESC LIMIT ?", page)).await?;
        Ok(page.cut(cases, |(case, _)| Cursor(case.opened_at, case.id)))
    }

    /// One case, with what it is about.
    pub async fn case(&self, id: Uuid) -> Result<Option<(Case, Subject)>, LedgerError> {
        let mut statement = Statement::new(SELECT_CASES, []);
        statement.push(row::SELECT_BRIEF, []).push(JOIN_ATTEMPT, []).push(" WHERE case_id = ?", [id.into()]);
        Ok(self.read_cases(statement).await?.pop())
    }

    async fn read_cases(&self, statement: Statement) -> Result<Vec<(Case, Subject)>, LedgerError> {
        let rows = self.database.read(statement).await?.into_iter();
        rows.map(|mut row| {
            let _sort_key = (row.maybe_integer(), row.maybe_text());
            let case = row.document()?;
            Ok(match row.maybe_text() {
                Some(parked) => (case, Subject::Parked(serde_json::from_str(&parked).map_err(damaged)?)),
                None => (case, Subject::Write(Box::new(row::decode(row)?))),
            })
        })
        .collect()
    }

    /// Counts what is unsettled, each up to a million.
    pub async fn backlog(&self) -> Result<Backlog, LedgerError> {
        let open_cases = "SELECT count(*) FROM (SELECT 1 FROM seawall_fallout WHERE state = 'open' LIMIT ?) AS counted";
        let events = "SELECT count(*) FROM (SELECT 1 FROM seawall_outbox LIMIT ?) AS counted";
        let jobs = "SELECT count(*) FROM (SELECT 1 FROM seawall_job WHERE due_at IS NOT NULL LIMIT ?) AS counted";
        let oldest =
            self.number(Statement::new("SELECT created_at FROM seawall_outbox ORDER BY seq LIMIT 1", [])).await?;
        Ok(Backlog {
            events: self.number(Statement::new(events, [LARGEST_COUNT.into()])).await?,
            oldest_event: (oldest > 0).then_some(Timestamp(oldest)),
            jobs: self.number(Statement::new(jobs, [LARGEST_COUNT.into()])).await?,
            unknown: self.count(Status::Unknown, LARGEST_COUNT).await?,
            queued: self.count(Status::Queued, LARGEST_COUNT).await?,
            open_cases: self.number(Statement::new(open_cases, [LARGEST_COUNT.into()])).await?,
        })
    }

    pub(crate) async fn count(&self, status: Status, most: usize) -> Result<i64, LedgerError> {
        let sql = "SELECT count(*) FROM (SELECT 1 FROM external_call_attempt WHERE status = ? ORDER BY created_at LIMIT ?) AS counted";
        self.number(Statement::new(sql, [status.as_str().into(), most.into()])).await
    }

    async fn number(&self, statement: Statement) -> Result<i64, LedgerError> {
        self.database.read(statement).await?.pop().map_or(Ok(0), |mut row| row.integer())
    }
}

const SELECT_CASES: &str = "SELECT opened_at, case_id, fallout.detail AS case_detail, parked, attempt.* FROM seawall_fallout AS fallout LEFT JOIN (";
const JOIN_ATTEMPT: &str = ") AS attempt ON attempt.attempt_id = fallout.attempt_id";
