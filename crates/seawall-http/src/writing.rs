//! A write over HTTP: what the ledger is told of it, what is stored, and what its caller is answered.

use std::sync::Arc;

use bytes::Bytes;
use http::header::LOCATION;
use http::{HeaderName, HeaderValue, StatusCode};
use seawall::write::{Key, WriteCall, WriteRequest, WriteResult, Writes, Written};
use seawall::{Certainty, Code, Context, Digest, Failure, Outcome, Reconcile, Text, Verdict};
use seawall_config::KeyPlace;

use crate::classify::note_verdict;
use crate::exchange::{Errand, Exchange};
use crate::fingerprint::fingerprint;
use crate::headers::{self, PREFER, PREFERENCE_APPLIED, REPLAYED, RETRIED, TIMEOUT_MS, TRUE};
use crate::problem::mark_outcome;
use crate::problem::status_url;
use crate::{Outbound, Problem, Response, Target, json_response, key, snapshot};

/// A larger body is digested on another thread, so that it holds up nobody else's calls.
const LARGEST_DIGESTED_INLINE: usize = 128 << 10;
const LONGEST_SUMMARY: usize = 200;

impl WriteCall for Exchange<Arc<Target>> {
    fn snapshot(&self, answer: &Response, certainty: Certainty) -> Option<Bytes> {
        let body = answer.body().whole().filter(|body| self.target.operation.policy().write.may_store(body));
        // A rejection's status is its meaning, so that much is always kept. A success with no body would mislead.
        (body.is_some() || certainty == Certainty::Rejected)
            .then(|| snapshot::encode_answer(answer, body.map(AsRef::as_ref)))
    }
}

fn summary(request: &Outbound) -> Text {
    request.method.as_str().chars().chain([' ']).chain(request.path().chars()).take(LONGEST_SUMMARY).collect()
}

fn prefers_async(request: &Outbound) -> bool {
    let mut preferences = headers::list(&request.headers, &PREFER).filter_map(|item| item.split([';', '=']).next());
    preferences.any(|name| name.trim().eq_ignore_ascii_case("respond-async"))
}

/// A write that the dependency queued in its turn could be delivered after a lookup has ruled it out.
fn drop_async_preference(request: &mut Outbound) {
    let others =
        headers::list(&request.headers, &PREFER).filter(|item| !item.to_ascii_lowercase().starts_with("respond-async"));
    let others = Vec::from_iter(others).join(", ");
    request.headers.remove(PREFER);
    if !others.is_empty() {
        headers::set_text(&mut request.headers, PREFER, &others);
    }
}

impl Target {
    async fn content(self: &Arc<Self>, request: &Outbound) -> Result<Digest, Failure> {
        if request.body.len() <= LARGEST_DIGESTED_INLINE {
            return Ok(fingerprint(request, |name| self.tells_apart(name)));
        }
        let (target, request) = (self.clone(), request.clone());
        let digesting = tokio::task::spawn_blocking(move || fingerprint(&request, |name| target.tells_apart(name)));
        digesting.await.map_err(|error| Failure::new(Code::Internal, error.to_string()))
    }

    pub(crate) async fn write(
        self: &Arc<Self>,
        writes: &Writes,
        context: &Context,
        key: Option<Key>,
        mut request: Outbound,
    ) -> Response {
        let policy = &self.operation.policy().write;
        let prefers_async = prefers_async(&request);
        let queue = policy.may_queue && prefers_async;
        let content = match request.headers.keys().find(|name| queue && self.is_credential(name)) {
            // Its caller takes it for keyed, and would repeat it long after an identical request counts as a repeat.
            _ if key.is_none() && request.headers.contains_key(headers::IDEMPOTENCY_KEY) => Err(Failure::new(
                Code::IdempotencyKeyRequired,
                format!("this write needs {}; its header does not count", key::describe(&self.endpoint.key)),
            )),
            None => self.content(&request).await,
            Some(name) => Err(Failure::invalid(format!(
                "an async request is sent later with the policy's credentials only, so it cannot carry {name}"
            ))),
        };
        let content = match content {
            Ok(content) => content,
            Err(failure) => return self.refuse_with_key(writes, context, key, &failure).await,
        };
        let own_credentials = self.has_own_credentials(&request);
        if prefers_async {
            drop_async_preference(&mut request);
        }
        let may_be_sent_later = queue || policy.reconcile == Reconcile::Resend && !own_credentials;
        let is_stored =
            |name: &HeaderName| !self.is_credential(name) && !self.is_set_by_policy(name) && name != TIMEOUT_MS;
        let write = WriteRequest {
            cannot_carry_key: key.is_none() && !matches!(self.endpoint.key, KeyPlace::Header(_)),
            key,
            content,
            target: self.destination.as_str().into(),
            summary: summary(&request),
            reconcile: None,
            reference: self.reference(&request),
            encoded: may_be_sent_later.then(|| snapshot::encode_request(&request, is_stored)),
            own_credentials,
            queue,
        };
        let exchange = Exchange { target: self.clone(), request, errand: Errand::Write };
        self.answer(context, writes.write(&self.operation, context, &write, exchange).await)
    }

    /// The ledger's answer to a call that was a write when it was first made.
    pub(crate) async fn recall(
        self: &Arc<Self>,
        writes: &Writes,
        context: &Context,
        key: Option<Key>,
        request: &Outbound,
    ) -> Option<Response> {
        let write = WriteRequest {
            key,
            content: self.content(request).await.ok()?,
            summary: summary(request),
            ..Default::default()
        };
        Some(self.answer(context, writes.recall(&self.operation, context, &write).await?))
    }

    fn answer(&self, context: &Context, written: Written<Response>) -> Response {
        let is_retried = written.is_retried_failure();
        let Written { result, outcome, attempt, receipt, .. } = written;
        let problem = |failure: &Failure| {
            self.problem(&Problem { failure, correlation_id: &context.correlation_id, outcome: Some(outcome), attempt })
        };
        let mut response = match result {
            WriteResult::Answered(mut reply) => {
                reply.answer.headers_mut().remove(REPLAYED);
                reply.answer
            }
            WriteResult::Replayed(stored) => match snapshot::decode_answer(&stored) {
                Some(mut replay) => {
                    replay.headers_mut().insert(REPLAYED, TRUE);
                    note_verdict(
                        &mut replay,
                        if outcome == Outcome::Applied { Verdict::APPLIED } else { Verdict::REJECTED },
                    );
                    replay
                }
                None => problem(&Failure::new(Code::Internal, "the stored response cannot be read")),
            },
            WriteResult::Queued => accepted(attempt.unwrap_or_default()),
            WriteResult::Failed(failure) if failure.code() == Code::IdempotencyKeyRequired => {
                let message = format!("this call is a write, so it needs {}", key::describe(&self.endpoint.key));
                problem(&Failure::new(failure.code(), message))
            }
            WriteResult::Failed(failure) => problem(&failure),
        };
        receipt.into_iter().for_each(|receipt| response.body_mut().sign_at_end(receipt));
        mark_outcome(&mut response, outcome, attempt);
        if is_retried {
            response.headers_mut().insert(RETRIED, TRUE);
        }
        response
    }
}

fn accepted(attempt: uuid::Uuid) -> Response {
    let url = status_url(attempt);
    let body = serde_json::json!({"id": attempt, "status": "QUEUED", "outcome": "unknown", "statusUrl": url});
    let mut response = json_response(StatusCode::ACCEPTED, &body);
    headers::set_text(response.headers_mut(), LOCATION, &url);
    response.headers_mut().insert(PREFERENCE_APPLIED, HeaderValue::from_static("respond-async"));
    response
}
