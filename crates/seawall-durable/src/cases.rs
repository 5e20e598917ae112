//! Lists of fallout cases.

use seawall::write::{Attempt, Case, Category, LedgerError, Timestamp};
use uuid::Uuid;

use crate::database::{Statement, damaged};
use crate::lists::merged;
use crate::{Cursor, Page, PageRequest, Parked, Store, row};

/// Which cases are wanted. What is `None` is not tested.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct CaseFilter<'a> {
    pub is_open: Option<bool>,
    pub is_parked: Option<bool>,
    pub category: Option<Category>,
    pub severity: Option<&'a str>,
    pub tenant: Option<&'a str>,
    pub dependency: Option<&'a str>,
    /// The gravest first and among those the oldest, in place of the newest first.
    pub by_urgency: bool,
}

/// What a case is about.
#[derive(Clone, Debug)]
pub enum Subject {
    /// A write.
    Write(Box<Attempt>),
    /// An event, a message or a job.
    Parked(Parked),
}

/// The severities' names happen to sort in this order too, which the SQL relies on.
fn rank(category: Category) -> u8 {
    ["critical", "high"].into_iter().take_while(|&graver| graver != category.severity()).count() as u8
}

fn select_cases(statement: &mut Statement) -> &mut Statement {
    statement
        .push("SELECT severity, opened_at, case_id, fallout.detail AS case_detail, parked, attempt.* FROM seawall_fallout AS fallout LEFT JOIN (", [])
        .push(row::SELECT_BRIEF, [])
        .push(") AS attempt ON attempt.attempt_id = fallout.attempt_id", [])
}

impl Store {
    /// A page of cases, each with what it is about.
    pub async fn cases(
        &self,
        filter: &CaseFilter<'_>,
        page: PageRequest,
    ) -> Result<Page<(Case, Subject)>, LedgerError> {
        let passed = page.after.filter(|_| filter.by_urgency).map_or(0, |after| after.rank);
        let is_wanted = |&(is_open, category): &(bool, Category)| {
            filter.is_open.is_none_or(|wanted| wanted == is_open)
                && filter.is_parked.is_none_or(|wanted| wanted == category.is_parked())
                && filter.category.is_none_or(|wanted| wanted == category)
                && filter.severity.is_none_or(|wanted| wanted == category.severity())
                && rank(category) >= passed
        };
        let parts = Vec::from_iter(
            Category::ALL.into_iter().flat_map(|category| [(true, category), (false, category)]).filter(is_wanted),
        );
        if parts.is_empty() {
            return Ok(Page { items: Vec::new(), next: None });
        }
        let select = |statement: &mut Statement, &(is_open, category): &(bool, Category)| {
            select_cases(statement)
                .push(
                    " WHERE state = ? AND category = ?",
                    [if is_open { "open" } else { "resolved" }.into(), category.as_str().into()],
                )
                .push_some(" AND tenant = ?", filter.tenant)
                .push_some(" AND dependency = ?", filter.dependency);
            let first = Cursor { rank: 0, time: Timestamp(0), id: Uuid::nil() };
            let within = PageRequest {
                after: Some(page.after.filter(|after| after.rank == rank(category)).unwrap_or(first)),
                ..page
            };
            match filter.by_urgency {
                true => statement
                    .push(" AND (opened_at, case_id) > (?, ?) ORDER BY opened_at, case_id LIMIT ?", within.values()),
                false => statement.push(
                    " AND (opened_at, case_id) < (?, ?) ORDER BY opened_at DESC, case_id DESC LIMIT ?",
                    page.values(),
                ),
            };
        };
        let order = if filter.by_urgency {
            " ORDER BY severity, opened_at, case_id LIMIT ?"
        } else {
            " ORDER BY opened_at DESC, case_id DESC LIMIT ?"
        };
        let cases = self.read_cases(merged(&parts, select, order, page)).await?;
        Ok(page.cut(cases, |(case, _)| Cursor { rank: rank(case.category), time: case.opened_at, id: case.id }))
    }

    /// One case, with what it is about.
    pub async fn case(&self, id: Uuid) -> Result<Option<(Case, Subject)>, LedgerError> {
        let mut statement = Statement::default();
        select_cases(&mut statement).push(" WHERE case_id = ?", [id.into()]);
        Ok(self.read_cases(statement).await?.pop())
    }

    /// The latest cases about events, messages and jobs whose entity's id or whose correlation id is `text`.
    pub async fn parked_cases(&self, text: &str, limit: usize) -> Result<Vec<(Case, Subject)>, LedgerError> {
        let select = |statement: &mut Statement, test: &&'static str| {
            select_cases(statement).push(test, [text.into()]).push(" ORDER BY opened_at DESC LIMIT ?", [limit.into()]);
        };
        let tests = [" WHERE parked_entity = ?", " WHERE parked_id IS NOT NULL AND parked_correlation = ?"];
        let mut cases = self
            .read_cases(merged(
                &tests,
                select,
                " ORDER BY opened_at DESC, case_id LIMIT ?",
                PageRequest { after: None, limit },
            ))
            .await?;
        cases.dedup_by_key(|(case, _)| case.id);
        Ok(cases)
    }

    async fn read_cases(&self, statement: Statement) -> Result<Vec<(Case, Subject)>, LedgerError> {
        let rows = self.database.read(statement).await?.into_iter();
        rows.map(|mut row| {
            let _sort_key = (row.maybe_text(), row.maybe_integer(), row.maybe_text());
            let case = row.document()?;
            Ok(match row.maybe_text() {
                Some(parked) => (case, Subject::Parked(serde_json::from_str(&parked).map_err(damaged)?)),
                None => (case, Subject::Write(Box::new(row::decode(row)?))),
            })
        })
        .collect()
    }
}
