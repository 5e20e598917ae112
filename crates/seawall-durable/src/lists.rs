//! Pages of lists, and the list of writes.

use std::fmt;
use std::str::FromStr;

use seawall::write::{Attempt, LedgerError, Status, Timestamp};
use uuid::Uuid;

use crate::database::{Statement, Value};
use crate::{Store, row};

/// For a filter that no index serves, one page reads no more than this many writes of each status.
const MOST_EXAMINED: usize = 5000;
const NEWEST_FIRST: &str = " AND (created_at, attempt_id) < (?, ?) ORDER BY created_at DESC, attempt_id DESC LIMIT ?";

/// A place in a list. It stays valid while records come and go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cursor {
    /// In a list by urgency, how far down its severity is.
    pub(crate) rank: u8,
    pub(crate) time: Timestamp,
    pub(crate) id: Uuid,
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}_{}_{}", self.rank, self.time.0, self.id)
    }
}

impl FromStr for Cursor {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let [rank, time, id] = Vec::from_iter(text.splitn(3, '_')).try_into().map_err(drop)?;
        Ok(Self {
            rank: rank.parse().map_err(drop)?,
            time: Timestamp(time.parse().map_err(drop)?),
            id: id.parse().map_err(drop)?,
        })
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
    pub(crate) fn values(self) -> [Value; 3] {
        let (time, id) = self.after.map_or((Timestamp(i64::MAX), Uuid::max()), |after| (after.time, after.id));
        [time.into(), id.into(), (self.limit + 1).into()]
    }

    pub(crate) fn cut<T>(self, mut items: Vec<T>, place: impl Fn(&T) -> Cursor) -> Page<T> {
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
    pub entity_kind: Option<&'a str>,
    pub entity_id: Option<&'a str>,
}

/// One ordered, limited select for each of `parts`, merged. Each part can then walk its own stretch of an index.
pub(crate) fn merged<T>(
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
        let is_narrow = filter.entity_id.is_some() || filter.key.is_some() || filter.correlation_id.is_some();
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
                .push_some(" AND business_entity_type = ?", filter.entity_kind)
                .push_some(" AND business_entity_id = ?", filter.entity_id);
            if let Some(Cursor { time, id, .. }) = horizon {
                statement.push(" AND (created_at, attempt_id) >= (?, ?)", [time.into(), id.into()]);
            }
            statement.push(NEWEST_FIRST, page.values());
        };
        let statement = merged(&statuses, select, " ORDER BY created_at DESC, attempt_id DESC LIMIT ?", page);
        let attempts = self.database.read(statement).await?.into_iter().map(row::decode).collect::<Result<_, _>>()?;
        let page = page.cut(attempts, |attempt: &Attempt| Cursor { rank: 0, time: attempt.created_at, id: attempt.id });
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
        latest.map(|mut row| Ok(Cursor { rank: 0, time: Timestamp(row.integer()?), id: row.id()? })).transpose()
    }
}
