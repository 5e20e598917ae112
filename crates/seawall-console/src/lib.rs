//! The admin listener: health and metrics for anyone who can reach it, and the operators' API behind a token.

mod api;
mod circuits;
mod input;
mod metrics;
pub mod view;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use http::header::{AUTHORIZATION, CACHE_CONTROL, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, StatusCode};
use seawall::write::Writes;
use seawall::{Code, Digest, Digester, Failure};
use seawall_durable::Store;
use seawall_http::{Problem, correlation_id, refuse_web_pages};

pub use input::Query;

/// A token as it is kept and compared. How long a comparison of digests takes tells nothing of the token.
pub fn token_digest(token: &[u8]) -> Digest {
    Digester::new("seawall token").field(token).finish()
}

/// What the admin listener shows and acts on.
pub struct Console {
    /// The writes, and through them the engine.
    pub writes: Writes,
    /// Their store.
    pub store: Arc<Store>,
    /// The [`token_digest`] of the admin token. With none, the API refuses everyone.
    pub token: Option<Digest>,
    /// The listener is on loopback, and so answers only to local names.
    pub is_loopback: bool,
    /// What `/readyz` says.
    pub is_ready: AtomicBool,
}

type Shared = State<Arc<Console>>;

/// A failure on its way to [`guard`], which knows the request's correlation id.
#[derive(Clone)]
struct Refusal(Failure);

impl<E: Into<Failure>> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        axum::Extension(self).into_response()
    }
}

fn not_found(what: &'static str) -> Refusal {
    Failure::new(Code::NotFound, what).into()
}

impl Console {
    /// The routes.
    pub fn router(self: Arc<Self>) -> Router {
        Router::new()
            .route("/healthz", get(async || "ok\n"))
            .route("/readyz", get(readiness))
            .route("/metrics", get(metrics::scrape))
            .route("/api/attempts", get(api::attempts))
            .route("/api/attempts/{id}", get(api::attempt))
            .route("/api/fallout", get(api::cases))
            .route("/api/fallout/{id}", get(api::case))
            .route("/api/fallout/{id}/{verb}", post(api::act_on_case))
            .route("/api/timeline/{*entity}", get(api::timeline))
            .route("/api/circuits", get(circuits::list))
            .route("/api/circuits/{name}", get(circuits::show))
            .route("/api/circuits/{name}/{action}", post(circuits::order))
            .fallback(async || not_found("there is no such path; try /healthz, /readyz, /metrics or /api/fallout"))
            .layer(from_fn_with_state(self.clone(), guard))
            .with_state(self)
    }

    fn admit(&self, request: &Request) -> Result<(), Failure> {
        refuse_web_pages(request.headers(), self.is_loopback)?;
        let given = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let given = given
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map(|(_, token)| token_digest(token.trim().as_bytes()));
        if matches!(request.uri().path(), "/healthz" | "/readyz" | "/metrics") || given.is_some() && given == self.token
        {
            return Ok(());
        }
        Err(Failure::new(Code::Unauthorized, "this needs the admin token, as `Authorization: Bearer TOKEN`"))
    }
}

async fn readiness(State(console): Shared) -> impl IntoResponse {
    if console.is_ready.load(Relaxed) {
        (StatusCode::OK, "ready\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "stopping\n")
    }
}

async fn guard(State(console): Shared, request: Request, next: Next) -> Response {
    let correlation = correlation_id(request.headers());
    let mut response = match console.admit(&request) {
        Ok(()) => next.run(request).await,
        Err(failure) => Refusal(failure).into_response(),
    };
    if let Some(Refusal(failure)) = response.extensions_mut().remove() {
        response = Problem::new(&failure, &String::from_utf8_lossy(correlation.as_bytes())).response().into_response();
        if failure.code() == Code::Unauthorized {
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
    }
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}
