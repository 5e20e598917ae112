//! Spans for requests, and how a trace crosses HTTP. A tracing library supplies the headers' format.

use std::sync::OnceLock;

use http::{HeaderMap, Response};
use seawall::SPAN_TARGET;
use tracing::Span;
use tracing::field::Empty;

use crate::headers::{ERROR, OUTCOME};

static PROPAGATION: OnceLock<Propagation> = OnceLock::new();

/// Without one, a caller's `traceparent` is passed on as it came.
pub struct Propagation {
    /// Makes a span the child of the one that the headers name.
    pub adopt: fn(&Span, &HeaderMap),
    /// Names the current span in the headers.
    pub inject: fn(&mut HeaderMap),
}

impl Propagation {
    /// For the whole process. The first one stays.
    pub fn install(self) {
        let _ = PROPAGATION.set(self);
    }
}

pub(crate) fn inject(headers: &mut HeaderMap) {
    PROPAGATION.get().inspect(|propagation| (propagation.inject)(headers));
}

/// The span of a request that is served. Its tries are its children.
pub fn request_span(name: &str, headers: &HeaderMap, correlation_id: &str) -> Span {
    let span = tracing::info_span!(
        target: SPAN_TARGET,
        parent: None,
        "request",
        otel.name = name,
        otel.kind = "server",
        otel.status_description = Empty,
        correlation_id,
        http.response.status_code = Empty,
        error.type = Empty,
        write_outcome = Empty,
    );
    PROPAGATION.get().inspect(|propagation| (propagation.adopt)(&span, headers));
    span
}

/// Notes a request's answer on its span.
pub fn note_answer<B>(span: &Span, response: &Response<B>) {
    if span.is_disabled() {
        return;
    }
    let (status, header) =
        (response.status(), |name| response.headers().get(name).and_then(|value| value.to_str().ok()));
    span.record("http.response.status_code", i64::from(status.as_u16()))
        .record("error.type", header(ERROR))
        .record("write_outcome", header(OUTCOME));
    if status.is_server_error() {
        span.record("otel.status_description", header(ERROR).unwrap_or(status.as_str()));
    }
}
