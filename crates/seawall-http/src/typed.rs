//! The client for JSON APIs, whose results are the engine's typed ones.

use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, AGE, CONTENT_TYPE};
use http::{HeaderValue, Method, Request, StatusCode};
use seawall::typed::{Answer, Outcome, Unsettled};
use seawall::write::Key;
use seawall::{Certainty, Code, Context, Degraded, Effect, Failure, Verdict};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::classify::{retry_after, verdict_of};
use crate::headers::{self, ATTEMPT, DEGRADED, ERROR, IDEMPOTENCY_KEY, OUTCOME, RETRIED};
use crate::{Client, Response};

const LARGEST_ANSWER: usize = 16 << 20;
const LONGEST_REASON: usize = 300;

/// A dependency's "no".
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejection {
    /// Its status.
    pub status: StatusCode,
    /// Its body.
    pub body: Bytes,
}

impl Rejection {
    async fn of(response: Response) -> Self {
        Self { status: response.status(), body: response.into_body().bytes(LARGEST_ANSWER).await.unwrap_or_default() }
    }
}

/// The status, and of the body only the `detail` of problem details, since the rest may be nothing for a log.
impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let body: serde_json::Value = serde_json::from_slice(&self.body).unwrap_or_default();
        match body["detail"].as_str() {
            Some(detail) => write!(f, "{} ({detail:.LONGEST_REASON$})", self.status),
            None => self.status.fmt(f),
        }
    }
}

fn request(method: Method, path: &[&str], body: Option<&impl Serialize>) -> Result<Request<Vec<u8>>, Failure> {
    let uri = crate::path::of_segments(path)?;
    let json = HeaderValue::from_static("application/json");
    let mut request = Request::builder().method(method).uri(uri).header(ACCEPT, &json);
    if body.is_some() {
        request = request.header(CONTENT_TYPE, json);
    }
    let body =
        body.map(serde_json::to_vec).transpose().map_err(|error| Failure::new(Code::Internal, error.to_string()))?;
    request.body(body.unwrap_or_default()).map_err(|_| Failure::invalid("an id is too long for a URL"))
}

fn header<'a>(response: &'a Response, name: &http::HeaderName) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

async fn failure_of(dependency: &str, mut response: Response) -> Failure {
    let (status, is_retried) = (response.status().as_u16(), response.headers().contains_key(RETRIED));
    if let Some(own) = response.extensions_mut().remove::<Failure>() {
        return own.with_retried(is_retried);
    }
    // Credentials can be mended and limits pass, so those refusals say nothing of the request.
    let Verdict { certainty, transient, .. } = verdict_of(&response);
    let may_pass = certainty != Certainty::Rejected && (transient || matches!(status, 401 | 403 | 407 | 425 | 500..));
    let (code, wait) = (
        if may_pass { Code::DependencyUnavailable } else { Code::DependencyRejected },
        retry_after(response.headers(), std::time::SystemTime::now()),
    );
    let failure = Failure::new(code, format!("{dependency} answered {}", Rejection::of(response).await));
    wait.into_iter()
        .fold(failure, Failure::with_retry_after)
        .with_dependency_status(Some(status))
        .with_retried(is_retried)
}

/// An empty body reads as `null`.
async fn value_of<T: DeserializeOwned>(dependency: &str, response: Response) -> Result<T, Failure> {
    let body = response.into_body().bytes(LARGEST_ANSWER).await;
    let body = body.map_err(|error| {
        Failure::new(Code::DependencyUnavailable, format!("the answer of {dependency} cannot be read: {error}"))
    })?;
    serde_json::from_slice(if body.is_empty() { b"null" } else { &body }).map_err(|error| {
        // serde's own words could quote the answer.
        Failure::new(
            Code::Internal,
            format!("the answer of {dependency} does not fit its type, at column {}", error.column()),
        )
    })
}

