//! The backlog, and the policy in force.

use axum::extract::State;
use seawall_durable::Piles;
use serde::Serialize;
use utoipa::ToSchema;

use super::{Answer, List, list};
use crate::Shared;
use crate::pages::MOST_COUNTED;
use crate::view::Time;

/// Things of one name that wait in one state.
#[derive(Serialize, ToSchema)]
struct Pile {
    /// `events` or `jobs`.
    of: &'static str,
    /// A kind of aggregate, or of job.
    name: String,
    state: String,
    count: i64,
    /// Since when the first has been waiting.
    since: Option<Time>,
}

/// What waits in the outbox and among the jobs, counted among the first 10,000 of each.
#[utoipa::path(get, path = "/api/backlog", responses((status = OK, description = "The largest hundred piles of each.", body = List<Pile>)))]
pub(super) async fn get_backlog(State(console): Shared) -> Answer {
    let mut all = Vec::new();
    for (of, piles) in [("events", Piles::Events), ("jobs", Piles::Jobs)] {
        let piles = console.store.piles(piles, MOST_COUNTED).await?.into_iter();
        all.extend(piles.map(|pile| Pile {
            of,
            name: pile.name,
            state: pile.state,
            count: pile.count,
            since: pile.since.map(Time),
        }));
    }
    list(all, None)
}

/// One key of one operation.
#[derive(Serialize, ToSchema)]
struct Setting<'a> {
    dependency: &'a str,
    operation: &'a str,
    key: &'a str,
    value: &'a str,
    /// Its place in the policy file, or `built in`.
    origin: &'a str,
}

/// The policy in force on the node that answers, without its secrets.
#[utoipa::path(get, path = "/api/policy", responses((status = OK, description = "All of it.", body = List<Setting>)))]
pub(super) async fn get_policy(State(console): Shared) -> Answer {
    let policy = console.policy.read().clone();
    let settings = policy.iter().flat_map(|one| {
        one.settings.iter().map(|setting| Setting {
            dependency: &one.dependency,
            operation: &one.operation,
            key: setting.key,
            value: &setting.value,
            origin: &setting.origin,
        })
    });
    list(settings, None)
}
