//! The queue of cases, and one case.

use askama::Template;
use axum::Extension;
use axum::extract::{Path, State};
use http::Uri;
use seawall::Failure;
use seawall::write::Category;
use seawall_durable::{CaseFilter, Cursor};

use super::{Frame, Shown, Visitor, show};
use crate::acts::Act;
use crate::input::CASE_FILTERS;
use crate::view::{Case, Evidence};
use crate::{Query, Shared, words};

impl Case {
    pub(super) fn title(&self) -> &'static str {
        words::category(self.category).0
    }

    /// The operation, or the name of what is parked.
    pub(super) fn subject(&self) -> String {
        match &self.evidence {
            Evidence::Write(write) => write.write.subject(),
            Evidence::Parked { name, .. } => name.clone(),
        }
    }
}

/// The open ones unless others are asked for, and those by urgency.
pub(super) fn filter_of(query: &Query) -> Result<CaseFilter<'_>, Failure> {
    let filter = query.case_filter()?;
    let is_open = filter.is_open.unwrap_or(true);
    Ok(CaseFilter { is_open: Some(is_open), by_urgency: is_open, ..filter })
}

#[derive(Template)]
#[template(path = "cases.html")]
struct Queue {
    page: Frame,
    cases: Vec<Case>,
    next: Option<Cursor>,
    is_open: bool,
    is_filtered: bool,
}

impl Queue {
    fn has(&self, is_parked: bool) -> bool {
        self.cases.iter().any(|case| case.category.is_parked() == is_parked)
    }
}

pub(super) async fn queue(State(console): Shared, Extension(visit): Visitor, uri: Uri) -> Shown {
    let query = Query::parse(&uri, &CASE_FILTERS)?;
    let filter = filter_of(&query)?;
    let found = console.store.cases(&filter, query.page()?).await?;
    let is_filtered = ["about", "category", "severity", "tenant", "dependency", "cursor"]
        .iter()
        .any(|name| query.get(name).is_some());
    show(&Queue {
        page: Frame::new(&console, visit),
        cases: found.items.iter().map(Case::from).collect(),
        next: found.next,
        is_open: filter.by_urgency,
        is_filtered,
    })
}

#[derive(Template)]
#[template(path = "case.html")]
struct OneCase {
    page: Frame,
    case: Case,
    /// Each act that suits it, and why it cannot be done now.
    acts: Vec<(Act, Option<Failure>)>,
}

pub(super) async fn one(State(console): Shared, Extension(visit): Visitor, Path(id): Path<String>) -> Shown {
    let found = console.find_case(&id).await?;
    let suited = Act::ALL.into_iter().filter(|act| act.is_for_parked() == found.0.category.is_parked());
    let acts = suited.map(|act| (act, console.foresee(&found, act, None).err())).collect();
    show(&OneCase { page: Frame::new(&console, visit), case: Case::from(&found), acts })
}