/// The JSON of a success from [`Client::send`]: a 2xx, unless the policy's `answers` say otherwise. Any other answer is a failure
/// with a `dependency_status`.
pub async fn read_json<T: DeserializeOwned>(dependency: &str, response: Response) -> Result<Answer<T>, Failure> {
    let has_value = !response.status().is_redirection() && !response.headers().contains_key(ERROR);
    if verdict_of(&response).certainty != Certainty::Applied || !has_value {
        return Err(failure_of(dependency, response).await);
    }
    let age = Duration::from_secs(header(&response, &AGE).and_then(|age| age.parse().ok()).unwrap_or(0));
    let reason =
        response.headers().get(DEGRADED).map(|reason| Code::ALL.iter().copied().find(|code| reason == code.as_str()));
    let value = value_of(dependency, response).await?;
    Ok(match reason {
        Some(reason) => Answer::Degraded(Degraded::new(value, age, reason.unwrap_or(Code::DependencyUnavailable))),
        None => Answer::Fresh(value),
    })
}

/// A `path` is the dependency's name and then the segments below its URL. Each is encoded, so an id stays one segment.
impl Client {
    /// Makes a GET.
    pub async fn get<T: DeserializeOwned>(&self, context: &Context, path: &[&str]) -> Result<Answer<T>, Failure> {
        let response = self.send(context, request(Method::GET, path, None::<&()>)?).await;
        read_json(path.first().unwrap_or(&""), response).await
    }

    /// Makes a call with a body that the policy has as a `read` or as `idempotent`. No fallback stands in for it.
    pub async fn call<T: DeserializeOwned>(
        &self,
        context: &Context,
        method: Method,
        path: &[&str],
        body: &impl Serialize,
    ) -> Result<T, Failure> {
        let response = self.send(context, request(method, path, Some(body))?).await;
        read_json(path.first().unwrap_or(&""), response).await?.fresh()
    }

    /// Makes a write, or answers it from the ledger. An `Err` means that this request has not been applied. An answer that
    /// does not fit `T` gives [`Outcome::AppliedEarlier`].
    pub async fn write<T: DeserializeOwned>(
        &self,
        context: &Context,
        (method, path): (Method, &[&str]),
        key: &str,
        body: &impl Serialize,
    ) -> Result<Outcome<T, Rejection>, Failure> {
        let (mut request, dependency) = (request(method, path, Some(body))?, path.first().unwrap_or(&""));
        // Bare, a header would lose its outer spaces, and a quote at its start would be taken for syntax.
        let needs_quotes = key.starts_with('"') || key.trim_ascii() != key;
        let key = Key::new(key).map(|key| if needs_quotes { key.quoted() } else { key })?;
        headers::set_text(request.headers_mut(), IDEMPOTENCY_KEY, &key.spelled(None));
        let (target, outbound) = match self.route(context, request) {
            Ok(routed) => routed,
            Err(refusal) => return Err(failure_of(dependency, *refusal).await),
        };
        if target.effect() != Effect::Write {
            return Err(Failure::new(
                Code::Internal,
                format!("this call to {dependency} is not a write in the policy"),
            ));
        }
        let response = target.call(self.writes(), context, outbound).await;
        let own = response.extensions().get::<Failure>();
        Ok(match header(&response, &OUTCOME) {
            _ if own.is_some_and(|own| {
                matches!(own.code(), Code::IdempotencyKeyReused | Code::ValidationFailed | Code::PayloadTooLarge)
            }) =>
            {
                return Err(failure_of(dependency, response).await);
            }
            Some("applied") if response.headers().contains_key(ERROR) => Outcome::AppliedEarlier,
            Some("applied") => value_of(dependency, response).await.map_or(Outcome::AppliedEarlier, Outcome::Applied),
            Some("not-applied") if own.is_none() && verdict_of(&response).certainty == Certainty::Rejected => {
                Outcome::Rejected(Rejection::of(response).await)
            }
            Some("not-applied") => return Err(failure_of(dependency, response).await),
            _ => Outcome::Unknown(Unsettled {
                attempt: header(&response, &ATTEMPT).and_then(|id| id.parse().ok()),
                reason: own.map(Failure::message).unwrap_or_default().to_owned(),
            }),
        })
    }
}
