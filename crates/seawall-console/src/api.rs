//! The API for writes, fallout cases and timelines.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Path, State};
use http::{StatusCode, Uri};
use percent_encoding::percent_decode_str;
use seawall::write::{Attempt, Case, Category, Decision, Ledger, Status};
use seawall::{Code, Entity, Failure};
use seawall_durable::{AttemptFilter, CaseFilter, Cursor, Subject};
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
    let audited = console.store.audit_trail(&entity, filter.tenant, [query.page()?.after, found.next]).await?;
    page(view::timeline(&found.items, &audited), found.next)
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
    page(found.items.iter().map(|(case, subject)| view::case(case, subject)), found.next)
}

async fn find_case(console: &Console, id: &str) -> Result<(Case, Subject), Refusal> {
    let missing = || not_found("there is no such case");
    console.store.case(id.parse().map_err(|_| missing())?).await?.ok_or_else(missing)
}

pub(crate) async fn case(State(console): Shared, Path(id): Path<String>) -> Answer {
    let (case, subject) = find_case(&console, &id).await?;
    ok(&view::case(&case, &subject))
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

/// Does to a case what `action` says, which is a verb of the API or the outcome of a `resolve`.
async fn act(console: &Console, id: &str, given: &Act, action: &str) -> Answer {
    let (case, subject) = find_case(console, id).await?;
    let decision = given.decision(&case, (action == "reconcile").then_some("no reason given"))?;
    let written = |attempt: Arc<Attempt>| {
        (attempt.detail.case.clone().unwrap_or(case), Subject::Write(Box::new(Attempt::clone(&attempt))))
    };
    let (case, subject) = match (&subject, action) {
        (Subject::Write(attempt), "applied" | "not-applied") => {
            written(console.writes.resolve(attempt.id, &decision, action == "applied").await?)
        }
        (Subject::Write(attempt), "reconcile") => written(console.writes.reconcile_again(attempt.id, &decision).await?),
        // What has not been applied is still owed, and what has been needs no more tries.
        (_, "replay" | "not-applied" | "discard" | "applied") => {
            (console.store.release(&decision, matches!(action, "replay" | "not-applied")).await?, subject)
        }
        _ => return Err(Failure::new(Code::Conflict, "this case is not about a write; replay it or discard it").into()),
    };
    tracing::info!(case_id = %case.id, by = decision.by.as_str(), action, "an operator acted on a case");
    ok(&view::case(&case, &subject))
}

pub(crate) async fn act_on_case(
    State(console): Shared,
    Path((id, verb)): Path<(String, String)>,
    body: Body,
) -> Answer {
    let given: Act = json_body(body).await?;
    match (verb.as_str(), given.outcome.as_deref()) {
        ("resolve", Some(outcome @ ("applied" | "not-applied"))) => act(&console, &id, &given, outcome).await,
        ("resolve", _) => find_case(&console, &id)
            .await
            .and(Err(Failure::invalid("`outcome` must be \"applied\" or \"not-applied\"").into())),
        ("reconcile" | "replay" | "discard", _) => act(&console, &id, &given, &verb).await,
        _ => Err(not_found("a case takes resolve, reconcile, replay and discard")),
    }
}
