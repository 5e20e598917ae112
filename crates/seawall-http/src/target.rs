//! One operation of one dependency: takes a request through the engine, and gives the caller's answer.

use std::sync::Arc;

use http::header::{AGE, CONTENT_LENGTH, EXPECT, HOST, VIA};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use seawall::write::{Key, Writes};
use seawall::{Called, Code, Context, Degraded, Effect, Failure, Operation, Outcome, Read, Reply};
use seawall_config::{Endpoint, KeyPlace};
use uuid::Uuid;

use crate::classify::by_status;
use crate::client::{Origin, Tokens};
use crate::exchange::{Errand, Exchange};
use crate::headers::{self, DEGRADED, IDEMPOTENCY_KEY, OUTCOME, RETRIED, TOKEN, TRUE};
use crate::key::{key_in_header, key_of};
use crate::last_known::{Memory, Recollection};
use crate::{Outbound, Problem, Response, upload};

/// An operation with everything that it takes to reach it.
pub struct Target {
    pub(crate) endpoint: Endpoint,
    /// What the ledger knows as the target of its writes.
    pub(crate) destination: String,
    /// The headers that tell its dependency's operations apart.
    pub(crate) selectors: Arc<[HeaderName]>,
    pub(crate) operation: Arc<Operation>,
    pub(crate) origin: Arc<Origin>,
    pub(crate) tokens: Option<Arc<Tokens>>,
    pub(crate) memory: Arc<Memory>,
}

/// A [`Target`] as the background uses it.
pub(crate) struct Route(pub(crate) Arc<Target>);

impl Outbound {
    /// A caller's request, made ready to pass on. `headers` must be rid of those that concern one hop.
    pub fn forwarded(
        method: Method,
        (path, query): (&str, Option<&str>),
        mut headers: HeaderMap,
        body: bytes::Bytes,
    ) -> Self {
        let is_ours =
            |name: &&HeaderName| **name == HOST || **name == CONTENT_LENGTH || **name == EXPECT || **name == TOKEN;
        while let Some(name) = headers.keys().find(is_ours).cloned() {
            headers.remove(name);
        }
        headers::strip_console_cookies(&mut headers);
        headers.append(VIA, HeaderValue::from_static("1.1 seawall"));
        let target = query.map_or_else(|| path.to_owned(), |query| [path, "?", query].concat());
        Self { method, target, headers, body }
    }
}

impl Target {
    /// What repeating a call would do.
    pub fn effect(&self) -> Effect {
        self.operation.policy().effect
    }

    /// Makes the call, and gives the dependency's answer, a marked stand-in or a problem.
    pub async fn call(self: &Arc<Self>, writes: &Writes, context: &Context, mut request: Outbound) -> Response {
        if request.body.len() > self.endpoint.max_body_size {
            return Box::pin(self.refuse(
                writes,
                context,
                &request.headers,
                &upload::too_large(self.endpoint.max_body_size),
            ))
            .await;
        }
        let key = match key_of(&request, &self.endpoint.key) {
            Ok(key) => key,
            Err(failure) => return Box::pin(self.refuse(writes, context, &request.headers, &failure)).await,
        };
        if let (Some(key), KeyPlace::Header(name)) = (&key, &self.endpoint.key) {
            // Where the dependency wants another header, the caller's own would give away the tenant's key.
            request.headers.remove(IDEMPOTENCY_KEY);
            headers::set_text(&mut request.headers, name.clone(), &key.spelled(context.tenant.as_deref()));
        }
        if self.effect() == Effect::Write {
            return Box::pin(self.write(writes, context, key, request)).await;
        }
        let may_have_been_a_write =
            key.is_some() || !self.operation.policy().write.requires_key && !request.method.is_safe();
        if may_have_been_a_write && let Some(response) = Box::pin(self.recall(writes, context, key, &request)).await {
            return response;
        }
        let exchange = Exchange { target: self.as_ref(), request, errand: Errand::Repeatable };
        let last_known = Recollection { target: self, context, request: &exchange.request };
        match self.operation.read(context, &exchange, &last_known).await {
            Read::Fresh(called) => self.fresh(context, called),
            Read::Degraded(old) => degraded(old),
            Read::Miss(reason) => {
                let failure =
                    Failure::new(Code::NotFound, "the cache failed, which counts as a miss; ask the source of truth");
                let mut response = self.problem(&Problem::new(&failure, &context.correlation_id));
                response.headers_mut().insert(DEGRADED, HeaderValue::from_static(reason.as_str()));
                response
            }
        }
    }

