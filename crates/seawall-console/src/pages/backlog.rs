//! What waits: events, jobs and messages, and what is parked.

use std::collections::BTreeMap;

use askama::Template;
use axum::Extension;
use axum::extract::State;
use seawall_durable::{CaseFilter, Lag, PageRequest, Pile, Piles};

use super::{Frame, MOST_COUNTED, Shown, Visitor, show};
use crate::view::Case;
use crate::{Shared, words};

const MOST_PARKED: usize = 50;

#[derive(Template)]
#[template(path = "backlog.html")]
struct Backlog {
    page: Frame,
    /// A title, what to say if there is nothing, and the piles.
    tables: [(&'static str, &'static str, Vec<Pile>); 2],
    lags: BTreeMap<String, Vec<Lag>>,
    cases: Vec<Case>,
    has_more: bool,
}

impl Backlog {
    fn waited(&self, pile: &Pile) -> String {
        pile.since.map_or("–".to_owned(), |since| words::span(self.page.now - since))
    }

    fn is_cut(&self, piles: &[Pile]) -> bool {
        piles.iter().map(|pile| pile.count).sum::<i64>() >= MOST_COUNTED as i64
    }
}

pub(super) async fn page(State(console): Shared, Extension(visit): Visitor) -> Shown {
    let (store, parked) = (
        &console.store,
        CaseFilter { is_open: Some(true), is_parked: Some(true), by_urgency: true, ..Default::default() },
    );
    let first = PageRequest { after: None, limit: MOST_PARKED };
    let (events, jobs, found) = tokio::try_join!(
        store.piles(Piles::Events, MOST_COUNTED),
        store.piles(Piles::Jobs, MOST_COUNTED),
        store.cases(&parked, first)
    )?;
    show(&Backlog {
        page: Frame::new(&console, visit),
        tables: [
            ("Outbox", "Every event has been delivered.", events),
            ("Jobs", "No job is waiting or running.", jobs),
        ],
        lags: store.lags(),
        cases: found.items.iter().map(Case::from).collect(),
        has_more: found.next.is_some(),
    })
}
