//! The admin listener: health and metrics for anyone who can reach it, and for operators an API and a console.

mod access;
mod acts;
mod api;
mod guard;
mod history;
mod input;
mod metrics;
mod pages;
mod story;
pub mod view;
mod words;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use axum::Router;
use axum::extract::State;
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use http::StatusCode;
use parking_lot::{Mutex, RwLock};
use seawall::write::{Ledger, Writes};
use seawall::{Code, Failure};
use seawall_config::{Config, Explained, SHORTEST_TOKEN};
use seawall_durable::Store;

pub use access::token_digest;
pub use input::Query;

use crate::access::Access;
use crate::history::History;

/// What the admin listener shows and acts on.
pub struct Console {
    writes: Writes,
    store: Arc<Store>,
    access: Access,
    policy: RwLock<Arc<Vec<Explained>>>,
    history: Mutex<History>,
    /// A listener on loopback answers only to local names.
    is_loopback: bool,
    is_ready: AtomicBool,
}

/// An admin token that could be guessed, for a listener at this address.
#[derive(Debug, thiserror::Error)]
#[error(
    "{0} can be reached from other machines, so the admin token needs {SHORTEST_TOKEN} characters or more, as from `openssl rand -hex 16`"
)]
pub struct WeakToken(SocketAddr);

type Shared = State<Arc<Console>>;

/// A failure on its way to the guard, which knows whether a program or a person is to be told.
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

fn not_found(what: &'static str) -> Failure {
    Failure::new(Code::NotFound, what)
}

impl Console {
    /// Starts to keep the figures for its charts, on the current runtime. `address` is where it will be served. Without an
    /// `admin_token`, only the policy's `operators` get in.
    pub fn start(
        writes: &Writes,
        store: Arc<Store>,
        config: &Config,
        address: SocketAddr,
        admin_token: Option<&str>,
    ) -> Result<Arc<Self>, WeakToken> {
        let is_loopback = address.ip().to_canonical().is_loopback();
        if !is_loopback && admin_token.is_some_and(|token| (1..SHORTEST_TOKEN).contains(&token.trim().len())) {
            return Err(WeakToken(address));
        }
        let console = Arc::new(Self {
            writes: writes.clone(),
            store,
            access: Access::new(admin_token),
            policy: RwLock::default(),
            history: Mutex::default(),
            is_loopback,
            is_ready: AtomicBool::new(true),
        });
        console.set_policy(config);
        tokio::spawn(history::keep(Arc::downgrade(&console)));
        Ok(console)
    }

    /// Takes on the operators of a policy that has been reloaded, and shows that one.
    pub fn set_policy(&self, config: &Config) {
        self.access.set_operators(&config.operators);
        *self.policy.write() = Arc::new(config.explain());
    }

    /// Makes `/readyz` fail from now on.
    pub fn begin_to_stop(&self) {
        self.is_ready.store(false, Relaxed);
    }

    /// A path and query that sign a browser in as `admin` for the next hour. They do not give the token away.
    pub fn sign_in_link(&self) -> Option<String> {
        self.access.link_ticket(self.store.now()).map(|ticket| format!("/login?ticket={ticket}"))
    }

    /// The routes. They can also be nested under a path of a service's own router.
    pub fn router(self: Arc<Self>) -> Router {
        Router::new()
            .route("/healthz", get(async || "ok\n"))
            .route("/readyz", get(readiness))
            .route("/metrics", get(metrics::scrape))
            .merge(api::routes())
            .merge(pages::routes())
            .fallback(async || {
                Refusal(not_found(
                    "there is no such path; the console is at /, and /api/openapi.json describes the API",
                ))
            })
            .layer(from_fn_with_state(self.clone(), guard::guard))
            .with_state(self)
    }
}

async fn readiness(State(console): Shared) -> impl IntoResponse {
    if console.is_ready.load(Relaxed) {
        (StatusCode::OK, "ready\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "stopping\n")
    }
}
