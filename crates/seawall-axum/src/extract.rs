//! What a handler takes.

use axum::Json;
use axum::extract::rejection::JsonRejection;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::response::{IntoResponse, Response};
use http::HeaderMap;
use http::request::Parts;
use seawall::write::Key;
use seawall::{Code, Context, Failure};
use seawall_http::headers::IDEMPOTENCY_KEY;
use seawall_http::key_in_header;
use serde::de::DeserializeOwned;

use crate::Problem;

/// The request's context, whose budget is what is left for the handler.
#[derive(Clone, Debug)]
pub struct Cx(pub Context);

impl<S: Sync> FromRequestParts<S> for Cx {
    type Rejection = Problem;

    async fn from_request_parts(head: &mut Parts, _: &S) -> Result<Self, Problem> {
        head.extensions
            .get()
            .cloned()
            .map(Self)
            .ok_or_else(|| Failure::new(Code::Internal, "this route has no Seawall layer").into())
    }
}

pub(crate) fn required_key(headers: &HeaderMap) -> Result<Key, Failure> {
    key_in_header(headers, &IDEMPOTENCY_KEY)?
        .ok_or_else(|| Failure::new(Code::IdempotencyKeyRequired, "this request needs an Idempotency-Key header"))
}

/// A command's key and its JSON body, as a unit of work's `command` takes them.
#[derive(Clone, Debug)]
pub struct Command<T> {
    /// The `Idempotency-Key`.
    pub key: Key,
    /// The body.
    pub input: T,
}

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Command<T> {
    type Rejection = Response;

    async fn from_request(request: Request, state: &S) -> Result<Self, Response> {
        let key = required_key(request.headers()).map_err(|failure| Problem(failure).into_response())?;
        let Json(input) = Json::from_request(request, state).await.map_err(|refusal| match refusal {
            // axum would answer 422, which for a command means a reused key.
            JsonRejection::JsonDataError(cause) => Problem(Failure::invalid(cause.body_text())).into_response(),
            other => other.into_response(),
        })?;
        Ok(Self { key, input })
    }
}
