//! Seven simulated partners behind one port, and the stand-in for Camunda. Each keeps its own books, in memory, and
//! does whatever it is asked as often as it is asked, unless it is said to know keys.

mod faults;

use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post, put};
use axum::{Json, Router};
use parking_lot::Mutex;
use seawall_standin::StandIn;
use serde::{Deserialize, Serialize};
use serde_json::json;

pub use self::faults::{Faults, Load};
use crate::{Error, listen};

pub const USUAL_ADDRESS: &str = "127.0.0.1:7502";
pub const NAMES: [&str; 7] = ["crm", "inventory", "payment", "provisioning", "billing", "notification", "document"];

/// Each book, and how the ids of the customers begin whom it refuses.
const BOOKS: [(&str, &str, Option<&str>); 8] = [
    ("inventory", "reservations", Some("no-stock")),
    ("inventory", "releases", None),
    ("payment", "charges", Some("no-funds")),
    ("payment", "refunds", None),
    ("provisioning", "activations", Some("no-coverage")),
    ("provisioning", "withdrawals", None),
    ("billing", "subscriptions", Some("no-account")),
    ("notification", "mails", Some("no-mail")),
];

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub order: String,
    pub customer: String,
    pub total: String,
}

/// By the book's name and then by key. More than one entry under a key is a thing done twice.
pub type Books = BTreeMap<String, HashMap<String, Vec<Entry>>>;

#[derive(Default)]
struct Partner {
    books: Mutex<Books>,
    faults: Mutex<Faults>,
    load: Mutex<Load>,
}

type Own = State<Arc<Partner>>;

/// Returns their URL.
pub async fn start(address: SocketAddr) -> Result<String, Error> {
    if !address.ip().is_loopback() {
        return Err("anyone may switch the partners' faults, so they listen on loopback only".into());
    }
    let (listener, camunda) = (listen(address).await?, StandIn::default());
    let controls = get(async |State(camunda): State<StandIn>| Json(camunda.tally()))
        .put(async |State(camunda): State<StandIn>, Json(share): Json<f64>| camunda.hand_out_twice(share));
    let mut routes = Router::new().route("/camunda/twice", controls).with_state(camunda.clone());
    routes = routes.merge(faulty(camunda.router(), "/camunda", Arc::default()));
    for name in NAMES {
        let partner = Arc::<Partner>::default();
        routes = routes.nest(&format!("/{name}"), faulty(work_of(name).with_state(partner.clone()), "", partner));
    }
    let url = format!("http://{}", listener.local_addr()?);
    println!("The partners are at {url}");
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(url)
}

/// Puts `work` under the partner's faults, beside the routes that are never faulty.
fn faulty(work: Router, place: &str, partner: Arc<Partner>) -> Router {
    let controls = Router::new()
        .route(
            &format!("{place}/faults"),
            put(async |State(own): Own, Json(faults): Json<Faults>| *own.faults.lock() = faults),
        )
        .route(&format!("{place}/books"), get(async |State(own): Own| Json(own.books.lock().clone())))
        .route(&format!("{place}/load"), post(async |State(own): Own| Json(own.load.lock().take())));
    work.layer(from_fn_with_state(partner.clone(), faults::inflict)).merge(controls.with_state(partner))
}

fn work_of(partner: &'static str) -> Router<Arc<Partner>> {
    let mut routes = match partner {
        "crm" => Router::new().route("/customers/{id}", get(customer)),
        "provisioning" => Router::new().route("/status", get(status)),
        "document" => Router::new().route("/confirmations/{order}", put(render)),
        _ => Router::new(),
    };
    for (_, book, refused) in BOOKS.into_iter().filter(|(owner, ..)| *owner == partner) {
        let enter = async move |State(own): Own, headers: HeaderMap, Json(entry): Json<Entry>| {
            if refused.is_some_and(|start| entry.customer.starts_with(start)) {
                return (
                    StatusCode::UNPROCESSABLE_ENTITY,
                    Json(json!({"detail": format!("{partner} cannot serve this customer")})),
                );
            }
            let key = headers.get("Idempotency-Key").and_then(|key| key.to_str().ok()).unwrap_or_default();
            let mut books = own.books.lock();
            let entries = books.entry(book.to_owned()).or_default().entry(key.to_owned()).or_default();
            if entries.is_empty() || partner != "billing" {
                entries.push(entry);
            }
            (StatusCode::CREATED, Json(json!({"key": key})))
        };
        let look_up = async move |State(own): Own, Path(key): Path<String>| {
            own.books
                .lock()
                .get(book)
                .and_then(|book| book.get(&key))
                .map(|_| Json(json!({"key": key})))
                .ok_or(StatusCode::NOT_FOUND)
        };
        routes = routes.route(&format!("/{book}"), post(enter));
        if matches!(partner, "inventory" | "payment" | "billing") {
            routes = routes.route(&format!("/{book}/{{key}}"), get(look_up));
        }
    }
    routes
}

async fn customer(Path(id): Path<String>) -> Response {
    if id.starts_with("nobody") {
        StatusCode::NOT_FOUND.into_response()
    } else {
        Json(json!({"id": id, "taxPercent": "19"})).into_response()
    }
}

async fn status(State(own): Own) -> Json<serde_json::Value> {
    Json(json!({"activationsInProgress": own.load.lock().in_flight.saturating_sub(1)}))
}

async fn render(State(own): Own, Path(order): Path<String>, Json(entry): Json<Entry>) -> StatusCode {
    own.books.lock().entry("confirmations".to_owned()).or_default().insert(order, vec![entry]);
    StatusCode::NO_CONTENT
}
