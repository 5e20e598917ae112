//! The caller's side: one order, placed with plain retries or through Seawall.

use std::error::Error;
use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout};

/// The same as the demo's policy gives Seawall.
const PLAIN_TIMEOUT: Duration = Duration::from_millis(500);
const PLAIN_BACKOFF_MS: [u64; 3] = [0, 100, 200];
const SETTLING_PATIENCE: Duration = Duration::from_secs(10);
const POLL_EVERY: Duration = Duration::from_millis(100);

/// What the shop believes of a payment.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Told {
    Paid,
    Failed,
    Unknown,
}

pub struct Placed {
    pub order: String,
    /// Until the first answer.
    pub wait: Duration,
    pub at_first: Told,
    pub in_the_end: Told,
}

type Exchanged = Result<Response<Bytes>, Box<dyn Error + Send + Sync>>;

pub async fn exchange(address: SocketAddr, request: http::request::Builder, body: String) -> Exchanged {
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(TcpStream::connect(address).await?)).await?;
    tokio::spawn(connection);
    let request = request.header("host", address.to_string()).body(Full::new(Bytes::from(body)))?;
    let (head, body) = sender.send_request(request).await?.into_parts();
    Ok(Response::from_parts(head, body.collect().await?.to_bytes()))
}

async fn charge(address: SocketAddr, path: &str, order: &str) -> Exchanged {
    let request = Request::post(path)
        .header("content-type", "application/json")
        .header("idempotency-key", order)
        .header("seawall-entity", format!("order/{order}"));
    exchange(address, request, json!({"order": order}).to_string()).await
}

/// What most services do: a timeout, and up to three tries.
pub async fn with_plain_retries(provider: SocketAddr, order: String) -> Placed {
    let (started, mut told) = (Instant::now(), Told::Failed);
    for backoff in PLAIN_BACKOFF_MS {
        sleep(Duration::from_millis(backoff)).await;
        if let Ok(Ok(answer)) = timeout(PLAIN_TIMEOUT, charge(provider, "/charges", &order)).await
            && answer.status().is_success()
        {
            told = Told::Paid;
            break;
        }
    }
    Placed { order, wait: started.elapsed(), at_first: told, in_the_end: told }
}

fn told(outcome: Option<&str>) -> Told {
    match outcome {
        Some("applied") => Told::Paid,
        Some("not-applied") => Told::Failed,
        _ => Told::Unknown,
    }
}

/// One request. If its outcome is unknown, the shop reads the write's record until Seawall has settled it.
pub async fn through_seawall(gateway: SocketAddr, order: String) -> Placed {
    let started = Instant::now();
    let answer =
        timeout(SETTLING_PATIENCE, charge(gateway, "/payment/charges", &order)).await.ok().and_then(Result::ok);
    let at_first = told(answer.as_ref().and_then(|answer| answer.headers().get("seawall-outcome")?.to_str().ok()));
    let (wait, mut in_the_end) = (started.elapsed(), at_first);
    while in_the_end == Told::Unknown && started.elapsed() < SETTLING_PATIENCE {
        sleep(POLL_EVERY).await;
        let request = Request::get(format!("/_seawall/attempts?dependency=payment&key={order}"));
        if let Ok(Ok(record)) = timeout(SETTLING_PATIENCE, exchange(gateway, request, String::new())).await {
            in_the_end = told(serde_json::from_slice::<Value>(record.body()).unwrap_or_default()["outcome"].as_str());
        }
    }
    Placed { order, wait, at_first, in_the_end }
}
