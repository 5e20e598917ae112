//! Fallout cases.

use axum::Extension;
use axum::body::Body;
use axum::extract::{Path, State};
use http::Uri;
use seawall::Failure;
use serde::Deserialize;
use utoipa::ToSchema;

use super::{Answer, List, Paging, ok, page_of};
use crate::acts::{Act, Grounds};
use crate::guard::Visit;
use crate::input::{CASE_FILTERS, json_body, reason};
use crate::view::Case;
use crate::{Console, Query, Shared};

/// Cases.
#[utoipa::path(
    get,
    path = "/api/fallout",
    params(
        ("state" = Option<String>, Query, description = "`open` or `resolved`"),
        ("about" = Option<String>, Query, description = "`writes`, or `parked` for events, messages, jobs and incidents"),
        ("category" = Option<String>, Query),
        ("severity" = Option<String>, Query, description = "`critical`, `high` or `medium`"),
        ("tenant" = Option<String>, Query),
        ("dependency" = Option<String>, Query),
        ("order" = Option<String>, Query, description = "`newest`, or `urgency` for the gravest and oldest first"),
        Paging,
    ),
    responses((status = OK, description = "A page.", body = List<Case>))
)]
pub(super) async fn list_cases(State(console): Shared, uri: Uri) -> Answer {
    let query = Query::parse(&uri, &CASE_FILTERS)?;
    page_of::<_, Case>(console.store.cases(&query.case_filter()?, query.page()?).await?)
}

/// One case, with its evidence.
#[utoipa::path(get, path = "/api/fallout/{id}", params(("id" = String, Path)), responses((status = OK, description = "The case.", body = Case)))]
pub(super) async fn get_case(State(console): Shared, Path(id): Path<String>) -> Answer {
    ok(&Case::from(&console.find_case(&id).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Decision {
    /// For `resolve`: `applied` or `not-applied`.
    outcome: Option<String>,
    /// Why. Only `reconcile` can do without.
    note: Option<String>,
    /// Who, for a user of the shared admin token.
    by: Option<String>,
    /// It is refused unless the write still has this one.
    generation: Option<i64>,
}

/// With no `act`, the body's outcome is it.
async fn decide(console: &Console, visit: &Visit, id: &str, act: Option<Act>, body: Body) -> Answer {
    let given: Decision = json_body(body).await?;
    let (by, found) = (console.access.actor(visit.operator()?, given.by.as_deref())?, console.find_case(id).await?);
    let outcome = [Act::Applied, Act::NotApplied].into_iter().find(|act| Some(act.name()) == given.outcome.as_deref());
    let act = act.or(outcome).ok_or(Failure::invalid("`outcome` must be \"applied\" or \"not-applied\""))?;
    let note = reason("note", given.note.as_deref(), (act == Act::Reconcile).then_some("no reason given"))?;
    ok(&Case::from(&console.act(found, act, Grounds { by, note, generation: given.generation }).await?))
}

/// Says what became of a write.
#[utoipa::path(post, path = "/api/fallout/{id}/resolve", params(("id" = String, Path)), request_body = Decision, responses((status = OK, description = "The case as it then stands.", body = Case)))]
pub(super) async fn resolve_case(
    State(console): Shared,
    Extension(visit): Extension<Visit>,
    Path(id): Path<String>,
    body: Body,
) -> Answer {
    decide(&console, &visit, &id, None, body).await
}

/// Asks for one more lookup or resend.
#[utoipa::path(post, path = "/api/fallout/{id}/reconcile", params(("id" = String, Path)), request_body = Decision, responses((status = OK, description = "The case as it then stands.", body = Case)))]
pub(super) async fn reconcile_case(
    State(console): Shared,
    Extension(visit): Extension<Visit>,
    Path(id): Path<String>,
    body: Body,
) -> Answer {
    decide(&console, &visit, &id, Some(Act::Reconcile), body).await
}

/// Has something parked tried again.
#[utoipa::path(post, path = "/api/fallout/{id}/replay", params(("id" = String, Path)), request_body = Decision, responses((status = OK, description = "The case as it then stands.", body = Case)))]
pub(super) async fn replay_case(
    State(console): Shared,
    Extension(visit): Extension<Visit>,
    Path(id): Path<String>,
    body: Body,
) -> Answer {
    decide(&console, &visit, &id, Some(Act::Replay), body).await
}

/// Deletes something parked for good.
#[utoipa::path(post, path = "/api/fallout/{id}/discard", params(("id" = String, Path)), request_body = Decision, responses((status = OK, description = "The case as it then stands.", body = Case)))]
pub(super) async fn discard_case(
    State(console): Shared,
    Extension(visit): Extension<Visit>,
    Path(id): Path<String>,
    body: Body,
) -> Answer {
    decide(&console, &visit, &id, Some(Act::Discard), body).await
}
