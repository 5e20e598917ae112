//! The admin API. A route is declared once, and its OpenAPI description is made from that.

mod cases;
mod circuits;
mod state;
mod writes;

use std::sync::Arc;

use axum::Router;
use axum::routing::get;
use http::StatusCode;
use seawall_durable::{Cursor, Page};
use seawall_http::{Response, json_response};
use serde::Serialize;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, Ref, ResponseBuilder};
use utoipa::{IntoParams, OpenApi, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub(crate) use self::circuits::{Circuit, Order};
use crate::{Console, Refusal};

type Answer = Result<Response, Refusal>;

#[derive(OpenApi)]
#[openapi(
    info(title = "Seawall's admin API", description = "Writes, fallout cases, timelines and circuits."),
    security(("token" = [])),
    components(schemas(Problem))
)]
struct Api;

/// Problem details (RFC 9457).
#[derive(ToSchema)]
#[expect(dead_code, reason = "`seawall-http` writes them; this only describes them")]
struct Problem {
    status: u16,
    /// Such as `UNAUTHORIZED`, `FORBIDDEN`, `NOT_FOUND` or `CONFLICT`.
    code: String,
    detail: String,
    retryable: bool,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
#[expect(dead_code, reason = "`Query` reads them; this only describes them")]
struct Paging {
    /// 100, and at most 1,000.
    limit: Option<u32>,
    /// The `next` of the page before.
    cursor: Option<String>,
}

/// One page.
#[derive(Serialize, ToSchema)]
struct List<T> {
    items: Vec<T>,
    /// Null on the last page. One before that may be short or empty.
    next: Option<String>,
}

fn ok(body: &impl Serialize) -> Answer {
    Ok(json_response(StatusCode::OK, body))
}

fn list<T: Serialize>(items: impl IntoIterator<Item = T>, next: Option<Cursor>) -> Answer {
    ok(&List { items: items.into_iter().collect(), next: next.map(|cursor| cursor.to_string()) })
}

fn page_of<T, V: Serialize + for<'a> From<&'a T>>(page: Page<T>) -> Answer {
    list(page.items.iter().map(V::from), page.next)
}

pub(crate) fn routes() -> Router<Arc<Console>> {
    let (router, mut api) = OpenApiRouter::with_openapi(Api::openapi())
        .routes(routes!(writes::list_writes))
        .routes(routes!(writes::get_write))
        .routes(routes!(writes::get_timeline))
        .routes(routes!(cases::list_cases))
        .routes(routes!(cases::get_case))
        .routes(routes!(cases::resolve_case))
        .routes(routes!(cases::reconcile_case))
        .routes(routes!(cases::replay_case))
        .routes(routes!(cases::discard_case))
        .routes(routes!(circuits::list_circuits))
        .routes(routes!(circuits::get_circuit))
        .routes(routes!(circuits::order_circuit))
        .routes(routes!(state::get_backlog))
        .routes(routes!(state::get_policy))
        .split_for_parts();
    api.info.license = None;
    api.components
        .get_or_insert_default()
        .add_security_scheme("token", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    let refusal = ResponseBuilder::new()
        .description("It was refused.")
        .content("application/problem+json", Content::new(Some(Ref::from_schema_name("Problem"))))
        .build();
    for operation in api.paths.paths.values_mut().flat_map(|path| [&mut path.get, &mut path.post]).flatten() {
        operation.responses.responses.insert("default".to_owned(), refusal.clone().into());
        operation.tags = None;
    }
    router
        // An entity's own slash need not be encoded, which OpenAPI has no way to say.
        .route("/api/timeline/{entity}/{*rest}", get(writes::get_timeline))
        .route("/api/timeline", get(writes::get_timeline))
        .route("/api/openapi.json", get(async move || ok(&api)))
}
