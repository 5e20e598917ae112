//! A payment provider that loses answers, stalls and goes down. It does not deduplicate, and keeps its own books.

use std::collections::HashMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

const USUAL_TIME: Duration = Duration::from_millis(20);
/// Longer than any caller waits, and shorter than the policy's `settleTime` after that.
pub const STALL_TIME: Duration = Duration::from_millis(1500);
const OUTAGE: Range<Duration> = Duration::from_millis(3000)..Duration::from_millis(4000);

#[derive(Clone, Copy)]
enum Fault {
    /// It charges, and the connection dies before the answer.
    LoseAnswer,
    /// The connection dies before it has charged.
    LoseRequest,
    /// It charges, long after the caller has given up.
    Stall,
}

/// What the provider itself has seen and done.
#[derive(Default)]
pub struct Books {
    /// By order.
    pub charges: HashMap<String, u32>,
    /// Requests to charge, by order.
    pub requests: HashMap<String, u32>,
    pub lookups: u32,
    by_key: HashMap<String, Value>,
    first_request: Option<Instant>,
}

pub struct Provider {
    pub address: SocketAddr,
    pub books: Arc<Mutex<Books>>,
    _server: JoinSet<()>,
}

impl Provider {
    pub async fn start() -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (address, books, mut server) = (listener.local_addr()?, Arc::<Mutex<Books>>::default(), JoinSet::new());
        let shared = books.clone();
        server.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let books = shared.clone();
                tokio::spawn(
                    http1::Builder::new().serve_connection(
                        TokioIo::new(stream),
                        service_fn(move |request| answer(books.clone(), request)),
                    ),
                );
            }
        });
        Ok(Self { address, books, _server: server })
    }
}

/// The nth request for an order meets the same fault in both runs.
fn drawn_fault(order: &str, nth: u32) -> Option<Fault> {
    let number: u64 = order.strip_prefix("order-")?.parse().ok()?;
    match fastrand::Rng::with_seed(number * 1000 + u64::from(nth)).u32(0..100) {
        0..7 => Some(Fault::LoseAnswer),
        7..9 => Some(Fault::LoseRequest),
        9..13 => Some(Fault::Stall),
        _ => None,
    }
}

fn reply(status: StatusCode, body: &Value) -> io::Result<Response<Full<Bytes>>> {
    let response = Response::builder().status(status).header("content-type", "application/json");
    response.body(format!("{body}\n").into()).map_err(io::Error::other)
}

/// An error closes the connection without a word.
async fn answer(books: Arc<Mutex<Books>>, request: Request<Incoming>) -> io::Result<Response<Full<Bytes>>> {
    let is_down = OUTAGE.contains(&books.lock().first_request.get_or_insert_with(Instant::now).elapsed());
    let down = || reply(StatusCode::SERVICE_UNAVAILABLE, &json!({"error": "down for maintenance"}));
    let (head, body) = request.into_parts();
    let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    if head.method == Method::GET {
        let books = &mut *books.lock();
        books.lookups += 1;
        let found = match head.uri.path().strip_prefix("/charges/by-key/") {
            Some(key) => books.by_key.get(key).cloned(),
            None => head
                .uri
                .path()
                .strip_prefix("/books/")
                .map(|order| json!({"order": order, "timesCharged": books.charges.get(order).unwrap_or(&0)})),
        };
        return match found {
            _ if is_down || header("demo-fault") == "flaky" && fastrand::bool() => down(),
            Some(found) => reply(StatusCode::OK, &found),
            None => reply(StatusCode::NOT_FOUND, &json!({"error": "no such charge"})),
        };
    }
    let body = Limited::new(body, 4096).collect().await.map_err(io::Error::other)?.to_bytes();
    let Some(order) =
        serde_json::from_slice::<Value>(&body).ok().and_then(|body| Some(body["order"].as_str()?.to_owned()))
    else {
        return reply(StatusCode::BAD_REQUEST, &json!({"error": "the body must be like {\"order\": \"my-order\"}"}));
    };
    let nth = *books.lock().requests.entry(order.clone()).and_modify(|count| *count += 1).or_insert(1);
    let fault = match header("demo-fault") {
        _ if is_down => return down(),
        "lose-answer" => Some(Fault::LoseAnswer),
        _ => drawn_fault(&order, nth),
    };
    let time = match fault {
        Some(Fault::LoseRequest) => return Err(io::ErrorKind::ConnectionAborted.into()),
        Some(Fault::Stall) => STALL_TIME,
        _ => USUAL_TIME,
    };
    // As at a real provider, the work goes on when the caller has left.
    let charged = tokio::spawn(charge(books, order, header("idempotency-key").to_owned(), time)).await?;
    if matches!(fault, Some(Fault::LoseAnswer)) {
        Err(io::ErrorKind::ConnectionAborted.into())
    } else {
        reply(StatusCode::CREATED, &charged)
    }
}

async fn charge(books: Arc<Mutex<Books>>, order: String, key: String, time: Duration) -> Value {
    sleep(time).await;
    let books = &mut *books.lock();
    let charge = json!({"charge": format!("ch_{}", books.charges.values().sum::<u32>() + 1), "order": order});
    *books.charges.entry(order).or_default() += 1;
    books.by_key.insert(key, charge.clone());
    charge
}
