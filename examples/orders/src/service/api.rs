//! The routes, and who may use them.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::State;
use axum::http::header::AUTHORIZATION;
use axum::routing::{get, post, put};
use axum::{Json, Router};
use seawall::{Code, Context, Failure, PolicyError};
use seawall_axum::{Edge, Identity, Problem, Replayable};
use seawall_config::{Client, Config};
use seawall_console::token_digest;
use secrecy::ExposeSecret;

use super::records::Db;
use super::{App, catalog, dashboard, orders, policy, quotes};

pub type Shared<DB> = State<Arc<App<DB>>>;
pub type Found<T> = Result<Json<T>, Problem>;
pub type Done<T> = Result<Replayable<Json<T>>, Problem>;

pub fn done<T>(executed: seawall_durable::Executed<T>) -> Done<T> {
    Ok(Replayable(executed.is_replay, Json(executed.response)))
}

pub fn require_manager(context: &Context) -> Result<(), Failure> {
    (context.role.as_deref() == Some("manager"))
        .then_some(())
        .ok_or(Failure::new(Code::Forbidden, "only a manager may do this"))
}

fn identity(user: &Client) -> Option<Identity> {
    let (tenant, name) = (Some(policy::tenant_of(user)?.into()), Some(user.name.as_str().into()));
    Some(Identity { tenant, client: name.clone(), actor: name, role: user.role.as_deref().map(Into::into) })
}

pub fn routes<DB: Db>(app: Arc<App<DB>>, config: &Config) -> Result<Router, PolicyError> {
    let by_token = |user: &Client| Some((token_digest(user.token.expose_secret().as_bytes()), identity(user)?));
    let users: HashMap<_, _> = config.gateway.clients.iter().filter_map(by_token).collect();
    let edge = Edge::new(app.writes.engine().clone(), move |headers| {
        let token = headers.get(AUTHORIZATION).and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
        let user = token.and_then(|token| users.get(&token_digest(token)).cloned());
        async {
            user.ok_or(Failure::new(Code::Unauthorized, "this needs a user's token, as `Authorization: Bearer TOKEN`"))
        }
    });
    let (read, capture) = (edge.endpoint("read")?, edge.command("capture")?);
    let routes = Router::new()
        .route("/products", get(catalog::all).layer(read.clone()))
        .route("/products/{sku}", get(catalog::one).layer(read.clone()).merge(put(catalog::put).layer(capture.clone())))
        .route("/quotes", post(quotes::create).layer(capture.clone()))
        .route("/quotes/{id}", get(quotes::one).layer(read.clone()))
        .route("/quotes/{id}/price", post(quotes::price).layer(edge.command("price")?))
        .route("/quotes/{id}/approve", post(quotes::approve).layer(capture.clone()))
        .route("/orders", post(orders::create).layer(capture))
        .route("/orders/{id}", get(orders::one).layer(read.clone()))
        .route("/orders/{id}/submit", post(orders::submit).layer(edge.command("submit")?))
        .route("/orders/{id}/timeline", get(orders::timeline).layer(read.clone()))
        .route("/customers/{id}/assets", get(orders::assets).layer(read))
        .route("/dashboard/fulfilment", get(dashboard::fulfilment).layer(edge.endpoint("dashboard")?));
    Ok(Router::new().nest("/api/v1", routes).with_state(app))
}
