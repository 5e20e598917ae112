//! What a handler returns, and the last look at it on its way out.

use axum::Json;
use axum::body::to_bytes;
use axum::response::{IntoResponse, Response};
use http::header::{AGE, CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderValue, StatusCode};
use seawall::typed::Answer;
use seawall::{Code, Context, Failure, Outcome};
use seawall_http::headers::{DEGRADED, REPLAYED};
use serde::Serialize;

const LONGEST_PLAIN_REFUSAL: usize = 4096;

/// A handler's error. Any failure becomes one through `?`.
#[derive(Clone, Debug)]
pub struct Problem(pub Failure);

impl<E: Into<Failure>> From<E> for Problem {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

/// Marks the answer of a handler that is neither safe nor a command. Before it failed it may have made a change, so a failure that
/// invites a repeat must not pass for "not applied".
#[derive(Clone)]
pub(crate) struct MayHaveChanged;

fn details<'a>(failure: &'a Failure, correlation_id: &'a str) -> seawall_http::Problem<'a> {
    let outcome = (failure.code() == Code::UnknownExternalOutcome).then_some(Outcome::Unknown);
    seawall_http::Problem { outcome, ..seawall_http::Problem::new(failure, correlation_id) }
}

impl IntoResponse for Problem {
    /// The layer writes it again, with the request's correlation id.
    fn into_response(self) -> Response {
        let response = details(&self.0, "").public_response();
        (axum::Extension(self), response).into_response()
    }
}

/// A read's value as `{"data": ..., "meta": {"degraded": ...}}`, and if it is degraded with the headers that say so.
#[derive(Debug)]
pub struct Enveloped<T>(pub Answer<T>);

impl<T: Serialize> IntoResponse for Enveloped<T> {
    fn into_response(self) -> Response {
        let mut response = Json(&self.0).into_response();
        if let Answer::Degraded(old) = &self.0 {
            response.headers_mut().extend([
                (DEGRADED, HeaderValue::from_static(old.reason().as_str())),
                (AGE, old.age().as_secs().into()),
            ]);
        }
        response
    }
}

/// A command's response, marked with `Idempotent-Replayed` if the flag says that it is a replay.
#[derive(Debug)]
pub struct Replayable<R>(pub bool, pub R);

impl<R: IntoResponse> IntoResponse for Replayable<R> {
    fn into_response(self) -> Response {
        (self.0.then_some([(REPLAYED, "true")]), self.1).into_response()
    }
}

/// Turns a failure into problem details, and so too the plain text with which axum's extractors refuse a request.
pub(crate) async fn finish(mut response: Response, context: &Context) -> Response {
    let correlation_id = context.correlation_id.as_str();
    if let Some(Problem(failure)) = response.extensions_mut().remove() {
        if !failure.code().customer_visible() {
            let failure_category = failure.code().kind().as_str();
            tracing::warn!(correlation_id, tenant_id = context.tenant.as_deref(), failure_category, error = %failure, "a request failed");
        }
        let mut problem = details(&failure, correlation_id);
        if failure.code().retryable() && response.extensions().get::<MayHaveChanged>().is_some() {
            problem.outcome = Some(Outcome::Unknown);
        }
        return problem.public_response().into_response();
    }
    let status = response.status();
    let is_plain = response.headers().get(CONTENT_TYPE).is_none_or(|kind| kind.as_bytes().starts_with(b"text/plain"));
    if status.as_u16() < 400 || !is_plain {
        return response;
    }
    let (mut head, body) = response.into_parts();
    let text = String::from_utf8_lossy(&to_bytes(body, LONGEST_PLAIN_REFUSAL).await.unwrap_or_default()).into_owned();
    let code = match status {
        StatusCode::UNAUTHORIZED => Code::Unauthorized,
        StatusCode::FORBIDDEN => Code::Forbidden,
        StatusCode::NOT_FOUND => Code::NotFound,
        StatusCode::CONFLICT => Code::Conflict,
        StatusCode::PAYLOAD_TOO_LARGE => Code::PayloadTooLarge,
        StatusCode::TOO_MANY_REQUESTS => Code::RateLimited,
        _ if status.is_client_error() => Code::ValidationFailed,
        _ => Code::Internal,
    };
    if code == Code::Internal {
        tracing::warn!(correlation_id, status = status.as_u16(), error = text, "a request failed");
    }
    let message =
        if text.is_empty() || code == Code::Internal { status.canonical_reason().unwrap_or_default() } else { &text };
    let (problem, body) = details(&Failure::new(code, ""), correlation_id).response_with(status, message).into_parts();
    head.headers.remove(CONTENT_LENGTH);
    head.headers.extend(problem.headers);
    Response::from_parts(head, axum::body::Body::new(body))
}
