//! One caller's request, from its headers to its answer.

use std::pin::pin;
use std::sync::Arc;

use http::request::Parts;
use http::{HeaderValue, Method, Request, StatusCode};
use hyper::body::Incoming;
use seawall::write::{Key, Writes};
use seawall::{Code, Context, Failure, Outcome, Text};
use seawall_console::{Query, view};
use seawall_http::headers::{CORRELATION, IDEMPOTENCY_KEY, TENANT, strip_hop_by_hop};
use seawall_http::{
    Dependency, Outbound, Problem, Response, correlation_id, json_response, key_in_header, path, read_body,
    read_context, refuse_web_pages, trace,
};

use crate::policy::LivePolicy;

pub(crate) struct Handler {
    pub policy: Arc<LivePolicy>,
    pub writes: Writes,
}

impl Handler {
    pub async fn handle(&self, request: Request<Incoming>) -> Response {
        let correlation = correlation_id(request.headers());
        let mut context =
            Context { correlation_id: Text::from_utf8_lossy(correlation.as_bytes()), ..Default::default() };
        let span = trace::RequestSpan::new(request.method().as_str(), request.headers(), &context.correlation_id);
        let mut response = span.around(pin!(self.route(request, &mut context, &correlation))).await;
        span.note_answer(&response);
        response.headers_mut().insert(CORRELATION, correlation);
        response
    }

    async fn route(&self, request: Request<Incoming>, context: &mut Context, correlation: &HeaderValue) -> Response {
        let (mut head, body) = request.into_parts();
        let policy = self.policy.current();
        let admitted = refuse_web_pages(&head.headers, policy.clients.is_open());
        if let Err(failure) = admitted.and_then(|()| policy.clients.identify(&head.headers, context)) {
            // Whose key this is cannot be known, and so neither can its outcome.
            let outcome = (!head.method.is_safe()).then_some(Outcome::Unknown);
            return Problem { outcome, ..Problem::new(&failure, &context.correlation_id) }.response();
        }
        strip_hop_by_hop(&mut head.headers);
        head.headers.insert(CORRELATION, correlation.clone());
        if let Some(implied) = context.tenant.as_ref().filter(|_| !head.headers.contains_key(TENANT)) {
            seawall_http::headers::set_text(&mut head.headers, TENANT, implied);
        }
        let uri = std::mem::take(&mut head.uri);
        let (name, path) = path::split_dependency(uri.path());
        match policy.dependencies.get(&name) {
            Some(dependency) => self.forward(dependency, head, (path, uri.query()), body, context).await,
            None if name == "_seawall" => {
                let found = Box::pin(self.status(&head.method, path, &uri, context)).await;
                found.unwrap_or_else(|failure| Problem::new(&failure, &context.correlation_id).response())
            }
            None => Box::pin(self.unknown_dependency(&name, &head, context)).await,
        }
    }

    async fn forward(
        &self,
        dependency: &Dependency,
        head: Parts,
        (path, query): (&str, Option<&str>),
        body: Incoming,
        context: &mut Context,
    ) -> Response {
        let normal = path::normalize(path);
        let body = match (&normal, read_context(&head.headers, context)) {
            (Err(failure), _) => Err(failure.clone()),
            (_, Err(failure)) => Err(failure),
            _ if head.method == Method::TRACE => {
                Err(Failure::invalid("TRACE is not passed on, since its answer would show the policy's credentials"))
            }
            _ => read_body(body, dependency.largest_body(), context).await,
        };
        let path = normal.as_deref().unwrap_or(path);
        let target = match dependency.target(&head.method, path, &head.headers, body.as_deref().ok()) {
            Ok(target) => target,
            Err(undecided) => return undecided.refuse(context, body.err()),
        };
        match body {
            Ok(body) => {
                target
                    .call(&self.writes, context, Outbound::forwarded(head.method, (path, query), head.headers, body))
                    .await
            }
            Err(failure) => Box::pin(target.refuse(&self.writes, context, &head.headers, &failure)).await,
        }
    }

    async fn unknown_dependency(&self, name: &str, head: &Parts, context: &Context) -> Response {
        let shown: String = name.chars().take(100).collect();
        let failure = Failure::new(
            Code::UnknownDependency,
            format!("the policy has no dependency `{shown}`; a path is /DEPENDENCY/PATH"),
        );
        let mut problem = Problem::new(&failure, &context.correlation_id);
        // It may have been in the policy when this key was first used.
        if !head.method.is_safe() {
            let (outcome, attempt) = match key_in_header(&head.headers, &IDEMPOTENCY_KEY) {
                Ok(Some(key)) => self.writes.outcome_of(context.tenant.as_deref(), name, &key).await,
                _ => (Outcome::Unknown, None),
            };
            (problem.outcome, problem.attempt) = (Some(outcome), attempt);
        }
        problem.response()
    }

    /// One write's record, for its own tenant.
    async fn status(
        &self,
        method: &Method,
        path: &str,
        uri: &http::Uri,
        context: &Context,
    ) -> Result<Response, Failure> {
        let tenant = context.tenant.as_deref();
        let not_found = |what| Failure::new(Code::NotFound, what);
        let found = match path
            .trim_end_matches('/')
            .strip_prefix("/attempts")
            .filter(|_| matches!(*method, Method::GET | Method::HEAD))
        {
            Some("") => {
                let query = Query::parse(uri, &["dependency", "key"])?;
                let (dependency, key) = query
                    .get("dependency")
                    .zip(query.get("key"))
                    .ok_or(Failure::invalid("give both `dependency` and `key`"))?;
                self.writes.attempt_by_key(tenant, dependency, &Key::new(key)?).await?
            }
            Some(id) => match id.strip_prefix('/').and_then(|id| id.parse().ok()) {
                Some(id) => self.writes.attempt(tenant, id).await?,
                None => None,
            },
            None => {
                return Err(not_found(
                    "there are GET /_seawall/attempts/{id} and GET /_seawall/attempts?dependency=D&key=K",
                ));
            }
        };
        let attempt = found.ok_or_else(|| not_found("this tenant has no such write"))?;
        Ok(json_response(StatusCode::OK, &view::Write::from(&attempt)))
    }
}
