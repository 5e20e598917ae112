//! The API for writes, fallout cases and timelines.

use axum::body::Body;
use axum::extract::{Path, State};
use http::{StatusCode, Uri};
use percent_encoding::percent_decode_str;
use seawall::write::{Attempt, Case, Category, Decision, Ledger, Status};
use seawall::{Entity, Failure};
use seawall_durable::{AttemptFilter, CaseFilter, Cursor};
use seawall_http::{Response, json_response};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::input::{json_body, operator, reason};
use crate::{Console, Query, Refusal, Shared, not_found, view};

pub(crate) type Answer = Result<Response, Refusal>;

pub(crate) fn ok(body: &Value) -> Answer {
    Ok(json_response(StatusCode::OK, body))
}

pub(crate) fn page(items: impl IntoIterator<Item = Value>, next: Option<Cursor>) -> Answer {
    ok(&json!({"items": Vec::from_iter(items), "next": next.map(|cursor| cursor.to_string())}))
}

pub(crate) async fn attempts(State(console): Shared, uri: Uri) -> Answer {
    let known =
        ["status", "tenant", "dependency", "operation", "key", "entity", "correlationId", "limit", "cursor", "next"];
    let query = Query::parse(&uri, &known)?;
    let entity: Option<Entity> = query.get("entity").map(str::parse).transpose()?;
    let filter = AttemptFilter {
        status: query.one_of("status", &Status::ALL, Status::as_str)?,
        tenant: query.get("tenant"),
        dependency: query.get("dependency"),
        operation: query.get("operation"),
        key: query.get("key"),
        correlation_id: query.get("correlationId"),
        entity: entity.as_ref(),
    };
    let found = console.store.attempts(&filter, query.page()?).await?;
    page(found.items.iter().map(view::for_operator), found.next)
}

pub(crate) async fn attempt(State(console): Shared, Path(id): Path<String>) -> Answer {
    let missing = || not_found("there is no such write");
    ok(&view::for_operator(&console.store.get(id.parse().map_err(|_| missing())?).await?.ok_or_else(missing)?))
}

pub(crate) async fn timeline(State(console): Shared, uri: Uri) -> Answer {
    let query = Query::parse(&uri, &["tenant", "limit", "cursor", "next"])?;
    let entity: Entity =
        percent_decode_str(uri.path().trim_start_matches("/api/timeline/")).decode_utf8_lossy().parse()?;
    let filter = AttemptFilter { tenant: query.get("tenant"), entity: Some(&entity), ..Default::default() };
    let found = console.store.attempts(&filter, query.page()?).await?;
    page(view::timeline(&found.items), found.next)
}

pub(crate) async fn cases(State(console): Shared, uri: Uri) -> Answer {
    let query =
        Query::parse(&uri, &["state", "category", "severity", "tenant", "dependency", "limit", "cursor", "next"])?;
    let filter = CaseFilter {
        is_open: query.one_of("state", &["open", "resolved", "closed"], |state| state)?.map(|state| state == "open"),
        category: query.one_of("category", &Category::ALL, Category::as_str)?.map(Category::as_str),
        severity: query.one_of("severity", &["critical", "high", "medium"], |severity| severity)?,
        tenant: query.get("tenant"),
        dependency: query.get("dependency"),
    };
    let found = console.store.cases(&filter, query.page()?).await?;
    page(found.items.iter().map(|(case, attempt)| view::case(case, attempt)), found.next)
}

async fn find_case(console: &Console, id: &str) -> Result<(Case, Attempt), Refusal> {
    let missing = || not_found("there is no such case");
    console.store.case(id.parse().map_err(|_| missing())?).await?.ok_or_else(missing)
}

pub(crate) async fn case(State(console): Shared, Path(id): Path<String>) -> Answer {
    let (case, attempt) = find_case(&console, &id).await?;
    ok(&view::case(&case, &attempt))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Act {
    outcome: Option<String>,
    note: Option<String>,
    by: Option<String>,
    generation: Option<i64>,
}

impl Act {
    fn decision(&self, case: &Case, note_if_absent: Option<&str>) -> Result<Decision, Failure> {
        let (by, note) = (operator(self.by.as_deref())?, reason("note", self.note.as_deref(), note_if_absent)?);
        Ok(Decision { case: case.id, seen_generation: self.generation, by, note })
    }
}

fn acted(decision: &Decision, action: &str, before: &Case, attempt: &Attempt) -> Answer {
    tracing::info!(case_id = %decision.case, command_id = %attempt.id, by = decision.by.as_str(), action, "an operator acted on a case");
    ok(&view::case(attempt.detail.case.as_ref().unwrap_or(before), attempt))
}

pub(crate) async fn resolve(State(console): Shared, Path(id): Path<String>, body: Body) -> Answer {
    let act: Act = json_body(body).await?;
    let (case, attempt) = find_case(&console, &id).await?;
    let Some(outcome @ ("applied" | "not-applied")) = act.outcome.as_deref() else {
        return Err(Failure::invalid("`outcome` must be \"applied\" or \"not-applied\"").into());
    };
    let decision = act.decision(&case, None)?;
    let attempt = console.writes.resolve(attempt.id, &decision, outcome == "applied").await?;
    acted(&decision, outcome, &case, &attempt)
}

pub(crate) async fn reconcile(State(console): Shared, Path(id): Path<String>, body: Body) -> Answer {
    let act: Act = json_body(body).await?;
    let (case, attempt) = find_case(&console, &id).await?;
    let decision = act.decision(&case, Some("no reason given"))?;
    let attempt = console.writes.reconcile_again(attempt.id, &decision).await?;
    acted(&decision, "reconcile", &case, &attempt)
}