    fn fresh(&self, context: &Context, called: Called<Response>) -> Response {
        let is_retried = called.is_retried_failure();
        let mut response = match called.result {
            Ok(Reply { mut answer, verdict }) => {
                // A download that is too long for the rules is no worse for it.
                let is_judged = self.effect() != Effect::Read || answer.body().whole().is_some();
                if is_judged && verdict.certainty.outcome() != by_status(answer.status().as_u16()).certainty.outcome() {
                    answer.headers_mut().insert(OUTCOME, HeaderValue::from_static(called.outcome.as_str()));
                }
                answer
            }
            Err(failure) => self.refusal(context, &failure, (called.outcome, None)),
        };
        if is_retried {
            response.headers_mut().insert(RETRIED, TRUE);
        }
        response
    }

    /// Refuses a request that is malformed. What the answer says of the outcome is what the ledger says of its key.
    pub async fn refuse(&self, writes: &Writes, context: &Context, headers: &HeaderMap, failure: &Failure) -> Response {
        let key = match &self.endpoint.key {
            KeyPlace::Header(name) => {
                let name = if headers.contains_key(name) { name } else { &IDEMPOTENCY_KEY };
                // One value that cannot be a key has no record. Of two, either may have.
                key_in_header(headers, name).ok().or((headers.get_all(name).iter().count() == 1).then_some(None))
            }
            _ => None,
        };
        match key {
            Some(key) => self.refuse_with_key(writes, context, key, failure).await,
            None => self.refusal(context, failure, (Outcome::Unknown, None)),
        }
    }

    pub(crate) async fn refuse_with_key(
        &self,
        writes: &Writes,
        context: &Context,
        key: Option<Key>,
        failure: &Failure,
    ) -> Response {
        let known = match key.filter(|_| self.effect() != Effect::Read) {
            Some(key) => writes.outcome_of(context.tenant.as_deref(), &self.endpoint.dependency, &key).await,
            // Without a key it may be the repeat of an identical request.
            None if self.effect() == Effect::Write && !self.operation.policy().write.requires_key => {
                (Outcome::Unknown, None)
            }
            None => (Outcome::NotApplied, None),
        };
        self.refusal(context, failure, known)
    }

    fn refusal(&self, context: &Context, failure: &Failure, (outcome, attempt): (Outcome, Option<Uuid>)) -> Response {
        let outcome = (self.effect() != Effect::Read).then_some(outcome);
        self.problem(&Problem { failure, correlation_id: &context.correlation_id, outcome, attempt })
    }

    pub(crate) fn problem(&self, problem: &Problem<'_>) -> Response {
        let mut response = problem.response();
        for (name, value) in &self.endpoint.error_headers {
            let retryable = if problem.failure.code().retryable() { "true" } else { "false" };
            let value = if value == "{retryable}" { HeaderValue::from_static(retryable) } else { value.clone() };
            response.headers_mut().insert(name, value);
        }
        response
    }
}

fn degraded(old: Degraded<Response>) -> Response {
    let (reason, kept_for) = (old.reason(), old.age().as_secs());
    let mut response = old.accept_stale();
    let headers = response.headers_mut();
    let age_when_kept = headers.get(AGE).and_then(|age| age.to_str().ok()?.parse::<u64>().ok());
    headers.insert(AGE, kept_for.saturating_add(age_when_kept.unwrap_or(0)).into());
    headers.insert(DEGRADED, HeaderValue::from_static(reason.as_str()));
    response
}
