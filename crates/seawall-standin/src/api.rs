//! The routes under `/v2`.

use std::time::Duration;

use axum::extract::{Multipart, Path, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::{patch, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};

use crate::instances::{Message, Start, TENANT, Variables};
use crate::jobs::{Activation, Changeset, Report};
use crate::model::Model;
use crate::{Refusal, StandIn, not_found};

const USUAL_LONG_POLL: u64 = 10_000;
/// Leases and backoffs end without anyone's doing, so a long poll also looks by itself.
const LOOK_EVERY: Duration = Duration::from_millis(50);

type Answer = Result<Json<Value>, Refusal>;

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let problem = json!({"type": "about:blank", "title": self.0.canonical_reason(), "status": self.0.as_u16(), "detail": self.1});
        (self.0, [(CONTENT_TYPE, "application/problem+json")], problem.to_string()).into_response()
    }
}

impl StandIn {
    /// Its API.
    pub fn router(&self) -> Router {
        Router::new()
            .route("/v2/deployments", post(deploy))
            .route("/v2/process-instances", post(start))
            .route("/v2/process-instances/search", post(find_instances))
            .route("/v2/messages/publication", post(publish))
            .route("/v2/jobs/activation", post(activate))
            .route("/v2/jobs/{key}", patch(update))
            .route("/v2/jobs/{key}/{ending}", post(report))
            .route("/v2/incidents/search", post(find_incidents))
            .route("/v2/incidents/{key}/resolution", post(resolve))
            .fallback(async || not_found("path in the stand-in"))
            .with_state(self.clone())
    }
}

fn invalid(why: impl ToString) -> Refusal {
    Refusal(StatusCode::BAD_REQUEST, why.to_string())
}

async fn deploy(State(stand_in): State<StandIn>, mut form: Multipart) -> Answer {
    let mut models = Vec::new();
    while let Some(field) = form.next_field().await.map_err(invalid)? {
        if let (Some("resources"), Some(name)) = (field.name(), field.file_name()) {
            models.push((name.to_owned(), Model::parse(&field.text().await.map_err(invalid)?).map_err(invalid)?));
        }
    }
    if models.is_empty() {
        return Err(invalid("there are no resources"));
    }
    stand_in.change(|cluster| {
        let deployments = Vec::from_iter(models.into_iter().map(|(name, model)| cluster.deploy(&name, model)));
        Ok(Json(
            json!({"deploymentKey": cluster.new_key().to_string(), "tenantId": TENANT, "deployments": deployments}),
        ))
    })
}

async fn start(State(stand_in): State<StandIn>, Json(start): Json<Start>) -> Answer {
    stand_in.change(|cluster| cluster.start(start).map(Json))
}

async fn publish(State(stand_in): State<StandIn>, Json(message): Json<Message>) -> Answer {
    stand_in.change(|cluster| cluster.publish(message).map(Json))
}

async fn activate(State(stand_in): State<StandIn>, Json(wanted): Json<Activation>) -> Json<Value> {
    let wait =
        wanted.request_timeout.filter(|&wait| wait != 0).map_or(USUAL_LONG_POLL, |wait| wait.try_into().unwrap_or(0));
    let end = Instant::now() + Duration::from_millis(wait);
    loop {
        let jobs = stand_in.0.cluster.lock().activate(&wanted);
        if !jobs.is_empty() || Instant::now() >= end {
            return Json(json!({"jobs": jobs}));
        }
        let _ = timeout(LOOK_EVERY, stand_in.0.changed.notified()).await;
    }
}

async fn report(
    State(stand_in): State<StandIn>,
    Path((key, ending)): Path<(u64, String)>,
    report: Option<Json<Report>>,
) -> Result<StatusCode, Refusal> {
    stand_in
        .change(|cluster| cluster.report(key, &ending, report.unwrap_or_default().0))
        .map(|()| StatusCode::NO_CONTENT)
}

#[derive(Deserialize)]
struct Update {
    changeset: Changeset,
}

async fn update(
    State(stand_in): State<StandIn>,
    Path(key): Path<u64>,
    Json(update): Json<Update>,
) -> Result<StatusCode, Refusal> {
    stand_in.change(|cluster| cluster.update(key, update.changeset)).map(|()| StatusCode::NO_CONTENT)
}

async fn resolve(State(stand_in): State<StandIn>, Path(key): Path<u64>) -> Result<StatusCode, Refusal> {
    stand_in.change(|cluster| cluster.resolve(key)).map(|()| StatusCode::NO_CONTENT)
}

#[derive(Deserialize)]
struct Search<F> {
    filter: F,
}

#[derive(Deserialize)]
struct ByTags {
    tags: Vec<String>,
}

fn page(items: Vec<Value>) -> Json<Value> {
    Json(json!({"page": {"totalItems": items.len(), "hasMoreTotalItems": false}, "items": items}))
}

async fn find_instances(State(stand_in): State<StandIn>, Json(search): Json<Search<ByTags>>) -> Json<Value> {
    page(stand_in.0.cluster.lock().instances_with(&search.filter.tags))
}

async fn find_incidents(State(stand_in): State<StandIn>, Json(search): Json<Search<Variables>>) -> Json<Value> {
    page(stand_in.0.cluster.lock().incidents_like(&search.filter))
}
