//! The drills' side of HTTP: customers, an operator, and the hand on the partners' switches.

use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::http::Request;
use futures_util::future::join_all;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::stage::Stage;
use crate::Error;
use crate::partners::{Faults, Load};

const ANSWER_TIME: Duration = Duration::from_secs(10);
/// How long a drill waits for anything before it fails.
pub const PATIENCE: Duration = Duration::from_secs(180);

pub struct Http(Client<HttpConnector, Body>);

impl Default for Http {
    fn default() -> Self {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        Self(Client::builder(TokioExecutor::new()).build(connector))
    }
}

pub struct Answer {
    /// 0 if there was none.
    pub status: u16,
    pub body: Value,
    pub took: Duration,
}

impl Answer {
    pub fn ok(self) -> Result<Value, Error> {
        if self.status == 200 {
            Ok(self.body)
        } else {
            Err(format!("an answer was {} {}", self.status, self.body).into())
        }
    }
}

impl Http {
    async fn send(&self, method: &str, url: String, [token, key]: [&str; 2], body: &(impl Serialize + Sync)) -> Answer {
        let began = Instant::now();
        let exchange = async {
            let request = Request::builder()
                .method(method)
                .uri(url)
                .header("Authorization", format!("Bearer {token}"))
                .header("Idempotency-Key", key);
            let body = if method == "GET" { Body::empty() } else { serde_json::to_vec(body)?.into() };
            let (head, body) =
                self.0.request(request.header("Content-Type", "application/json").body(body)?).await?.into_parts();
            Ok::<_, Error>((
                head.status.as_u16(),
                serde_json::from_slice(&to_bytes(Body::new(body), 1 << 30).await?).unwrap_or_default(),
            ))
        };
        let (status, body) = timeout(ANSWER_TIME, exchange).await.ok().and_then(Result::ok).unwrap_or_default();
        Answer { status, body, took: began.elapsed() }
    }
}

fn new_key() -> String {
    uuid::Uuid::new_v4().to_string()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn draft(customer: &str, discount: &str) -> Value {
    json!({"customer": customer, "lines": [{"sku": "fibre-500", "quantity": 1}, {"sku": "tv", "quantity": 3}], "discountPercent": discount})
}

impl Stage {
    pub async fn get(&self, tenant: &str, path: &str) -> Answer {
        self.http
            .send("GET", format!("{}/api/v1{path}", self.urls()[0]), [&format!("{tenant}-sales"), "none"], &())
            .await
    }

    async fn post_as(&self, user: &str, path: &str, key: &str, body: &Value) -> Answer {
        self.http.send("POST", format!("{}/api/v1{path}", self.urls()[0]), [user, key], body).await
    }

    /// One try of a command.
    pub async fn post(&self, tenant: &str, path: &str, body: &Value) -> Answer {
        self.post_as(&format!("{tenant}-sales"), path, &new_key(), body).await
    }

    /// Repeats a command with its key until it has an answer that stands, as a careful client does.
    pub async fn insist(&self, user: &str, path: &str, body: Value) -> Result<Value, Error> {
        let (key, began) = (new_key(), Instant::now());
        loop {
            let answer = self.post_as(user, path, &key, &body).await;
            let may_pass =
                answer.status == 0 || answer.body["retryable"] == true || answer.body["outcome"] == "unknown";
            if !may_pass || began.elapsed() > PATIENCE {
                return answer.ok();
            }
            sleep(Duration::from_millis(fastrand::u64(50..250))).await;
        }
    }

    pub async fn new_quote(&self, tenant: &str) -> Result<Value, Error> {
        self.insist(&format!("{tenant}-sales"), "/quotes", draft("c-1", "0")).await
    }

    /// One try, which keeps `quote` up to date.
    pub async fn price(&self, tenant: &str, quote: &mut Value) -> Answer {
        let answer = self
            .post(
                tenant,
                &format!("/quotes/{}/price", text(&quote["id"])),
                &json!({"expectedVersion": quote["version"]}),
            )
            .await;
        if answer.status == 200 {
            quote.clone_from(&answer.body);
        }
        answer
    }

    /// From a new quote to a submitted order. Returns the order's id.
    pub async fn place_order(&self, tenant: &str, customer: &str, discount: &str) -> Result<String, Error> {
        let next = async |role: &str, kind: &str, record: Value, verb: &str| {
            self.insist(
                &format!("{tenant}-{role}"),
                &format!("/{kind}/{}/{verb}", text(&record["id"])),
                json!({"expectedVersion": record["version"]}),
            )
            .await
        };
        let sales = format!("{tenant}-sales");
        let mut quote =
            next("sales", "quotes", self.insist(&sales, "/quotes", draft(customer, discount)).await?, "price").await?;
        if quote["state"] == "AWAITING_APPROVAL" {
            quote = next("manager", "quotes", quote, "approve").await?;
        }
        let order =
            self.insist(&sales, "/orders", json!({"quote": quote["id"], "expectedVersion": quote["version"]})).await?;
        Ok(text(&next("sales", "orders", order, "submit").await?["id"]).to_owned())
    }

    pub async fn admin(&self, method: &str, path: &str, body: Value) -> Answer {
        self.http.send(method, format!("{}/api{path}", self.urls()[1]), [&self.admin_token, "none"], &body).await
    }

    pub async fn partner(&self, method: &str, path: &str, body: impl Serialize + Sync) -> Result<Value, Error> {
        self.http.send(method, format!("{}/{path}", self.partners()), ["none"; 2], &body).await.ok()
    }

    pub async fn set_faults(&self, partner: &str, faults: Faults) -> Result<(), Error> {
        self.partner("PUT", &format!("{partner}/faults"), faults).await.map(drop)
    }

    pub async fn slow_down(&self, partner: &str, delay_ms: u32) -> Result<(), Error> {
        self.set_faults(partner, Faults { delay_ms, ..Faults::default() }).await
    }

    pub async fn load(&self, partner: &str) -> Result<Load, Error> {
        Ok(serde_json::from_value(self.partner("POST", &format!("{partner}/load"), ()).await?)?)
    }
}

/// Each of `callers` calls again and again for so many seconds, and no more often than once in `pace_ms`.
pub async fn crowd<S, T>(
    callers: impl IntoIterator<Item = S>,
    seconds: u64,
    pace_ms: u64,
    call: impl AsyncFn(&mut S) -> T,
) -> Vec<T> {
    let (end, pace) = (Instant::now() + Duration::from_secs(seconds), Duration::from_millis(pace_ms));
    let caller = async |mut own: S| {
        let (mut results, mut next) = (Vec::new(), Instant::now() + pace.mul_f64(fastrand::f64()));
        while next < end {
            sleep_until(next).await;
            results.push(call(&mut own).await);
            next = Instant::now().max(next + pace);
        }
        results
    };
    join_all(callers.into_iter().map(caller)).await.into_iter().flatten().collect()
}

/// In milliseconds. With no answers it is NaN, which passes no test.
pub fn percentile<'a>(answers: impl IntoIterator<Item = &'a Answer>, percent: usize) -> f64 {
    let mut times = Vec::from_iter(answers.into_iter().map(|answer| answer.took));
    times.sort();
    times.get(times.len() * percent / 100).map_or(f64::NAN, |time| time.as_secs_f64() * 1e3)
}

pub async fn until(what: &str, is_true: impl AsyncFn() -> Result<bool, Error>) -> Result<(), Error> {
    let began = Instant::now();
    while !is_true().await? {
        if began.elapsed() > PATIENCE {
            return Err(format!("it never came true that {what}").into());
        }
        sleep(Duration::from_millis(250)).await;
    }
    Ok(())
}
